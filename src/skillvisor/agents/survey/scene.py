"""All that agents started in one folder would see, read once for `inventory` and for `adopt`."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from skillvisor.agents import folders, plugins
from skillvisor.agents.native import read_folder
from skillvisor.agents.survey import repositories, sightings, skills_lock
from skillvisor.agents.survey.configuration import Configuration
from skillvisor.agents.survey.sightings import Found
from skillvisor.agents.survey.skills_lock import Locked
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.skill.bundle import Bundle
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import Frontmatter, parse_frontmatter
from skillvisor.skill.limits import Limits
from skillvisor.skill.reference import Reference

RESIDENT, MANUAL, OFF = "resident", "manual", "off"
_CODEX_MANUAL = re.compile(rb"(?im)^[^#\n]*allow_implicit_invocation:\s*false")


class Opened(NamedTuple):
    bundle: Bundle
    frontmatter: Frontmatter


def open_skill(found: Found, limits: Limits) -> Opened:
    if found.first.fault:
        raise found.first.fault
    bundle = read_folder(found.real, limits)
    return Opened(bundle, parse_frontmatter(bundle.files[SKILL_FILE], os.path.basename(found.first.path), limits))


class Scene:
    def __init__(self, workspace: Workspace) -> None:
        cwd = workspace.cwd
        self.failed: list[Failure] = []
        self.repositories = repositories.Repositories()
        installed, below = [], []
        try:
            installed = [plugin for plugin in plugins.installed(cwd) if plugin.skill_folders()]
        except SkillvisorError as error:
            self.failed.append(Failure("plugins", error))
        try:
            below = self.repositories.bases_below(workspace.project.root) if workspace.project else []
        except SkillvisorError as error:
            self.failed.append(Failure(cwd, error))
        self.configuration = Configuration(cwd, installed, self.failed)
        self.found = sightings.find(sightings.agent_roots(cwd, installed, below), workspace.limits.depth)
        self.locks: dict[tuple[str, str], Locked] = {}
        for base in folders.bases(cwd):
            try:
                self.locks |= {(base, locked.name): locked for locked in skills_lock.read(base)}
            except SkillvisorError as error:
                self.failed.append(Failure(skills_lock.path_of(base), error))
        # An agent is taken to be in use if it has a folder of its own, here or in the home folder.
        self.agents = [
            name
            for name, agent in folders.AGENTS.items()
            for bases in [folders.bases(cwd)]
            if any(os.path.isdir(_own_folder(agent, base)) for base in bases)
        ]

    def readers(self, found: Found) -> list[str]:
        """The agents in use that see this skill; failing any, the one whose folder it is in."""
        return [name for name in found.agents if name in self.agents] or found.agents[:1]

    def locked(self, found: Found) -> Locked | None:
        keys = ((one.root.folder.project, os.path.basename(one.path)) for one in found.sightings if not one.root.plugin)
        return next((self.locks[key] for key in keys if key in self.locks), None)

    def upstream(self, found: Found) -> Reference | None:
        """Where the skill is said to come from: by the installer's lock, or by being a clone."""
        if (locked := self.locked(found)) and locked.upstream:
            return locked.upstream
        if os.path.isdir(os.path.join(found.real, ".git")):
            with suppress(SkillvisorError):
                if remote := repositories.remote_of(found.real):
                    return skills_lock.as_upstream(f"git+{remote}")
        return None

    def uses(self, found: Found, name: str) -> int | None:
        """As Claude Code counts them, where it does."""
        uses, plugin = self.configuration.uses, found.first.root.plugin
        if not uses or "claude-code" not in found.agents:
            return None
        prefix = f"{plugin.name}:" if plugin else ""
        return max(uses.get(prefix + one, 0) for one in (name, os.path.basename(found.first.path)))

    def modes(self, found: Found, opened: Opened) -> dict[str, str]:
        """For each reader, whether the skill is offered to its model, only to its user, or to nobody."""
        plugin, keys = (
            found.first.root.plugin,
            (opened.frontmatter.name, os.path.basename(found.first.path), found.real),
        )
        modes = {}
        for agent in self.readers(found):
            switches = [self.configuration.switches.get((agent, key)) for key in keys]
            is_manual = opened.frontmatter.manual_only and folders.AGENTS[agent].honours_manual_only
            if agent == "codex" and _CODEX_MANUAL.search(opened.bundle.files.get("agents/openai.yaml", b"")):
                is_manual = True
            is_off = OFF in switches or (plugin and not self.configuration.is_enabled(plugin))
            modes[agent] = OFF if is_off else MANUAL if is_manual or MANUAL in switches else RESIDENT
        return modes


def _own_folder(agent: folders.Agent, base: str) -> str:
    commands = folders.locate(folders.places(agent, base).commands, base)
    # Most repositories have a .github folder, with or without Copilot.
    return commands if agent.name == "copilot" and base else os.path.dirname(commands)
