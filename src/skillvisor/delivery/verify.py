"""Checking the lock, the project's copies, the store and the log against each other."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from skillvisor.audit import reading
from skillvisor.delivery import copies, lockfile, locking, pins, team
from skillvisor.delivery.clearance import check_bytes, clear, signed_approval
from skillvisor.delivery.project import Project
from skillvisor.delivery.restore import Locked, locked_skills
from skillvisor.delivery.review import about
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure, worst
from skillvisor.registry import catalogue, stops, store
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.reference import Reference
from skillvisor.trust.channels import CANDIDATE


class Verification(NamedTuple):
    ok: bool
    pins: int
    stored: int
    records: int
    failed: list[Failure]

    @property
    def error(self) -> SkillvisorError | None:
        return worst(self.failed)


def verify(workspace: Workspace, *, repair: bool = False) -> Verification:
    """With `repair`, store folders that were changed are laid out again from the database first."""
    home, project = workspace.home, workspace.project
    failed: list[Failure] = []
    stored = 0
    for version in catalogue.below(home):
        stored += 1
        try:
            _check_stored(workspace, version, repair)
        except SkillvisorError as error:
            failed.append(about(workspace, version.id, error))
    locked: list[Locked] = []
    team.trust_from_environment(workspace)
    if project:
        locked = locked_skills(workspace, project, failed)
        failed += _project_faults(workspace, project, locked)
    for fault in reading.find_faults(home):
        fix = "Find out who wrote to the database; the log before that point can still be relied on."
        failed.append(Failure("log", Refusal("tampered", f"The log was altered: {fault}.", fix)))
    failed = list({(failure.id, failure.error.code, failure.error.message): failure for failure in failed}.values())
    return Verification(not failed, len(locked), stored, home.db.value("SELECT MAX(seq) FROM events") or 0, failed)


def _check_stored(workspace: Workspace, version: Version, repair: bool) -> None:
    home = workspace.home
    if store.is_paged_out(home, version.digest):
        return
    store.read_files(home, version.digest)
    if stops.find(home, version.id, version.digest):
        return
    executables = version.executables
    if version.standing != CANDIDATE:
        try:
            executables = signed_approval(workspace, version).approval.executables
        except Refusal as refusal:
            # An approval that expired or lost its issuer is not damage.
            if refusal.code == "tampered":
                raise
    if os.path.lexists(store.folder_of(home, version.digest, executables)):
        (store.repair if repair else store.check)(home, version.digest, executables)


def _project_faults(workspace: Workspace, project: Project, locked: list[Locked]) -> Iterator[Failure]:
    for one in locked:
        try:
            check_bytes(workspace, clear(workspace, one.id, one.signed.approval.digest))
            _check_source_folder(workspace, project, one)
            _check_copy_is_whole(workspace, project, one)
        except SkillvisorError as error:
            is_absent = catalogue.get(workspace.home, one.id, one.signed.approval.digest) is None
            absent = Refusal("not_approved", "It has not been restored here.", "Run `skillvisor restore`.")
            yield about(workspace, one.id, absent if is_absent else error)
    entries = locking.read(project)
    for entry in entries:
        if entry.kind == lockfile.REVOCATION:
            try:
                locking.absorb_revocation(workspace, project, entry)
            except Refusal as refusal:
                yield about(workspace, f"the revocation of {entry.digest}", refusal)
    pinned = set(pins.keys(workspace))
    for skill_id in (project.identify(entry.ref) for entry in entries if entry.kind == lockfile.APPROVAL):
        if ids.key_of(skill_id) not in pinned:
            fix = "Take the lock back from version control, or drop the skill with `skillvisor remove REF`."
            yield about(workspace, skill_id, Refusal("tampered", "The lock has its approval but no pin.", fix))
    for path in copies.below(project, "", workspace.limits):
        folder = f"{project.folder}/{path}"
        if pinned.isdisjoint({folder, ids.key_of(copies.id_at(project, path))}):
            unlocked = Refusal("not_approved", "It is not in the lock.", "Review it with `skillvisor add REF`.")
            yield Failure(folder, unlocked.about(f".atskills/{path}", project.spell(folder)))


def _check_source_folder(workspace: Workspace, project: Project, locked: Locked) -> None:
    """A folder of the project that has moved on since it was pinned is drift, although the pinned bytes load."""
    if ids.is_local(locked.id) and not ids.is_local(project.spell(locked.id)):
        digest = locked.signed.approval.digest
        with workspace.sources() as sources:
            bundle = sources.fetch_one(Reference(locked.id)).bundle
        # Git may have converted line ends in this checkout; what loads comes from the store.
        if _with_newlines(bundle.files) != _with_newlines(store.read_files(workspace.home, digest)):
            changes = store.describe_changes(store.manifest(workspace.home, digest), bundle.hashes)
            raise Refusal(
                "shadowed", f"It differs from the lock ({changes}).", "Review that with `skillvisor add REF`."
            )


def _check_copy_is_whole(workspace: Workspace, project: Project, locked: Locked) -> None:
    """Without its SKILL.md a copy answers for no skill, so nothing else would compare the files that remain."""
    path = copies.disk_path(project, locked.id)
    folder = f"{project.folder}/{path}"
    if os.path.isdir(folder) and not os.path.lexists(f"{folder}/{SKILL_FILE}"):
        names = store.manifest(workspace.home, locked.signed.approval.digest)
        if any(os.path.lexists(f"{folder}/{name}") for name in names):
            message = f"The copy in .atskills/{path} has lost its {SKILL_FILE}."
            raise Refusal("shadowed", message, "Take it back from version control, or delete the rest of the copy.")


def _with_newlines(files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {path: content.replace(b"\r\n", b"\n") for path, content in files.items()}
