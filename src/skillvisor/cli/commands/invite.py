import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Organisation", "invite")
@click.option("--valid", default="24h", metavar="TERM", help="How long it can be used. Default: 24h.")
@click.option("--for", "person", default="", metavar="PERSON", help="Whose machine it is for.")
def command(valid: str, person: str, as_json: bool) -> int:
    """Print a one-time token with which a machine joins this registry. Run it on the server's machine.

    \b
    skillvisor invite --for dana@example.com
    """
    from skillvisor.fleet.nodes import invite

    with output.open_workspace(is_global=True) as workspace:
        invitation = invite(workspace, valid, person)
    status = output.finish(invitation, as_json, lambda _: f"{invitation.token}\n")
    if not as_json:
        output.say(f"Use it once, before {invitation.expires_at}: skillvisor join {invitation.url or 'URL'} TOKEN")
    return status
