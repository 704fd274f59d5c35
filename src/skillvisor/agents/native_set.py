"""The small native set: resident skills and slash commands, written from the store to the agents' own folders."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from skillvisor.agents import folders, native
from skillvisor.agents.folders import AGENTS, SkillFolder
from skillvisor.agents.launchers import launcher
from skillvisor.delivery.clearance import Cleared, clear
from skillvisor.delivery.load import model_reference
from skillvisor.delivery.resident import enrolled, resident
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure
from skillvisor.registry import catalogue, placed, store
from skillvisor.registry.placed import Placed
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.state.files import write_atomically
from skillvisor.state.home import Home
from skillvisor.state.locks import exclusive

_LOCK = "the agents' folders"
_EXCLUDED = re.compile(rb"\n# Skillvisor's copies\n(/.*\n)*# End\n")


class Refreshed(NamedTuple):
    """`copies` are the paths that are in place and right, of which `written` are new."""

    copies: list[str]
    written: list[str]
    withdrawn: list[str]
    left_out: list[Failure]
    notes: list[str]

    @property
    def news(self) -> list[str]:
        changes = [("Wrote", self.written), ("Withdrew", self.withdrawn)]
        return [f"{verb} {folders.shorten(path)}" for verb, paths in changes for path in paths] + self.notes


class _Wish(NamedTuple):
    cleared: Cleared
    is_command: bool


class _Copy(NamedTuple):
    record: Placed
    files: Mapping[str, bytes]
    executables: tuple[str, ...]


def refresh(workspace: Workspace) -> Refreshed:
    home, result = workspace.home, Refreshed([], [], [], [], [])
    agents = native.enabled(home)
    if not agents and not placed.everything(home):
        return result
    everywhere = Workspace(home, workspace.cwd, is_global=True, door=workspace.door)
    with exclusive(home, _LOCK):
        users = _wishes(everywhere, result.left_out) if agents else []
        _settle(everywhere, users, agents, result)
        if workspace.project and workspace.project.root != folders.user_home():
            held = {wish.cleared.version.digest for wish in users}
            wishes = _wishes(workspace, result.left_out) if agents else []
            _settle(workspace, [one for one in wishes if one.cleared.version.digest not in held], agents, result)
    result.left_out[:] = {(one.id, one.error.code): one for one in result.left_out}.values()
    return result


def add_command(workspace: Workspace, skill_id: str) -> None:
    sql = "INSERT INTO native_commands VALUES (?, ?) ON CONFLICT DO NOTHING"
    workspace.home.db.query(sql, _scope(workspace), skill_id)


def drop_command(workspace: Workspace, skill_id: str) -> bool:
    sql = "DELETE FROM native_commands WHERE id = ? AND project IN ('', ?) RETURNING 1"
    return bool(workspace.home.db.query(sql, skill_id, _scope(workspace)))


def folders_reaching(agents: Sequence[str], project: str) -> list[SkillFolder]:
    """Folders from which each of `agents` gets a skill: as nearly once as can be, and to as few others as can be."""
    useful = [one for one in folders.skill_folders(project) if set(one.agents) & set(agents)]

    def cost(choice: Sequence[SkillFolder]) -> tuple[int, int, int, int]:
        readers = [agent for one in choice for agent in one.agents]
        # Codex still reads a folder of its own, but documents only the shared one.
        is_old = any(one.path == folders.locate(".codex/skills", project) for one in choice)
        return sum(agent in agents for agent in readers), is_old, len(choice), len(readers)

    choices = (choice for size in range(len(agents) + 1) for choice in combinations(useful, size))
    return list(min((one for one in choices if all(any(a in f.agents for f in one) for a in agents)), key=cost))


def _scope(workspace: Workspace) -> str:
    return workspace.project.root if workspace.project else ""


def _wishes(workspace: Workspace, left_out: list[Failure]) -> list[_Wish]:
    block = resident(workspace)
    left_out += [one for one in block.left_out if one.error.code != "manual_only"]
    fitting = {skill.digest for skill in block.skills}
    wishes = {
        cleared.version.key: _Wish(cleared, cleared.version.manual_only)
        for cleared, _ in enrolled(workspace, [])
        if cleared.version.manual_only or cleared.version.digest in fitting
    }
    sql = "SELECT id FROM native_commands WHERE project = ? ORDER BY id"
    for (skill_id,) in workspace.home.db.query(sql, _scope(workspace)):
        if not catalogue.history(workspace.home, skill_id):
            drop_command(workspace, skill_id)
            continue
        try:
            wishes.setdefault(ids.key_of(skill_id), _Wish(clear(workspace, skill_id), is_command=True))
        except SkillvisorError as error:
            left_out.append(Failure(skill_id, error.about(skill_id)))
    return list(wishes.values())


def _settle(workspace: Workspace, wishes: list[_Wish], agents: list[str], result: Refreshed) -> None:
    home, wanted = workspace.home, dict[str, _Copy]()
    for wish in wishes:
        skill_id = wish.cleared.version.id
        try:
            for copy in list(_copies(workspace, wish, agents)):
                if (first := wanted.setdefault(copy.record.path, copy)).record.id != skill_id:
                    message = f"{first.record.id} has the same name, and agents know a skill by its name alone."
                    raise SkillvisorError("conflict", message, "Uninstall one of them.")
        except SkillvisorError as error:
            result.left_out.append(Failure(skill_id, error.about(skill_id)))
    known = {one.path: one for one in placed.everything(home) if one.project == _scope(workspace)}
    for path in sorted(known.keys() | wanted.keys()):
        try:
            _settle_path(workspace, known.get(path), wanted.get(path), result)
        except OSError as error:
            result.left_out.append(Failure(path, SkillvisorError.from_os(error)))
        except SkillvisorError as error:
            result.left_out.append(Failure(path, error))
    if (project := _scope(workspace)) and (known or wanted):
        _hide_from_git(project, [one.path for one in placed.everything(home) if one.project == project])


def _hide_from_git(project: str, paths: list[str]) -> None:
    """A copy that somebody committed could no longer be withdrawn."""
    path = os.path.join(project, ".git", "info", "exclude")
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        before = file.read()
    lines = "".join(f"/{os.path.relpath(one, project).replace(os.sep, '/')}\n" for one in paths)
    after = _EXCLUDED.sub(b"", before) + f"\n# Skillvisor's copies\n{lines}# End\n".encode() * bool(paths)
    if after != before:
        write_atomically(path, after)


def _settle_path(workspace: Workspace, known: Placed | None, copy: _Copy | None, result: Refreshed) -> None:
    home = workspace.home
    if known and os.path.lexists(known.path):
        if copy and not placed.is_intact(known):
            raise native.drift_of(known)
        if copy and copy.record == known:
            result.copies.append(known.path)
            return
        _withdraw(home, known, result, is_replaced=copy is not None)
    if copy is None:
        if known and native.check_folder(workspace, known.path).status != native.REVOKED:
            placed.forget(home, known)
        return
    path, project = copy.record.path, copy.record.project
    if project and not os.path.realpath(path).startswith(project + os.sep):
        raise Refusal("bad_link", f"{path} lies behind a link that leaves the project.", "Replace the link.")
    if os.path.lexists(path):
        if native.check_folder(workspace, path).digest == copy.record.digest:
            return
        message = f"{path} is there already and is not ours, so {copy.record.id} was not written."
        raise SkillvisorError("conflict", message, "Take it over with `skillvisor adopt`, or rename it.")
    placed.write(home, copy.record, copy.files, copy.executables)
    # A revocation may have come while the copy was being written, and found nothing to withdraw.
    if (error := native.check_folder(workspace, path).error) is not None:
        placed.take_away(home, copy.record)
        raise error
    result.copies.append(path)
    result.written.append(path)


def _withdraw(home: Home, known: Placed, result: Refreshed, *, is_replaced: bool) -> None:
    if kept := placed.take_away(home, known):
        result.notes.append(f"{known.path} had been edited, so it was moved to {kept}.")
    if not is_replaced:
        result.withdrawn.append(known.path)


def _copies(workspace: Workspace, wish: _Wish, agents: list[str]) -> Iterator[_Copy]:
    version, approval, project = wish.cleared.version, wish.cleared.approval, _scope(workspace)
    name = command_name(version.name, version.id)

    def copy(path: str, files: Mapping[str, bytes], executables: tuple[str, ...] = ()) -> _Copy:
        # By its real path, since people link one agent's folder to another's.
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)) if not project else path
        return _Copy(
            Placed(path, project, name, version.id, version.digest, placed.content_of(files)), files, executables
        )

    whole = _whole_copy_folders(wish, agents, project)
    files = store.read_files(workspace.home, version.digest) if whole else {}
    yield from (copy(os.path.join(one.path, name), files, approval.executables) for one in whole)
    served = {agent for one in whole for agent in one.agents}
    for agent in (AGENTS[one] for one in agents):
        if agent.name not in served:
            folder = folders.locate(folders.places(agent, project).commands, project)
            path, texts = launcher(agent.name, folder, name, model_reference(workspace, version))
            yield copy(path, texts)
            if SKILL_FILE in texts:
                served.update(a for one in folders.skill_folders(project) if one.path == folder for a in one.agents)


def _whole_copy_folders(wish: _Wish, agents: list[str], project: str) -> list[SkillFolder]:
    """A manual-only skill is copied only to where no agent that is in use would offer it to its model."""
    if not wish.is_command:
        return folders_reaching(agents, project)
    if not wish.cleared.version.manual_only:
        return []
    careless = {agent for agent in agents if not AGENTS[agent].honours_manual_only}
    chosen = folders_reaching([agent for agent in agents if agent not in careless], project)
    shared = folders.locate(".agents/skills", project)
    return [one for one in chosen if not careless & set(one.agents) and one.path != shared]


def command_name(name: str, skill_id: str) -> str:
    """The name as a file's name. One that is not plain gives way to the folder's, and then to its plain characters."""
    plain = (one for one in (name, ids.last_name(skill_id)) if re.fullmatch(r"\w[\w.-]{0,127}", one))
    return next(plain, re.sub(r"\W+", "-", name).strip("-")[:64].lower() or "skill")
