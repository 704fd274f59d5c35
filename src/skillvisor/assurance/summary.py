"""Where an artifact stands, as every door reports it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from skillvisor.assurance import archive, gate
from skillvisor.assurance.case import Case
from skillvisor.assurance.findings import Check, Finding
from skillvisor.assurance.history import CONVERSATIONAL, History
from skillvisor.assurance.steps import Actor, Body, Run
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.runtime.contract import OutputContract

UNVERIFIED, PASSED, FAILED = "unverified", "passed", "failed"


class Artifact(NamedTuple):
    """`contract` is the output contract of its writers. It always says `proposed`: that is all that a run can claim."""

    id: str
    artifact_status: str
    assurance_state: str
    name: str = ""
    data_class: str = ""
    writers: Sequence[str] = ()
    reviewers: Sequence[str] = ()
    approver: str = ""
    contract: OutputContract | None = None
    # What blocks it now.
    findings: Sequence[Finding] = ()
    # Each check in the order in which it last ran, with whether anything of it is open.
    checks: Mapping[str, str] = {}
    repairs: int = 0
    replaced_by: str = ""
    published_to: Sequence[str] = ()
    next: str = ""
    error: SkillvisorError | None = None


def show(workspace: Workspace, artifact: str) -> Artifact:
    """With the gate as it would decide now."""
    return summarise(workspace, archive.load(workspace.home, artifact))._replace(error=None)


def record(workspace: Workspace, history: History, actor: Actor, decision_id: str, body: Body) -> Artifact:
    """Add a step, and say where that leaves the artifact."""
    with workspace.home.db.transaction():
        archive.append(workspace, history, actor, decision_id, body)
        found = summarise(workspace, history)
        archive.index(workspace.home, history, found.assurance_state)
    return found


def summarise(workspace: Workspace, history: History) -> Artifact:
    if history.status == CONVERSATIONAL:
        return Artifact(history.id, history.status, UNVERIFIED, next=history.next_step())
    checks, proposal = last_checks(history), history.proposal
    if history.evidence:
        _, findings, error = gate.decide(Case(workspace, history), history.steps[-1].actor)
    else:
        findings = history.still_open(
            [*(one for check in checks for one in check.findings), *history.objections.values()]
        )
        blocking = [one for one in findings if one.condition != "contradiction"]
        error = gate.refusal(history, blocking) if blocking else None
    return Artifact(
        id=history.id,
        artifact_status=history.status,
        assurance_state=FAILED if error else PASSED if history.evidence else UNVERIFIED,
        name=proposal.name,
        data_class=proposal.data_class,
        writers=[actor.id for actor in history.actors("writer")],
        reviewers=[actor.id for actor in history.actors("reviewer")],
        approver=history.approval.actor.id if history.approval else "",
        contract=joint_contract(history),
        findings=findings,
        checks={check.name: FAILED if history.still_open(check.findings) else PASSED for check in checks},
        repairs=proposal.repairs,
        replaced_by=history.replaced_by,
        published_to=history.locations,
        next="" if error and not history.replaced_by else history.next_step(),
        error=error,
    )


def last_checks(history: History) -> list[Check]:
    if history.evidence:
        return history.evidence.checks
    return [history.review.claims] if history.review else history.proposal.rechecked


def joint_contract(history: History) -> OutputContract:
    contracts = [run.contract for run in history.runs if run.role == "writer"]

    def joined(field: str) -> list[Any]:
        return list({repr(item): item for contract in contracts for item in getattr(contract, field)}.values())

    return OutputContract(
        artifact_status="proposed",
        skill_digests=joined("skill_digests"),
        model_id=", ".join(models_of(run for run in history.runs if run.role == "writer")),
        evidence_refs=joined("evidence_refs"),
        tool_actions=joined("tool_actions"),
        policy_decisions=joined("policy_decisions"),
        side_effects=joined("side_effects"),
        uncertainties=joined("uncertainties"),
        assurance_state="unverified",
        output_digest=history.id,
    )


def models_of(runs: Iterable[Run]) -> list[str]:
    return list(dict.fromkeys(run.contract.model_id for run in runs if run.contract.model_id))
