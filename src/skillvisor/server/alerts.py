"""What needs somebody's attention now. The console shows these, and /metrics offers them to whatever pages people."""

from collections.abc import Iterator
from statistics import median
from typing import TYPE_CHECKING

from skillvisor.clock import timestamp
from skillvisor.server import inventory, tallies
from skillvisor.server.routing import Alert, Router
from skillvisor.state.home import Home
from skillvisor.trust.channels import CANDIDATE

if TYPE_CHECKING:
    from skillvisor.server.app import Server

router = Router()
DAY = 86400
# Denials are ordinary, so only a day with at least this many, and this many times the usual, is news.
_FEWEST_DENIALS, _TIMES_THE_USUAL = 20, 3
_LONGEST_WAIT_DAYS = 7


@router.watcher
def about_use(server: "Server") -> Iterator[Alert]:
    home, settings = server.home, server.settings
    # Yesterday counts too, or every alert would end at midnight.
    days = [ago(home, back * DAY)[:10] for back in range(9)]

    def by_day(measure: str) -> list[int]:
        amounts = tallies.by_day(home, measure, days[-1])
        return [amounts.get(day, 0) for day in days]

    if drift := sum(by_day(tallies.DRIFT)[:2]):
        message = f"Since yesterday, {many(drift, 'load')} met a copy that differs from the approved bytes."
        yield Alert("drift", message, "/log?type=failed", True)
    if stale := sum(by_day(tallies.STALE)[:2]):
        yield Alert("staleness", f"Since yesterday, nodes refused {many(stale, 'load')} as stale.", "/log?type=failed")
    denials = by_day(tallies.DENIALS)
    if (most := max(denials[:2])) >= max(_FEWEST_DENIALS, _TIMES_THE_USUAL * (usual := median(denials[2:]))):
        yield Alert("denials", f"{most:,} refusals in a day, where {usual:,.0f} is usual.", "/log?type=denied")
    if 0 < settings.tokens_per_day < (tokens := max(by_day(tallies.TOKENS)[:2])):
        message = f"About {tokens:,} tokens of skills in a day, over the budget of {settings.tokens_per_day:,}."
        yield Alert("cost", message, "/log?type=loaded")


@router.watcher
def about_queue(server: "Server") -> Iterator[Alert]:
    home = server.home
    for oldest in inventory.page(home, CANDIDATE, 0, 1):
        if oldest.submitted_at < ago(home, _LONGEST_WAIT_DAYS * DAY):
            yield Alert("queue", f"A candidate has waited since {oldest.submitted_at[:10]}.", "/queue")


def ago(home: Home, seconds: int) -> str:
    return timestamp(home.clock() - seconds)


def many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
