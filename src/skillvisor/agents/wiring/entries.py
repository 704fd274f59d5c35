"""What each agent's configuration has to say for it to use Skillvisor."""

import os
import re
import shlex
from typing import Any, NamedTuple

from skillvisor.agents import folders
from skillvisor.agents.guard.dialects import DIALECTS, DONE, SECONDS, START
from skillvisor.agents.guard.launcher import launcher
from skillvisor.state.home import Home

SERVER = "skillvisor"
# agent: the user's file, a project's file, and the table of servers in it
_SERVERS = {
    "claude-code": (".claude.json", ".mcp.json", "mcpServers"),
    "codex": (".codex/config.toml", ".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", ".cursor/mcp.json", "mcpServers"),
    "copilot": (".copilot/mcp-config.json", ".github/mcp.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.json", "opencode.json", "mcp"),
}
_HOOK_FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/hooks.json",
}
_OUR_HOOK = re.compile(r"""[^;&|]*skillvisor(?:\.exe)?['"]? hook [\w-]+(?: --home [^;&|]+)?""")


class Entry(NamedTuple):
    """A server is the value at `keys`. A hook is one item of the list there."""

    path: str
    keys: tuple[str, ...]
    value: dict[str, Any]
    is_hook: bool


class Wiring(NamedTuple):
    server_command: list[str]
    server_environment: dict[str, str]
    # Empty for an agent without hooks.
    hook_command: list[str]
    entries: list[Entry]


def wiring(agent: str, home: Home, project: str = "") -> Wiring:
    """A project's files are shared, so they name neither this installation nor this home."""
    start = [SERVER] if project else launcher()
    # An agent that is started from a desktop, or that filters its environment, would not pass these on.
    is_moved = not project and bool(os.environ.get("SKILLVISOR_HOME") or os.environ.get("XDG_DATA_HOME"))
    environment = {"SKILLVISOR_HOME": home.path} if is_moved else {}
    *files, table = _SERVERS[folders.agent_named(agent).name]
    path = folders.locate(files[bool(project)], project)
    path += "c" * (agent == "opencode" and os.path.exists(path + "c"))
    entries = [Entry(path, (table, SERVER), _server(agent, [*start, "mcp"], environment), is_hook=False)]
    if agent not in DIALECTS:
        return Wiring([*start, "mcp"], environment, [], entries)
    hook, path = [*start, "hook", agent, *["--home", home.path] * is_moved], folders.locate(_HOOK_FILES[agent], project)
    for stage, event in DIALECTS[agent].events.items():
        entries.append(Entry(path, ("hooks", event), _hook(agent, stage, shlex.join(hook)), is_hook=True))
    return Wiring([*start, "mcp"], environment, hook, entries)


def is_our_hook(handler: object) -> bool:
    """From any installation, so that setting up again replaces it."""
    return isinstance(handler, dict) and bool(_OUR_HOOK.fullmatch(str(handler.get("command"))))


def _server(agent: str, command: list[str], environment: dict[str, str]) -> dict[str, Any]:
    if agent == "opencode":
        return {"type": "local", "command": command} | ({"environment": environment} if environment else {})
    own: dict[str, dict[str, Any]] = {"claude-code": {"type": "stdio"}, "copilot": {"type": "local", "tools": ["*"]}}
    return (
        own.get(agent, {})
        | {"command": command[0], "args": command[1:]}
        | ({"env": environment} if environment else {})
    )


def _hook(agent: str, stage: str, command: str) -> dict[str, Any]:
    guards = stage not in (START, DONE)
    if agent == "cursor":
        return {"command": command, "timeout": SECONDS} | ({"failClosed": True} if guards else {})
    handler: dict[str, Any] = {"type": "command", "command": command, "timeout": SECONDS}
    if agent == "gemini":
        handler |= {"name": SERVER, "timeout": SECONDS * 1000}
    elif guards:
        handler["onFailure"] = "block"
    if stage == DONE:
        # It only notes that the user said yes, so nobody need wait for it.
        return {"matcher": "Bash|WebFetch|Read|Grep|Skill|mcp__.*", "hooks": [handler | {"async": True}]}
    return {"hooks": [handler]}
