"""Git as the way in: what changes upstream, or appears in a catalogue repository, becomes a candidate."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from skillvisor.delivery.intake import Intake
from skillvisor.delivery.listing import Summary, summarise
from skillvisor.delivery.review import examine
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.fleet import federation, ledger
from skillvisor.records import Failure, worst
from skillvisor.registry import catalogue, stops
from skillvisor.skill import ids
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.reference import Reference
from skillvisor.sources.session import Sources
from skillvisor.trust.channels import APPROVED

SUBMITTER = "upstream"


class Followed(NamedTuple):
    """`skills` are the new candidates."""

    skills: list[Summary]
    failed: list[Failure]

    @property
    def error(self) -> SkillvisorError | None:
        return worst(self.failed)


def follow(workspace: Workspace) -> Followed:
    """Look once at every catalogue, at the source of every approved skill and at every partner. Approves nothing."""
    result = Followed([], [])
    with workspace.sources() as sources:
        for reference, skill_ids in _watched(workspace, result.failed):
            try:
                _look_at(workspace, sources, reference, skill_ids, result)
            except SkillvisorError as error:
                result.failed.append(Failure(reference.id, error.about(reference.id)))
    for partner in federation.partners(workspace.home):
        try:
            result.skills.extend(federation.pull(workspace, partner, result.failed))
        except SkillvisorError as error:
            result.failed.append(Failure(partner.name, error.about(partner.name)))
    return result


def _watched(workspace: Workspace, failed: list[Failure]) -> Iterator[tuple[Reference, list[str]]]:
    """Each catalogue with no ids, then each remote source with the ids of what was approved from it."""
    for text in workspace.config.registry.catalogue:
        try:
            yield workspace.parse(text), []
        except SkillvisorError as error:
            failed.append(Failure(text, error))
    from_partners = set(workspace.home.db.query("SELECT id, digest FROM federated"))
    by_source: dict[Reference, list[str]] = {}
    for one in catalogue.below(workspace.home):
        if one.standing == APPROVED and not ids.is_local(one.id) and (one.key, one.digest) not in from_partners:
            by_source.setdefault(Reference(ids.locate(one.id).source, rev=one.follows), []).append(one.id)
    yield from by_source.items()


def _look_at(workspace: Workspace, sources: Sources, source: Reference, skill_ids: list[str], result: Followed) -> None:
    home, mark = workspace.home, f"followed:{source.id} {source.rev} {len(skill_ids)}"
    revision = "" if source.rev_may_continue else sources.probe(source.id, source.rev)
    if revision and revision == ledger.recall(home, mark):
        return
    if skill_ids:
        fetched = sources.fetch_each([Reference(skill_id, rev=source.rev) for skill_id in skill_ids])
    else:
        listing = sources.open(source)
        result.failed.extend(listing.left_out)
        fetched = listing.fetch(listing.skills)
    failed: list[Failure] = []
    reviews = examine(workspace, _unseen(workspace, fetched), failed)
    result.skills.extend(summarise(workspace, one.version, one.report.verdict) for one in reviews)
    result.failed.extend(failed)
    if not failed:
        ledger.remember(home, mark, revision)


def _unseen(workspace: Workspace, fetched: Iterable[Fetched | Failure]) -> Iterator[Intake | Failure]:
    """A version that was turned down, rolled back or stopped does not come up again."""
    home = workspace.home
    for one in fetched:
        if isinstance(one, Failure):
            yield one
        elif not (catalogue.get(home, one.id, one.bundle.digest) or stops.find(home, one.id, one.bundle.digest)):
            yield Intake(one, submitter=SUBMITTER)
