"""Saved copies under `.atskills/`. A save replaces only what is known to be unedited."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skillvisor.delivery import copies, intake
from skillvisor.delivery.approve import Admitted
from skillvisor.delivery.intake import Wanted
from skillvisor.delivery.project import Project
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.registry import store
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE, SOURCE_FILE
from skillvisor.skill.portability import check_portable
from skillvisor.sources.session import Sources
from skillvisor.state.files import TEMPORARY_PREFIX, remove_tree, write_tree

_STAGING = TEMPORARY_PREFIX + "staging"


class Staged(NamedTuple):
    """A finished copy that waits beside its place. The caller holds the lock on the project."""

    staging: str
    destination: str

    def make_way(self) -> None:
        if os.path.lexists(self.destination):
            os.rename(self.destination, self.staging + "-old")

    def put_back(self) -> None:
        if os.path.lexists(self.staging + "-old"):
            os.rename(self.staging + "-old", self.destination)

    def move_in(self) -> None:
        os.makedirs(os.path.dirname(self.destination), exist_ok=True)
        os.rename(self.staging, self.destination)


def targets(project: Project, wanted: Wanted, skills: Sequence[str]) -> list[str]:
    """The ids that each get a folder and a stamp: a whole @skills collection is one, anything else goes by skill."""
    source = wanted.reference.id
    if wanted.is_whole and len(skills) == len(wanted.skills) and source.startswith(("gh:", "hub:")):
        return [source]
    return [skill for skill in skills if project.relative(skill) is None]


def check_room(workspace: Workspace, sources: Sources, project: Project, wanted: Wanted) -> None:
    for target in targets(project, wanted, wanted.skills):
        check_replaceable(workspace, sources, project, target)


def check_replaceable(workspace: Workspace, sources: Sources, project: Project, target: str) -> list[str]:
    """Refuse unless the target's folder holds nothing but unedited saved copies, and give their paths."""
    path = copies.disk_path(project, target)
    check_portable([path])
    folder = project.path(path)
    parent = path
    while parent := parent.rpartition("/")[0]:
        if os.path.lexists(f"{project.folder}/{parent}/{SKILL_FILE}"):
            raise conflict(path, f"it lies inside the skill .atskills/{parent}")
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise conflict(path, "a file is in its place")
    skills = copies.below(project, path, workspace.limits)
    for stray in _strays(folder, {f"{project.folder}/{skill}" for skill in skills}):
        raise conflict(path, f"it holds {project.relative(stray)}, which is not part of a saved skill")
    for skill in skills:
        origin, stamp = copies.origin(project, skill), copies.nearest_stamp(project, skill)
        if stamp is None or origin is None or not ids.is_within(origin, target):
            raise conflict(path, f"it holds {skill}, which was not saved from there")
        digest = copies.read(project, skill, workspace.limits).digest
        if intake.as_upstream_had(workspace, sources, project, skill, digest) is None:
            since = f"commit {stamp.revision}" if stamp.revision else "the version that you saved"
            fix = f"Keep your copy; or delete it and save again; or merge upstream's changes since {since} into it."
            raise conflict(path, f"{skill} was edited, or cannot be compared with upstream", fix)
    return skills


def stage(workspace: Workspace, project: Project, target: str, skills: Sequence[Admitted], number: int) -> Staged:
    staging = project.path(f"{_STAGING}/{number}")
    start = len(ids.child_prefix(target))
    check_portable(f"{version.id[start:]}/{SKILL_FILE}".lstrip("/") for version, _ in skills)
    for version, (approval, _) in skills:
        files = store.read_files(workspace.home, approval.digest)
        write_tree(os.path.join(staging, version.id[start:]).rstrip("/"), files, approval.executables)
    # One stamp names one commit. Upstream's newest is right for all that were fetched together.
    revisions = {version.revision for version, _ in skills}
    is_commit = len(revisions) == 1 and ids.locate(target).kind in ("gh", "git")
    stamp = f"{project.spell(target)}\n{workspace.home.now()[:10]} rev:{revisions.pop() if is_commit else 'unknown'}\n"
    write_tree(staging, {SOURCE_FILE: stamp.encode()}, ())
    return Staged(staging, project.path(copies.disk_path(project, target)))


def discard(project: Project, path: str) -> None:
    """Delete an unedited copy, and the folders that it leaves empty."""
    os.makedirs(project.path(_STAGING), exist_ok=True)
    os.rename(project.path(path), project.path(f"{_STAGING}/discarded"))
    clean_up(project)
    while (path := path.rpartition("/")[0]) and set(os.listdir(project.path(path))) <= {SOURCE_FILE}:
        remove_tree(project.path(path))


def clean_up(project: Project) -> None:
    if os.path.lexists(staging := f"{project.folder}/{_STAGING}"):
        remove_tree(staging)


def _strays(folder: str, skills: set[str]) -> Iterator[str]:
    """What replacing `folder` would destroy although no skill's digest covers it."""
    for parent, folders, files in os.walk(folder):
        is_in_skill = any(ids.is_within(parent, skill) for skill in skills)
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in folders + files:
            path = f"{parent}/{name}"
            is_content = (name in files and name not in (SOURCE_FILE, ".DS_Store")) or os.path.islink(path)
            if name == ".git" or (is_content and not is_in_skill):
                yield path


def conflict(path: str, cause: str, fix: str = "Move that away, and save again.") -> SkillvisorError:
    return SkillvisorError("conflict", f"Nothing was saved to .atskills/{path}: {cause}.", fix)
