from shlex import quote

import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command


@cli_command("Keep them current", "update")
@click.argument("refs", nargs=-1, metavar="[REF]...", shell_complete=options.complete_reference)
@options.is_global
def command(refs: tuple[str, ...], is_global: bool, as_json: bool) -> int:
    """Look upstream. Changes become candidates; nothing moves until you approve it.

    A skill that could not be checked is `unknown`, and the exit status is not 0.

    \b
    skillvisor update
    skillvisor update pdf && skillvisor approve pdf
    """
    from skillvisor.cli.terminal import Terminal
    from skillvisor.delivery.terms import Consent
    from skillvisor.delivery.update import update

    with output.open_workspace(is_global=is_global) as workspace:
        terminal = Terminal(workspace, as_json)
        updates, reviews = update(workspace, refs, terminal.progress)
        terminal.show(reviews, Consent())
    rows = [
        f"{one.status:8} {one.id}"
        + f"  -> skillvisor approve {quote(workspace.reference_to(one.id))}" * bool(one.candidate)
        for one in updates.skills
    ]
    return output.finish(updates, as_json, lambda _: output.lines(rows or ["Nothing to check."]))
