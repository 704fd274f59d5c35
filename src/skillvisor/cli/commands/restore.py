import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Keep them current", "restore")
@click.option("--yes", "-y", is_flag=True, help="Also accept pins that a newer approval has superseded here.")
def command(yes: bool, as_json: bool) -> int:
    """Bring back exactly the bytes that the project's lock pins.

    Trust the team's signers first, with `skillvisor trust team`; in CI, set SKILLVISOR_SIGNERS_FINGERPRINT.

    \b
    skillvisor restore && skillvisor verify
    """
    from skillvisor.cli.terminal import Terminal, render_added
    from skillvisor.delivery.restore import restore

    with output.open_workspace() as workspace:
        terminal = Terminal(workspace, as_json)
        restored = restore(workspace, accept_older=yes, progress=terminal.progress)
    terminal.end_progress()
    return output.finish(restored, as_json, render_added)
