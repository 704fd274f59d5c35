"""Findings as SARIF 2.1.0, which code hosts and editors show beside the line."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from skillvisor.admission.report import Finding
from skillvisor.admission.rules import Rule

_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note", "info": "note"}
_SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0", "info": "0.0"}


def sarif(
    findings: Iterable[tuple[str, Finding]], failures: Iterable[str], rules: Mapping[str, Rule], version: str
) -> dict[str, Any]:
    """Each finding comes with its skill's folder. `failures` say which skills could not be scanned."""
    results = [_result(folder, finding) for folder, finding in findings]
    notifications = [{"level": "error", "message": {"text": failure}} for failure in failures]
    used = sorted({result["ruleId"] for result in results})
    run = {
        "tool": {"driver": {"name": "Skillvisor", "version": version, "rules": [_rule(rules[name]) for name in used]}},
        "invocations": [{"executionSuccessful": not notifications, "toolExecutionNotifications": notifications}],
        "results": results,
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.title},
        "fullDescription": {"text": rule.reason},
        "help": {"text": rule.fix},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
        "properties": {
            "security-severity": _SCORES[rule.severity],
            "tags": [] if rule.id.startswith("lint.") else ["security"],
        },
    }


def _result(folder: str, finding: Finding) -> dict[str, Any]:
    path = f"{folder}/{finding.file}".removeprefix("./")
    uri = ("file://" if path.startswith("/") else "") + quote(path, errors="surrogateescape")
    # Brackets would make a link out of a skill's words.
    text = finding.message.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {
        "ruleId": finding.rule,
        "level": _LEVELS[finding.severity],
        "message": {"text": text},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line}}}],
        "partialFingerprints": {"skillvisor/v1": finding.fingerprint},
        "properties": {"severity": finding.severity},
    }
