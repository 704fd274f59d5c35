"""The ASGI application: every router's routes, each behind the same steps, and their background work."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib import import_module

from starlette import routing
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from skillvisor.errors import SkillvisorError
from skillvisor.server import answers
from skillvisor.server.batching import BatchedEndpoint
from skillvisor.server.browser import Site
from skillvisor.server.console.rendering import error_page
from skillvisor.server.endpoint import Endpoint
from skillvisor.server.metrics import Metrics
from skillvisor.server.rates import Rate
from skillvisor.server.routing import Alert, Gauge, Router, Task
from skillvisor.server.settings import ServerSettings
from skillvisor.state.home import Home

# The modules of this package that export a `router`. The console's navigation follows their order.
MODULES = (
    "health",
    "alerts",
    "canaries",
    "bearers",
    "openapi",
    "views",
    "nodes",
    "mcp",
    "api.catalogue",
    "api.curation",
    "api.people",
    "api.decisions",
    "api.tokens",
    "api.fleet",
    "api.artifacts",
    "console.signin",
    "console.provider",
    "console.overview",
    "console.catalogue",
    "console.review",
    "console.actions",
    "console.artifacts",
    "console.fleet",
    "console.log",
    "console.people",
)
_RESTART_SECONDS = 1
_log = logging.getLogger("skillvisor.server")


class Server:
    """One replica. It keeps nothing that another replica would need."""

    def __init__(self, home: Home, settings: ServerSettings, modules: Sequence[str] = MODULES) -> None:
        self.home, self.settings, self.url = home, settings, settings.address
        self.site, self.metrics = Site(settings), Metrics(self)
        self.rate, self.anonymous_rate = Rate(settings.requests_per_second), Rate(settings.anonymous_per_second)
        # Set when the replica is asked to stop; a handler that holds its connection open should return then.
        self.stopping = asyncio.Event()
        routers: list[Router] = [import_module(f"{__package__}.{name}").router for name in modules]
        self.routes = [route for router in routers for route in router.routes]
        self.authenticators = {scheme: one for router in routers for scheme, one in router.authenticators.items()}
        self._watchers = [watch for router in routers for watch in router.watchers]
        self._tasks = [task for router in routers for task in router.tasks]
        self.endpoints: dict[str, dict[str, Endpoint]] = {}
        for route in self.routes:
            self.endpoints.setdefault(route.path, {})[route.method] = (BatchedEndpoint if route.batched else Endpoint)(
                self, route
            )
        # A path without parameters is looked up, not matched against every pattern in turn.
        self._fixed = {path: _ByMethod(self, found) for path, found in self.endpoints.items() if "{" not in path}
        table = [routing.Route(path, _ByMethod(self, found)) for path, found in self.endpoints.items() if "{" in path]
        self._router = routing.Router(table, False, _ByMethod(self, {}), lifespan=self._lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self
        await self._fixed.get(scope.get("path", ""), self._router)(scope, receive, send)

    def observe(self) -> tuple[list[Alert], list[Gauge]]:
        """The urgent alerts come first."""
        found = [one for watch in self._watchers for one in watch(self)]
        alerts = sorted((one for one in found if isinstance(one, Alert)), key=lambda alert: not alert.is_urgent)
        return alerts, [one for one in found if isinstance(one, Gauge)]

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
            except SkillvisorError as error:
                _log.error("%s: %s", task.__name__, error)
            except Exception:
                _log.exception("%s failed", task.__name__)
            await asyncio.sleep(_RESTART_SECONDS)


class _ByMethod:
    """The endpoints of one path, or with none, the answer to every other path."""

    def __init__(self, server: Server, endpoints: dict[str, Endpoint]) -> None:
        self._server, self._endpoints = server, endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if endpoint := self._endpoints.get("GET" if scope["method"] == "HEAD" else scope["method"]):
            return await endpoint(scope, receive, send)
        request, allowed = Request(scope), ", ".join(self._endpoints)
        if allowed:
            error = SkillvisorError("method_not_allowed", "This address takes another method.", f"Use {allowed}.")
        else:
            error = SkillvisorError("not_found", "There is nothing at this address.", "Check its spelling.")
        is_page = "text/html" in request.headers.get("accept", "")
        response = error_page(self._server, request, error) if is_page else answers.failure(error)
        if allowed:
            response.headers["Allow"] = allowed
        self._server.site.protect(response)
        return await response(scope, receive, send)
