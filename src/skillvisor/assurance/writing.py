"""The writer's steps: proposing an artifact, and repairing what failed."""

from collections.abc import Iterator, Sequence

import msgspec

from skillvisor.assurance import actors, archive, authority, gate, passages, scope, summary
from skillvisor.assurance.actors import PERSON, Who
from skillvisor.assurance.case import Case
from skillvisor.assurance.checks import battery, claims
from skillvisor.assurance.drafts import Draft
from skillvisor.assurance.findings import Finding, excerpt, finding
from skillvisor.assurance.history import History
from skillvisor.assurance.steps import Actor, Proposed, Replaced, Run, Step
from skillvisor.assurance.summary import Artifact
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.runtime import settings as runtime_settings
from skillvisor.runtime import workloads

# From the most open to the most closed. A class of the owner's own making counts as more closed still.
_DATA_CLASSES = ("public", "internal", "confidential")


def propose(
    workspace: Workspace, draft: Draft, who: Who = PERSON, *, data_class: str = "", helpers: Sequence[str] = ()
) -> Artifact:
    """`helpers` are other workloads that had a hand in it, such as one that gathered the sources."""
    with authority.attempt(workspace, Proposed, draft.id, who) as (history, actor):
        writers = [*(actors.identify(workspace, Who(workload=one)) for one in helpers), actor]
        if history.steps and draft.ledger is None:
            draft = draft._replace(ledger=Case(workspace, history).ledger)
        with workspace.home.db.transaction():
            carried = [*_standing(workspace, history), *_dropped(workspace, history, draft)]
            proposal = _proposal(workspace, draft, writers, [history], data_class, carried)
            if history.steps and not history.replaced_by and _adds_nothing(proposal, history):
                return summary.summarise(workspace, history)._replace(error=None)
            return _record(workspace, history, actor, proposal)._replace(error=None)


def repair(workspace: Workspace, artifact: str, draft: Draft, who: Who = PERSON) -> Artifact:
    """A new version that differs only where the old one failed. It starts again, as proposed."""
    with authority.attempt(workspace, Replaced, artifact, who) as (old, actor):
        case = Case(workspace, old)
        draft = draft._replace(name=case.name, ledger=draft.ledger or case.ledger)
        carried = _check_repair(case, draft)
        new = old if draft.id == old.id else archive.load(workspace.home, draft.id)
        new.check_may(Proposed, actor)
        carried += _standing(workspace, new) if new is not old else []
        with workspace.home.db.transaction():
            proposal = _proposal(workspace, draft, [actor], [new, old], "", carried)
        proposal = msgspec.structs.replace(proposal, repairs=old.proposal.repairs + 1, parent=old.id)
        workspace.policy.require(authority.question(workspace, new, actor, "propose", {}, proposal=proposal))
        # The checks run on the version as it will be, outside any transaction, since an owner's test may be slow.
        trial = History(draft.id)
        trial.take(Step(1, "", actor, "", "", proposal), "")
        failed = [check.name for check in summary.last_checks(old) if old.still_open(check.findings)]
        proposal = msgspec.structs.replace(proposal, rechecked=battery.run_all(Case(workspace, trial), first=failed))
        with workspace.home.db.transaction():
            repaired = _record(workspace, new, actor, proposal)
            if new is not old:
                summary.record(workspace, old, actor, new.steps[-1].decision_id, Replaced(new.id))
        return repaired


def _check_repair(case: Case, draft: Draft) -> list[Finding]:
    """The objections that the repair does not answer."""
    history, most = case.history, case.settings.repairs
    anew = "Hand in a new file with `skillvisor artifact propose`."
    failed = [one for one in summary.summarise(case.workspace, history).findings if gate.is_repairable(one)]
    if not failed:
        raise Refusal("out_of_order", f"{history.ref} has no finding that an edit could repair.", anew)
    if history.proposal.repairs >= most:
        message = f"{history.ref} has had its {most} repairs."
        raise Refusal("repairs_used_up", message, f"{anew} `repairs` under [assurance] sets the number.")
    try:
        text = passages.text_of(draft.content)
    except UnicodeDecodeError:
        text = None
    if text is None or case.text is None:
        raise Refusal("repair_out_of_scope", "Only text can be repaired.", anew)
    old, new = scope.Version(case.text, case.ledger), scope.Version(text, draft.ledger or case.ledger)
    if old == new:
        raise Refusal("repair_out_of_scope", "Nothing was changed.", gate.remedy(history, failed[0]))
    scope.check(case.name, old, new, failed, case.settings.repair_lines)
    return scope.unanswered(case.name, old, new, _standing(case.workspace, history))


def _standing(workspace: Workspace, history: History) -> list[Finding]:
    """The open objections and contradictions, which no new ledger takes away."""
    declared = claims.contradictions(Case(workspace, history)) if history.steps else ()
    return history.still_open([*history.objections.values(), *declared])


def _dropped(workspace: Workspace, history: History, draft: Draft) -> Iterator[Finding]:
    """The same bytes make the same claims, so one that failed does not pass by leaving the ledger."""
    failed = {one.claim for one in summary.summarise(workspace, history).findings if one.claim}
    if not (failed and draft.ledger):
        return
    kept = {claim.text for claim in draft.ledger.claims if claim.core}
    for claim in Case(workspace, history).ledger.claims:
        if claim.id in failed and claim.core and claim.text not in kept:
            message = f"The claim {claim.id} failed, and then left the ledger: {excerpt(claim.text)}"
            yield finding("unsupported_claim", "claim_dropped", message, passage=claim.text, resolvable=True)


def _proposal(
    workspace: Workspace,
    draft: Draft,
    writers: Sequence[Actor],
    earlier: Sequence[History],
    data_class: str,
    carried: list[Finding],
) -> Proposed:
    home, before = workspace.home, [history for history in earlier if history.steps]
    runs: list[Run] = []
    for run in (
        *(run for one in before for run in one.runs),
        *(actors.run_of(workspace, one, "writer") for one in writers),
    ):
        runs += [run] * (run not in runs)
    classes = [workloads.find(home, one.id).workload.data_class for one in writers if one.kind == "workload"]
    classes += [*(history.proposal.data_class for history in before), *[data_class] * bool(data_class)]
    for content in (draft.content, *draft.snapshots):
        archive.put_blob(home, content)
    return Proposed(
        name=draft.name,
        ledger=archive.put_blob(home, draft.encoded_ledger()),
        core_claims=sum(claim.core for claim in draft.ledger.claims) if draft.ledger else 0,
        data_class=_most_closed(workspace, classes or ["internal"]),
        runs=runs,
        carried=list({one.id: one for one in carried}.values()),
        repairs=max((history.proposal.repairs for history in before), default=0),
        parent=next((history.proposal.parent for history in before), ""),
    )


def _most_closed(workspace: Workspace, classes: Sequence[str]) -> str:
    for name in classes:
        runtime_settings.data_class(workspace.config, name)
    return max(classes, key=lambda name: _DATA_CLASSES.index(name) if name in _DATA_CLASSES else len(_DATA_CLASSES))


def _adds_nothing(proposal: Proposed, history: History) -> bool:
    now = history.proposal
    is_same = (proposal.name, proposal.ledger, proposal.data_class) == (now.name, now.ledger, now.data_class)
    return is_same and proposal.runs == history.runs


def _record(workspace: Workspace, history: History, actor: Actor, proposal: Proposed) -> Artifact:
    decision = workspace.policy.require(authority.question(workspace, history, actor, "propose", {}, proposal=proposal))
    return summary.record(workspace, history, actor, decision.id, proposal)
