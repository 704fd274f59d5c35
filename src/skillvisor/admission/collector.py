"""Gathers what the stages find in one skill."""

from collections import Counter
from typing import get_args

from skillvisor.admission.report import Dependency, Evidence, Finding, Severity
from skillvisor.admission.rules import Catalogue
from skillvisor.policy.capabilities import UNKNOWN
from skillvisor.skill.digest import hash_bytes
from skillvisor.skill.text import one_line

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
_SHOWN_CHARACTERS = 200
_PLACES_PER_CAPABILITY = 3


def is_serious(severity: Severity) -> bool:
    return severity in ("high", "critical")


def shorten(text: str) -> str:
    text = " ".join(text[: _SHOWN_CHARACTERS * 50].split())
    return one_line(text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "...")


def _capability(kind: str, target: str) -> str:
    is_usable = target and len(target) <= _SHOWN_CHARACTERS and target.isprintable() and target != "*"
    return f"{kind}:{target if is_usable else UNKNOWN}"


class Collector:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.complete = True
        self.evidence: dict[Evidence, None] = {}
        self.dependencies: dict[Dependency, None] = {}
        self._findings: dict[tuple[str, str, int], Finding] = {}
        self._places: Counter[str] = Counter()

    def find(
        self, rule_id: str, file: str, line: int, content: str, detail: str = "", severity: Severity | None = None
    ) -> None:
        """Record a finding, one for each rule and line. `content` is what a waiver is bound to."""
        rule = self.catalogue.rules[rule_id]
        message = f"{rule.title}: {shorten(detail)}" if detail else rule.title
        key = rule_id, file, line
        earlier = self._findings.get(key)
        # Both matches on a line go into the fingerprint, so a second one cannot ride on the waiver of the first.
        flagged = "\0".join((rule_id, file, content, detail, earlier.fingerprint if earlier else ""))
        fingerprint = hash_bytes(flagged.encode(errors="replace"))[:32]
        severity, excerpt = severity or rule.severity, shorten(content)
        if earlier and SEVERITIES.index(earlier.severity) >= SEVERITIES.index(severity):
            severity, message, excerpt = earlier.severity, earlier.message, earlier.excerpt
        self._findings[key] = Finding(rule_id, severity, file, line, message, fingerprint, excerpt, rule.fix)

    def need(self, kind: str, target: str, file: str, line: int) -> None:
        if self.wants(kind, target):
            evidence = Evidence(_capability(kind, target), file, line)
            self._places[evidence.capability] += evidence not in self.evidence
            self.evidence[evidence] = None

    def wants(self, kind: str, target: str) -> bool:
        """Whether one more place that shows this capability would be recorded."""
        return self._places[_capability(kind, target)] < _PLACES_PER_CAPABILITY

    def depend(self, ecosystem: str, name: str, version: str, file: str, line: int) -> None:
        self.dependencies[Dependency(ecosystem, name, version, file, line)] = None
        self.need("package.install", f"{ecosystem.lower()}/{name}", file, line)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The gravest first."""
        return tuple(sorted(self._findings.values(), key=lambda f: (-SEVERITIES.index(f.severity), f.file, f.line)))
