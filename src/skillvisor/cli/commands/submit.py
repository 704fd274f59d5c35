import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command


@cli_command("Check and govern", "submit")
@click.argument("refs", nargs=-1, required=True, metavar="REF...")
@options.take_all
@options.rev
@options.is_global
def command(refs: tuple[str, ...], take_all: bool, rev: str, is_global: bool, as_json: bool) -> int:
    """Fetch and analyse a skill, for somebody else to approve.

    In a project the request goes into the lock. Commit it, and a teammate runs `skillvisor approve`.

    \b
    skillvisor submit gh:owner/repo/skills/pdf
    """
    from skillvisor.cli.terminal import Terminal, render_added
    from skillvisor.delivery.add import Selection, submit

    with output.open_workspace(is_global=is_global) as workspace:
        submitted = submit(workspace, refs, Selection(take_all, rev), Terminal(workspace, as_json))
    return output.finish(submitted, as_json, render_added)
