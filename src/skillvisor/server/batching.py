"""Group commit. A durable write costs as much for a hundred records as for one, so requests that wait share one.

Nobody is answered before the transaction has committed, and if it fails, all of them fail.
"""

import asyncio
from typing import TYPE_CHECKING, NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from skillvisor.runtime import decisions
from skillvisor.server import answers, inputs
from skillvisor.server.access import Caller
from skillvisor.server.endpoint import Endpoint
from skillvisor.server.routing import Call, Route
from skillvisor.server.workspace import ServerWorkspace
from skillvisor.state.database import StorageError

if TYPE_CHECKING:
    from skillvisor.server.app import Server

# Every other writer, a revocation too, waits for a whole batch.
_LARGEST = 256
_GATHER_SECONDS = 0.001


class _Waiting(NamedTuple):
    request: Request
    body: bytes
    answer: asyncio.Future[Response | Exception]


class BatchedEndpoint(Endpoint):
    def __init__(self, server: "Server", route: Route) -> None:
        super().__init__(server, route)
        self._waiting: list[_Waiting] = []
        self._worker: asyncio.Task[None] | None = None

    async def respond(self, request: Request) -> Response:
        waiting = _Waiting(request, await inputs.read_body(request, self.limit), asyncio.Future())
        self._waiting.append(waiting)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        if isinstance(outcome := await waiting.answer, Exception):
            raise outcome
        return outcome

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_LARGEST], self._waiting[_LARGEST:]
            try:
                outcomes = await run_in_threadpool(self._run, batch)
            except Exception as error:
                outcomes = [error] * len(batch)
            for waiting, outcome in zip(batch, outcomes, strict=True):
                if not waiting.answer.done():
                    waiting.answer.set_result(outcome)
            if len(batch) > 1:
                # Under load, the answers go out and the next requests come in before the thread competes again.
                await asyncio.sleep(_GATHER_SECONDS)

    def _run(self, batch: list[_Waiting]) -> list[Response | Exception]:
        calls = self._admit_all(batch)
        if not any(isinstance(call, Call) for call in calls):
            return [call for call in calls if isinstance(call, Exception)]
        with decisions.batch(self.server.home) as shared:
            return [self._outcome(call._replace(batch=shared)) if isinstance(call, Call) else call for call in calls]

    def _admit_all(self, batch: list[_Waiting]) -> list[Call | Exception]:
        """Configuration and policy are read once, and each credential is looked up once."""
        shared = ServerWorkspace(self.server.home, "")
        callers: dict[str, Caller] = {}
        calls: list[Call | Exception] = []
        for request, body, _ in batch:
            credential = request.headers.get("authorization", "")
            try:
                # A proof of possession holds for one request only.
                if credential not in callers or not credential.startswith("Bearer "):
                    callers[credential] = self.recognise(request)
                workspace = shared.of(callers[credential].name)
                self.authorise(callers[credential], workspace)
                calls.append(Call(self.server, request, body, callers[credential], workspace))
            except Exception as error:
                calls.append(error)
        return calls

    def _outcome(self, call: Call) -> Response | Exception:
        try:
            return answers.answer(self.handle(call))
        except StorageError:
            raise
        except Exception as error:
            return error
