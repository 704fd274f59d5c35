"""Where a project keeps its copy of a skill, and whose copy a folder under `.atskills/` is."""

import os
from typing import TYPE_CHECKING, NamedTuple

from skillvisor.delivery.project import Project
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE, SOURCE_FILE
from skillvisor.skill.limits import Limits

if TYPE_CHECKING:
    from skillvisor.skill.bundle import Bundle


class Stamp(NamedTuple):
    """A `.source` file. `folder` is where it stands, under `.atskills/`; `revision` is empty if it is unknown."""

    folder: str
    id: str
    revision: str


def disk_path(project: Project, skill_id: str) -> str:
    """Where this id lives under `.atskills/`. Sources that @skills does not know get a folder for their kind."""
    if (own := project.relative(skill_id)) is not None:
        return own
    kind = ids.locate(skill_id).kind
    return skill_id.replace(":", "/", 1) if kind in ("gh", "hub") else f"{kind}/{ids.last_name(skill_id).lower()}"


def find(project: Project, skill_id: str) -> str | None:
    """The path under `.atskills/` of the folder that answers for this id, if there is one."""
    path = disk_path(project, skill_id)
    if not os.path.lexists(f"{project.folder}/{path}/{SKILL_FILE}"):
        return None
    is_its_own = project.relative(skill_id) is not None or origin(project, path) == skill_id
    return path if is_its_own else None


def origin(project: Project, path: str) -> str | None:
    """The id that the folder at `path` stands in for; None if the project wrote it."""
    top, _, rest = path.partition("/")
    if top in ("gh", "hub"):
        return f"{top}:{rest}" if rest else None
    stamp = nearest_stamp(project, path)
    if stamp and stamp.folder == path and not stamp.id.startswith(("gh:", "hub:")):
        source = project.identify(stamp.id)
        return source if disk_path(project, source) == path and project.relative(source) is None else None
    return None


def id_at(project: Project, path: str) -> str:
    return origin(project, path) or f"{project.folder}/{path}"


def nearest_stamp(project: Project, path: str) -> Stamp | None:
    while path:
        if os.path.isfile(f"{project.folder}/{path}/{SOURCE_FILE}"):
            source, _, rest = project.read(f"{path}/{SOURCE_FILE}").partition("\n")
            revision = rest.partition("\n")[0].partition("rev:")[2].strip()
            is_commit = len(revision) == 40 and not revision.strip("0123456789abcdef")
            return Stamp(path, source.strip(), revision if is_commit else "")
        path = path.rpartition("/")[0]
    return None


def read(project: Project, path: str, limits: Limits) -> "Bundle":
    from skillvisor.sources.folder import FolderTree
    from skillvisor.sources.tree import plan, read_bundle

    tree = FolderTree(project.path("").rstrip("/"))
    return read_bundle(tree, plan(tree, path, limits), limits)


def below(project: Project, path: str, limits: Limits) -> list[str]:
    """The paths of the skills at or below `path`, in order."""
    if not os.path.isdir(f"{project.folder}/{path}"):
        return []
    from skillvisor.sources.folder import FolderTree
    from skillvisor.sources.tree import discover

    return discover(FolderTree(project.path("").rstrip("/")), path, limits).skills
