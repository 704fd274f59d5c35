"""Analysis without approval: of folders, which stores nothing, and again of what is already approved."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from skillvisor.admission.collector import Collector, is_serious
from skillvisor.admission.context import Context
from skillvisor.admission.lint import overlaps
from skillvisor.admission.pipeline import analyse_many, ruleset_version
from skillvisor.admission.report import Dependency, Evidence, Finding, Report
from skillvisor.admission.rules import load_catalogue
from skillvisor.delivery.analysis import configured_context, context_for
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure, worst
from skillvisor.registry import catalogue
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import parse_frontmatter
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.reference import Reference
from skillvisor.sources.session import Sources
from skillvisor.trust.channels import APPROVED, CANDIDATE, SUPERSEDED


class Scanned(NamedTuple):
    path: str
    name: str
    digest: str
    risk: str
    verdict: str
    complete: bool
    capabilities: list[str]
    findings: tuple[Finding, ...]
    evidence: tuple[Evidence, ...]
    dependencies: tuple[Dependency, ...]
    licence: str
    verified_publisher: str
    # For a stored skill: the high and critical findings that its approval did not waive.
    new_findings: tuple[str, ...] = ()


class Scan(NamedTuple):
    skills: list[Scanned]
    failed: list[Failure]
    ruleset: str
    error: SkillvisorError | None


def scan_context(workspace: Workspace) -> Context:
    """This home's context if there is a home. None is made."""
    home = workspace.home
    return (
        context_for(home)
        if os.path.exists(os.path.join(home.path, "skillvisor.db"))
        else configured_context(home.config())
    )


def scan(workspace: Workspace, paths: Sequence[str], *, strict: bool = False, changed: bool = False) -> Scan:
    """Every skill at or below `paths`. With `changed`, they are files, and each stands for the skill that holds it."""
    context = scan_context(workspace)
    ruleset = ruleset_version(context)
    shown: deque[str] = deque()
    failed: list[Failure] = []
    skills, descriptions = [], []
    targets = list(dict.fromkeys(filter(None, (_holder(workspace, path) for path in paths)))) if changed else paths
    with Sources(workspace.config, _repository(workspace.cwd)) as sources:
        for fetched, report in analyse_many(_fetch(workspace, sources, targets, shown, failed), context):
            path = shown.popleft()
            if isinstance(report, SkillvisorError):
                failed.append(_failure(path, report))
                continue
            frontmatter = parse_frontmatter(fetched.bundle.files[SKILL_FILE], fetched.folder_name, context.limits)
            skills.append(_scanned(path, frontmatter.name, report))
            descriptions.append(frontmatter.description)
    for position, other in overlaps(descriptions).items():
        collector = Collector(load_catalogue())
        collector.find("lint.overlap", SKILL_FILE, 1, descriptions[position], skills[other].path)
        skills[position] = skills[position]._replace(findings=skills[position].findings + collector.findings)
    stopped = [skill for skill in skills if skill.verdict == "block" or (strict and skill.verdict == "review")]
    fix = "Correct what was found, or approve it with `skillvisor add REF --waive RULE --reason TEXT`."
    return Scan(skills, failed, ruleset, _refusal(stopped, "did not pass", fix) or worst(failed))


def scan_stored(workspace: Workspace, *, strict: bool = False) -> Scan:
    """Every version that can be loaded, under today's rules and advisories. No approval is changed."""
    from skillvisor.delivery.clearance import signed_approval

    context = scan_context(workspace)
    has_home = os.path.isdir(workspace.home.path)
    versions = (
        [one for one in catalogue.below(workspace.home) if one.standing in (APPROVED, SUPERSEDED)] if has_home else []
    )
    failed: list[Failure] = []
    skills, stopped = [], []
    for version, report in _analyse_stored(workspace, versions, context, failed):
        waived: set[str] = set()
        with suppress(Refusal):
            waived = {waiver["fingerprint"] for waiver in signed_approval(workspace, version).approval.waivers}
        new = [
            finding for finding in report.findings if is_serious(finding.severity) and finding.fingerprint not in waived
        ]
        skills.append(
            _scanned(version.id, version.name, report)._replace(new_findings=tuple(one.fingerprint for one in new))
        )
        if any(strict or finding.severity == "critical" for finding in new):
            stopped.append(skills[-1])
    fix = "Stop it with `skillvisor quarantine REF`, or review it again with `skillvisor add REF`."
    return Scan(
        skills, failed, ruleset_version(context), _refusal(stopped, "would not be approved today", fix) or worst(failed)
    )


def reanalyse(workspace: Workspace, digest: str) -> None:
    """Replace the reports of the candidates with this digest."""
    home = workspace.home
    candidates = [version for version in catalogue.with_digest(home, digest) if version.standing == CANDIDATE]
    for version, report in _analyse_stored(workspace, candidates, context_for(home), []):
        catalogue.put_report(home, version, msgspec.json.encode(report).decode())


def _analyse_stored(
    workspace: Workspace, versions: Sequence[Version], context: Context, failed: list[Failure]
) -> Iterator[tuple[Version, Report]]:
    from skillvisor.delivery.intake import from_store

    waiting: deque[Version] = deque()

    def fetched() -> Iterator[Fetched]:
        for version in versions:
            try:
                skill = from_store(workspace, version).fetched
            except SkillvisorError as error:
                failed.append(_failure(version.id, error))
            else:
                waiting.append(version)
                yield skill

    for _, report in analyse_many(fetched(), context):
        version = waiting.popleft()
        if isinstance(report, SkillvisorError):
            failed.append(_failure(version.id, report))
        else:
            yield version, report


def _fetch(
    workspace: Workspace, sources: Sources, paths: Sequence[str], shown: deque[str], failed: list[Failure]
) -> Iterator[Fetched]:
    seen: set[str] = set()
    for path in paths:
        path = os.path.dirname(path) or "." if os.path.basename(path) == SKILL_FILE else path  # noqa: PLW2901
        try:
            local = workspace.as_path(path)
            reference = Reference(local) if local else workspace.parse(path)
            if reference.is_bare or reference.is_identity:
                raise SkillvisorError("not_found", "There is no such folder.", "Check the path.")
            listing = sources.open(reference)
        except SkillvisorError as error:
            failed.append(_failure(path, error))
            continue

        def as_typed(skill_id: str, typed: str = path, top: str = listing.id, is_local: bool = bool(local)) -> str:
            return (
                os.path.normpath(typed + skill_id[len(top) :]).replace(os.sep, "/")
                if is_local and ids.is_within(skill_id, top)
                else skill_id
            )

        failed += [_failure(as_typed(failure.id), failure.error) for failure in listing.left_out]
        wanted = [skill for skill in listing.skills if skill not in seen]
        seen.update(wanted)
        for fetched in listing.fetch(wanted):
            if isinstance(fetched, Failure):
                failed.append(_failure(as_typed(fetched.id), fetched.error))
            else:
                shown.append(as_typed(fetched.id))
                yield fetched


def _holder(workspace: Workspace, path: str) -> str | None:
    folder = os.path.dirname(os.path.normpath(path))
    while not os.path.isfile(os.path.join(workspace.cwd, folder, SKILL_FILE)):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder or "."


def _repository(folder: str) -> str:
    """The checkout around `folder`. Reading a skill as part of it finds the licence above it, and follows its links."""
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return ""
    return folder.replace(os.sep, "/")


def _scanned(path: str, name: str, report: Report) -> Scanned:
    return Scanned(path, name, *(getattr(report, field) for field in Scanned._fields[2:-1]))


def _failure(path: str, error: SkillvisorError) -> Failure:
    return Failure(path, type(error)(error.code, f"{path}: {error.message}", error.fix))


def _refusal(stopped: Sequence[Scanned], outcome: str, fix: str) -> Refusal | None:
    if not stopped:
        return None
    others = f" and {len(stopped) - 1} more" if len(stopped) > 1 else ""
    return Refusal("blocked", f"{stopped[0].path}{others} {outcome}.", fix)
