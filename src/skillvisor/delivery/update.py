"""Looking upstream. A change becomes a candidate; nothing that loads is altered."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from skillvisor.delivery import intake, origins, pins, resolve
from skillvisor.delivery.clearance import signed_approval
from skillvisor.delivery.intake import Intake
from skillvisor.delivery.review import Review, about, examine
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure, worst
from skillvisor.registry import catalogue
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.provenance import Fetched
from skillvisor.sources.session import Sources


class Update(NamedTuple):
    """`status` is current, changed or unknown. `digest` is in use, and `candidate` is what upstream has instead."""

    id: str
    name: str
    status: str
    digest: str
    candidate: str


class Updates(NamedTuple):
    skills: list[Update]
    failed: list[Failure]

    @property
    def error(self) -> SkillvisorError | None:
        return worst(self.failed)


def update(
    workspace: Workspace, refs: Sequence[str], progress: Callable[[int, int], None] = lambda done, total: None
) -> tuple[Updates, list[Review]]:
    """Check the given skills or collections; by default the project's pins, or everything where there are none."""
    failed: list[Failure] = []
    in_use = _in_use(workspace, refs, failed)
    unchanged: set[str] = set()
    with workspace.sources() as sources:
        changes = _changes(workspace, sources, in_use, unchanged)
        reviews = examine(workspace, changes, failed, lambda done: progress(done + len(unchanged), len(in_use)))
    candidates = {ids.key_of(review.version.overrides or review.version.id): review.version for review in reviews}
    skills = []
    for version in in_use:
        candidate = candidates.get(ids.key_of(version.overrides or origins.source_of(workspace.home, version).id))
        status = "changed" if candidate else "current" if version.key in unchanged else "unknown"
        skills.append(Update(version.id, version.name, status, version.digest, candidate.digest if candidate else ""))
    return Updates(skills, failed), reviews


def _in_use(workspace: Workspace, refs: Sequence[str], failed: list[Failure]) -> list[Version]:
    skill_ids = [] if refs else pins.keys(workspace) or list(resolve.ids_below(workspace))
    for text in refs:
        try:
            skill_id = resolve.identify(workspace, text).id
            is_skill = resolve.chosen(workspace, skill_id) is not None
            skill_ids += ([] if is_skill else list(resolve.ids_below(workspace, skill_id))) or [skill_id]
        except SkillvisorError as error:
            failed.append(Failure(text, error))
    versions: dict[str, Version] = {}
    for skill_id in skill_ids:
        try:
            version = resolve.chosen(workspace, skill_id)
            if version is None or not version.approved_at:
                fix = "Run `skillvisor restore` if the lock pins it, or `skillvisor add REF`."
                raise SkillvisorError("not_found", "No version is in use here, so it could not be checked.", fix)
            versions[version.key] = _as_approved(workspace, version)
        except SkillvisorError as error:
            failed.append(about(workspace, skill_id, error))
    return list(versions.values())


def _as_approved(workspace: Workspace, version: Version) -> Version:
    """Modes are not in the digest, so the same version may have been submitted again with others."""
    with suppress(Refusal):
        approval = signed_approval(workspace, version).approval
        if (approval.executables, approval.follows) != (version.executables, version.follows):
            return version._replace(executables=approval.executables, follows=approval.follows, revision="")
    return version


def _changes(
    workspace: Workspace, sources: Sources, versions: Sequence[Version], unchanged: set[str]
) -> Iterator[Intake | Failure]:
    moved: list[Version] = []
    for version in versions:
        try:
            if version.revision and sources.probe(version.id, version.follows) == version.revision:
                unchanged.add(version.key)
            else:
                moved.append(version)
        except SkillvisorError as error:
            yield Failure(version.id, error)
    references = [origins.source_of(workspace.home, version) for version in moved]
    for version, fetched in zip(moved, sources.fetch_each(references), strict=True):
        if isinstance(fetched, Failure):
            yield fetched
        elif _is_same(workspace, version, fetched):
            unchanged.add(version.key)
        else:
            yield intake.consider_copy(workspace, sources, fetched)


def _is_same(workspace: Workspace, version: Version, fetched: Fetched) -> bool:
    if (fetched.bundle.digest, fetched.bundle.executables) != (version.digest, version.executables):
        return False
    # With the newer commit on record, the next probe needs no download.
    if version.revision not in ("", fetched.revision) and version.key == ids.key_of(fetched.id):
        catalogue.move(workspace.home, version, "submit", revision=fetched.revision)
    return True
