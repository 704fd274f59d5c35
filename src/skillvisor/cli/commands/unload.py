import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command


@cli_command("Use skills", "unload")
@options.ref
@click.option("--session", default="", metavar="ID", help="Only in this agent session.")
def command(ref: str, session: str, as_json: bool) -> int:
    """End a skill's binding to agent sessions.

    A session that loaded an untrusted skill stays read-only and offline, since the text is still in its context.

    \b
    skillvisor unload pdf --session 7f3a
    """
    from skillvisor.delivery.load import unload

    with output.open_workspace() as workspace:
        result = unload(workspace, ref, session)
    return output.finish(
        result, as_json, lambda _: output.lines([f"{result.id}: {len(result.sessions)} binding(s) ended"])
    )
