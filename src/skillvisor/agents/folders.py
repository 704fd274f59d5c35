"""Where each agent keeps its skills and its configuration.

A path is written relative to a base: the user's home folder, or a project. `locate` makes it absolute, and honours the
variables with which an agent's own folder can be moved.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from skillvisor.errors import UsageError


class Places(NamedTuple):
    """What one agent reads below one base."""

    skills: tuple[str, ...]
    # Where a slash command goes. A folder of skills, for an agent that has no command files.
    commands: str
    # Files that are in every prompt; a name that ends in / stands for the files below it.
    prompts: tuple[str, ...]
    settings: tuple[str, ...]


class Agent(NamedTuple):
    name: str
    title: str
    user: Places
    project: Places
    # Whether it keeps a skill marked disable-model-invocation from the model.
    honours_manual_only: bool


class SkillFolder(NamedTuple):
    """`project` is empty for one of the user's."""

    path: str
    project: str
    agents: tuple[str, ...]


_CLAUDE, _SHARED, _CODEX = ".claude/skills", ".agents/skills", ".codex/skills"
_OPENCODE = ".config/opencode"

_AGENTS = (
    Agent(
        "claude-code",
        "Claude Code",
        Places(
            (_CLAUDE,),
            ".claude/commands",
            (".claude/CLAUDE.md", ".claude/rules/"),
            (".claude/settings.json", ".claude.json"),
        ),
        Places(
            (_CLAUDE,),
            ".claude/commands",
            ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules/"),
            (".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
        ),
        honours_manual_only=True,
    ),
    Agent(
        "codex",
        "Codex",
        Places(
            (_SHARED, _CODEX),
            _CODEX,
            (".codex/AGENTS.md", ".codex/AGENTS.override.md"),
            (".codex/config.toml", ".codex/hooks.json"),
        ),
        Places(
            (_SHARED, _CODEX), _CODEX, ("AGENTS.md", "AGENTS.override.md"), (".codex/config.toml", ".codex/hooks.json")
        ),
        honours_manual_only=False,
    ),
    Agent(
        "gemini",
        "Gemini CLI",
        Places((".gemini/skills", _SHARED), ".gemini/commands", (".gemini/GEMINI.md",), (".gemini/settings.json",)),
        Places((".gemini/skills", _SHARED), ".gemini/commands", ("GEMINI.md",), (".gemini/settings.json",)),
        honours_manual_only=False,
    ),
    Agent(
        "cursor",
        "Cursor",
        Places(
            (".cursor/skills", _SHARED, _CLAUDE, _CODEX),
            ".cursor/skills",
            (),
            (".cursor/mcp.json", ".cursor/hooks.json", ".cursor/cli-config.json"),
        ),
        Places(
            (".cursor/skills", _SHARED, _CLAUDE, _CODEX),
            ".cursor/skills",
            ("AGENTS.md", ".cursorrules", ".cursor/rules/"),
            (".cursor/mcp.json", ".cursor/hooks.json", ".cursor/cli.json"),
        ),
        honours_manual_only=True,
    ),
    Agent(
        "copilot",
        "Copilot",
        Places(
            (".copilot/skills", _SHARED),
            ".copilot/skills",
            (".copilot/copilot-instructions.md",),
            (".copilot/mcp-config.json", ".copilot/config.json"),
        ),
        Places(
            (".github/skills", _SHARED, _CLAUDE),
            ".github/skills",
            ("AGENTS.md", ".github/copilot-instructions.md", ".github/instructions/"),
            (".vscode/mcp.json", ".github/mcp.json"),
        ),
        honours_manual_only=True,
    ),
    Agent(
        "opencode",
        "OpenCode",
        Places(
            (f"{_OPENCODE}/skills", _SHARED, _CLAUDE),
            f"{_OPENCODE}/commands",
            (f"{_OPENCODE}/AGENTS.md",),
            (f"{_OPENCODE}/opencode.json", f"{_OPENCODE}/opencode.jsonc"),
        ),
        Places(
            (".opencode/skills", _SHARED, _CLAUDE),
            ".opencode/commands",
            ("AGENTS.md",),
            ("opencode.json", "opencode.jsonc"),
        ),
        honours_manual_only=False,
    ),
)
AGENTS = {agent.name: agent for agent in _AGENTS}

# The first part of a path in the home folder: the variable that moves it, and what follows that variable's value.
_MOVED_BY = {
    ".claude": ("CLAUDE_CONFIG_DIR", ""),
    ".claude.json": ("CLAUDE_CONFIG_DIR", ".claude.json"),
    ".codex": ("CODEX_HOME", ""),
    ".gemini": ("GEMINI_CLI_HOME", ".gemini"),
    ".copilot": ("COPILOT_HOME", ""),
    ".config": ("XDG_CONFIG_HOME", ""),
}


def agent_named(name: str) -> Agent:
    if name not in AGENTS:
        raise UsageError("usage", f"{name!r} is not an agent that is known here.", f"Name one of {', '.join(AGENTS)}.")
    return AGENTS[name]


def user_home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def places(agent: Agent, project: str = "") -> Places:
    return agent.project if project else agent.user


def locate(path: str, project: str = "") -> str:
    """`path` in the project, or else in the user's home folder."""
    first, _, rest = path.partition("/")
    variable, below = _MOVED_BY.get(first, ("", ""))
    if not project and variable and (moved := os.environ.get(variable)):
        return os.path.abspath(os.path.join(os.path.expanduser(moved), below, rest))
    return os.path.normpath(os.path.join(project or user_home(), path))


def skill_folders(project: str = "") -> list[SkillFolder]:
    """The folders of skills below one base, whether they exist or not, each with the agents that read it."""
    readers: dict[str, list[str]] = {}
    for agent in _AGENTS:
        for path in places(agent, project).skills:
            readers.setdefault(locate(path, project), []).append(agent.name)
    return [SkillFolder(path, project, tuple(names)) for path, names in readers.items()]


def bases(cwd: str) -> Iterator[str]:
    """The folders that count as the project for an agent started in `cwd`, nearest first, and then "" for the user."""
    trail, folder, home = [], cwd, user_home()
    while folder != home and folder != os.path.dirname(folder):
        trail.append(folder)
        if os.path.exists(os.path.join(folder, ".git")) or os.path.isdir(os.path.join(folder, ".atskills")):
            break
        folder = os.path.dirname(folder)
    else:
        del trail[1:]
    yield from trail
    yield ""


def shorten(path: str) -> str:
    """`path` as a person would type it."""
    home = user_home()
    return "~" + path[len(home) :] if path.startswith(home + os.sep) else path
