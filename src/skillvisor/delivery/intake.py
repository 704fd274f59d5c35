"""From references to fetched bundles, with a project's saved copies taken into account."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from skillvisor.delivery import copies, resolve
from skillvisor.delivery.load import MenuEntry
from skillvisor.delivery.project import Project
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.records import Failure
from skillvisor.registry import catalogue, store
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.bundle import make_bundle
from skillvisor.skill.collection import check_size
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.reference import Reference
from skillvisor.sources.listing import Listing
from skillvisor.sources.session import Sources

# Given a collection's id and menu, the ids to take.
Choose = Callable[[str, list[MenuEntry]], Sequence[str]]


class Intake(NamedTuple):
    fetched: Fetched
    # The id that this edited copy stands in for.
    overrides: str = ""
    # It is upstream as a saved copy recorded it, which may be older than what is approved here.
    from_saved_copy: bool = False
    # Empty for the person who is asking.
    submitter: str = ""
    only_tried: bool = False


class Wanted(NamedTuple):
    """What one reference turned out to name. `is_whole` if `skills` is all that there is below it."""

    reference: Reference
    skills: list[str]
    is_whole: bool


def source_reference(workspace: Workspace, text: str, rev: str = "") -> Reference:
    """What to fetch for `text`. A name, URN or digest means the source that it is known from."""
    reference = workspace.parse(text)
    if reference.is_bare and (path := workspace.as_path(text)):
        reference = reference._replace(id=path)
    elif reference.is_bare and resolve.by_name(workspace, reference.id) is None:
        remote = reference.id if "/" in reference.id else f"owner/repo/{reference.id}"
        fix = f"Check the path; for GitHub, write gh:{remote}."
        raise UsageError("bad_reference", f"There is no folder or known skill called {reference.id!r}.", fix)
    elif reference.is_bare or reference.is_identity:
        version = resolve.known(workspace, text)
        reference = reference._replace(id=version.id, rev=version.follows)
    if rev and ids.locate(reference.id).kind not in ("gh", "git"):
        raise UsageError("bad_reference", f"{reference.id} is not in a git repository.", "Leave out --rev.")
    return reference._replace(rev=rev, rev_may_continue=False) if rev else reference


def pick(workspace: Workspace, listing: Listing, take_all: bool, choose: Choose) -> list[str]:
    if take_all or len(listing.skills) == 1:
        return listing.skills
    check_size(listing.id, listing.skills, workspace.limits, "take them all with --all")
    descriptions = zip(listing.skills, listing.describe(listing.skills), strict=True)
    menu = [MenuEntry(skill, ids.last_name(skill), text or "(no description)") for skill, text in descriptions]
    picked = set(choose(listing.id, menu))
    return [skill for skill in listing.skills if skill in picked]


def fetch(workspace: Workspace, sources: Sources, listing: Listing, wanted: Wanted) -> Iterator[Intake | Failure]:
    reference = wanted.reference
    for fetched in listing.fetch(wanted.skills):
        if isinstance(fetched, Failure):
            yield fetched
        elif reference.digest not in ("", fetched.bundle.digest):
            message = f"Its source has {fetched.bundle.digest}, not {reference.digest}."
            yield Failure(fetched.id, Refusal("tampered", message, "Check the digest, or name the commit with --rev."))
        else:
            try:
                is_exact = bool(reference.save or reference.rev or reference.digest)
                yield consider_copy(workspace, sources, fetched, is_exact=is_exact)
            except SkillvisorError as error:
                yield Failure(fetched.id, error)


def consider_copy(workspace: Workspace, sources: Sources, fetched: Fetched, *, is_exact: bool = True) -> Intake:
    """A copy gets its publisher's name only if it is what the publisher has; otherwise it is an override."""
    project = workspace.project
    if project is None:
        return Intake(fetched)
    if (path := project.relative(fetched.id)) is not None:
        origin = copies.origin(project, path)
        upstream = origin and as_upstream_had(workspace, sources, project, path, fetched.bundle.digest)
        return Intake(upstream, from_saved_copy=True) if upstream else Intake(fetched, overrides=origin or "")
    # Another client saved this copy. It answers for the id, so it is what needs approving.
    if not is_exact and (path := copies.find(project, fetched.id)) and not resolve.pinned_digest(workspace, fetched.id):
        digest = copies.read(project, path, workspace.limits).digest
        if digest != fetched.bundle.digest and (upstream := as_upstream_had(workspace, sources, project, path, digest)):
            return Intake(upstream, from_saved_copy=True)
    return Intake(fetched)


def as_upstream_had(workspace: Workspace, sources: Sources, project: Project, path: str, digest: str) -> Fetched | None:
    """The skill as its publisher had it, if the copy at `path`, which has `digest`, is known to be unedited."""
    origin, stamp = copies.origin(project, path), copies.nearest_stamp(project, path)
    if origin is None:
        return None
    if version := catalogue.get(workspace.home, origin, digest):
        return from_store(workspace, version).fetched
    # A cloned .source must not make us contact a host of its choosing, so only gh: and hub: are asked.
    if origin.startswith(("gh:", "hub:")):
        with suppress(SkillvisorError):
            fetched = sources.fetch_one(Reference(origin, rev=stamp.revision if stamp else ""))
            return fetched if fetched.bundle.digest == digest else None
    return None


def from_store(workspace: Workspace, version: Version) -> Intake:
    """A version as it was fetched, for another analysis that needs no network."""
    home = workspace.home
    bundle = make_bundle(store.read_files(home, version.digest), version.executables, workspace.limits)
    commit = store.read_blob(home, version.commit) if version.commit else b""
    licences = {entry[65:]: store.read_blob(home, entry[:64]) for entry in version.licences}
    name = ids.last_name(version.id)
    fetched = Fetched(version.id, version.publisher, name, bundle, version.revision, version.follows, commit, licences)
    return Intake(fetched, version.overrides, submitter=version.submitter)
