"""From an agent's tool call to an action. Agents' tool names do not collide, so one table serves them all."""

import shlex
from collections.abc import Mapping
from typing import Any

from skillvisor.agents.guard.action import Action, Load
from skillvisor.errors import UsageError
from skillvisor.hooks import hosts
from skillvisor.hooks.shell import effects
from skillvisor.hooks.shell.script import Word
from skillvisor.hooks.shell.words import absolute, paths_of
from skillvisor.policy.capabilities import UNKNOWN

_KINDS = {
    "shell": "Bash Shell PowerShell run_shell_command shell exec_command shell_command local_shell",
    "read": "Read NotebookRead Grep read_file read_many_files grep_search search_file_content view_image",
    "write": "Write Edit MultiEdit NotebookEdit StrReplace EditNotebook write_file replace",
    "remove": "Delete",
    "patch": "apply_patch",
    "fetch": "WebFetch web_fetch",
    "skill": "Skill activate_skill",
    # They list names, keep notes inside the agent or talk to the user.
    "harmless": "Glob LS glob list_directory TodoWrite TaskCreate TaskUpdate TaskList TaskGet ToolSearch ReadLints"
    " AskUserQuestion EnterPlanMode ExitPlanMode update_plan request_user_input write_todos ask_user update_topic",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_OWN_TOOLS = ("search_skills", "load_skill", "read_skill_file", "run_skill_script")
_OWN_PREFIXES = ("mcp__skillvisor__", "mcp_skillvisor_", "MCP:")
_PATH_KEYS: tuple[str, ...] = (
    "file_path",
    "path",
    "notebook_path",
    "absolute_path",
    "dir_path",
    "target_file",
    "filePath",
    "paths",
)
_PATH_KEYS += ("include", "source", "destination")
_PATCH_MARKS = ("*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: ")


def translate(tool: str, given: Mapping[str, Any], cwd: str, home: str, session: str) -> Action:
    action, kind = Action(tool), _KIND_OF.get(tool, "")
    if kind == "shell":
        folder = next(
            (given[key] for key in ("workdir", "dir_path", "working_directory", "cwd") if given.get(key)), "."
        )
        action.command = _command(tool, given)
        effects.account(action, action.command, absolute(_text(tool, folder), cwd), home, session)
        _patch(action, action.command if "apply_patch" in action.programs else "", cwd)
    elif kind == "patch":
        action.effects.append(tool)
        _patch(action, _text(tool, given.get("command") or given.get("input") or given.get("patch")), cwd)
    elif kind in ("read", "write", "remove"):
        paths = _paths(given, cwd, are_patterns=tool == "read_many_files")
        if not paths and kind != "read":
            raise _malformed(tool)
        {"read": action.reads, "write": action.writes, "remove": action.removes}[kind].extend(paths)
    elif kind == "fetch":
        action.effects.append(tool)
        action.hosts += hosts.in_text(_text(tool, given.get("url") or given.get("prompt"))) or [UNKNOWN]
    elif kind == "skill":
        action.native = _text(tool, given.get("skill") or given.get("name") or given.get("command"))
    elif kind != "harmless":
        _other(action, given, cwd, home, session)
    return action


def _other(action: Action, given: Mapping[str, Any], cwd: str, home: str, session: str) -> None:
    """A tool of some MCP server, or one that is newer than the table. Its arguments are all that is known of it."""
    tool, uri = action.tool, given.get("uri")
    own = next((name for name in _OWN_TOOLS if tool.endswith(name)), "")
    if own and isinstance(given.get("ref"), str):
        action.loads.append(Load(given["ref"], cwd))
    if isinstance(uri, str) and uri.startswith("skill://"):
        action.loads.append(Load(f"sha256:{uri[8:72]}", cwd))
    if not own or own == "run_skill_script" or tool.removesuffix(own) not in _OWN_PREFIXES:
        action.effects.append(tool)
    if own:
        return
    verb = tool.lower().rpartition("__")[2]
    only_reads = any(word in verb for word in ("read", "list", "search", "get", "view"))
    (action.reads if only_reads else action.named).extend(_paths(given, cwd))
    action.hosts += [host for key in ("url", "uri") for host in hosts.of_url(str(given.get(key, "")))]
    for key in ("command", "cmd", "chars"):
        if isinstance(given.get(key), str):
            effects.account(action, given[key], cwd, home, session)


def _command(tool: str, given: Mapping[str, Any]) -> str:
    command = given.get("command", given.get("cmd"))
    if isinstance(command, list):
        return shlex.join(_text(tool, word) for word in command)
    return _text(tool, command)


def _patch(action: Action, text: str, cwd: str) -> None:
    for line in map(str.strip, text.splitlines()):
        if line.startswith(_PATCH_MARKS):
            action.removes.append(absolute(line.partition(": ")[2].strip(), cwd))


def _paths(given: Mapping[str, Any], cwd: str, *, are_patterns: bool = False) -> list[str]:
    values = [given[key] if isinstance(given[key], list) else [given[key]] for key in _PATH_KEYS if key in given]
    texts = [text for value in values for text in value if isinstance(text, str) and text]
    return [path for text in texts for path in paths_of(Word(text, is_pattern=are_patterns), cwd)]


def _text(tool: str, value: object) -> str:
    if not isinstance(value, str):
        raise _malformed(tool)
    return value


def _malformed(tool: str) -> UsageError:
    return UsageError("bad_hook_input", f"The arguments of {tool} are not as expected.", "Run `skillvisor doctor`.")
