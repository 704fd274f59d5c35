"""Changing the sets in a config.toml, keeping the rest of the file as its owner wrote it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import tomlkit

from skillvisor.delivery import sets
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import UsageError
from skillvisor.registry import catalogue
from skillvisor.skill import ids
from skillvisor.state.config import Layer
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.locks import exclusive
from skillvisor.trust.channels import APPROVED

_NAME = r"\w[\w-]*"


class SetSummary(NamedTuple):
    """`skills` are the ids of the approved skills that it holds; `unmatched` the members that name none."""

    name: str
    defined_in: str
    used_by: list[str]
    members: tuple[str, ...]
    skills: list[str]
    unmatched: list[str]


def summarise(workspace: Workspace) -> list[SetSummary]:
    choices, defined = sets.choices(workspace), sets.defined(workspace)
    versions = catalogue.below(workspace.home) if defined else ()
    approved = sorted({sets.subject_of(workspace, version) for version in versions if version.standing == APPROVED})
    return [
        SetSummary(
            name,
            named.defined_in,
            [choice.made_in for choice in choices if named in choice.sets],
            named.written,
            [skill[0] for skill in approved if named.holds(*skill)],
            [
                text
                for text, member in zip(named.written, named.members, strict=True)
                if not any(member.matches(*skill) for skill in approved)
            ],
        )
        for name, named in sorted(defined.items())
    ]


def add(workspace: Workspace, name: str, members: Sequence[str]) -> str:
    """Put members in a set, making it if need be. Like the others, gives the file that it changed."""
    if not re.fullmatch(_NAME, name):
        raise UsageError("usage", f"{name!r} cannot name a set.", "Use letters, digits, - and _.")
    written = [_spelled(workspace, member) for member in members]
    _check_is_ours(workspace, name)
    with _editing(workspace, "add", name) as table:
        named = table.setdefault("named", {})
        named.setdefault(name, [])
        for member in written:
            if member not in named[name]:
                named[name].append(member)
    return _target(workspace).path


def remove(workspace: Workspace, name: str, members: Sequence[str]) -> str:
    """Take members out of a set, or without any, remove the set."""
    _check_is_ours(workspace, name)
    with _editing(workspace, "remove", name) as table:
        if name not in table.get("named", {}):
            raise _undefined(name)
        listed = table["named"][name]
        for member in members:
            spelled = member if member in listed else _spelled(workspace, member)
            if spelled not in listed:
                raise UsageError("usage", f"{member!r} is not in {name}.", f"It has: {', '.join(listed)}.")
            listed.remove(spelled)
        if not members:
            if name in table.get("use", ()):
                raise UsageError("usage", f"{name} is in use.", "Run `skillvisor sets use` or `sets clear` first.")
            del table["named"][name]
    return _target(workspace).path


def use(workspace: Workspace, names: Sequence[str]) -> str:
    """Put these sets in use in place of those that were. Without any, this file narrows nothing."""
    for name in names:
        if name not in sets.defined(workspace):
            raise _undefined(name)
    with _editing(workspace, "use", ", ".join(names)) as table:
        table["use"] = list(dict.fromkeys(names))
    return _target(workspace).path


def _target(workspace: Workspace) -> Layer:
    return workspace.config.project or workspace.config.user


@contextmanager
def _editing(workspace: Workspace, change: str, name: str) -> Iterator[Any]:
    project = workspace.project
    # The user's own file may be a link into their dotfiles. A cloned project's may not be a link.
    path = project.path("config.toml") if project else os.path.realpath(_target(workspace).path)
    _target(workspace).section("sets", sets.SetSettings)
    with exclusive(workspace.home, "the sets"):
        document = tomlkit.parse(read_text(path) or "")
        document.setdefault("sets", {})
        yield document["sets"]
        workspace.record("sets.changed", name, change=change, file=path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        mode = os.stat(path).st_mode & 0o777 if os.path.exists(path) else 0o666
        write_atomically(path, tomlkit.dumps(document).encode(), mode)


def _spelled(workspace: Workspace, text: str) -> str:
    """A member as it is written down: a folder in the project reads the same in every checkout."""
    member = sets.parse_member(text, workspace.cwd)
    spelled = member.pattern if member.is_name else ids.as_reference(workspace.spell(member.pattern))
    return "!" * member.excludes + spelled


def _check_is_ours(workspace: Workspace, name: str) -> None:
    known = sets.defined(workspace).get(name)
    if known and known.defined_in != _target(workspace).path:
        is_users = known.defined_in == workspace.config.user.path
        fix = "Pass --global to change it there." if is_users else "Ask whoever owns that file, or use another name."
        raise UsageError("usage", f"The set {name} is defined in {known.defined_in}.", fix)


def _undefined(name: str) -> UsageError:
    return UsageError("usage", f"No set here is called {name!r}.", "`skillvisor sets` lists them.")
