"""The ASGI application: every router's routes behind one endpoint, and their background work."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib import import_module

from starlette import routing
from starlette.types import Receive, Scope, Send

from skillvisor.server.endpoint import Endpoint
from skillvisor.server.rates import Rate
from skillvisor.server.routing import Router, Task
from skillvisor.server.settings import ServerSettings
from skillvisor.state.home import Home

# The modules of this package that export a `router`.
MODULES = (
    "health",
)
_RESTART_SECONDS = 1
_log = logging.getLogger("skillvisor.server")


class Server:
    """One replica. It keeps nothing that another replica would need."""

    def __init__(self, home: Home, settings: ServerSettings, modules: Sequence[str] = MODULES) -> None:
        self.home, self.settings = home, settings
        self.url = settings.url.rstrip("/") or f"http://{settings.host}:{settings.port}"
        self.rate = Rate(settings.requests_per_second)
        # Set when the replica is asked to stop; a handler that holds its connection open should return then.
        self.stopping = asyncio.Event()
        routers: list[Router] = [import_module(f"{__package__}.{name}").router for name in modules]
        self.routes = [route for router in routers for route in router.routes]
        self.authenticators = {scheme: one for router in routers for scheme, one in router.authenticators.items()}
        self._tasks = [task for router in routers for task in router.tasks]
        table = [routing.Route(route.path, Endpoint(self, route), methods=[route.method]) for route in self.routes]
        self._router = routing.Router(table, redirect_slashes=False, lifespan=self._lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, app: object) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(self._keep_running(task)) for task in self._tasks]
            yield
            self.stopping.set()
            for task in running:
                task.cancel()

    async def _keep_running(self, task: Task) -> None:
        while True:
            try:
                return await task(self)
            except Exception:
                _log.exception("%s failed and will be started again", task.__name__)
                await asyncio.sleep(_RESTART_SECONDS)
