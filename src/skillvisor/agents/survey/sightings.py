"""Finding skill folders as agents do, with every link that leads to each."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from skillvisor.agents import folders
from skillvisor.agents.folders import SkillFolder
from skillvisor.agents.plugins import Plugin
from skillvisor.errors import SkillvisorError
from skillvisor.skill.digest import SKILL_FILE, is_excluded
from skillvisor.state.files import TEMPORARY_PREFIX

USER, PROJECT, PLUGIN, SYSTEM, FOLDER = "user", "project", "plugin", "system", "folder"
_AGENT_DEPTH = 6
_CODEX_ADMIN = "/etc/codex/skills"


class Root(NamedTuple):
    folder: SkillFolder
    scope: str
    plugin: Plugin | None = None


class Sighting(NamedTuple):
    """One way to a skill. `fault` says why what looks like a skill is none."""

    path: str
    root: Root
    fault: SkillvisorError | None = None

    @property
    def agents(self) -> tuple[str, ...]:
        return self.root.folder.agents


class Found(NamedTuple):
    """One real folder. The first sighting is the folder itself, if any is.

    `entries` must go for no agent to see the skill any more: the links to it, and last the folder if it lies there.
    """

    real: str
    sightings: list[Sighting]
    entries: list[str]

    @property
    def first(self) -> Sighting:
        return self.sightings[0]

    @property
    def scope(self) -> str:
        return SYSTEM if f"{os.sep}.system{os.sep}" in self.first.path else self.first.root.scope

    @property
    def project(self) -> str:
        return self.first.root.folder.project

    @property
    def agents(self) -> list[str]:
        return [name for name in folders.AGENTS if any(name in one.agents for one in self.sightings)]


def agent_roots(cwd: str, plugins: Iterable[Plugin], below: Iterable[str] = ()) -> Iterator[Root]:
    """`below` are folders inside the project that have skills of their own."""
    for base in dict.fromkeys([*folders.bases(cwd), *below]):
        yield from (Root(folder, PROJECT if base else USER) for folder in folders.skill_folders(base))
    yield Root(SkillFolder(_CODEX_ADMIN, "", ("codex",)), SYSTEM)
    for plugin in plugins:
        yield from (Root(SkillFolder(path, "", (plugin.agent,)), PLUGIN, plugin) for path in plugin.skill_folders())


def folder_root(path: str) -> Root:
    if not os.path.isdir(path):
        raise SkillvisorError("not_found", f"{path} is not a folder.", "Name a folder that holds skills.")
    return Root(SkillFolder(os.path.realpath(path), "", ()), FOLDER)


def find(roots: Iterable[Root], most_depth: int) -> list[Found]:
    by_real: dict[str, list[tuple[Sighting, str]]] = {}
    resolve = cache(os.path.realpath)
    for root in roots:
        inside = resolve(root.folder.path) + os.sep
        for sighting in _walk(root, most_depth if root.scope == FOLDER else _AGENT_DEPTH):
            entry = entry_of(sighting.path, resolve)
            real = resolve(entry) if os.path.islink(entry) else entry
            # Below a link to a whole collection, the skill's folder is part of somebody's checkout.
            by_real.setdefault(real, []).append((sighting, entry if (entry + os.sep).startswith(inside) else ""))
    found = []
    for real, ways in by_real.items():
        entries = sorted({entry for _, entry in ways}, key=lambda entry: (entry == real, entry))
        first_itself = sorted((sighting for sighting, _ in ways), key=lambda one: one.path != real)
        found.append(Found(real, first_itself, entries if all(entries) else []))
    return found


def entry_of(path: str, resolve: Callable[[str], str] = os.path.realpath) -> str:
    """`path` with the links above it followed, but not itself."""
    return os.path.join(resolve(os.path.dirname(path)), os.path.basename(path))


def _walk(root: Root, most_depth: int) -> Iterator[Sighting]:
    pending, seen = [(root.folder.path, 0)] if os.path.isdir(root.folder.path) else [], set()
    while pending:
        path, depth = pending.pop()
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name, reverse=True)
        except OSError as error:
            yield Sighting(path, root, SkillvisorError.from_os(error))
            continue
        names = [entry.name for entry in entries]
        # An agent's folder of skills is never itself a skill, whatever was dropped into it.
        may_be_skill = depth > 0 or root.scope in (PLUGIN, FOLDER)
        if may_be_skill and SKILL_FILE in names:
            yield Sighting(path, root)
            continue
        if may_be_skill and (misnamed := [name for name in names if name.lower() in ("skill.md", "skill.md.txt")]):
            yield Sighting(path, root, _fault(f"It has {misnamed[0]} but no {SKILL_FILE}.", "Rename that file."))
        if depth >= most_depth or (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        for entry in filter(_is_searched, entries):
            if os.path.isdir(entry.path):
                # In a corpus, as in any source, a link does not lead out.
                if root.scope != FOLDER or not entry.is_symlink():
                    pending.append((entry.path, depth + 1))
            elif not may_be_skill and (fault := _stray(entry)):
                yield Sighting(entry.path, root, fault)


def _is_searched(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    return not (is_excluded(name) or name in ("node_modules", "__MACOSX") or name.startswith(TEMPORARY_PREFIX))


def _stray(entry: os.DirEntry[str]) -> SkillvisorError | None:
    if not os.path.exists(entry.path):
        return _fault(f"It is a link to {os.readlink(entry.path)}, which is not there.", "Delete the link.")
    if entry.name.lower().endswith((".md", ".zip", ".skill")) and entry.name.lower() != "readme.md":
        return _fault("It is a single file, which no agent reads.", f"A skill is a folder with a {SKILL_FILE}.")
    return None


def _fault(message: str, fix: str) -> SkillvisorError:
    return SkillvisorError("invalid_skill", message, fix)
