"""Rolling a canary back for every node as soon as one reports a critical failure."""

import asyncio
from typing import TYPE_CHECKING

from starlette.concurrency import run_in_threadpool

from skillvisor.delivery.workspace import Workspace
from skillvisor.rollout.canary import watch
from skillvisor.server.routing import Router
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.server.app import Server

router = Router()
_POLL_SECONDS = 1


@router.background
async def watch_canaries(server: "Server") -> None:
    seen = 0
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        seen = await run_in_threadpool(_look, server.home, seen)


def _look(home: Home, seen: int) -> int:
    """The comparison reads all since a canary began, so it is made only when a failure may have been logged."""
    newest: int = home.db.value("SELECT MAX(seq) FROM events") or 0
    sql = "SELECT 1 FROM events WHERE seq > ? AND (type LIKE ? OR type LIKE ? OR type LIKE ?) LIMIT 1"
    if home.db.query("SELECT 1 FROM canaries") and home.db.query(sql, seen, "%.failed", "%.denied", "artifact.%"):
        watch(Workspace(home, is_global=True, door="canary"))
    return newest
