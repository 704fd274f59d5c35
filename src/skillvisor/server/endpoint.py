"""The steps of every request: host, size, caller, rate, policy, input, and only then the handler."""

import inspect
import logging
from typing import TYPE_CHECKING, Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from skillvisor.errors import SkillvisorError
from skillvisor.server import access, answers, inputs
from skillvisor.server.access import ANONYMOUS, Caller, ServerWorkspace, Unauthenticated
from skillvisor.server.routing import Call, Route

if TYPE_CHECKING:
    from skillvisor.server.app import Server

_log = logging.getLogger("skillvisor.server")


class Endpoint:
    def __init__(self, server: "Server", route: Route) -> None:
        self._server, self._route = server, route
        self._is_async = inspect.iscoroutinefunction(route.handler)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self._respond(request)
        except SkillvisorError as error:
            response = answers.failure(error)
        except Exception:
            _log.exception("%s %s failed", self._route.method, self._route.path)
            fix = "This is a bug; the server's output has the details."
            response = answers.failure(SkillvisorError("internal_error", "The request failed.", fix))
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        body = await inputs.read_body(request, self._route.body_bytes or self._server.settings.body_bytes)
        if self._is_async:
            arguments = await run_in_threadpool(self._admit, request, body)
            return answers.answer(await self._route.handler(*arguments))
        return await run_in_threadpool(lambda: answers.answer(self._route.handler(*self._admit(request, body))))

    def _admit(self, request: Request, body: bytes) -> tuple[Any, ...]:
        server, route = self._server, self._route
        caller = ANONYMOUS if route.permission == "public" else self._recognise(request)
        workspace = ServerWorkspace(server.home, caller.name)
        if caller is not ANONYMOUS:
            server.rate.charge(caller.name, route.cost)
            access.require(workspace.policy, caller, route.permission, route.method, route.path)
        call = Call(server, request, body, caller, workspace)
        return (call, inputs.parse(route, request, body)) if route.takes else (call,)

    def _recognise(self, request: Request) -> Caller:
        scheme, _, credential = request.headers.get("authorization", "").partition(" ")
        if recognise := self._server.authenticators.get(scheme.lower()):
            return recognise(self._server.home, credential.strip(), request)
        raise Unauthenticated("unauthenticated", "You are not signed in.", "Send `Authorization: Bearer KEY`.")
