"""`remove` and `uninstall`. Edited copies and the project's own skills are never deleted."""

import os
from typing import NamedTuple

from skillvisor.delivery import copies, lockfile, locking, pins, resolve, saving
from skillvisor.delivery.project import Project
from skillvisor.delivery.triggers import Triggers, lock_name
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.registry import catalogue, store
from skillvisor.skill import ids
from skillvisor.state.locks import exclusive
from skillvisor.trust.channels import REMOVED


class Removed(NamedTuple):
    removed: list[str]
    notes: list[str]


def remove(workspace: Workspace, text: str) -> Removed:
    """Unpin a skill or collection, and withdraw its approvals unless another project on this machine pins them."""
    home, project, reference = workspace.home, workspace.project, resolve.identify(workspace, text)
    scopes = [reference.id]
    if project and (path := copies.find(project, reference.id) or _collection_path(project, reference.id)):
        scopes.append(f"{project.folder}/{path}")
    versions = {
        one: None for scope in scopes for one in [*catalogue.history(home, scope), *catalogue.below(home, scope)]
    }
    doomed = [version for version in versions if reference.digest in ("", version.digest)]
    result = Removed([], [])
    if project:
        result.removed.extend(_unpin(workspace, project, scopes, reference.digest, result.notes))
    if not doomed and not result.removed:
        raise SkillvisorError("not_found", f"{reference.id} is not here.", "`skillvisor list` shows what is.")
    for version in doomed:
        if project and (others := pins.projects_pinning(workspace, version.digest, version.id)):
            result.notes.append(f"{version.id} stays approved, since {others[0]} pins it; --global removes it anyway.")
            continue
        with home.db.transaction():
            catalogue.move(home, version, "remove")
            workspace.record("skill.removed", version.id, version.digest)
        if all(other.standing == REMOVED for other in catalogue.with_digest(home, version.digest)):
            store.withdraw(home, version.digest)
        result.removed.append(version.id)
    gone = {version.id for version in doomed if not catalogue.history(home, version.id)}
    _drop_lines(workspace, None, gone)
    return result._replace(removed=list(dict.fromkeys(result.removed)))


def uninstall(workspace: Workspace, text: str) -> Removed:
    """Stop a skill being resident. It stays approved and loads on demand."""
    skill_id, project = resolve.identify(workspace, text).id, workspace.project
    dropped = _drop_lines(workspace, project, {skill_id}) or _drop_lines(workspace, None, {skill_id})
    notes = []
    if project and (cover := Triggers(workspace, project).cover(skill_id)):
        version = resolve.known(workspace, text)
        with locking.editing(workspace, project) as entries:
            for number, entry in enumerate(entries):
                if entry.kind == lockfile.PIN and ids.key_of(project.identify(entry.ref)) == version.key:
                    entries[number] = entry._replace(held=True)
        notes.append(f"The line {cover.line!r} stays, and no longer enrols it.")
    elif not dropped:
        raise SkillvisorError("not_found", f"{skill_id} is not resident.", "`skillvisor prompt` shows what is.")
    return Removed([skill_id], notes)


def _collection_path(project: Project, skill_id: str) -> str:
    return copies.disk_path(project, skill_id) if skill_id.startswith(("gh:", "hub:")) else ""


def _unpin(workspace: Workspace, project: Project, scopes: list[str], digest: str, notes: list[str]) -> list[str]:
    def is_meant(entry: lockfile.Entry) -> bool:
        is_below = any(ids.is_within(project.identify(entry.ref), scope) for scope in scopes)
        return is_below and entry.kind != lockfile.REVOCATION and digest in ("", entry.digest)

    with locking.editing(workspace, project) as entries, workspace.sources() as sources:
        unpinned = list(dict.fromkeys(project.identify(entry.ref) for entry in entries if is_meant(entry)))
        entries[:] = [entry for entry in entries if not is_meant(entry)]
        triggers = Triggers(workspace, project)
        named = [*unpinned, *([] if digest else scopes[:1])]
        triggers.rewrite(drop=[line for skill_id in named for line in triggers.lines_naming(skill_id)])
        for skill_id in unpinned:
            if not (path := copies.find(project, skill_id)):
                continue
            if ids.is_local(skill_id) and not os.path.exists(ids.locate(skill_id).source):
                notes.append(f"{skill_id} is gone, so .atskills/{path} may be its last copy and was left in place.")
                continue
            try:
                saving.check_replaceable(workspace, sources, project, skill_id)
                saving.discard(project, path)
            except SkillvisorError:
                notes.append(f".atskills/{path} holds your own work, so it was left in place.")
    return unpinned


def _drop_lines(workspace: Workspace, project: Project | None, skill_ids: set[str]) -> bool:
    workspace.has_changed = True
    with exclusive(workspace.home, lock_name(project)):
        triggers = Triggers(workspace, project)
        lines = [line for skill_id in skill_ids for line in triggers.lines_naming(skill_id)]
        if lines:
            triggers.rewrite(drop=lines)
    return bool(lines)
