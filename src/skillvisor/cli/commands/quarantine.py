import click

from skillvisor.cli import options, output
from skillvisor.cli.commands._stopped import render_stopped, whole_source
from skillvisor.cli.options import cli_command


@cli_command("Stop them", "quarantine")
@options.ref
@click.option("--reason", default="", metavar="TEXT", help="Why. It is shown at every refusal.")
@whole_source
def command(ref: str, source: bool, reason: str, as_json: bool) -> int:
    """Stop a digest on this machine until you release it.

    \b
    skillvisor quarantine pdf
    """
    from skillvisor.delivery.stopping import quarantine, stop_source

    with output.open_workspace() as workspace:
        stopped = stop_source(workspace, ref, "quarantine", reason) if source else quarantine(workspace, ref, reason)
        return output.finish(stopped, as_json, render_stopped)
