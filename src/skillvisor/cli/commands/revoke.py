import click

from skillvisor.cli import options, output
from skillvisor.cli.commands._stopped import render_stopped, whole_source
from skillvisor.cli.options import cli_command


@cli_command("Stop them", "revoke")
@options.ref
@click.option("--reason", required=True, metavar="TEXT", help="Why. It is signed, and shown at every refusal.")
@whole_source
def command(ref: str, source: bool, reason: str, as_json: bool) -> int:
    """Stop a digest for good, under every name.

    In a project the signed revocation goes into the lock, for the team.

    \b
    skillvisor revoke pdf --reason "sends the token elsewhere"
    """
    from skillvisor.delivery.stopping import revoke, stop_source

    with output.open_workspace() as workspace:
        stopped = stop_source(workspace, ref, "revoke", reason) if source else revoke(workspace, ref, reason)
        return output.finish(stopped, as_json, render_stopped)
