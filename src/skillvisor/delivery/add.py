"""`add`, and its two halves for two people: `submit` and `approve`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from skillvisor.delivery import copies, intake, menu, placement, resolve, saving, submissions
from skillvisor.delivery.approve import Admitted, Reviewer, decide
from skillvisor.delivery.clearance import clear
from skillvisor.delivery.intake import Intake, Wanted
from skillvisor.delivery.listing import Summary, summarise
from skillvisor.delivery.load import MenuEntry
from skillvisor.delivery.review import Review, about, as_earlier, examine
from skillvisor.delivery.stopping import rollback_target
from skillvisor.delivery.team import require_project
from skillvisor.delivery.terms import Consent
from skillvisor.delivery.triggers import Triggers
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure, worst
from skillvisor.registry import catalogue
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.collection import check_size
from skillvisor.skill.reference import Reference
from skillvisor.sources.session import Sources
from skillvisor.trust.channels import CANDIDATE, REMOVED

# A search catches up with fewer new skills than this unnoticed.
_WORTH_INDEXING = 50


class Selection(NamedTuple):
    all: bool = False
    rev: str = ""
    save: bool = False
    install: bool = False


class Added(NamedTuple):
    """`skills` has what was approved or submitted. `menu` is set when a collection needs picking."""

    skills: list[Summary]
    failed: list[Failure]
    menu: list[MenuEntry]
    notes: list[str]

    @property
    def error(self) -> SkillvisorError | None:
        return worst(self.failed)


def add(workspace: Workspace, refs: Sequence[str], selection: Selection, consent: Consent, reviewer: Reviewer) -> Added:
    """Fetch, analyse, approve and pin. With no reference, take all that the project holds or names."""
    consent.check()
    if not refs:
        refs, selection = _whole_project(workspace), selection._replace(all=True)
    result = Added([], [], [], [])
    with workspace.sources() as sources:
        wanted, reviews = _gather(workspace, sources, refs, selection, reviewer, result)
        admitted = decide(workspace, reviews, consent, reviewer, result.failed)
        return _finish(workspace, sources, wanted, reviews, admitted, result)


def submit(workspace: Workspace, refs: Sequence[str], selection: Selection, reviewer: Reviewer) -> Added:
    """Fetch and analyse, and leave candidates. In a project the request goes into the lock, for a teammate."""
    result = Added([], [], [], [])
    with workspace.sources() as sources:
        _, reviews = _gather(workspace, sources, refs, selection, reviewer, result)
    reviewer.show(reviews, Consent())
    submissions.share(workspace, [review.version for review in reviews if review.version.standing == CANDIDATE])
    result.skills.extend(summarise(workspace, review.version, review.report.verdict) for review in reviews)
    return result


def approve(
    workspace: Workspace, refs: Sequence[str], selection: Selection, consent: Consent, reviewer: Reviewer
) -> Added:
    """Approve what was submitted last under each reference, here or through the lock. It is analysed afresh."""
    consent.check()
    result = Added([], [], [], [])
    wanted: list[Wanted] = []

    def intakes(sources: Sources) -> Iterator[Intake | Failure]:
        for text in refs:
            try:
                reference = submissions.identify(workspace, text)
                found = list(submissions.fetch(workspace, sources, reference))
                shared = {ids.key_of(one.id if isinstance(one, Failure) else one.fetched.id) for one in found}
                versions = _submitted(workspace, reference, selection.all, reviewer, shared)
                skills = sorted([*shared, *(version.id for version in versions)])
                wanted.append(Wanted(_with(reference, selection), skills, is_whole=skills == [reference.id]))
                yield from found
                yield from (intake.from_store(workspace, version) for version in versions)
            except SkillvisorError as error:
                yield Failure(text, error)

    with workspace.sources() as sources:
        reviews = examine(workspace, intakes(sources), result.failed)
        admitted = decide(workspace, reviews, consent, reviewer, result.failed)
        return _finish(workspace, sources, wanted, reviews, admitted, result)


def rollback(workspace: Workspace, text: str, consent: Consent) -> Added:
    """Approve an earlier version again, on the terms that it had. The new signature is what teammates will follow."""
    consent.check()
    result, version = Added([], [], [], []), rollback_target(workspace, text)
    earlier = as_earlier(workspace, version)
    # Nobody need be asked about what somebody who is still trusted has approved.
    if earlier.signed:
        version, consent = version._replace(executables=earlier.signed.approval.executables), consent._replace(yes=True)
    reviews = examine(workspace, [intake.from_store(workspace, version)], result.failed)
    reviews = [review._replace(earlier=earlier) for review in reviews]
    admitted = decide(workspace, reviews, consent, Reviewer(), result.failed)
    with workspace.sources() as sources:
        return _finish(workspace, sources, [], reviews, admitted, result)


def install(workspace: Workspace, text: str, *, save: bool = False) -> Added:
    """Make an approved skill, or a collection's approved skills, resident."""
    reference, result = resolve.identify(workspace, text), Added([], [], [], [])
    is_skill = resolve.chosen(workspace, reference.id, reference.digest) is not None
    cleared = []
    for skill_id in ([] if is_skill else menu.members(workspace, reference.id)) or [reference.id]:
        try:
            cleared.append(clear(workspace, skill_id, reference.digest))
        except SkillvisorError as error:
            result.failed.append(about(workspace, skill_id, error))
    result.notes.extend(
        placement.keep_approved(workspace, _with(reference, Selection(save=save, install=True)), cleared)
    )
    result.skills.extend(summarise(workspace, one.version) for one in cleared)
    return result


def _gather(
    workspace: Workspace, sources: Sources, refs: Sequence[str], selection: Selection, reviewer: Reviewer, result: Added
) -> tuple[list[Wanted], list[Review]]:
    def choose(collection: str, entries: list[MenuEntry]) -> Sequence[str]:
        # The menu stays in the result only if nobody picks from it.
        result.menu.extend(entries)
        picked = reviewer.choose(collection, entries)
        del result.menu[-len(entries) :]
        return picked

    wanted: list[Wanted] = []
    streams: list[Iterator[Intake | Failure]] = []
    for text in dict.fromkeys(refs):
        try:
            reference = _with(intake.source_reference(workspace, text, selection.rev), selection)
            if reference.digest and (known := catalogue.get(workspace.home, reference.id, reference.digest)):
                wanted.append(Wanted(reference, [known.id], is_whole=True))
                streams.append(iter([intake.from_store(workspace, known)._replace(submitter="")]))
                continue
            listing = sources.open(reference)
            skills = intake.pick(workspace, listing, selection.all, choose)
            one = Wanted(reference._replace(id=listing.id), skills, len(skills) == len(listing.skills))
            if reference.save:
                check_size(listing.id, skills, workspace.limits, "leave out --save")
                saving.check_room(workspace, sources, placement.project_for_saving(workspace), one)
        except SkillvisorError as error:
            streams.append(iter([Failure(text, error)]))
            continue
        wanted.append(one)
        streams += [intake.fetch(workspace, sources, listing, one), iter(listing.left_out if one.is_whole else ())]
    total = sum(len(one.skills) for one in wanted)
    intakes = _once_each(item for stream in streams for item in stream)
    return wanted, examine(workspace, intakes, result.failed, lambda done: reviewer.progress(done, total))


def _once_each(intakes: Iterator[Intake | Failure]) -> Iterator[Intake | Failure]:
    seen = set()
    for item in intakes:
        if isinstance(item, Failure):
            yield item
        elif (key := (ids.key_of(item.fetched.id), item.fetched.bundle.digest)) not in seen:
            seen.add(key)
            yield item


def _submitted(
    workspace: Workspace, reference: Reference, take_all: bool, reviewer: Reviewer, shared: set[str]
) -> list[Version]:
    """The stored versions that `approve` means, apart from those that came through the lock."""
    home = workspace.home
    if ids.key_of(reference.id) in shared:
        return []
    project = workspace.project
    copy = project and copies.find(project, reference.id)
    skill_ids = dict.fromkeys([reference.id, *([f"{project.folder}/{copy}"] if project and copy else [])])
    own = [version for skill_id in skill_ids for version in catalogue.history(home, skill_id)]
    if own := [version for version in own if reference.digest in ("", version.digest)]:
        return [max(own, key=lambda version: version.recency)]
    below = [] if reference.digest else catalogue.below(home, reference.id)
    newest = {one.key: one for one in sorted(below, key=lambda one: one.recency) if one.standing != REMOVED}
    candidates = [newest[key] for key in sorted(newest.keys() - shared) if newest[key].standing == CANDIDATE]
    if not candidates and not shared:
        raise resolve.unknown(reference.id) if not newest else _nothing_waits(reference.id)
    if take_all or len(candidates) <= 1:
        return candidates
    check_size(reference.id, [one.id for one in candidates], workspace.limits, "approve them all with --all")
    picked = reviewer.choose(reference.id, [MenuEntry(one.id, one.name, one.description) for one in candidates])
    return [one for one in candidates if one.id in picked]


def _nothing_waits(collection: str) -> SkillvisorError:
    return SkillvisorError("not_found", f"Nothing below {collection} waits for approval.", "Try `skillvisor update`.")


def _finish(
    workspace: Workspace,
    sources: Sources,
    wanted: list[Wanted],
    reviews: list[Review],
    admitted: list[Admitted],
    result: Added,
) -> Added:
    try:
        result.notes.extend(placement.place(workspace, sources, wanted, admitted, result.failed))
    except SkillvisorError as error:
        result.failed.extend(about(workspace, one.version.id, error) for one in admitted)
    if len(admitted) >= _WORTH_INDEXING:
        from skillvisor.delivery.search import refresh

        # The approvals stand whatever happens to the index, and the next search reports its fault.
        with suppress(SkillvisorError):
            refresh(workspace.home)
    verdicts = {(review.version.key, review.version.digest): review.report.verdict for review in reviews}
    for version, _ in admitted:
        result.skills.append(summarise(workspace, version, verdicts.pop((version.key, version.digest))))
    return result


def _with(reference: Reference, selection: Selection) -> Reference:
    return reference._replace(save=reference.save or selection.save, install=reference.install or selection.install)


def _whole_project(workspace: Workspace) -> list[str]:
    project = require_project(workspace)
    has_own = copies.below(project, "", workspace.limits)
    lines = Triggers(workspace, project).references
    remote = [line[1:] for line, named in lines.items() if named.id.startswith(("gh:", "hub:"))]
    unsaved = [
        text
        for text in remote
        if not copies.below(project, copies.disk_path(project, lines["@" + text].id), workspace.limits)
    ]
    if not has_own and not unsaved:
        fix = "Name one, as in `skillvisor add gh:owner/repo/path` or `skillvisor add ./folder`."
        raise SkillvisorError("not_found", "This project holds no skills and names none.", fix)
    return [project.folder] * bool(has_own) + unsaved
