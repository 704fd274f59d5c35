from collections.abc import Callable
from typing import TYPE_CHECKING

from skillvisor.cli import output
from skillvisor.delivery.workspace import Workspace
from skillvisor.skill.digest import is_digest, short
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.fleet.syncing import Synced
    from skillvisor.trust.notices import Withdrawal


def native_refresher(home: Home) -> Callable[[], None]:
    from skillvisor.agents.native import refresh

    def enforce() -> None:
        for line in refresh(Workspace(home, door="sync")).news:
            output.say(line)

    return enforce


def render_synced(synced: "Synced") -> str:
    fetched = f", {synced.fetched:,} fetched" * bool(synced.fetched)
    summary = f"{synced.url} has {synced.skills:,} skill(s): {synced.changed:,} changed{fetched}"
    return output.lines([summary]) + render_withdrawals(synced.withdrawals)


def render_withdrawals(withdrawals: "list[Withdrawal]") -> str:
    lines = [f"{one.channel}: {name_of(one.target, one.scope)} {one.reason}".rstrip() for one in withdrawals[:20]]
    return output.lines(lines + [f"and {len(withdrawals) - 20:,} more"] * (len(withdrawals) > 20))


def name_of(target: str, scope: str) -> str:
    return short(target) if is_digest(target) else scope if target == "*" else target[:20]
