"""The steps that only a person takes: resolving a finding, approving, rejecting and endorsing."""

from collections.abc import Sequence

from skillvisor.assurance import archive, authority, briefing, gate, summary
from skillvisor.assurance.actors import PERSON, Who
from skillvisor.assurance.briefing import Briefing
from skillvisor.assurance.case import Case
from skillvisor.assurance.findings import finding
from skillvisor.assurance.judging import remark
from skillvisor.assurance.steps import Answered, Approved, Endorsed, Rejected, Resolved
from skillvisor.assurance.summary import Artifact
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError


def brief(workspace: Workspace, artifact: str, who: Who = PERSON) -> Briefing:
    """What to show somebody before they approve. Refuses what they could not approve, so that nobody reads in vain."""
    with authority.attempt(workspace, Approved, artifact, who) as (history, actor):
        authority.require(workspace, history, actor, "approve")
        gate.decide(case := Case(workspace, history), actor).require()
        return briefing.compose(case)


def approve(
    workspace: Workspace, artifact: str, shown: str, answered: Answered, who: Who = PERSON, note: str = ""
) -> Artifact:
    """`shown` is the digest of the briefing that this person saw."""
    with authority.attempt(workspace, Approved, artifact, who) as (history, actor):
        decision_id = authority.require(workspace, history, actor, "approve")
        current = briefing.compose(case := Case(workspace, history))
        with workspace.home.db.transaction():
            gate_decision = gate.decide(case, actor).require()
            if shown != current.digest:
                message = f"What was shown is not the briefing of {history.ref} as it stands now."
                raise Refusal("stale_briefing", message, "Read it again, and then approve.")
            archive.put_blob(workspace.home, current.text.encode())
            body = Approved(shown, answered, gate_decision, remark(note))
            return summary.record(workspace, history, actor, decision_id, body)


def reject(workspace: Workspace, artifact: str, reason: str, who: Who = PERSON) -> Artifact:
    """Send it back to the writer, taking back any approval."""
    reason = remark(reason, needed=True)
    with authority.attempt(workspace, Rejected, artifact, who) as (history, actor):
        decision_id = authority.require(workspace, history, actor, "reject")
        objection = finding("objection", "rejected", f"{actor.id} rejected it: {reason}", resolvable=True)
        return summary.record(workspace, history, actor, decision_id, Rejected(objection))._replace(error=None)


def resolve(workspace: Workspace, artifact: str, names: Sequence[str], reason: str, who: Who = PERSON) -> Artifact:
    """Settle contradictions, or overrule objections and guesses. It holds for this version only."""
    reason = remark(reason, needed=True)
    with authority.attempt(workspace, Resolved, artifact, who) as (history, actor):
        decision_id = authority.require(workspace, history, actor, "resolve")
        standing = {one.id: one for one in summary.summarise(workspace, history).findings}
        if unknown := [name for name in names or [""] if name not in standing]:
            fix = f"`skillvisor artifact show {history.ref}` lists their ids."
            raise UsageError("not_found", f"{history.ref} has no open finding {unknown[0][:40]!r}.", fix)
        chosen = [standing[name] for name in dict.fromkeys(names)]
        if fact := next((one for one in chosen if not one.resolvable), None):
            raise Refusal("not_resolvable", f"Nobody can overrule this: {fact.message}", gate.remedy(history, fact))
        return summary.record(workspace, history, actor, decision_id, Resolved(chosen, reason))._replace(error=None)


def endorse(workspace: Workspace, artifact: str, reason: str, who: Who = PERSON) -> Artifact:
    """Make a published artifact authoritative: a policy or specification that others are to follow."""
    reason = remark(reason, needed=True)
    with authority.attempt(workspace, Endorsed, artifact, who) as (history, actor), workspace.home.db.transaction():
        decision_id = authority.require(workspace, history, actor, "endorse")
        body = Endorsed(gate.decide(Case(workspace, history), actor).require(), reason)
        return summary.record(workspace, history, actor, decision_id, body)
