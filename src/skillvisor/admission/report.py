"""What analysis found in one digest. Stored as JSON with msgspec, and bound into the approval by its hash."""

from typing import Literal

from msgspec import Struct

Severity = Literal["info", "low", "medium", "high", "critical"]
Verdict = Literal["pass", "review", "block"]


class Finding(Struct, frozen=True):
    rule: str
    severity: Severity
    file: str
    line: int
    message: str
    # A hash of the rule and the flagged content. A waiver is bound to it, so it lapses when that content changes.
    fingerprint: str
    excerpt: str = ""
    fix: str = ""


class Evidence(Struct, frozen=True):
    """One place where the skill shows that it needs a capability."""

    capability: str
    file: str
    line: int


class Dependency(Struct, frozen=True):
    ecosystem: str
    name: str
    # The exact version, or empty when it is not pinned.
    version: str
    file: str
    line: int


class Report(Struct, frozen=True):
    digest: str
    ruleset: str
    risk: str
    complete: bool
    findings: tuple[Finding, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    # An SPDX expression, and the identifiers in it.
    licence: str = "NOASSERTION"
    licence_ids: tuple[str, ...] = ()
    # The trusted root or signer whose signature covers every file; empty when there is none.
    verified_publisher: str = ""
    # The trusted signer who attests that the organisation's own tests passed on this digest.
    tested_by: str = ""

    @property
    def capabilities(self) -> list[str]:
        return sorted({item.capability for item in self.evidence})

    @property
    def verdict(self) -> Verdict:
        severities = {finding.severity for finding in self.findings}
        return "block" if "critical" in severities else "review" if "high" in severities else "pass"
