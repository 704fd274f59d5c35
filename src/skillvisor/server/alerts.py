"""What needs somebody's attention now. The console shows these, and /metrics offers them to whatever pages people."""

from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from skillvisor.clock import timestamp
from skillvisor.fleet import nodes, progress
from skillvisor.server import inventory, tallies
from skillvisor.server.settings import ServerSettings
from skillvisor.state.home import Home
from skillvisor.trust.channels import CANDIDATE

KINDS = ("revocation", "drift", "denials", "staleness", "cost", "queue")
_HOUR, _DAY = 3600, 86400
# Denials are ordinary, so only a day with at least this many, and this many times the usual, is news.
_FEWEST_DENIALS, _TIMES_THE_USUAL = 20, 3
_LONGEST_WAIT_DAYS = 7


class Alert(NamedTuple):
    kind: str
    message: str
    page: str
    is_urgent: bool = False


class Fleet(NamedTuple):
    """How many nodes are enrolled, were `heard` from in the last hour, and have been `silent` for a day."""

    enrolled: int
    heard: int
    silent: int


def current(home: Home, settings: ServerSettings) -> list[Alert]:
    return [*_about_nodes(home), *_about_use(home, settings), *_about_queue(home)]


def fleet(home: Home) -> Fleet:
    seen = [node.seen_at or node.joined_at for node in nodes.list_nodes(home) if not node.removed_at]
    hour_ago, day_ago = _ago(home, _HOUR), _ago(home, _DAY)
    return Fleet(len(seen), sum(time >= hour_ago for time in seen), sum(time < day_ago for time in seen))


def _about_nodes(home: Home) -> Iterator[Alert]:
    if waiting := {name for one in progress.recent(home) for name in one.waiting}:
        yield Alert("revocation", f"{_many(len(waiting), 'node')} did not acknowledge a stop yet.", "/nodes", True)
    if silent := fleet(home).silent:
        yield Alert("staleness", f"{_many(silent, 'node')} went silent over a day ago.", "/nodes")


def _about_use(home: Home, settings: ServerSettings) -> Iterator[Alert]:
    # Yesterday counts too, or every alert would end at midnight.
    days = [_ago(home, back * _DAY)[:10] for back in range(9)]

    def by_day(measure: str) -> list[int]:
        amounts = tallies.by_day(home, measure, days[-1])
        return [amounts.get(day, 0) for day in days]

    if drift := sum(by_day(tallies.DRIFT)[:2]):
        message = f"Since yesterday, {_many(drift, 'load')} met a copy that differs from the approved bytes."
        yield Alert("drift", message, "/log?type=failed", True)
    if stale := sum(by_day(tallies.STALE)[:2]):
        yield Alert("staleness", f"Since yesterday, nodes refused {_many(stale, 'load')} as stale.", "/log?type=failed")
    denials = by_day(tallies.DENIALS)
    if (most := max(denials[:2])) >= max(_FEWEST_DENIALS, _TIMES_THE_USUAL * (usual := median(denials[2:]))):
        yield Alert("denials", f"{most:,} refusals in a day, where {usual:,.0f} is usual.", "/log?type=denied")
    if 0 < settings.tokens_per_day < (tokens := max(by_day(tallies.TOKENS)[:2])):
        message = f"About {tokens:,} tokens of skills in a day, over the budget of {settings.tokens_per_day:,}."
        yield Alert("cost", message, "/log?type=loaded")


def _about_queue(home: Home) -> Iterator[Alert]:
    for oldest in inventory.page(home, CANDIDATE, 0, 1):
        if oldest.submitted_at < _ago(home, _LONGEST_WAIT_DAYS * _DAY):
            yield Alert("queue", f"A candidate has waited since {oldest.submitted_at[:10]}.", "/queue")


def _ago(home: Home, seconds: int) -> str:
    return timestamp(home.clock() - seconds)


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
