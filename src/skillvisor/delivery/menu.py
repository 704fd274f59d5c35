"""The menu of a collection: its skills that may be loaded here."""

from typing import TYPE_CHECKING

from skillvisor.delivery import copies, resolve
from skillvisor.delivery.clearance import Cleared, clear
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.skill import ids
from skillvisor.skill.collection import check_size

if TYPE_CHECKING:
    from skillvisor.delivery.load import Loaded


def members(workspace: Workspace, collection: str) -> list[str]:
    """The ids below `collection` that were approved, or that the project holds a folder for."""
    found = {ids.key_of(skill_id): skill_id for skill_id in resolve.ids_below(workspace, collection)}
    project = workspace.project
    if project and (project.relative(collection) is not None or collection.startswith(("gh:", "hub:"))):
        for path in copies.below(project, copies.disk_path(project, collection), workspace.limits):
            found.pop(f"{project.folder}/{path}", None)
            skill_id = copies.id_at(project, path)
            found.setdefault(ids.key_of(skill_id), skill_id)
    found.pop(ids.key_of(collection), None)
    return [found[key] for key in sorted(found)]


def offer(workspace: Workspace, collection: str, result: "Loaded") -> list[Cleared]:
    """Put the collection's menu into `result`. Gives what is on it, which is nothing if this is no collection."""
    from skillvisor.delivery.load import MenuEntry

    below = members(workspace, collection)
    check_size(collection, below, workspace.limits, "find a skill with `skillvisor search`")
    offered, left_out = [], []
    for skill_id in below:
        try:
            offered.append(clear(workspace, skill_id))
        except SkillvisorError as error:
            left_out.append(Failure(skill_id, error.about(skill_id, workspace.reference_to(skill_id))))
    if left_out and not offered:
        raise left_out[0].error
    result.left_out.extend(left_out)
    for version in (cleared.version for cleared in offered):
        skill_id = version.overrides or version.id
        shown = workspace.reference_to(skill_id) if ids.is_local(skill_id) else skill_id
        result.menu.append(MenuEntry(shown, version.name, version.description or "(no description)"))
    return offered
