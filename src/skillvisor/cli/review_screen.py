"""The review as a person reads it: who published it, what it can do, what was found, and what is new."""

import sys
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TextIO

from skillvisor.admission.licence import NO_ASSERTION
from skillvisor.admission.report import Finding
from skillvisor.cli.output import paint
from skillvisor.delivery import terms
from skillvisor.delivery.diff import FileChange
from skillvisor.delivery.remarks import remarks
from skillvisor.delivery.review import Review
from skillvisor.delivery.terms import Consent
from skillvisor.delivery.workspace import Workspace
from skillvisor.policy import capabilities
from skillvisor.registry import store
from skillvisor.skill.text import one_line, printable
from skillvisor.skill.urn import LOCAL_PUBLISHER

_TIERS = {
    "L0": "instructions only",
    "L1": "reads files or runs scripts, offline",
    "L2": "writes files or talks to named hosts",
    "L3": "uses credentials, fetches code, or needs privileges or any host",
}
_SEVERITIES = {"critical": "red", "high": "red", "medium": "yellow", "low": "", "info": "dim"}
_VERDICTS = {"pass": "green", "review": "yellow", "block": "red"}
_MOST_ITEMS = 6


def screen(workspace: Workspace, review: Review, consent: Consent) -> str:
    version, report = review.version, review.report
    admitted = terms.admitted_capabilities(review, consent)
    risk = max(report.risk, capabilities.tier_of(admitted))
    signature = f"verified by {report.verified_publisher}" if report.verified_publisher else "not signed by a known key"
    publisher = "this machine" if version.publisher == LOCAL_PUBLISHER else version.publisher
    licence = "no licence found" if report.licence == NO_ASSERTION else f"licence {report.licence}"
    commit = f", revision {version.revision.removeprefix('sha256:')[:12]}" if version.revision else ""
    files = sorted(store.manifest(workspace.home, version.digest))
    files = [path + "*" * (path in version.executables) for path in files]
    rows: list[tuple[str, Sequence[str]]] = [
        ("Says", [one_line(_shorten(version.description or "(no description)", 300))]),
        ("From", [one_line(f"{publisher}{commit}; {signature}; {licence}")]),
        ("Digest", [version.digest]),
        ("Files", [one_line(f"{_some(files)} ({review.size:,} bytes)")]),
        ("Risk", [f"{risk}: {_TIERS[risk]}" + ("" if report.complete else "; not everything could be analysed")]),
        ("Can", _capability_lines(review, admitted)),
        ("New", [_coloured(line, "yellow") for line in _news(review, admitted)]),
        ("Findings", _finding_lines(review)),
        ("Note", [one_line(remark) for remark in remarks(workspace, review)]),
        ("Verdict", [_coloured(report.verdict, _VERDICTS[report.verdict])]),
    ]
    body = (f"  {label if n == 0 else '':9}{line}\n" for label, texts in rows for n, line in enumerate(texts))
    return f"\n{_coloured(version.name, 'bold')}  {one_line(workspace.spell(version.id))}\n" + "".join(body)


def row(workspace: Workspace, review: Review) -> str:
    """One line, for a batch too large to read screen by screen."""
    report = review.report
    verdict = _coloured(report.verdict, _VERDICTS[report.verdict]) + " " * (6 - len(report.verdict))
    kinds = sorted({capability.partition(":")[0] for capability in report.capabilities})
    name = one_line(workspace.spell(review.version.id))
    return f"  {verdict} {report.risk}  {name}  {_coloured(' '.join(kinds), 'dim')}\n"


def render_diff(changes: Iterable[FileChange], stream: TextIO | None = None) -> str:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    texts = (line for change in changes for line in change.diff.removesuffix("\n").split("\n"))
    return "".join(paint(printable(line), colours.get(line[:1], ""), stream) + "\n" for line in texts)


def _capability_lines(review: Review, admitted: Sequence[str]) -> list[str]:
    places = {one.capability: f" ({one.file}:{one.line})" for one in reversed(review.report.evidence)}
    found = []
    for kind, group in groupby(admitted, key=lambda capability: capability.partition(":")[0]):
        targets = [one.partition(":")[2] + places.get(one, " (added by the approver)") for one in group]
        # Hosts and credentials are what an approver must not miss, so none of them is cut.
        shown = ", ".join(targets) if kind in ("net.connect", "secret.read", "code.download") else _some(targets)
        found.append(one_line(f"{capabilities.KINDS[kind][1]} {shown}"))
    if withheld := [one for one in review.report.capabilities if one not in admitted]:
        found.append(one_line(f"not admitted: {_some(withheld)}"))
    return found


def _news(review: Review, admitted: Sequence[str]) -> list[str]:
    earlier = review.earlier
    if earlier is None or earlier.version.digest == review.version.digest:
        return []
    before = earlier.signed.approval.capabilities if earlier.signed else earlier.capabilities
    news = [f"now also {capabilities.describe(one)}" for one in admitted if one not in before]
    if review.report.risk > earlier.version.risk:
        news.insert(0, f"the tier rises from {earlier.version.risk} to {review.report.risk}")
    news += [
        f"{path} is now executable" for path in review.version.executables if path not in earlier.version.executables
    ]
    return news or ["no new capability"]


def _finding_lines(review: Review) -> list[str]:
    findings = sorted(review.report.findings, key=lambda finding: list(_SEVERITIES).index(finding.severity))
    serious = len(terms.serious(review.report))
    shown = findings[: serious + _MOST_ITEMS]
    carried = terms.carried_waivers(review)
    found = [line for finding in shown for line in _finding(review, finding, carried.get(finding.fingerprint))]
    if len(findings) > len(shown):
        found.append(f"and {len(findings) - len(shown)} lesser ones; `skillvisor scan --stored` lists them")
    return found or ["none"]


def _finding(review: Review, finding: Finding, waived: str | None) -> list[str]:
    is_new = review.earlier and finding.fingerprint not in review.earlier.fingerprints
    status = f" [waived before: {waived}]" if waived else " [new]" if is_new else ""
    text = one_line(f"{finding.rule} {finding.file}:{finding.line}: {finding.message}{status}")
    is_quoted = finding.excerpt and finding.severity in ("critical", "high", "medium")
    quoted = [f"    {_coloured(_shorten(finding.excerpt, 160), 'dim')}"] if is_quoted else []
    return [f"{_coloured(finding.severity, _SEVERITIES[finding.severity])} {text}", *quoted]


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:_MOST_ITEMS]) + (
        f" and {len(items) - _MOST_ITEMS} more" if len(items) > _MOST_ITEMS else ""
    )


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}... ({len(text) - length} more characters)"


def _coloured(text: str, colour: str) -> str:
    return paint(one_line(text), colour, sys.stderr)
