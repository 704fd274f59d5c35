import click

from skillvisor.cli import options
from skillvisor.cli.options import cli_command


@cli_command("Use skills", "load")
@click.argument("refs", nargs=-1, required=True, metavar="REF...", shell_complete=options.complete_reference)
@click.option("--untrusted", is_flag=True, help="Try a low-risk skill that nobody has approved.")
@click.option("--session", default="", metavar="ID", help="Bind the digest to this agent session.")
def command(refs: tuple[str, ...], untrusted: bool, session: str, as_json: bool) -> int:
    """Print an approved skill, checked and logged; or a collection's menu.

    \b
    skillvisor load pdf
    skillvisor load gh:owner/repo/skills/
    skillvisor load gh:owner/repo/skills/new --untrusted
    """
    from skillvisor.cli.lean.load import main

    return main(refs, untrusted, session, as_json)
