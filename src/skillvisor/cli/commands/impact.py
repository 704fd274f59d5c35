from typing import TYPE_CHECKING

from skillvisor.cli import options, output
from skillvisor.cli.commands._synced import name_of
from skillvisor.cli.options import cli_command
from skillvisor.skill.digest import short

if TYPE_CHECKING:
    from skillvisor.fleet.progress import Impact

_PLACES = ("node", "session", "task", "project")


@cli_command("Stop them", "impact")
@options.ref
def command(ref: str, as_json: bool) -> int:
    """Show where a skill, or one digest of it, was used and is pinned, and which nodes have yet to stop it.

    \b
    skillvisor impact pdf
    """
    from skillvisor.fleet.progress import impact

    with output.open_workspace() as workspace:
        return output.finish(impact(workspace, ref), as_json, _render)


def _render(found: "Impact") -> str:
    places = [name for name in _PLACES if any(getattr(use, name) for use in found.loads)]
    rows = (
        (short(use.digest), use.type, use.times, use.last, use.actor, *(getattr(use, name) for name in places))
        for use in found.loads
    )
    uses = output.table(("DIGEST", "USE", "TIMES", "LAST", "BY", *map(str.upper, places)), rows)
    lines = [f"pinned in {root}" for root in found.pinned_in]
    lines += [f"artifact {one.id} ({one.name}) is {one.artifact_status}" for one in found.artifacts]
    for one in found.withdrawals:
        done, total = len(one.acknowledged), len(one.acknowledged) + len(one.waiting)
        lines.append(f"{one.channel} {name_of(one.target, one.scope)}: {done} of {total} node(s) have acknowledged")
        lines += [f"  waiting for {node}" for node in one.waiting]
    return (uses or "It was never loaded.\n") + output.lines(lines)
