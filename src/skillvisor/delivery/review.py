"""Analysing what was fetched, keeping it as a candidate, and gathering what an approver needs to see."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from skillvisor.admission.pipeline import analyse_many
from skillvisor.admission.report import Report
from skillvisor.audit.log import Event, append
from skillvisor.delivery import origins, resolve
from skillvisor.delivery.analysis import context_for
from skillvisor.delivery.clearance import Signed, check_not_stopped, signed_approval
from skillvisor.delivery.intake import Intake
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure
from skillvisor.registry import catalogue, store
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import parse_frontmatter
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.urn import make_urn
from skillvisor.state.home import Home
from skillvisor.trust.channels import APPROVED, CANDIDATE, SUPERSEDED

_SIBLING_LINK = re.compile(rb"\.\./(?<![./\w]\.\./)([\w%][\w.%-]*)/")
# Each is checked on every load.
_MOST_SIBLINGS = 40
# One transaction's worth: few enough that a load never waits long for its turn.
_BATCH_SKILLS, _BATCH_BYTES = 100, 16 * 1024 * 1024


class ApprovalSettings(NamedTuple):
    org: str = "local"
    # How long an approval lasts, such as 90d; empty for no end.
    term: str = ""


class Earlier(NamedTuple):
    """The version that this one would replace, or this same version as it was approved before."""

    version: Version
    signed: Signed | None
    capabilities: list[str]
    fingerprints: frozenset[str]


class Review(NamedTuple):
    version: Version
    report: Report
    earlier: Earlier | None
    file_count: int
    size: int
    from_saved_copy: bool


def examine(
    workspace: Workspace,
    intakes: Iterable[Intake | Failure],
    failed: list[Failure],
    progress: Callable[[int], None] = lambda done: None,
) -> list[Review]:
    """Analyse and keep each intake, in order. What cannot be kept goes into `failed`."""
    waiting: deque[Intake] = deque()

    def fetched() -> Iterator[Fetched]:
        for intake in intakes:
            if isinstance(intake, Failure):
                failed.append(about(workspace, *intake))
            else:
                waiting.append(intake)
                yield intake.fetched

    reviews: list[Review] = []
    batch: list[tuple[Intake, Report]] = []
    size = 0
    for done, (skill, report) in enumerate(analyse_many(fetched(), context_for(workspace.home)), start=1):
        intake = waiting.popleft()
        progress(done)
        if isinstance(report, SkillvisorError):
            failed.append(about(workspace, skill.id, report))
            continue
        batch.append((intake, report))
        size += skill.bundle.size
        if len(batch) >= _BATCH_SKILLS or size >= _BATCH_BYTES:
            reviews += _keep(workspace, batch, failed)
            batch, size = [], 0
    return reviews + _keep(workspace, batch, failed)


def about(workspace: Workspace, skill_id: str, error: SkillvisorError) -> Failure:
    return Failure(skill_id, error.about(skill_id, workspace.reference_to(skill_id)))


def stored_report(home: Home, version: Version) -> Report | None:
    text = catalogue.report(home, version)
    return msgspec.json.decode(text, type=Report) if text else None


def describe(workspace: Workspace, intake: Intake, report: Report, org: str) -> Version:
    """The version that an intake would be, were it kept."""
    fetched, bundle = intake.fetched, intake.fetched.bundle
    frontmatter = parse_frontmatter(bundle.files[SKILL_FILE], fetched.folder_name, workspace.limits)
    links = dict.fromkeys(unquote(name.decode()) for name in _SIBLING_LINK.findall(bundle.files[SKILL_FILE]))
    siblings = [name for name in links if name.isprintable() and "/" not in name and name[0] != "."]
    return Version(
        id=fetched.id,
        digest=bundle.digest,
        name=frontmatter.name,
        description=frontmatter.description,
        urn=make_urn(org, fetched.publisher, frontmatter.name, bundle.digest),
        standing=CANDIDATE,
        risk=report.risk,
        revision=fetched.revision,
        follows=fetched.follows,
        overrides=intake.overrides,
        submitter=intake.submitter or workspace.actor,
        submitted_at=workspace.home.now(),
        publisher=fetched.publisher,
        executables=bundle.executables,
        siblings=tuple(siblings[:_MOST_SIBLINGS]),
        warnings=frontmatter.warnings,
        manual_only=frontmatter.manual_only,
        only_tried=intake.only_tried,
        described=bool(frontmatter.description and frontmatter.fields.get("name")),
    )


def _keep(workspace: Workspace, batch: list[tuple[Intake, Report]], failed: list[Failure]) -> list[Review]:
    home, org = workspace.home, workspace.config.section("approvals", ApprovalSettings).org
    reviews: list[Review] = []
    events: list[Event] = []
    versions = [describe(workspace, intake, report, org) for intake, report in batch]
    with home.db.transaction():
        for (intake, report), described in zip(batch, versions, strict=True):
            try:
                check_not_stopped(workspace, described)
            except Refusal as refusal:
                failed.append(about(workspace, described.id, refusal))
                events.append(workspace.event("skill.failed", described.id, described.digest, **refusal.facts))
                continue
            earlier, bundle = earlier_version(workspace, described), intake.fetched.bundle
            version = catalogue.submit(home, _with_provenance(home, described, intake.fetched), _encode(report))
            reviews.append(Review(version, report, earlier, len(bundle.files), bundle.size, intake.from_saved_copy))
            events += _events(workspace, version, report)
        append(home, *events)
    return reviews


def _with_provenance(home: Home, version: Version, fetched: Fetched) -> Version:
    store.put(home, fetched.bundle)
    return version._replace(
        commit=store.put_blob(home, fetched.commit) if fetched.commit else "",
        licences=tuple(f"{store.put_blob(home, text)} {name}" for name, text in fetched.licences.items()),
    )


def earlier_version(workspace: Workspace, version: Version) -> Earlier | None:
    home = workspace.home
    choices = [catalogue.get(home, version.id, version.digest)]
    for skill_id in filter(None, (version.id, version.overrides, *origins.stand_ins(home, version.id))):
        with suppress(SkillvisorError):
            choices.append(resolve.chosen(workspace, skill_id))
        choices.append(catalogue.approved(home, skill_id))
    # An approved version that comes again is compared with itself; any other, with what is in use.
    if choices[0] and choices[0].standing != APPROVED:
        choices.append(choices.pop(0))
    found = next((one for one in choices if one and one.standing in (APPROVED, SUPERSEDED)), None)
    return as_earlier(workspace, found) if found else None


def as_earlier(workspace: Workspace, version: Version) -> Earlier:
    signed = None
    with suppress(Refusal):
        signed = signed_approval(workspace, version)
    report = stored_report(workspace.home, version)
    fingerprints = frozenset(finding.fingerprint for finding in report.findings) if report else frozenset()
    return Earlier(version, signed, report.capabilities if report else [], fingerprints)


def _events(workspace: Workspace, version: Version, report: Report) -> list[Event]:
    facts: dict[str, dict[str, object]] = {
        "discovered": {"source": ids.locate(version.id).kind},
        "resolved": {"revision": version.revision},
        "verified": {"risk": report.risk, "verdict": report.verdict, "ruleset": report.ruleset},
    }
    return [workspace.event(f"skill.{kind}", version.id, version.digest, **data) for kind, data in facts.items()]


def _encode(report: Report) -> str:
    return msgspec.json.encode(report).decode()
