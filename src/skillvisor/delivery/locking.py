"""Reading and changing a project's lock."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skillvisor.delivery import lockfile, pins, team
from skillvisor.delivery.lockfile import Entry
from skillvisor.delivery.project import LOCK, Project
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.registry import stops
from skillvisor.skill.ids import key_of
from skillvisor.state.locks import exclusive
from skillvisor.trust.channels import REVOKED, Stop
from skillvisor.trust.statements import Revocation, verify

# Copies must reach every checkout byte for byte, and these files are sets of lines.
_ATTRIBUTES = ("* -text", f"/{LOCK} merge=union", f"/{team.SIGNERS} merge=union")


def read(project: Project) -> list[Entry]:
    return lockfile.parse(project.read(LOCK, lockfile.MOST_BYTES))


@contextmanager
def editing(workspace: Workspace, project: Project) -> Iterator[list[Entry]]:
    """The lock's entries, to be changed in place. Meanwhile no other process writes to this project."""
    with exclusive(workspace.home, project.folder):
        before = read(project)
        entries = list(before)
        yield entries
        write(workspace, project, before, entries)


def write(workspace: Workspace, project: Project, before: list[Entry], entries: list[Entry]) -> None:
    """The caller has held the lock on the project since it read `before`."""
    if set(entries) == set(before):
        return
    attributes = project.read(".gitattributes").splitlines()
    if missing := [line for line in _ATTRIBUTES if line not in attributes]:
        project.write(".gitattributes", "\n".join([*attributes, *missing, ""]))
    team.list_own_keys(workspace, project, [entry.envelope for entry in set(entries) - set(before)])
    project.write(LOCK, lockfile.dump(entries))
    _remember(workspace, project, entries, "")


def take_in(workspace: Workspace, project: Project, stamp: str) -> None:
    _remember(workspace, project, read(project), stamp)


def absorb_revocation(workspace: Workspace, project: Project, entry: Entry) -> None:
    """Keep a lock's revocation in this home, where checking out an older lock cannot undo it."""
    skill_id = project.identify(entry.ref)
    revocation, issuer = verify(Revocation, entry.envelope, skill_id, entry.digest, workspace.find_issuer)
    stop = Stop(REVOKED, revocation.reason, issuer.name, revocation.issued_at)
    with workspace.home.db.transaction():
        if stops.put(workspace.home, entry.digest, stop, issuer.scopes, entry.envelope):
            workspace.record("skill.revoked", skill_id, entry.digest, reason=stop.reason, issuer=issuer.keyid)


def _remember(workspace: Workspace, project: Project, entries: list[Entry], stamp: str) -> None:
    pinned: dict[str, pins.Pin] = {}
    for entry in entries:
        if entry.kind == lockfile.PIN:
            key = key_of(project.identify(entry.ref))
            is_conflict = key in pinned and pinned[key].digest != entry.digest
            pinned[key] = pins.Pin(pins.CONFLICT if is_conflict else entry.digest, entry.held)
    db = workspace.home.db
    with db.transaction():
        for entry in entries:
            if entry.kind == lockfile.REVOCATION:
                # One that no trusted issuer signed does not count; `verify` reports it.
                with suppress(Refusal):
                    absorb_revocation(workspace, project, entry)
        db.query("DELETE FROM pins WHERE project = ?", project.root)
        rows = [(project.root, key, pin.digest, int(pin.held)) for key, pin in pinned.items()]
        db.query_each("INSERT INTO pins VALUES (?, ?, ?, ?)", rows)
        sql = "INSERT INTO locks VALUES (?, ?) ON CONFLICT (project) DO UPDATE SET stamp = excluded.stamp"
        db.query(sql, project.root, stamp)
