"""Trying the wiring as an agent would. Each probe gives what is wrong, or nothing."""

import json
import os
import subprocess
import tempfile

import anyio
from mcp import Client, StdioServerParameters, stdio_client

from skillvisor.agents.guard.dialects import DIALECTS, SECONDS, TOOL
from skillvisor.agents.wiring.entries import Wiring

_SHELL_TOOLS = {"gemini": "run_shell_command", "cursor": "Shell"}


def try_hook(agent: str, wiring: Wiring, cwd: str) -> str:
    """The commands are only described to the hook. Nothing runs them."""
    dialect = DIALECTS[agent]
    try:
        everyday, forbidden = (_ask(agent, wiring, cwd, command) for command in ("pwd", "skillvisor approve doctor"))
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        return f"The hook does not answer: {error}"
    if everyday != dialect.no_objection(TOOL):
        return f"The hook objects to `pwd`: {json.dumps(everyday)}"
    return "" if "agents-have-no-authority" in json.dumps(forbidden) else "The hook lets an agent approve a skill."


def try_server(wiring: Wiring, cwd: str) -> str:
    command, *arguments = wiring.server_command
    parameters = StdioServerParameters(command=command, args=arguments, env=wiring.server_environment, cwd=cwd)

    with tempfile.TemporaryFile("w+") as complaints:

        async def search() -> str:
            with anyio.fail_after(4 * SECONDS):
                async with Client(stdio_client(parameters, complaints)) as client:
                    result = await client.call_tool("search_skills", {"query": "doctor"})
            return f"Its search fails: {getattr(result.content[0], 'text', '')}" if result.is_error else ""

        try:
            return anyio.run(search)
        except Exception as error:
            complaints.seek(0)
            return f"The server does not answer: {complaints.read().strip()[-300:] or repr(error)}"


def _ask(agent: str, wiring: Wiring, cwd: str, command: str) -> object:
    call = {"tool_name": _SHELL_TOOLS.get(agent, "Bash"), "tool_input": {"command": command}}
    event = {"hook_event_name": DIALECTS[agent].events[TOOL], "session_id": f"doctor-{os.getpid()}", "cwd": cwd, **call}
    done = subprocess.run(
        wiring.hook_command, input=json.dumps(event).encode(), capture_output=True, timeout=SECONDS, check=True
    )
    return json.loads(done.stdout or "{}")
