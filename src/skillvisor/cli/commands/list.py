import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command
from skillvisor.skill.digest import short
from skillvisor.trust.channels import QUARANTINED, REVOKED, STANDINGS


@cli_command("Use skills", "list")
@click.argument("collection", default="")
@click.option("--channel", type=click.Choice([*STANDINGS[:-1], QUARANTINED, REVOKED]), help="Only this channel.")
@options.is_global
def command(collection: str, channel: str | None, is_global: bool, as_json: bool) -> int:
    """List the skills here, and name any that ought to load but cannot.

    \b
    skillvisor list
    skillvisor list gh:owner/repo --channel candidate
    """
    from skillvisor.delivery.listing import list_skills

    with output.open_workspace(is_global=is_global) as workspace:
        listed = list_skills(workspace, collection, channel or "")
    rows = (
        (one.name, one.channel + " (pinned)" * one.pinned, one.risk, short(one.digest), workspace.spell(one.id))
        for one in listed.skills
    )
    nothing = "No skills yet. Add one with `skillvisor add REF`.\n"
    return output.finish(
        listed, as_json, lambda _: output.table(("NAME", "CHANNEL", "RISK", "DIGEST", "ID"), rows) or nothing
    )
