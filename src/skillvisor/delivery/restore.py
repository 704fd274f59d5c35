"""Bringing back the bytes that a lock pins. The lock says what is wanted; only a trusted signature admits it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from skillvisor.audit.log import Event, append
from skillvisor.delivery import copies, intake, lockfile, locking, pins, team
from skillvisor.delivery.add import Added
from skillvisor.delivery.approve import authorise, record_approval
from skillvisor.delivery.clearance import Signed, clear, first_valid
from skillvisor.delivery.intake import Intake
from skillvisor.delivery.listing import summarise
from skillvisor.delivery.project import LOCK, Project
from skillvisor.delivery.review import Review, about, examine
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure
from skillvisor.registry import catalogue, stops, store
from skillvisor.skill import ids
from skillvisor.skill.bundle import Bundle
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.reference import Reference
from skillvisor.skill.urn import publisher_of
from skillvisor.sources.session import Sources
from skillvisor.trust import channels
from skillvisor.trust.envelope import forged


class Locked(NamedTuple):
    id: str
    signed: Signed


def locked_skills(workspace: Workspace, project: Project, failed: list[Failure]) -> list[Locked]:
    """Each pin whose approval in the lock holds here. The others go into `failed`."""
    entries = locking.read(project)
    envelopes = defaultdict(list)
    for entry in entries:
        if entry.kind == lockfile.APPROVAL:
            envelopes[ids.key_of(entry.ref), entry.digest].append(entry.envelope)
    locked: dict[str, Locked] = {}
    summaries = defaultdict(list)
    for pin in (entry for entry in entries if entry.kind == lockfile.PIN):
        summaries[project.identify(pin.ref), pin.digest].append((pin.revision, pin.risk))
    for (skill_id, digest), summary in summaries.items():
        try:
            pins.find(workspace, skill_id)
            channels.check_not_stopped(stops.find(workspace.home, skill_id, digest))
            signed = first_valid(workspace, skill_id, digest, envelopes[ids.key_of(project.spell(skill_id)), digest])
            if (signed.approval.revision, signed.approval.risk) not in summary:
                raise forged("the lock shows another revision or risk than was signed")
            locked[ids.key_of(skill_id)] = Locked(skill_id, signed)
        except SkillvisorError as error:
            failed.append(about(workspace, skill_id, error))
            workspace.record("skill.failed", skill_id, digest, **error.facts)
    return list(locked.values())


def restore(
    workspace: Workspace, *, accept_older: bool = False, progress: Callable[[int, int], None] = lambda done, total: None
) -> Added:
    """With `accept_older`, a pin also counts where a newer approval has superseded it on this machine."""
    project = team.require_project(workspace)
    team.trust_from_environment(workspace)
    if not (pins.catch_up(workspace) and project.has_lock):
        fix = "Run `skillvisor add` to review what the project holds, or `skillvisor add REF`."
        raise SkillvisorError("not_found", f"{project.path(LOCK)} is missing or empty.", fix)
    result = Added([], [], [], [])
    locked = locked_skills(workspace, project, result.failed)
    missing = {ids.key_of(one.id): one for one in locked if not _is_in_place(workspace, one)}
    with workspace.sources() as sources:
        intakes = _intakes(workspace, sources, project, list(missing.values()))
        reviews = examine(workspace, intakes, result.failed, lambda done: progress(done, len(missing)))
    with workspace.home.db.transaction():
        events: list[Event] = []
        for review in reviews:
            try:
                _take_in(workspace, review, missing[review.version.key].signed, events)
            except Refusal as refusal:
                result.failed.append(about(workspace, review.version.id, refusal))
                events.append(
                    workspace.event("skill.failed", review.version.id, review.version.digest, **refusal.facts)
                )
        append(workspace.home, *events)
        refused = {ids.key_of(failure.id) for failure in result.failed}
        locked = [one for one in locked if ids.key_of(one.id) not in refused]
        for skill_id, (approval, _) in locked:
            current = catalogue.approved(workspace.home, skill_id)
            if accept_older or (current and current.digest == approval.digest):
                pins.accept(workspace, skill_id, approval.digest)
    for skill_id, (approval, _) in locked:
        try:
            cleared = clear(workspace, skill_id, approval.digest)
            store.repair(workspace.home, approval.digest, cleared.approval.executables)
            result.skills.append(summarise(workspace, cleared.version))
        except SkillvisorError as error:
            result.failed.append(about(workspace, skill_id, error))
    return result


def _is_in_place(workspace: Workspace, locked: Locked) -> bool:
    version = catalogue.get(workspace.home, locked.id, locked.signed.approval.digest)
    if version is None or locked.signed.envelope not in catalogue.approvals(workspace.home, version):
        return False
    try:
        store.read_files(workspace.home, version.digest)
    except Refusal:
        return False
    return version.standing == channels.APPROVED or pins.is_accepted(workspace, version.id, version.digest)


def _take_in(workspace: Workspace, review: Review, signed: Signed, events: list[Event]) -> None:
    """A teammate has judged the findings, but this machine's policy still has its say."""
    version, approval = review.version, signed.approval
    authorise(workspace, review, approval._replace(ref=workspace.spell(version.id)))
    others = [one for one in catalogue.history(workspace.home, version.id) if one.digest != version.digest]
    is_older = version.standing != channels.APPROVED and any(one.approved_at > approval.issued_at for one in others)
    record_approval(workspace, version, signed, "supersede" if is_older else "approve", events)


def _intakes(
    workspace: Workspace, sources: Sources, project: Project, missing: list[Locked]
) -> Iterator[Intake | Failure]:
    remote = []
    for locked in missing:
        if fetched := _at_hand(workspace, project, locked):
            yield _intake(project, locked, fetched)
        else:
            remote.append(locked)
    references = [Reference(one.id, rev=_commit(one)) for one in remote]
    for locked, outcome in zip(remote, sources.fetch_each(references, vouched=True), strict=True):
        digest = locked.signed.approval.digest
        if not isinstance(outcome, Failure) and outcome.bundle.digest == digest:
            yield _intake(project, locked, outcome)
        elif fetched := _elsewhere(sources, project, locked):
            yield _intake(project, locked, fetched)
        elif isinstance(outcome, Failure):
            yield outcome
        else:
            message = f"Its source has {outcome.bundle.digest}, but the lock pins {digest}."
            yield Failure(
                locked.id, Refusal("tampered", message, "Undo that change, or review it with `skillvisor add REF`.")
            )


def _commit(locked: Locked) -> str:
    return locked.signed.approval.revision if ids.locate(locked.id).kind in ("gh", "git") else ""


def _at_hand(workspace: Workspace, project: Project, locked: Locked) -> Fetched | None:
    """The bytes from this home or from the project's copy, which need no network."""
    digest = locked.signed.approval.digest
    with suppress(SkillvisorError):
        if version := catalogue.get(workspace.home, locked.id, digest):
            return intake.from_store(workspace, version).fetched
    with suppress(SkillvisorError):
        if (path := copies.find(project, locked.id)) and (bundle := copies.read(project, path, workspace.limits)):
            return _as_fetched(locked, bundle) if bundle.digest == digest else None
    return None


def _elsewhere(sources: Sources, project: Project, locked: Locked) -> Fetched | None:
    """The digest settles it, so any place that has the bytes will do."""
    approval, ref = locked.signed.approval, project.spell(locked.id)
    if _commit(locked):
        # The commit may have been lost to a rebase.
        reference = Reference(locked.id, rev=approval.follows)
    elif ref.startswith(".") and ids.locate(locked.id).kind == "folder":
        # The checkout may have converted line ends; git's own objects have not.
        reference = Reference(ids.child(f"git+file://{project.root}", ref[2:]))
    else:
        return None
    with suppress(SkillvisorError):
        if (bundle := sources.fetch_one(reference).bundle).digest == approval.digest:
            return _as_fetched(locked, bundle)
    return None


def _as_fetched(locked: Locked, bundle: Bundle) -> Fetched:
    return Fetched(locked.id, publisher_of(locked.id), ids.last_name(locked.id), bundle)


def _intake(project: Project, locked: Locked, fetched: Fetched) -> Intake:
    """Modes and provenance are as they were signed, whatever this checkout made of them."""
    approval = locked.signed.approval
    bundle = fetched.bundle._replace(executables=approval.executables)
    fetched = fetched._replace(id=locked.id, bundle=bundle, revision=approval.revision, follows=approval.follows)
    return Intake(fetched, project.identify(approval.overrides), submitter=approval.submitter)
