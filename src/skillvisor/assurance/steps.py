"""The signed steps of an artifact. Each names the one before it, so none can be moved, repeated or borrowed."""

from typing import Literal

import msgspec
from msgspec import Struct

from skillvisor.assurance.findings import Check, Finding
from skillvisor.errors import Refusal
from skillvisor.runtime.contract import OutputContract
from skillvisor.skill.digest import digest_bytes, short
from skillvisor.trust.envelope import FindIssuer, seal, unseal
from skillvisor.trust.keys import Signer

PREDICATE_TYPE = "urn:skillvisor:artifact-step:v1"
Role = Literal["writer", "reviewer"]
# How an approver answered. `unattended` is `--yes`, and `python` a program's word that it asked somebody.
Answered = Literal["terminal", "console", "http", "python", "unattended"]


class Actor(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    kind: Literal["person", "agent", "workload"]
    # The person that it acts for.
    owner: str
    # Its agent session or OIDC subject, and the workloads that handed their task down to it.
    session: str = ""
    above: tuple[str, ...] = ()

    def is_same(self, other: "Actor") -> bool:
        """Another name in the same session is no second opinion, and nor is one's own worker."""
        shares_session = bool(self.session) and self.session == other.session
        return self.id == other.id or shares_session or self.id in other.above or other.id in self.above


class UsedSkill(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    digest: str
    # It was loaded here shortly before, but the log does not say by which agent.
    inferred: bool = False


class Run(Struct, frozen=True, forbid_unknown_fields=True):
    """One contribution, as the log showed it."""

    actor: Actor
    role: Role
    contract: OutputContract
    skills: list[UsedSkill]


class Proposed(Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag="proposed"):
    name: str
    ledger: str
    core_claims: int
    data_class: str
    # With those of every earlier version, so that no repair sheds a writer, a skill or a trace.
    runs: list[Run]
    # The objections and contradictions that still stand.
    carried: list[Finding]
    repairs: int = 0
    parent: str = ""
    # After a repair: the checks that had failed, and then the others.
    rechecked: list[Check] = []


class Reviewed(Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag="reviewed"):
    run: Run
    objections: list[Finding]
    claims: Check
    note: str


class Assured(Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag="assured"):
    checks: list[Check]


class Resolved(Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag="resolved"):
    findings: list[Finding]
    reason: str


class Approved(Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag="approved"):
    # The digest of the briefing.
    shown: str
    answered: Answered
    gate_decision: str
    note: str


class Rejected(Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag="rejected"):
    objection: Finding


class Replaced(Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag="replaced"):
    by: str


class Published(Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag="published"):
    location: str
    statement: str
    gate_decision: str


class Endorsed(Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag="endorsed"):
    gate_decision: str
    reason: str


Body = Proposed | Reviewed | Assured | Resolved | Approved | Rejected | Replaced | Published | Endorsed


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    number: int
    # The digest of the envelope before it.
    previous: str
    actor: Actor
    at: str
    decision_id: str
    body: Body


def name_of(kind: type[Body]) -> str:
    return str(kind.__struct_config__.tag)


def sign(signer: Signer, artifact: str, step: Step) -> str:
    return seal(signer, PREDICATE_TYPE, "artifact", artifact, msgspec.to_builtins(step))


def verify(envelope: str, artifact: str, number: int, previous: str, find_issuer: FindIssuer) -> Step:
    """The step, if a trusted key signed it for this very place in this artifact's history."""
    try:
        statement = unseal(envelope, PREDICATE_TYPE, find_issuer)
    except Refusal as refusal:
        raise unusable(fault_code(refusal), artifact, number, refusal.message) from None
    try:
        step = msgspec.convert(statement.predicate, Step)
    except msgspec.ValidationError as error:
        raise unusable("malformed_evidence", artifact, number, f"{error}.") from None
    if statement.digest != artifact:
        raise unusable("replayed_evidence", artifact, number, f"It was signed for {short(statement.digest)}.")
    if (step.number, step.previous) != (number, previous):
        raise unusable("replayed_evidence", artifact, number, "It was signed for another place in the history.")
    return step


def fault_code(refusal: Refusal) -> str:
    """The name for an envelope that could not be opened."""
    return "malformed_evidence" if "malformed" in refusal.message else "forged_evidence"


def digest_of(envelope: str) -> str:
    return digest_bytes(envelope.encode())


def unusable(code: str, artifact: str, number: int, cause: str) -> Refusal:
    fix = "Restore the database from a backup and find out what wrote to it, or propose a changed file."
    return Refusal(code, f"Step {number} of {short(artifact)} cannot be used. {cause}", fix)
