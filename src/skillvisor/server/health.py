"""Health and metrics. Anybody may ask for health, so those answers hold no details."""

from typing import Annotated, NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import Response

from skillvisor.errors import SkillvisorError
from skillvisor.server import answers
from skillvisor.server.routing import Call, Router
from skillvisor.state import keyring

router = Router()


class Health(NamedTuple):
    status: str


@router.get("/healthz", "public")
async def alive(call: Call) -> Health:
    """The process answers."""
    return Health("ok")


@router.get("/readyz", "public")
def ready(call: Call) -> Health | Response:
    """This replica reaches the database and has its key. Otherwise 503.

    A broken policy leaves it ready: every replica would have it, and nodes must go on hearing of revocations.
    """
    try:
        keyring.identity(call.home)
        is_ready = not call.server.stopping.is_set()
    except SkillvisorError:
        is_ready = False
    return Health("ok") if is_ready else answers.as_json(Health("unavailable"), 503)


@router.get("/metrics", "read", cost=25)
def metrics(call: Call) -> Annotated[Response, "text/plain"]:
    """Metrics in the Prometheus text format."""
    return Response(generate_latest(call.server.metrics.registry), media_type=CONTENT_TYPE_LATEST)
