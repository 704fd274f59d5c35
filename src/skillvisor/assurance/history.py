"""An artifact's authority state, which is nothing but its steps replayed. No I/O.

Two rules hold whatever policy says, both when a step is taken and whenever it is read back:

- A step is possible only in the states that `POSSIBLE_IN` lists.
- A writer does not review, and only a person who did neither resolves, approves, publishes or endorses.
"""

from collections.abc import Iterable

from skillvisor.assurance import steps
from skillvisor.assurance.findings import Finding
from skillvisor.assurance.steps import (
    Actor,
    Approved,
    Assured,
    Body,
    Endorsed,
    Proposed,
    Published,
    Rejected,
    Replaced,
    Resolved,
    Reviewed,
    Role,
    Run,
    Step,
)
from skillvisor.errors import Refusal
from skillvisor.skill.digest import short

STATES = ("conversational", "proposed", "reviewed", "approved", "published", "authoritative")
CONVERSATIONAL, PROPOSED, REVIEWED, APPROVED, PUBLISHED, AUTHORITATIVE = STATES

# step: (its verb, the states in which it is possible)
POSSIBLE_IN: dict[type[Body], tuple[str, tuple[str, ...]]] = {
    Proposed: ("propose", (CONVERSATIONAL, PROPOSED, REVIEWED)),
    Replaced: ("repair", (PROPOSED, REVIEWED)),
    Reviewed: ("review", (PROPOSED, REVIEWED)),
    Assured: ("assure", (REVIEWED, APPROVED, PUBLISHED, AUTHORITATIVE)),
    Resolved: ("resolve", (PROPOSED, REVIEWED, APPROVED, PUBLISHED, AUTHORITATIVE)),
    Rejected: ("reject", (PROPOSED, REVIEWED, APPROVED)),
    Approved: ("approve", (REVIEWED,)),
    Published: ("publish", (APPROVED, PUBLISHED, AUTHORITATIVE)),
    Endorsed: ("endorse", (PUBLISHED,)),
}
FOR_PEOPLE = (Resolved, Rejected, Approved, Published, Endorsed)
_NEXT = {PROPOSED: "review", APPROVED: "publish"}


class History:
    def __init__(self, artifact: str) -> None:
        self.id = artifact
        self.status = CONVERSATIONAL
        self.steps: list[Step] = []
        # The digest of the last envelope.
        self.head = ""
        self.runs: list[Run] = []
        self.review: Reviewed | None = None
        self.evidence: Assured | None = None
        self.approval: Step | None = None
        self.objections: dict[str, Finding] = {}
        self.resolved: set[str] = set()
        self.locations: list[str] = []
        self.replaced_by = ""
        self._proposal: Proposed | None = None

    @property
    def proposal(self) -> Proposed:
        if self._proposal is None:
            raise self._out_of_order("use", "nobody has proposed these bytes")
        return self._proposal

    @property
    def ref(self) -> str:
        """What a person types for it."""
        return short(self.id).removeprefix("sha256:")

    def actors(self, role: Role) -> list[Actor]:
        return list(dict.fromkeys(run.actor for run in self.runs if run.role == role))

    def still_open(self, findings: Iterable[Finding]) -> list[Finding]:
        return list({one.id: one for one in findings if not (one.resolvable and one.id in self.resolved)}.values())

    def review_findings(self) -> list[Finding]:
        """What keeps it from being reviewed. A contradiction is left for the approver, and blocks at the gate."""
        found = [*(self.review.claims.findings if self.review else ()), *self.objections.values()]
        return self.still_open(one for one in found if one.condition != "contradiction")

    def next_step(self) -> str:
        if self.replaced_by:
            return f"skillvisor artifact show {History(self.replaced_by).ref}"
        if self.status == CONVERSATIONAL:
            return "skillvisor artifact propose FILE"
        verb = ("approve" if self.evidence else "assure") if self.status == REVIEWED else _NEXT.get(self.status)
        return f"skillvisor artifact {verb} {self.ref}" + " --agent reviewer" * (verb == "review") if verb else ""

    def check_may(self, kind: type[Body], actor: Actor) -> None:
        verb, states = POSSIBLE_IN[kind]
        if kind in FOR_PEOPLE and actor.kind != "person":
            fix = f"Have a person run `skillvisor artifact {verb} {self.ref}` at their own terminal."
            raise Refusal("wrong_identity", f"Only a person can {verb} an artifact, and {actor.id} is not one.", fix)
        if self.replaced_by and kind is not Proposed:
            raise self._out_of_order(verb, "a repair has replaced it")
        if self.status not in states:
            raise self._out_of_order(
                verb, f"it is {self.status}" + " with open findings" * bool(self.review_findings())
            )
        if kind is Approved and not self.evidence:
            raise self._out_of_order(verb, "it has not been assured since its last review")
        if kind is Reviewed:
            fix = "Have another agent review it, in a session of its own: `--agent NAME` names one."
            self._check_apart(actor, "writer", verb, fix)
        elif kind in (Proposed, Replaced):
            self._check_apart(actor, "reviewer", verb, "Leave that to the writer.")
        elif kind in FOR_PEOPLE and kind is not Rejected:
            fix = "Have another person do it. Working alone, let agents write and review, with `--agent NAME`."
            self._check_apart(actor, "writer", verb, fix)
            self._check_apart(actor, "reviewer", verb, fix)

    def take(self, step: Step, envelope: str) -> None:
        body = step.body
        self.check_may(type(body), step.actor)
        self.steps.append(step)
        self.head = steps.digest_of(envelope)
        match body:
            case Proposed():
                self._proposal, self.runs, self.status, self.replaced_by = body, list(body.runs), PROPOSED, ""
                self.review, self.evidence, self.resolved = None, None, set()
                self.objections = {one.id: one for one in body.carried}
            case Reviewed():
                self.review, self.evidence = body, None
                self.runs.append(body.run)
                # A second reviewer can add objections, and cannot take away those of the first.
                self.objections |= {one.id: one for one in body.objections}
            case Assured():
                self.evidence = body
            case Resolved():
                self.resolved |= {one.id for one in body.findings}
            case Rejected():
                self.status, self.approval = PROPOSED, None
                self.objections[body.objection.id] = body.objection
                self.resolved.discard(body.objection.id)
            case Replaced():
                self.replaced_by = body.by
            case Approved():
                self.status, self.approval = APPROVED, step
            case Published():
                self.status = max(self.status, PUBLISHED, key=STATES.index)
                self.locations += [body.location] * (body.location not in self.locations)
            case Endorsed():
                self.status = AUTHORITATIVE
        if self.status in (PROPOSED, REVIEWED):
            self.status = REVIEWED if self.review and not self.review_findings() else PROPOSED

    def _check_apart(self, actor: Actor, role: Role, verb: str, fix: str) -> None:
        if same := next((other for other in self.actors(role) if other.is_same(actor)), None):
            tie = "" if same.id == actor.id else f" is of one session or task with {same.id}, which"
            raise Refusal("wrong_identity", f"{actor.id}{tie} is a {role} of {self.ref}, and cannot {verb} it.", fix)

    def _out_of_order(self, verb: str, cause: str) -> Refusal:
        if self.review_findings() and not self.replaced_by:
            fix = f"`skillvisor artifact show {self.ref}` lists what must be repaired or resolved."
        else:
            fix = f"Next: `{self.next_step()}`." if self.next_step() else "A changed file starts again."
        return Refusal("out_of_order", f"Cannot {verb} {self.ref}: {cause}.", fix)
