"""The two judgements that come before a person's: the review, and the independent checks."""

from collections.abc import Sequence

from skillvisor.assurance import actors, authority, ledger, passages, summary
from skillvisor.assurance.actors import PERSON, Who
from skillvisor.assurance.case import Case
from skillvisor.assurance.checks import battery, claims
from skillvisor.assurance.findings import Finding, excerpt, finding
from skillvisor.assurance.ledger import Objection, Review
from skillvisor.assurance.steps import Assured, Reviewed
from skillvisor.assurance.summary import Artifact
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import UsageError

_LONGEST_NOTE = 4000


def review(
    workspace: Workspace, artifact: str, who: Who = PERSON, objections: Sequence[object] = (), note: str = ""
) -> Artifact:
    """The reviewer's objections, and the claims checked against their evidence. With any open, it stays proposed."""
    given = ledger.parse(Review, {"objections": list(objections)}, "The review").objections
    with authority.attempt(workspace, Reviewed, artifact, who) as (history, actor):
        run, case = actors.run_of(workspace, actor, "reviewer"), Case(workspace, history)
        question = authority.question(workspace, history, actor, "review", {}, model=run.contract.model_id)
        decision = workspace.policy.require(question)
        body = Reviewed(run, _findings(case, given), battery.run_one(case, battery.CLAIMS), remark(note))
        return summary.record(workspace, history, actor, decision.id, body)


def assure(workspace: Workspace, artifact: str, who: Who = PERSON) -> Artifact:
    """Run every check and sign the results. Whoever asks for that has no say in them."""
    with authority.attempt(workspace, Assured, artifact, who) as (history, actor):
        decision_id = authority.require(workspace, history, actor, "assure")
        checks = battery.run_all(Case(workspace, history))
        return summary.record(workspace, history, actor, decision_id, Assured(checks))


def remark(text: str, *, needed: bool = False) -> str:
    """Somebody's own words, as they will be signed."""
    if len(text) > _LONGEST_NOTE or (needed and not text.strip()):
        raise UsageError(
            "bad_reason", "The reason is missing or too long.", f"Give up to {_LONGEST_NOTE:,} characters."
        )
    return text.strip().encode(errors="replace").decode()


def _findings(case: Case, objections: Sequence[Objection]) -> list[Finding]:
    """An objection that points at nothing still counts, against the whole: a careless reviewer must not pass a file."""
    names = {claim.id for claim in case.ledger.claims}
    present = passages.locate(passages.as_read(case.name, case.text or ""), (one.passage for one in objections))
    found = []
    for one in objections:
        claim, passage = one.claim * (one.claim in names), one.passage * (one.passage in present)
        if claim and one.contradicts in names:
            found.append(claims.contradiction(claim, one.contradicts, one.reason))
            continue
        passage = "" if claim and one.passage == claim else passage
        about = f" to the claim {claim}" if claim else f" to {excerpt(one.passage)}" if one.passage else ""
        message = f"The reviewer objects{about}: {one.reason}"
        found.append(finding("objection", "objection", message, claim=claim, passage=passage, resolvable=True))
    return found
