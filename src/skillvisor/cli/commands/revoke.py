import click

from skillvisor.cli import options, output
from skillvisor.cli.commands._stopped import render_stopped
from skillvisor.cli.options import cli_command


@cli_command("Stop them", "revoke")
@options.ref
@click.option("--reason", required=True, metavar="TEXT", help="Why. It is signed, and shown at every refusal.")
def command(ref: str, reason: str, as_json: bool) -> int:
    """Stop a digest for good, under every name.

    In a project the signed revocation goes into the lock, for the team.

    \b
    skillvisor revoke pdf --reason "sends the token elsewhere"
    """
    from skillvisor.delivery.stopping import revoke

    with output.open_workspace() as workspace:
        return output.finish(revoke(workspace, ref, reason), as_json, render_stopped)
