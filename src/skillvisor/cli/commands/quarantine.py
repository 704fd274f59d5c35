import click

from skillvisor.cli import options, output
from skillvisor.cli.commands._stopped import render_stopped
from skillvisor.cli.options import cli_command


@cli_command("Stop them", "quarantine")
@options.ref
@click.option("--reason", default="", metavar="TEXT", help="Why. It is shown at every refusal.")
def command(ref: str, reason: str, as_json: bool) -> int:
    """Stop a digest on this machine until you release it.

    \b
    skillvisor quarantine pdf
    """
    from skillvisor.delivery.stopping import quarantine

    with output.open_workspace() as workspace:
        return output.finish(quarantine(workspace, ref, reason), as_json, render_stopped)
