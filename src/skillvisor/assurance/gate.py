"""The gate: a policy decision on signed evidence and on what is revoked at this moment. No model takes part."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from skillvisor.assurance import authority
from skillvisor.assurance.case import Case
from skillvisor.assurance.checks import battery, conduct
from skillvisor.assurance.checks.battery import Required
from skillvisor.assurance.findings import CONDITIONS, Check, Finding, finding
from skillvisor.assurance.history import History
from skillvisor.assurance.steps import Actor
from skillvisor.errors import Refusal


class Verdict(NamedTuple):
    decision_id: str
    # Every open finding, in the order of the conditions.
    findings: list[Finding]
    refusal: Refusal | None

    def require(self) -> str:
        if self.refusal:
            raise self.refusal
        return self.decision_id


def decide(case: Case, actor: Actor, destination: str = "", more: Sequence[Finding] = ()) -> Verdict:
    workspace, history = case.workspace, case.history
    checks = history.evidence.checks if history.evidence else []
    found = [*_missing(battery.required(case), checks), *(one for check in checks for one in check.findings)]
    found += [*history.objections.values(), *conduct.digests(case), *conduct.compliance(case), *more]
    findings = sorted(history.still_open(found), key=lambda one: CONDITIONS.index(one.condition))
    context = {
        "cleared": sorted(set(CONDITIONS) - {one.condition for one in findings}),
        "passed": [check.name for check in checks if not check.findings],
        "destination": destination,
    }
    decision = workspace.policy.decide(authority.question(workspace, history, actor, "release", context))
    if decision.allowed:
        return Verdict(decision.id, findings, None)
    return Verdict(decision.id, findings, refusal(history, findings) if findings else decision.refusal())


def refusal(history: History, findings: Sequence[Finding]) -> Refusal:
    """Its code is the first condition that blocks, or `missing_evidence`."""
    first = findings[0]
    code = first.code if first.code == "missing_evidence" else first.condition
    more = f" ({len(findings) - 1:,} more findings are open.)" * (len(findings) > 1)
    return Refusal(code, f"{history.ref} is blocked. {first.message}{more}", remedy(history, first))


def remedy(history: History, one: Finding) -> str:
    resolve = f"`skillvisor artifact resolve {history.ref} {one.id} --reason TEXT`"
    repair = f"Correct that, and only that; then run `skillvisor artifact repair {history.ref} FILE`."
    if one.code == "missing_evidence":
        return f"Run `skillvisor artifact assure {history.ref}`."
    if one.code == "data_class":
        return "Publish it to a destination that lists that class in its `data_classes`."
    if is_repairable(one):
        return repair + f" If it is in order, an approver runs {resolve}." * one.resolvable
    if one.resolvable:
        return f"If it is in order, an approver runs {resolve}."
    return "Remove the cause and assure it again, or have the file written anew."


def is_repairable(one: Finding) -> bool:
    """No edit undoes how a file came about, or settles a contradiction."""
    has_place = bool(one.claim or one.passage or one.line)
    return one.condition != "contradiction" and (
        has_place or one.code == "check_failed" or one.condition == "objection"
    )


def _missing(required: Mapping[str, Required], checks: Sequence[Check]) -> Iterator[Finding]:
    results = {check.name: check.definition for check in checks}
    for name, check in required.items():
        if results.get(name) != check.definition:
            message = f"The check {name} has not been run{' as it is configured now' * (name in results)}."
            yield from (finding(condition, "missing_evidence", message) for condition in check.covers)
