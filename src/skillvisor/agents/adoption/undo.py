"""`adopt --undo`: every original goes back, and what the adoption made goes away unless somebody has worked on it."""

import os
from contextlib import suppress
from typing import NamedTuple

from skillvisor.agents import folders, native, native_set
from skillvisor.agents.adoption import journal, moving
from skillvisor.agents.adoption.adopt import REASON, clear_leftovers, workspace_in
from skillvisor.agents.adoption.journal import Edit, Journal, Taken
from skillvisor.delivery import origins
from skillvisor.delivery.removal import remove, uninstall
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure, worst
from skillvisor.registry import placed, stops
from skillvisor.skill import ids
from skillvisor.state.files import write_atomically
from skillvisor.state.locks import exclusive


class Undone(NamedTuple):
    restored: list[str]
    failed: list[Failure]
    notes: list[str]

    @property
    def error(self) -> SkillvisorError | None:
        return worst(self.failed)


def undo(workspace: Workspace) -> Undone:
    """Undo every adoption, the last first. What cannot be put back stays in the backup for another try."""
    home, result = workspace.home, Undone([], [], [])
    if not journal.read_all(home):
        return result._replace(notes=["There is no adoption to undo."])
    with exclusive(home, journal.LOCK):
        clear_leftovers(home)
        for record in reversed(journal.read_all(home)):
            _undo_one(workspace, record, result)
    return result


def _undo_one(workspace: Workspace, record: Journal, result: Undone) -> None:
    home, folder = workspace.home, journal.folder_of(workspace.home, record.number)
    stuck = _put_back(workspace, record, result)
    for edit in () if stuck else record.edits:
        _revert(edit)
    scopes = {project: workspace_in(workspace, project) for project in {"", *(one.project for one in record.taken)}}
    # If its backup was deleted, the adopted skill is all that is left of it.
    back = {one.digest for one in record.moves if os.path.lexists(one.path) and not placed.at(home, one.path)}
    lost = {one.digest: one.path for one in record.moves if one.digest not in back | stuck}
    result.notes.extend(f"{path} is not in the backup, so it stays adopted." for path in lost.values())
    for taken in (one for one in record.taken if one.digest not in stuck and one.digest not in lost):
        _give_back(scopes[taken.project], taken, result)
    if not result.failed and len(journal.read_all(home)) == 1:
        for agent in folders.AGENTS:
            native.disable(home, agent, REASON)
    for scope in scopes.values():
        result.notes.extend(native.refresh(scope).notes)
    if not stuck:
        for path in record.absent:
            with suppress(OSError):
                os.rmdir(path)
        moving.discard(folder)


def _put_back(workspace: Workspace, record: Journal, result: Undone) -> set[str]:
    """Gives the digests of the skills that could not be."""
    home, stuck = workspace.home, set()
    for move in reversed(record.moves):
        backup = os.path.join(journal.folder_of(home, record.number), move.backup)
        if not os.path.lexists(backup):
            continue
        try:
            if ours := placed.at(home, move.path):
                if kept := placed.take_away(home, ours):
                    result.notes.append(f"{move.path} had been edited; that is now in {kept}.")
                placed.forget(home, ours)
            moving.move(backup, move.path)
        except (SkillvisorError, OSError) as error:
            result.failed.append(
                Failure(move.path, SkillvisorError.from_os(error) if isinstance(error, OSError) else error)
            )
            stuck.add(move.digest)
        else:
            result.restored.append(move.path)
            workspace.record("skill.given_back", move.path, move.digest)
    return stuck


def _revert(edit: Edit) -> None:
    """A file that has changed again since is left to `remove`, which takes out only its own lines."""
    if edit.after is not None and edit.after != edit.before and journal.content_of(edit.path) == edit.after:
        if edit.before is None:
            os.unlink(edit.path)
        else:
            write_atomically(edit.path, edit.before)


def _give_back(workspace: Workspace, taken: Taken, result: Undone) -> None:
    home, reference = workspace.home, ids.as_reference(taken.id)
    if taken.is_native:
        native_set.drop_command(workspace, taken.id)
    # Each raises where there is nothing left to do, as after a kill.
    with suppress(SkillvisorError):
        if not taken.was_approved:
            remove(workspace, f"{reference}@{taken.digest}")
            origins.forget(home, taken.id)
        elif taken.is_native:
            uninstall(workspace, reference)
    if stop := stops.find(home, taken.id, taken.digest):
        result.notes.append(
            f"{ids.last_name(taken.id)} is back although it is {stop.channel}. Only a hook stops it now."
        )
    if taken.editable and os.path.lexists(taken.editable):
        if moving.fingerprint(taken.editable) == taken.fingerprint:
            moving.discard(taken.editable)
        elif (note := f"{taken.editable} has been edited since, so it was kept as well.") not in result.notes:
            result.notes.append(note)
