"""The rule reference, written from the rules themselves."""

from collections.abc import Iterable

from skillvisor.admission.rules import Rule

_HEAD = """# Rules

Written by `skillvisor scan --rules`. A `critical` finding blocks a skill until it is waived, a `high` one needs
`--accept-findings`, and the others inform. The severity is the usual one: what is only quoted or warned against is
lowered. [Admission](admission.md) explains the analysis, and how to add rules.

| Rule | Severity | The skill | Why it matters | Fix |
|---|---|---|---|---|
"""


def rule_reference(rules: Iterable[Rule]) -> str:
    rows = ((f"`{rule.id}`", rule.severity, rule.title, rule.reason, rule.fix) for rule in rules)
    return _HEAD + "".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |\n" for row in rows
    )
