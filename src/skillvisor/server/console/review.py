"""The queue of candidates, and the review of one: what it can do that it could not, its findings, and its diff."""

from typing import NamedTuple, get_args

import msgspec
from starlette.responses import Response

from skillvisor.admission.report import Evidence, Finding, Report, Severity
from skillvisor.agents.guard.handout import open_requests
from skillvisor.delivery import resolve, review, terms
from skillvisor.delivery.add import Added
from skillvisor.delivery.diff import FileChange
from skillvisor.delivery.remarks import remarks
from skillvisor.delivery.review import Review
from skillvisor.errors import SkillvisorError
from skillvisor.policy import capabilities
from skillvisor.registry import catalogue, stops, store
from skillvisor.registry.catalogue import Version
from skillvisor.server import answers, inventory
from skillvisor.server.api import catalogue as reading
from skillvisor.server.api import curation
from skillvisor.server.api.catalogue import Named, Offset
from skillvisor.server.console import excerpts
from skillvisor.server.console.excerpts import Line
from skillvisor.server.console.rendering import go, page, ref_of
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router
from skillvisor.trust.channels import CANDIDATE

router = Router(is_page=True)
_PAGE = 50
_CONTEXT, _FINDINGS_IN_CONTEXT = 2, 100
_DIFF_LINES = 6000


class Queue(msgspec.Struct):
    offset: Offset = 0


class Submitting(msgspec.Struct):
    ref: Text
    all: bool = False


class Deciding(curation.Approving, forbid_unknown_fields=False):
    pass


class Rejecting(Named):
    reason: Text = ""


class Ability(NamedTuple):
    """`change` is added, removed or kept, against the version that is approved."""

    change: str
    capability: str
    wording: str
    evidence: Evidence | None


class Flag(NamedTuple):
    finding: Finding
    is_new: bool
    waived: str
    lines: list[Line]


class ShownChange(NamedTuple):
    path: str
    change: str
    added: int
    removed: int
    lines: list[Line]
    hidden: int


def _waiting(call: Call) -> int:
    return inventory.count(call.home, CANDIDATE)


@router.get("/queue", "review", cost=5, menu="Review queue", badge=_waiting)
def queue(call: Call, given: Queue) -> Response:
    return _queue_page(call, given.offset, Submitting(""), Added([], [], [], []))


@router.post("/queue", "submit", cost=100)
def submit(call: Call, given: Submitting) -> Response:
    added = curation.submit(call, curation.Submission(given.ref, given.all))
    if added.error:
        return _queue_page(call, 0, given, added)
    return go("/skill", ref=ref_of(added.skills[0])) if len(added.skills) == 1 else go("/queue")


@router.get("/review", "review", cost=20)
def show(call: Call, given: Named) -> Response:
    version = resolve.known(call.workspace, given.ref)
    if version.standing != CANDIDATE or stops.find(call.home, version.id, version.digest):
        return go("/skill", ref=ref_of(version))
    return _review_page(call, version)


@router.post("/review/approve", "approve", cost=10)
def approve(call: Call, given: Deciding) -> Response:
    ref = f"{given.ref}@{given.digest}"
    try:
        error = curation.approve(call, given).error
    except SkillvisorError as refusal:
        error = refusal
    return _review_page(call, resolve.known(call.workspace, ref), error, given) if error else go("/skill", ref=ref)


@router.post("/review/reject", "approve")
def reject(call: Call, given: Rejecting) -> Response:
    curation.reject(call, curation.Reasoned(given.ref, given.reason))
    return go("/queue")


def _queue_page(call: Call, offset: int, typed: Submitting, outcome: Added) -> Response:
    """A collection's menu is something to choose from here, and no error."""
    versions = inventory.page(call.home, CANDIDATE, offset, _PAGE + 1)
    reviews = [_stored_review(call, version) for version in versions[:_PAGE]]
    rows = [(one, sum(ability.change == "added" for ability in _abilities(one))) for one in reviews]
    asked = [one for one in open_requests(call.workspace) if not catalogue.history(call.home, one.id)][:_PAGE]
    following = offset + _PAGE if len(versions) > _PAGE else 0
    errors = [] if outcome.menu else [failure.error for failure in outcome.failed]
    status = answers.status_of(errors[0]) if errors else 200
    lists = {"rows": rows, "asked": asked, "errors": errors, "choices": outcome.menu}
    return page(call, "queue", status, following=following, typed=typed, **lists)


def _review_page(
    call: Call, version: Version, error: SkillvisorError | None = None, typed: Deciding | None = None
) -> Response:
    examined = _stored_review(call, version)
    still_open = terms.open_findings(examined)
    return page(
        call,
        "review",
        answers.status_of(error) if error else 200,
        version=version,
        report=examined.report,
        earlier=examined.earlier.version if examined.earlier else None,
        remarks=[text for text in remarks(call.workspace, examined) if not text.startswith("Submitted by")],
        abilities=_abilities(examined),
        flags=_flags(call, examined),
        changes=_shown(reading.changes(call, Named(ref_of(version))).files),
        critical=sorted({one.rule for one in still_open if one.severity == "critical"}),
        high=sum(one.severity == "high" for one in still_open),
        error=error,
        typed=typed or Deciding("", ""),
    )


def _stored_review(call: Call, version: Version) -> Review:
    report = review.stored_report(call.home, version) or Report(version.digest, "", version.risk, complete=False)
    return Review(version, report, review.earlier_version(call.workspace, version), 0, 0, False)


def _abilities(examined: Review) -> list[Ability]:
    earlier = examined.earlier
    before = set(earlier.signed.approval.capabilities if earlier.signed else earlier.capabilities) if earlier else set()
    after = set(terms.admitted_capabilities(examined, terms.Consent()))
    places = {one.capability: one for one in reversed(examined.report.evidence)}
    groups = {"added": after - before, "removed": before - after, "kept": after & before}
    return [
        Ability(change, one, capabilities.KINDS[capabilities.split(one)[0]][1], places.get(one))
        for change, group in groups.items()
        for one in sorted(group, key=lambda one: (-capabilities.TIERS.index(capabilities.tier_of([one])), one))
    ]


def _flags(call: Call, examined: Review) -> list[Flag]:
    findings = sorted(examined.report.findings, key=lambda one: -get_args(Severity).index(one.severity))
    in_context = [one for one in findings[:_FINDINGS_IN_CONTEXT] if one.line]
    files = store.read_files(call.home, examined.version.digest, {one.file for one in in_context})
    known = examined.earlier.fingerprints if examined.earlier else None
    carried = terms.carried_waivers(examined)

    def around(finding: Finding) -> list[Line]:
        start = max(finding.line - 1 - _CONTEXT, 0)
        content = files.get(finding.file, b"") if finding in in_context else b""
        lines = excerpts.stretch(content, start, finding.line + _CONTEXT - start).lines
        return [line._replace(kind="flagged") if line.new == finding.line else line for line in lines]

    return [
        Flag(one, known is not None and one.fingerprint not in known, carried.get(one.fingerprint, ""), around(one))
        for one in findings
    ]


def _shown(changes: list[FileChange]) -> list[ShownChange]:
    """Every file is listed, and says how much of it did not fit. SKILL.md comes first, and may use all of the room."""
    shown, room = [], _DIFF_LINES
    for path, change, unified in sorted(changes, key=lambda one: one.path != "SKILL.md"):
        lines = list(excerpts.diff_lines(unified))
        added, removed = (sum(line.kind == kind for line in lines) for kind in ("added", "removed"))
        shown.append(ShownChange(path, change, added, removed, lines[:room], max(len(lines) - room, 0)))
        room = max(room - len(lines), 0)
    return shown
