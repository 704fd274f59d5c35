"""From what was typed to an id, and from an id to the version that is meant here. This confers no trust."""

from collections.abc import Iterator
from itertools import groupby

from skillvisor.delivery import copies, pins
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.registry import catalogue
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.reference import Reference
from skillvisor.trust.channels import APPROVED, CANDIDATE, REMOVED, STANDINGS, SUPERSEDED

_PREFERENCE = {APPROVED: 0, SUPERSEDED: 1, CANDIDATE: 2, REMOVED: len(STANDINGS)}


def identify(workspace: Workspace, text: str) -> Reference:
    """The reference with a full id: a name, URN or digest is looked up, and a saved copy stands for its origin."""
    reference = workspace.parse(text)
    if reference.is_identity:
        return reference._replace(id=_by_identity(workspace, reference))
    if reference.is_bare:
        found = by_name(workspace, reference.id) or workspace.as_path(text)
        if found is None:
            raise _no_such_name(workspace, reference.id)
        reference = reference._replace(id=found)
    project = workspace.project
    if project and (path := project.relative(reference.id)):
        return reference._replace(id=copies.id_at(project, path))
    return reference


def by_name(workspace: Workspace, name: str) -> str | None:
    """The one id that goes by `name`. What was approved comes before what was only submitted."""
    versions = [version for version in catalogue.named(workspace.home, name) if is_visible(workspace, version)]
    approved = [version for version in versions if version.standing != CANDIDATE]
    accepted = [version for version in approved if pins.is_accepted(workspace, version.id, version.digest)]
    # Two projects may each have a folder of this name. A remote skill is never passed over, though.
    if accepted and all(ids.is_local(version.id) for version in approved):
        approved = accepted
    found = {ids.key_of(version.overrides or version.id): version for version in approved or versions}
    if len(found) > 1:
        choices = ", ".join(workspace.reference_to(version.overrides or version.id) for version in found.values())
        raise UsageError("ambiguous", f"{len(found)} skills are called {name!r}.", f"Name one of them: {choices}.")
    if found:
        return next(version.overrides or version.id for version in found.values())
    developed: str | None = workspace.home.db.value("SELECT key FROM dev_sessions WHERE name = ?", name)
    return developed


def chosen(workspace: Workspace, skill_id: str, digest: str = "") -> Version | None:
    """The version with `digest`, else the one that the project pins, else the approved one, else the newest."""
    if digest := digest or pinned_digest(workspace, skill_id):
        return catalogue.get(workspace.home, skill_id, digest)
    return catalogue.approved(workspace.home, skill_id) or next(iter(catalogue.history(workspace.home, skill_id)), None)


def pinned_digest(workspace: Workspace, skill_id: str) -> str:
    pin = pins.find(workspace, skill_id)
    return pin.digest if pin else ""


def known(workspace: Workspace, text: str) -> Version:
    """The version that `text` means here, for a command that acts on one. An override counts as the skill."""
    reference = identify(workspace, text)
    version = None if reference.digest else override_of(workspace, reference.id)
    version = version or chosen(workspace, reference.id, reference.digest)
    if version is None or version.standing == REMOVED:
        raise unknown(reference.id).about(reference.id, workspace.reference_to(reference.id))
    return version


def override_of(workspace: Workspace, skill_id: str) -> Version | None:
    """The version under which this project's edited copy of the skill was submitted."""
    project = workspace.project
    if project is None or project.relative(skill_id) is not None or not (path := copies.find(project, skill_id)):
        return None
    version = chosen(workspace, f"{project.folder}/{path}")
    return version if version and version.overrides and version.standing != REMOVED else None


def ids_below(workspace: Workspace, collection: str = "") -> Iterator[str]:
    """Each id under `collection`, or in the whole home, that has a version which was approved."""
    versions = (version for version in catalogue.below(workspace.home, collection) if version.standing != CANDIDATE)
    for _, group in groupby(versions, key=lambda version: version.key):
        if is_visible(workspace, version := next(group)):
            yield version.id


def is_visible(workspace: Workspace, version: Version) -> bool:
    """An override exists only in its own project."""
    project = workspace.project
    return not version.overrides or (project is not None and project.relative(version.id) is not None)


def unknown(skill_id: str) -> Refusal:
    return Refusal("not_approved", f"Nobody has approved {skill_id}.", "Review it with `skillvisor add REF`.")


def with_sync_hint(workspace: Workspace, refusal: Refusal) -> Refusal:
    if workspace.config.membership is None:
        return refusal
    fix = f"If your registry has just approved it, run `skillvisor sync`. {refusal.fix}"
    return Refusal(refusal.code, refusal.message, fix)


def _no_such_name(workspace: Workspace, name: str) -> Refusal:
    for key in pins.keys(workspace):
        if ids.last_name(key).lower() == name.lower() and chosen(workspace, key) is None:
            message = f"The lock pins {workspace.spell(key)}, which has not been restored here."
            return Refusal("not_approved", message, "Run `skillvisor restore`.")
    absent = Refusal(
        "not_approved",
        f"No skill here is called {name!r}, and .atskills/ has no such folder.",
        "`skillvisor list` shows what there is. `skillvisor add` takes a gh: or hub: reference.",
    )
    return with_sync_hint(workspace, absent)


def _by_identity(workspace: Workspace, reference: Reference) -> str:
    """The same bytes may be known under several ids; any that is approved here will do."""
    versions = catalogue.with_digest(workspace.home, reference.digest)
    matching = [version for version in versions if reference.id in (version.digest, version.urn)]
    if not matching:
        return reference.digest
    return min(
        matching,
        key=lambda version: (
            not is_visible(workspace, version),
            not pins.is_accepted(workspace, version.id, version.digest),
            _PREFERENCE[version.standing],
        ),
    ).id
