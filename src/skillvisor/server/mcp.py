"""MCP over HTTP, without sessions, so that any replica can answer any request."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import Message

from skillvisor.server.routing import Call, Router

if TYPE_CHECKING:
    from mcp.server import Server

router = Router()


@router.post("/mcp", "read", cost=5, accepts="application/json")
async def exchange(call: Call) -> Annotated[Response, "application/json"]:
    """The Model Context Protocol's streamable HTTP transport: `search_skills`, `load_skill` and `read_skill_file`."""
    server = await run_in_threadpool(_server)
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    unread = [{"type": "http.request", "body": call.body}]
    sent: list[Message] = []

    async def receive() -> Message:
        return unread.pop() if unread else await call.request.receive()

    async def send(message: Message) -> None:
        sent.append(message)

    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request({**call.request.scope, "workspace": call.workspace}, receive, send)
    if not sent:
        return Response(status_code=408)
    response = Response(b"".join(message.get("body", b"") for message in sent[1:]), sent[0]["status"])
    response.raw_headers = list(sent[0]["headers"])
    return response


@cache
def _server() -> "Server[Any]":
    """Importing the SDK takes half a second, which a registry without MCP clients never pays."""
    from skillvisor.mcp.server import build_server

    return build_server(lambda context: context.request.scope["workspace"], remote=True)  # type: ignore[union-attr]
