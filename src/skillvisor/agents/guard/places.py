"""The files that decide what an agent may do, and that it therefore may not touch."""

import os
from collections.abc import Iterable

from skillvisor.agents import folders
from skillvisor.agents.guard.action import Action, Session
from skillvisor.agents.guard.launcher import launcher
from skillvisor.delivery.project import FOLDER, LOCK

# Relative to a project or to the user's home folder.
_HOOK_FILES = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude.json",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".cursor/hooks.json",
)
_PROJECT_FILES = tuple(
    f"{FOLDER}/{name}" for name in (LOCK, "config.toml", "policy.cedar", "policy.d", "signers", ".autotrigger")
)
CONTROL_FOLDERS = {name.partition("/")[0] for name in _HOOK_FILES + _PROJECT_FILES}
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_MANAGED = (
    "/etc/claude-code",
    "/etc/codex",
    "/etc/gemini-cli",
    "/etc/cursor",
    "/library/application support/claudecode",
)
# In the home: what an agent may read, and where a user's own skills are edited.
_READABLE = ("store", "skills", "config.toml", "policy.cedar", "policy.d")
_EDITABLE = "skills"


def spellings(paths: Iterable[str]) -> list[str]:
    """Each path as it was named, and where its links lead."""
    found = (form for path in dict.fromkeys(paths) for form in (os.path.normpath(path), os.path.realpath(path)))
    return list(dict.fromkeys(found))


def guarded(session: Session, action: Action) -> list[str]:
    """The paths of `action` that it may not use in the way that it would."""
    home = _folded([session.home.path])
    found = [path for path in spellings(action.reads + action.named) if _is_private(_fold(path), home)]
    # A search of the project or of the user's whole folder is ordinary, wherever the home lies.
    ordinary = _folded([session.root, folders.user_home()])
    around = (path for path in spellings(action.reads) if any(_within(one, _fold(path)) for one in home))
    found += [path for path in around if not any(_within(one, _fold(path)) for one in ordinary)]
    if not (action.writes or action.removes or action.named):
        return found
    fixed = _folded([session.home.system_folder, *_MANAGED, _PACKAGE, *_in_force(session)])
    found += [path for path in spellings(action.named) if _controls(_fold(path), fixed, home, may_read_store=True)]
    fixed += _folded(launcher()[-1:] if os.path.isabs(launcher()[-1]) else [])
    found += [path for path in spellings(action.writes + action.removes) if _controls(_fold(path), fixed, home)]
    if action.removes:
        present = _folded(filter(os.path.lexists, [session.home.path, *_in_force(session)]))
        found += [path for path in spellings(action.removes) if any(_within(one, _fold(path)) for one in present)]
    return list(dict.fromkeys(found))


def stored_digest(session: Session, path: str) -> tuple[str, str]:
    """For a file in the store, its skill's digest and its path in that skill."""
    store = os.path.realpath(os.path.join(session.home.path, "store")) + os.sep
    parts = real[len(store) :].split(os.sep) if (real := os.path.realpath(path)).startswith(store) else []
    return (f"sha256:{parts[1][:64]}", "/".join(parts[2:])) if len(parts) > 1 else ("", "")


def _in_force(session: Session) -> list[str]:
    """By their full paths, because a variable or a link can put them under any name."""
    hooks = [folders.locate(name, base) for base in (session.root, "") for name in _HOOK_FILES]
    return hooks + [os.path.join(session.root, name) for name in _PROJECT_FILES]


def _controls(path: str, fixed: list[str], home: list[str], *, may_read_store: bool = False) -> bool:
    if (inside := _in_home(path, home)) is not None:
        return inside != _EDITABLE and not (may_read_store and inside == "store")
    return (
        any(f"/{name}/" in f"{path}/" for name in _HOOK_FILES + _PROJECT_FILES)
        or (f"/{FOLDER}/" in path and path.endswith("/.source"))
        or any(_within(path, one) for one in fixed)
    )


def _is_private(path: str, home: list[str]) -> bool:
    inside = _in_home(path, home)
    return inside is not None and inside not in _READABLE


def _in_home(path: str, home: list[str]) -> str | None:
    """The first name below the home, if `path` lies there."""
    return next((path[len(one) + 1 :].partition("/")[0] for one in home if _within(path, one)), None)


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def _folded(paths: Iterable[str]) -> list[str]:
    return [_fold(path) for path in spellings(paths)]


def _fold(path: str) -> str:
    # The file system may ignore case.
    return path.lower().replace(os.sep, "/")
