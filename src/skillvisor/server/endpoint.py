"""The steps of every request: host, size, caller, rate, policy, input, and only then the handler."""

import inspect
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from anyio import CapacityLimiter, to_thread
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from skillvisor.errors import SkillvisorError
from skillvisor.policy.engine import Policy
from skillvisor.server import access, answers, credentials, inputs
from skillvisor.server.access import ANONYMOUS, Caller, Unauthenticated
from skillvisor.server.console.rendering import error_page
from skillvisor.server.routing import Call, Route
from skillvisor.server.workspace import ServerWorkspace

if TYPE_CHECKING:
    from skillvisor.server.app import Server

# A load balancer asks by address and not by name.
_PROBES = ("/healthz", "/readyz")
# Each route of this cost has a few threads of its own, so that slow fetches cannot keep a revocation waiting.
_COSTLY, _THREADS_EACH = 100, 4
_DISTRIBUTION = ("/v1/node/", "/v1/registry/")
_log = logging.getLogger("skillvisor.server")


class Endpoint:
    def __init__(self, server: "Server", route: Route) -> None:
        self.server, self.route = server, route
        self.limit = route.body_bytes or server.settings.body_bytes
        self._is_async = inspect.iscoroutinefunction(route.handler)
        self._threads = CapacityLimiter(_THREADS_EACH) if route.cost >= _COSTLY else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, route, request = time.perf_counter(), self.route, Request(scope, receive)
        scope["declared"] = route
        try:
            if route.path not in _PROBES:
                self.server.site.check_host(request)
            inputs.check_declared_size(request, self.limit)
            response = await self.respond(request)
        except Exception as fault:
            error = self._as_error(fault)
            response = error_page(self.server, request, error) if route.is_page else answers.failure(error)
        self.server.site.protect(response)
        took = time.perf_counter() - started
        self.server.metrics.requests.labels(route.method, route.path, response.status_code).observe(took)
        await response(scope, receive, send)

    async def respond(self, request: Request) -> Response:
        # Nobody gets to fill memory with a body before policy has let them in.
        call = self._admit_anybody(request) if self.route.permission == "public" else None
        call = call or await run_in_threadpool(self._admit, request)
        call = call._replace(body=await inputs.read_body(request, self.limit))
        if self._is_async:
            return answers.answer(await self.handle(call))
        return await to_thread.run_sync(lambda: answers.answer(self.handle(call)), limiter=self._threads)

    def recognise(self, request: Request) -> Caller:
        server = self.server
        scheme, _, credential = request.headers.get("authorization", "").partition(" ")
        try:
            if authenticator := server.authenticators.get(scheme.lower()):
                return authenticator(server.home, credential.strip(), request)
            # A cookie is sent without its owner's say, so it changes nothing outside the console's own forms.
            secret = server.site.cookie(request, credentials.SESSION)
            if secret and (self.route.is_page or self.route.method == "GET"):
                return credentials.recognise(server.home, credentials.SESSION, secret) or _nobody()
            return _nobody()
        except Unauthenticated:
            server.anonymous_rate.charge(_address(request))
            raise

    def authorise(self, caller: Caller, workspace: ServerWorkspace) -> None:
        route = self.route
        # A runaway agent with somebody's key must not shut them out of the console.
        self.server.rate.charge(f"{caller.browser} {caller.name}", route.cost)
        # A typing error in the owner's policy must not keep a revocation from the nodes.
        is_distribution = caller.kind == "node" and route.path.startswith(_DISTRIBUTION)
        question = (
            Policy() if is_distribution else workspace.policy,
            caller,
            route.permission,
            route.method,
            route.path,
        )
        if not access.is_allowed(*question):
            decision = access.decide(*question)
            with suppress(SkillvisorError):
                workspace.record("access.denied", f"{route.method} {route.path}", decision_id=decision.id)
            raise decision.refusal()

    def handle(self, call: Call) -> Any:
        route = self.route
        if route.method != "GET":
            self.server.site.check_origin(call.request)
            if call.caller.browser:
                self.server.site.check_form(call.request, call.body)
        return route.handler(call, inputs.parse(route, call.request, call.body)) if route.takes else route.handler(call)

    def _admit(self, request: Request) -> Call:
        caller = request.scope["caller"] = self.recognise(request)
        workspace = ServerWorkspace(self.server.home, caller.name)
        self.authorise(caller, workspace)
        return Call(self.server, request, b"", caller, workspace)

    def _admit_anybody(self, request: Request) -> Call:
        if self.route.path != "/healthz":
            self.server.anonymous_rate.charge(_address(request), self.route.cost)
        return Call(self.server, request, b"", ANONYMOUS, ServerWorkspace(self.server.home, ANONYMOUS.name))

    def _as_error(self, fault: Exception) -> SkillvisorError:
        if isinstance(fault, SkillvisorError) and answers.status_of(fault) < 500:
            return fault
        # The cause may name the database or a file, and the caller may be anybody.
        is_known = isinstance(fault, SkillvisorError)
        _log.error("%s %s: %s", self.route.method, self.route.path, fault, exc_info=None if is_known else fault)
        code = fault.code if isinstance(fault, SkillvisorError) else "internal_error"
        fix = "Try again. If it lasts, the server's output tells its administrator why."
        return SkillvisorError(code, "The server could not do this.", fix)


def _nobody() -> Caller:
    fix = "Send `Authorization: Bearer KEY`; the console's Account page makes keys."
    raise Unauthenticated("unauthenticated", "You are not signed in.", fix)


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
