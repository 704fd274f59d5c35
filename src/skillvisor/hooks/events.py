"""One event in, one answer out. Agents go ahead when a hook fails, so whatever goes wrong is answered with a denial."""

import json
import os
from collections.abc import Mapping
from typing import Any

from skillvisor.agents.guard.action import Session
from skillvisor.agents.guard.dialects import DIALECTS, DONE, START, TOOL, Answer, Dialect
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.skill.text import one_line
from skillvisor.state.home import Home

LARGEST_EVENT = 32 * 1024 * 1024
# Cursor's narrower events, each as the tool call that it stands for.
_CURSOR_TOOLS = {"beforeShellExecution": "Shell", "beforeReadFile": "Read", "beforeMCPExecution": ""}


def answer(agent: str, data: bytes, home: Home) -> Answer:
    dialect, stage = DIALECTS[agent], TOOL
    try:
        event = _parse(data)
        # Cursor also runs the hooks that were set up for Claude Code.
        dialect = DIALECTS["cursor"] if "cursor_version" in event else dialect
        stage = _stage(dialect, event)
        return _answer(Session(home, dialect, _session_id(event), _cwd(event)), stage, event)
    except SkillvisorError as error:
        return dialect.deny(stage, one_line(f"Skillvisor ({error.code}): {error}"))
    except BaseException as error:
        return dialect.deny(stage, one_line(f"Skillvisor failed: {error!r:.300}. Run `skillvisor doctor`."))


def _answer(session: Session, stage: str, event: Mapping[str, Any]) -> Answer:
    dialect = session.dialect
    if stage == TOOL:
        return _before_tool(session, event)
    if stage == DONE:
        from skillvisor.agents.guard import consents

        consents.answer_yes(session, _field(event, "tool_use_id", ""))
        return dialect.no_objection(stage)
    from skillvisor.agents.guard import prompts

    told = prompts.on_start(session) if stage == START else prompts.on_prompt(session, _field(event, "prompt"))
    return dialect.tell(stage, told.context, told.notice)


def _before_tool(session: Session, event: Mapping[str, Any]) -> Answer:
    from skillvisor.agents.guard.decide import decide
    from skillvisor.hooks.tools import translate

    tool, given = _call(event)
    action = translate(tool, given, session.cwd, session.home.path, session.id)
    session.trace("tool", {"tool": tool, "arguments": given})
    verdict = decide(session, action, _field(event, "tool_use_id", ""))
    changed = {**given, "command": verdict.command} if verdict.command else None
    if verdict.question:
        return session.dialect.ask(one_line(verdict.question), changed)
    return session.dialect.rewrite(changed) if changed else session.dialect.no_objection(TOOL)


def _parse(data: bytes) -> dict[str, Any]:
    if len(data) > LARGEST_EVENT:
        raise _bad(f"it is larger than {LARGEST_EVENT:,} bytes")
    try:
        event = json.loads(data)
    except (ValueError, RecursionError):
        raise _bad("it is not JSON") from None
    if not isinstance(event, dict):
        raise _bad("it is not a JSON object")
    return event


def _stage(dialect: Dialect, event: Mapping[str, Any]) -> str:
    name = _field(event, "hook_event_name")
    stages = {event_name: stage for stage, event_name in dialect.events.items()}
    if dialect.name == "cursor":
        stages |= dict.fromkeys(_CURSOR_TOOLS, TOOL) | {"postToolUse": DONE}
    if name not in stages:
        raise _bad(f"{name[:40]!r} is not one of {', '.join(dialect.events.values())}")
    return stages[name]


def _call(event: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    name = event["hook_event_name"]
    if tool := _CURSOR_TOOLS.get(name):
        return tool, event
    tool, given = "MCP:" * (name in _CURSOR_TOOLS) + _field(event, "tool_name"), event.get("tool_input")
    if isinstance(given, str) and tool.startswith("MCP:"):
        given = _parse(given.encode())
    if not tool or not isinstance(given, dict):
        raise _bad("it needs a tool_name, and a tool_input that is an object")
    return tool, given


def _session_id(event: Mapping[str, Any]) -> str:
    return _field(event, "conversation_id", "") or _field(event, "session_id", "")


def _cwd(event: Mapping[str, Any]) -> str:
    roots = event.get("workspace_roots") or [""]
    return os.path.realpath(_field(event, "cwd", "") or roots[0] or os.getcwd())


def _field(event: Mapping[str, Any], name: str, default: str | None = None) -> str:
    value = default if event.get(name) is None else event[name]
    if not isinstance(value, str):
        raise _bad(f"{name} is missing or is not text")
    return value


def _bad(cause: str) -> UsageError:
    fix = "`skillvisor setup AGENT` writes the hooks that this version expects."
    return UsageError("bad_hook_input", f"The agent's event cannot be read: {cause}.", fix)
