"""Serving on stdin and stdout. The SDK's way there costs more than deciding on a call and recording it.

So the SDK negotiates, lists, and takes every unusual message and the first call. Later calls of the same protocol
version go straight to the same handler.
"""

import os
import select
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.metadata import version
from typing import Any, Literal

import anyio
import msgspec
from anyio.abc import TaskGroup
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

Request = ServerRequestContext[Any, Any]
ListTools = Callable[[Request, Any], Awaitable[types.ListToolsResult]]
# Gives the result as JSON data, and raises nothing.
CallTool = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]

_CHUNK = 256 * 1024


class _Parameters(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] = {}
    meta: dict[str, Any] = msgspec.field(default={}, name="_meta")


class _Call(msgspec.Struct, tag_field="method", tag="tools/call"):
    jsonrpc: Literal["2.0"]
    id: int | str
    params: _Parameters


class _Which(msgspec.Struct, rename="camel"):
    request_id: int | str


class _Cancellation(msgspec.Struct, tag_field="method", tag="notifications/cancelled"):
    params: _Which


_DECODER = msgspec.json.Decoder(_Call | _Cancellation)


async def serve(list_tools: ListTools, call_tool: CallTool) -> None:
    """Until the client hangs up."""
    async with anyio.create_task_group() as calls:
        wire: Any = _Wire(call_tool, calls)
        server: Server[Any] = Server(
            "skillvisor-gateway", version=version("skillvisor"), on_list_tools=list_tools, on_call_tool=wire.first_call
        )
        # Windows cannot wait for a pipe.
        async with stdio_server(*[wire.lines(), wire] * (os.name == "posix")) as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
        calls.cancel_scope.cancel()


class _Wire:
    def __init__(self, call_tool: CallTool, calls: TaskGroup) -> None:
        self._call_tool, self._calls = call_tool, calls
        self._running: dict[int | str, anyio.CancelScope] = {}
        # What a call says of its version: nothing after a handshake. Empty until the SDK has let one through.
        self._versions: list[str | None] = []

    async def first_call(self, request: Request, params: types.CallToolRequestParams) -> types.CallToolResult:
        self._versions = [request.protocol_version if request.protocol_version in MODERN_PROTOCOL_VERSIONS else None]
        return types.CallToolResult.model_validate(await self._call_tool(params.name, params.arguments or {}))

    async def lines(self) -> AsyncIterator[str]:
        pending = bytearray()
        can_wait = not (os.path.isfile("/dev/stdin") or os.path.samestat(os.fstat(0), os.stat(os.devnull)))
        while True:
            if can_wait:
                await anyio.wait_readable(0)
            if not (chunk := os.read(0, _CHUNK)):
                return
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    if not self._take(line):
                        yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        _send(text.encode())

    async def flush(self) -> None:
        """Nothing is held back."""

    def _take(self, line: bytearray) -> bool:
        try:
            message = _DECODER.decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return False
        if isinstance(message, _Cancellation):
            if scope := self._running.get(message.params.request_id):
                scope.cancel()
            return False
        if message.params.meta.get(types.PROTOCOL_VERSION_META_KEY) not in self._versions:
            return False
        self._running[message.id] = scope = anyio.CancelScope()
        self._calls.start_soon(self._answer, message, scope)
        return True

    async def _answer(self, call: _Call, scope: anyio.CancelScope) -> None:
        with scope:
            result = await self._call_tool(call.params.name, call.params.arguments)
            result |= {"resultType": "complete"} if any(self._versions) else {}
            _send(msgspec.json.encode({"jsonrpc": "2.0", "id": call.id, "result": result}) + b"\n")
        self._running.pop(call.id, None)


def _send(message: bytes) -> None:
    """It blocks while the only client does not read, which also keeps two messages from mixing."""
    rest = memoryview(message)
    while rest:
        try:
            rest = rest[os.write(1, rest) :]
        except BlockingIOError:
            select.select([], [1], [])
