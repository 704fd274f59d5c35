"""Whether this replica is alive, and whether it can serve. Anybody may ask, so the answers hold no details."""

from typing import NamedTuple

from skillvisor.server.routing import Call, Router

router = Router()


class Health(NamedTuple):
    status: str


@router.get("/healthz", "public")
async def alive(call: Call) -> Health:
    """The process answers."""
    return Health("ok")
