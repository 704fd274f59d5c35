"""What a project's lock pins, answered from the database for as long as the file has not changed."""

import os
import time
from typing import NamedTuple

from skillvisor.delivery.project import LOCK, Project
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.skill.ids import key_of

# A merge left two different pins on one skill.
CONFLICT = "conflict"
# A file this fresh could change again within one tick of its clock, and keep its stamp.
_SETTLE_NANOSECONDS = 20_000_000


class Pin(NamedTuple):
    digest: str
    held: bool


def find(workspace: Workspace, skill_id: str) -> Pin | None:
    if not (project := catch_up(workspace)):
        return None
    sql = "SELECT digest, held FROM pins WHERE project = ? AND key = ?"
    rows = workspace.home.db.query(sql, project.root, key_of(skill_id))
    if rows and rows[0][0] == CONFLICT:
        fix = "Choose one with `skillvisor add REF`, or delete the other's lines."
        raise SkillvisorError("bad_lock", "A merge left the lock with two different pins on it.", fix)
    return Pin(rows[0][0], bool(rows[0][1])) if rows else None


def keys(workspace: Workspace) -> list[str]:
    if not (project := catch_up(workspace)):
        return []
    return [
        key for (key,) in workspace.home.db.query("SELECT key FROM pins WHERE project = ? ORDER BY 1", project.root)
    ]


def accept(workspace: Workspace, skill_id: str, digest: str) -> None:
    """Note that this user wants this digest in this project, even after a newer approval."""
    if workspace.project:
        sql = "INSERT INTO accepted_pins VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        workspace.home.db.query(sql, workspace.project.root, key_of(skill_id), digest)


def is_accepted(workspace: Workspace, skill_id: str, digest: str) -> bool:
    if not workspace.project:
        return False
    sql = "SELECT 1 FROM accepted_pins WHERE project = ? AND key = ? AND digest = ?"
    return bool(workspace.home.db.query(sql, workspace.project.root, key_of(skill_id), digest))


def projects_pinning(workspace: Workspace, digest: str, skill_id: str = "") -> list[str]:
    """Under this id or any, as of the last time that each project's lock was read."""
    sql = "SELECT DISTINCT project FROM pins WHERE digest = ? AND ? IN ('', key) ORDER BY 1"
    rows = workspace.home.db.query(sql, digest, key_of(skill_id))
    return [root for (root,) in rows if os.path.exists(f"{Project(root).folder}/{LOCK}")]


def catch_up(workspace: Workspace) -> Project | None:
    """Take in the lock, with its revocations, if it has changed. Gives the project if it has a lock."""
    project = workspace.project
    if project is None:
        return None
    try:
        status = os.stat(f"{project.folder}/{LOCK}")
    except (FileNotFoundError, NotADirectoryError):
        return None
    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    if stamp not in (workspace.lock_stamp, workspace.home.db.value(_STAMP, project.root)):
        from skillvisor.delivery.locking import take_in

        is_settled = time.time_ns() - status.st_ctime_ns > _SETTLE_NANOSECONDS
        take_in(workspace, project, stamp if is_settled else "")
        workspace.lock_stamp = stamp
    return project


_STAMP = "SELECT stamp FROM locks WHERE project = ?"
