"""Why a skill has to stay where it is: somebody else owns the place, or something would break if it moved."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from skillvisor.agents import folders
from skillvisor.agents.folders import shorten
from skillvisor.agents.survey import repositories
from skillvisor.agents.survey.documents import MOST_BYTES
from skillvisor.agents.survey.scene import MANUAL, OFF, Opened, Scene
from skillvisor.agents.survey.sightings import PLUGIN, PROJECT, SYSTEM, Found, entry_of
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.state.files import read_text

# Frontmatter that an agent acts on only for a skill in its own folder.
_NATIVE_KEYS = ("hooks", "context", "agent", "model")
_NATIVE_TEXT = re.compile(r"\$\{?(CLAUDE_SKILL_DIR|CLAUDE_PLUGIN_ROOT|CLAUDE_SESSION_ID)|!`(?<!\S!`)[^`\n]+`")
_SKILLS_FOLDER = rb"(?:\.claude|\.agents|\.codex|\.gemini|\.cursor|\.copilot|\.github|opencode|CODEX_HOME)\}?"
_PATH = re.compile(_SKILLS_FOLDER + rb"/skills/([\w.-]*\w)")
_NEIGHBOUR = re.compile(rb"\.\./(?<![./\w]\.\./)([\w.-]*\w)/([\w/.-]*\w)?")
_PRELOADED = re.compile(r"(?m)^skills:(.*(?:\n[ \t]*-.*)*)")
_LOCAL_STATE = {".env", "node_modules", ".venv", "venv"}


class Needs(NamedTuple):
    """The folder names of the skills whose files a skill reads: by their whole paths, and as `../name/`."""

    by_path: set[str]
    beside: set[str]


def needs_of(skill: Opened) -> Needs:
    beside = {name.decode() for name, _ in _NEIGHBOUR.findall(skill.bundle.files[SKILL_FILE])}
    return Needs({name for _, name in _paths_in(skill)}, beside)


def _paths_in(skill: Opened) -> Iterator[tuple[str, str]]:
    """Each file that names a path in an agent's folder, with that skill's name. A README only says where to install."""
    for path, content in skill.bundle.files.items():
        if b"/skills/" in content and not path.upper().startswith("README"):
            yield from ((path, name.decode()) for name in _PATH.findall(content))


class Ties:
    """`tracked` and `plugins` say that the user has asked for those to be moved as well."""

    def __init__(self, workspace: Workspace, scene: Scene, *, tracked: bool = False, plugins: bool = False) -> None:
        self._scene, self._tracked, self._plugins = scene, tracked, plugins
        self._project = workspace.project.root if workspace.project else workspace.cwd
        self._cwd = workspace.cwd
        self._reals = {found.real for found in scene.found if not found.first.fault}

    def reason_to_stay(self, found: Found, skill: Opened) -> str:
        try:
            return next(self._of_place(found), "") or next(self._of_use(found, skill), "")
        except SkillvisorError as error:
            return error.message

    def _of_place(self, found: Found) -> Iterator[str]:
        if found.scope == SYSTEM:
            yield "it comes with the agent, or from the administrator"
        if any(one.root.scope == PLUGIN for one in found.sightings) and not self._plugins:
            yield "a plugin owns it; --plugins moves it"
        if len({one.root.folder.project for one in found.sightings}) > 1:
            yield "it is linked between a project and another place"
        if found.scope == PROJECT and found.project != self._project:
            yield f"it applies only in {shorten(found.project)}"
        entries = found.entries
        if not self._tracked and any(map(self._scene.repositories.is_tracked, entries)):
            yield "git tracks it; --tracked moves it"
        if found.scope == PROJECT and any(map(repositories.is_ignored, entries)):
            yield "git ignores it, and .atskills/ would share it"
        if not entries:
            yield "it is part of a linked collection"
        if any(not os.access(os.path.dirname(path), os.W_OK) for path in entries):
            yield "its folder cannot be written to"
        if found.scope == PROJECT and any(not path.startswith(self._project + os.sep) for path in entries):
            yield "it lies behind a link that leaves the project"

    def _of_use(self, found: Found, skill: Opened) -> Iterator[str]:
        frontmatter, files = skill.frontmatter, skill.bundle.files
        modes = set(self._scene.modes(found, skill).values())
        if OFF in modes:
            yield "it is switched off in an agent's settings"
        if MANUAL in modes and not frontmatter.manual_only:
            yield "it is manual-only by a setting that only its agent reads"
        yield from (f"its frontmatter has `{key}`, for the agent" for key in _NATIVE_KEYS if key in frontmatter.fields)
        if match := _NATIVE_TEXT.search(frontmatter.body):
            yield f"the agent fills in its {match[1] or 'inline commands'}"
        yield from (
            f"it keeps {name} in its folder" for name in sorted(_LOCAL_STATE & {p.split("/")[0] for p in files})
        )
        names = {os.path.basename(one.path) for one in found.sightings}
        yield from (f"{path} names the skill's present path" for path, name in _paths_in(skill) if name in names)
        for name, file in (map(bytes.decode, match) for match in _NEIGHBOUR.findall(files[SKILL_FILE])):
            beside = os.path.realpath(os.path.join(found.real, "..", name))
            # A load says how to get a neighbour's SKILL.md, but no relative path leads to its other files.
            is_loadable = beside in self._reals and file in ("", SKILL_FILE)
            if os.path.exists(os.path.join(beside, file)) and not is_loadable:
                yield f"it reads ../{name}/{file}"
        yield from (f"{shorten(self._mentions[name])} names it" for name in sorted(names & self._mentions.keys()))
        if found.real in self._nested:
            yield "it holds another skill, or lies inside one"
        if found.real in found.entries and (link := self._other_links.get(found.real)):
            yield f"{shorten(link)} links to it"

    @cached_property
    def _nested(self) -> set[str]:
        nested = set()
        for real in self._reals:
            folder = real
            while folder != (folder := os.path.dirname(folder)):
                nested |= {real, folder} if folder in self._reals else set()
        return nested

    @cached_property
    def _mentions(self) -> dict[str, str]:
        """The skills whose paths are in an agent's settings, prompts or commands, or that a subagent preloads."""
        configuration, mentions = self._scene.configuration, dict[str, str]()
        files = [*configuration.files, *configuration.prompts]
        for base in folders.bases(self._cwd):
            for name in ("agents", "commands"):
                files += glob.glob(glob.escape(folders.locate(f".claude/{name}", base)) + "/**/*.md", recursive=True)
        # Claude Code's history of prompts is in .claude.json, and a path in there ties nothing.
        for path in (one for one in files if os.path.basename(one) != ".claude.json"):
            with suppress(SkillvisorError, OSError):
                text = read_text(path, MOST_BYTES) or ""
                names = [name.decode() for name in _PATH.findall(text.encode())]
                names += re.findall(r"\w[\w.-]*", " ".join(_PRELOADED.findall(text)))
                mentions |= dict.fromkeys(names, path)
        return mentions

    @cached_property
    def _other_links(self) -> dict[str, str]:
        """Installers also link a skill into the folders of agents that are not known here."""
        ours = {path for found in self._scene.found for path in found.entries}
        bases = (glob.escape(base or folders.user_home()) for base in folders.bases(self._cwd))
        patterns = [f"{base}/{below}/skills/*" for base in bases for below in (".*", ".*/*")]
        links = (path for pattern in patterns for path in glob.glob(pattern) if os.path.islink(path))
        return {os.path.realpath(path): path for path in links if entry_of(path) not in ours}
