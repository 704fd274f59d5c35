import difflib
import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command, group
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal

if TYPE_CHECKING:
    from skillvisor.runtime.gateway.pins import Change
    from skillvisor.runtime.gateway.upstream import Upstream


@cli_command(name="list")
@click.argument("servers", nargs=-1)
def list_tools(servers: tuple[str, ...], as_json: bool) -> int:
    """Start the servers under [runtime.servers], and list their tools with the effect that each counts as."""
    from skillvisor.runtime import settings

    with output.open_workspace() as workspace:
        upstreams = [_look_at(workspace, name) for name in servers or settings.read(workspace.config).servers]
    tools = [
        {"name": one.full_name(name), "effect": one.effect_of(name), "withheld": str(one.withheld.get(name, ""))}
        for one in upstreams
        for name in one.offered
    ]
    table = output.table(("TOOL", "EFFECT", "WITHHELD"), (list(tool.values()) for tool in tools))
    empty = "No tools. Name a server under [runtime.servers] in config.toml; see docs/runtime.md.\n"
    return output.finish({"tools": tools}, as_json, lambda _: table or empty)


@cli_command(name="serve")
@click.argument("servers", nargs=-1, required=True)
@click.option("--grant", default="default", metavar="NAME", help="A grant under [runtime.grants].")
@click.option("--skill", "skills", multiple=True, metavar="REF", help="Narrow it to what this skill was admitted for.")
@click.option("--task", default="", metavar="ID", help="The task that the log and the quota count the calls under.")
def serve(servers: tuple[str, ...], grant: str, skills: tuple[str, ...], task: str, as_json: bool) -> int:
    """Be an MCP server on stdio in front of other MCP servers, showing and passing on only what is permitted.

    \b
    skillvisor gateway serve github --grant reviewer
    """
    import anyio

    from skillvisor.runtime.gateway import server
    from skillvisor.runtime.workloads import Task

    with output.open_workspace() as workspace:
        workspace.door = "gateway"
        anyio.run(server.serve, workspace, servers, server.Terms(grant, Task(id=task), skills), output.say)
    return 0


@cli_command(name="accept")
@click.argument("server")
@options.yes
def accept(server: str, yes: bool, as_json: bool) -> int:
    """Read how a server's tools have changed, and let agents use them again."""
    from skillvisor.cli import terminal
    from skillvisor.runtime.gateway import pins

    with output.open_workspace() as workspace:
        upstream = _look_at(workspace, server)
        if changes := upstream.changes:
            output.write(_render(changes), sys.stderr)
            if not (yes or (terminal.can_ask() and terminal.ask("Accept them? [y/N]: ").lower() in ("y", "yes"))):
                raise Refusal("not_approved", "Nobody confirmed the changes.", "Without a terminal, add --yes.")
            pins.accept(workspace, server, upstream.offered)
    return output.finish({"accepted": changes}, as_json, lambda _: f"{len(changes)} changed tool(s) accepted.\n")


def _look_at(workspace: Workspace, name: str) -> "Upstream":
    import anyio

    from skillvisor.runtime.gateway.upstream import Upstream

    async def look() -> Upstream:
        async with Upstream(workspace, name).connected() as upstream:
            return upstream

    return anyio.run(look)


def _render(changes: Sequence["Change"]) -> str:
    texts: list[str] = []
    for name, *sides in changes:
        old, new = (json.dumps(side, indent=2, sort_keys=True).split("\n") if side else [] for side in sides)
        texts += difflib.unified_diff(old, new, f"{name} as accepted", f"{name} now", lineterm="")
    return output.lines(texts)


command = group("Agents", "gateway", "Put existing MCP servers behind policy and the log.", [list_tools, serve, accept])
