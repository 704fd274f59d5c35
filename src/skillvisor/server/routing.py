"""How a module declares its routes, its way of recognising a caller and its background work.

    router = Router()

    @router.post("/v1/things/{name}", "submit")
    def make_thing(call: Call, given: NewThing) -> Thing:
        '''This docstring is the route's description in OpenAPI.'''

`given`, if the handler takes it, is a msgspec struct filled from the path and from the query (GET, DELETE) or the body.
A handler returns a record, which is sent as JSON, or a `Response`. It runs in a thread unless it is a coroutine.
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, get_type_hints

from starlette.requests import Request

from skillvisor.delivery.workspace import Workspace
from skillvisor.server import access
from skillvisor.server.access import Caller, Permission
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.runtime.decisions import Batch
    from skillvisor.server.app import Server

Handler = TypeVar("Handler", bound=Callable[..., Any])
# Given the home, what follows the scheme in the Authorization header, and the request. Raises `Unauthenticated`.
Authenticator = Callable[[Home, str, Request], Caller]
Task = Callable[["Server"], Awaitable[None]]


class Alert(NamedTuple):
    """Something that needs attention now. `page` is where to look."""

    kind: str
    message: str
    page: str
    is_urgent: bool = False


class Gauge(NamedTuple):
    """A number for the overview, and for /metrics as `skillvisor_<name>`."""

    name: str
    title: str
    value: int
    page: str


Watcher = Callable[["Server"], Iterable[Alert | Gauge]]


class Call(NamedTuple):
    """One request, from a caller whom policy has let through. A `public` route's caller is anonymous."""

    server: "Server"
    request: Request
    body: bytes
    caller: Caller
    workspace: Workspace
    batch: "Batch | None" = None

    @property
    def home(self) -> Home:
        return self.server.home

    def may(self, permission: Permission) -> bool:
        """For a route that shows more to some callers than to others."""
        route = self.request.scope["declared"]
        return access.is_allowed(self.workspace.policy, self.caller, permission, route.method, route.path)


class Route(NamedTuple):
    method: str
    path: str
    permission: Permission
    handler: Callable[..., Any]
    takes: Any
    returns: Any
    # A page of the console: it takes forms, answers errors in HTML and is left out of OpenAPI.
    is_page: bool
    # How many requests this one counts as, against the caller's rate.
    cost: int = 1
    # The largest body, where that is not `server.body_bytes`.
    body_bytes: int = 0
    # The type of a body that is a form, or that the handler reads itself; `given` then comes from the query.
    accepts: str = ""
    # Requests that arrive together share one transaction, which the handler finds in `call.batch`.
    batched: bool = False
    # A page's entry in the console's navigation, and the number beside it.
    menu: str = ""
    badge: Callable[[Call], int] | None = None


class Router:
    def __init__(self, *, is_page: bool = False) -> None:
        self.routes: list[Route] = []
        self.authenticators: dict[str, Authenticator] = {}
        self.tasks: list[Task] = []
        self.watchers: list[Watcher] = []
        self._is_page = is_page

    def route(self, method: str, path: str, permission: Permission, **options: Any) -> Callable[[Handler], Handler]:
        def declare(handler: Handler) -> Handler:
            hints = get_type_hints(handler, include_extras=True)
            takes, returns = hints.get("given"), hints["return"]
            self.routes.append(Route(method, path, permission, handler, takes, returns, self._is_page, **options))
            return handler

        return declare

    def get(self, path: str, permission: Permission, **options: Any) -> Callable[[Handler], Handler]:
        return self.route("GET", path, permission, **options)

    def post(self, path: str, permission: Permission, **options: Any) -> Callable[[Handler], Handler]:
        return self.route("POST", path, permission, **options)

    def authenticator(self, scheme: str) -> Callable[[Authenticator], Authenticator]:
        """Recognise the callers who send `Authorization: <scheme> ...`. It runs in a thread."""
        return lambda recognise: self.authenticators.setdefault(scheme.lower(), recognise)

    def watcher(self, watch: Watcher) -> Watcher:
        """Add alerts and numbers to the overview and to /metrics. It runs in a thread."""
        self.watchers.append(watch)
        return watch

    def background(self, task: Task) -> Task:
        """Run a coroutine on every replica for as long as it serves. One that raises is logged and started again."""
        self.tasks.append(task)
        return task
