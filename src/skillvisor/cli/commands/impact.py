from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command
from skillvisor.skill.digest import short


@cli_command("Stop them", "impact")
@options.ref
def command(ref: str, as_json: bool) -> int:
    """Show where a skill, or one digest of it, was used and is pinned.

    \b
    skillvisor impact pdf
    """
    from skillvisor.delivery.impact import impact

    with output.open_workspace() as workspace:
        found = impact(workspace, ref)
    rows = (
        (short(one.digest), one.type, one.times, one.last, one.actor, one.session, one.project) for one in found.loads
    )
    uses = (
        output.table(("DIGEST", "USE", "TIMES", "LAST", "BY", "SESSION", "PROJECT"), rows) or "It was never loaded.\n"
    )
    return output.finish(found, as_json, lambda _: uses + output.lines(f"pinned in {root}" for root in found.pinned_in))
