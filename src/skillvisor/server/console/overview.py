"""The first page: what needs somebody's attention, and the last two weeks of use, denials, drift and cost."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from skillvisor.clock import timestamp
from skillvisor.server import inventory, tallies
from skillvisor.server.console.rendering import page
from skillvisor.server.routing import Call, Router

if TYPE_CHECKING:
    from skillvisor.server.app import Server

router = Router(is_page=True)
_DAYS, _LEADERS = 14, 3
_TALLY_SECONDS = 5
_CHARTS = (
    (tallies.LOADS, "Loads", "skills handed to agents", ""),
    (tallies.TOKENS, "Cost", "tokens of skill text handed out, estimated", "note"),
    (tallies.DENIALS, "Denials", "loads, actions and requests", "bad"),
    (tallies.DRIFT, "Drift", "edited or tampered copies", "warn"),
    (tallies.STALE, "Staleness", "loads refused as stale", "warn"),
)


class Chart(NamedTuple):
    title: str
    meaning: str
    colour: str
    days: dict[str, int]
    leaders: list[tuple[str, int]]


@router.get("/", "read", cost=10, menu="Overview")
def show(call: Call) -> Response:
    counts = inventory.count_by_channel(call.home)
    if not call.may("audit"):
        return page(call, "overview", counts=counts, alerts=None, charts=[], gauges=[])
    tallies.catch_up(call.home)
    alerts, gauges = call.server.observe()
    return page(call, "overview", counts=counts, alerts=alerts, charts=list(_charts(call)), gauges=gauges)


@router.background
async def keep_tallies(server: "Server") -> None:
    while True:
        is_behind = await run_in_threadpool(tallies.catch_up, server.home)
        await asyncio.sleep(0.05 if is_behind else _TALLY_SECONDS)


def _charts(call: Call) -> Iterator[Chart]:
    days = [timestamp(call.home.clock() - back * 86400)[:10] for back in reversed(range(_DAYS))]
    for measure, *wording in _CHARTS:
        amounts = tallies.by_day(call.home, measure, days[0])
        title, meaning, colour = wording
        leaders = tallies.leaders(call.home, measure, days[0], _LEADERS)
        yield Chart(title, meaning, colour, {day: amounts.get(day, 0) for day in days}, leaders)
