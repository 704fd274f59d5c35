"""The server. It keeps no state, so an approval or a revocation counts from the next call."""

import os
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext, apply_extensions
from mcp.server.stdio import stdio_server

from skillvisor.delivery.workspace import Workspace
from skillvisor.mcp import tools
from skillvisor.mcp.extension import SkillsExtension

Context = ServerRequestContext[Any, Any]
INSTRUCTIONS = "Approved skills (procedures) load on demand. Before a specialised task, search for one and load it."


def build_server(open_workspace: Callable[[Context], Workspace], *, remote: bool = False) -> Server[Any]:
    """`open_workspace` is called for each request, and may raise a `SkillvisorError`.

    A `remote` server runs no scripts and shows no paths of its own machine.
    """
    offered = tools.Tools(remote)

    def workspace_for(context: Context) -> Workspace:
        workspace = open_workspace(context)
        # Whatever the caller made, a model names no filesystem path and no other host.
        workspace.from_model = True
        return workspace

    async def list_tools(context: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=offered.definitions)

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        return await offered.call(lambda: workspace_for(context), params.name, params.arguments or {})

    server: Server[Any] = Server(
        "skillvisor",
        version=version("skillvisor"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    # The SDK starts with a middleware for telemetry.
    server.middleware.clear()
    apply_extensions(server, [SkillsExtension(workspace_for)])
    return server


class _Replies(anyio.AsyncFile[str]):
    """The SDK would hand each write and each flush to a thread, which takes as long as a load."""

    async def write(self, text: Any) -> int:
        return self.wrapped.write(text)

    async def flush(self) -> None:
        self.wrapped.flush()


def serve_stdio(server: Server[Any]) -> None:
    wire = open(os.dup(1), "w", encoding="utf-8", newline="\n")  # noqa: SIM115
    # Nothing else may write to the agent.
    os.dup2(2, 1)

    async def serve() -> None:
        async with stdio_server(stdout=_Replies(wire)) as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    anyio.run(serve)
