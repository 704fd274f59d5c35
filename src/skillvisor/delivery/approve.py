"""Deciding on reviews: the findings, then policy, then the person, and only then the signature."""

from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.audit.log import Event, append
from skillvisor.delivery import pins, terms
from skillvisor.delivery.clearance import Signed, check_not_stopped
from skillvisor.delivery.load import MenuEntry
from skillvisor.delivery.review import ApprovalSettings, Review, about
from skillvisor.delivery.terms import Consent
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.policy.skills import about_skill
from skillvisor.records import Failure
from skillvisor.registry import catalogue, store
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.state import keyring
from skillvisor.trust import statements
from skillvisor.trust.channels import APPROVED
from skillvisor.trust.statements import Approval

_BATCH = 200


class Reviewer:
    """The person at the other end of a door. This one is absent: it sees nothing, picks nothing and says no."""

    def progress(self, done: int, total: int) -> None:
        pass

    def choose(self, collection: str, menu: list[MenuEntry]) -> Sequence[str]:
        message = f"{collection} is a collection of {len(menu)} skills."
        raise UsageError(
            "usage", message, f"Name one, such as {ids.as_reference(menu[0].id)}, or take them all with --all."
        )

    def show(self, reviews: Sequence[Review], consent: Consent) -> None:
        pass

    def confirm(self, reviews: Sequence[Review], consent: Consent) -> Consent:
        return consent


class Admitted(NamedTuple):
    version: Version
    signed: Signed


def decide(
    workspace: Workspace, reviews: Sequence[Review], consent: Consent, reviewer: Reviewer, failed: list[Failure]
) -> list[Admitted]:
    """Approve what may be approved, in order. What is approved already, on the same terms, is not asked about again."""
    standing = {id(review): _standing(workspace, review, consent) for review in reviews}
    pending = [review for review in reviews if not standing[id(review)]]
    reviewer.show(pending, consent)
    if not consent.yes:
        hopeful = consent._replace(accept_findings=True)
        if askable := [review for review in pending if _could_pass(workspace, review, hopeful)]:
            consent = reviewer.confirm(askable, consent)
    admitted: list[Admitted] = []
    for start in range(0, len(reviews), _BATCH):
        events: list[Event] = []
        batch: list[Admitted] = []
        with workspace.home.db.transaction():
            for review in reviews[start : start + _BATCH]:
                version = review.version
                try:
                    batch.append(_admit(workspace, review, consent, standing[id(review)], events))
                except Refusal as refusal:
                    failed.append(about(workspace, version.id, refusal))
                    events.append(workspace.event("skill.failed", version.id, version.digest, **refusal.facts))
            append(workspace.home, *events)
        for version, signed in batch:
            store.repair(workspace.home, version.digest, signed.approval.executables)
        admitted += batch
    return admitted


def authorise(workspace: Workspace, review: Review, approval: Approval, action: str = "admit") -> str:
    """Ask policy, and give the decision's id."""
    context = terms.analysis_context(review.report)
    return workspace.policy.require(about_skill(workspace.actor, action, review.version.name, approval, context)).id


def draft(workspace: Workspace, review: Review, consent: Consent, action: str = "admit") -> Approval:
    """The approval as it would be signed; refused if a finding stands open or policy forbids it."""
    version, term = review.version, workspace.config.section("approvals", ApprovalSettings).term
    approval = terms.settle(workspace.spell(version.id), review, consent, term, workspace.home.clock())._replace(
        overrides=workspace.spell(version.overrides),
        approver=workspace.actor,
        issuer=keyring.identity(workspace.home).signer.keyid,
    )
    return approval._replace(decision_id=authorise(workspace, review, approval, action))


def unconfirmed(digest: str) -> Refusal:
    fix = f"Read the review, then run `skillvisor approve REF@{digest}`; without a terminal, add --yes."
    return Refusal("not_approved", "Nobody confirmed it, so it stays a candidate.", fix)


def _standing(workspace: Workspace, review: Review, consent: Consent) -> Signed | None:
    """The approval that already says all that a new one would."""
    version, signed = review.version, review.earlier.signed if review.earlier else None
    if not signed or version.standing != APPROVED or consent.expires or terms.open_findings(review):
        return None
    approval = signed.approval
    is_same = (
        (approval.digest, approval.executables, approval.follows)
        == (version.digest, version.executables, version.follows)
        and (not workspace.project or ids.key_of(approval.ref) == ids.key_of(workspace.spell(version.id)))
        and approval.overrides == workspace.spell(version.overrides)
        and approval.capabilities == terms.admitted_capabilities(review, consent)
        and approval.risk >= review.report.risk
    )
    try:
        return signed if is_same and authorise(workspace, review, approval) else None
    except Refusal:
        return None


def _could_pass(workspace: Workspace, review: Review, consent: Consent) -> bool:
    try:
        draft(workspace, review, consent)
    except Refusal:
        return False
    return True


def _admit(
    workspace: Workspace, review: Review, consent: Consent, signed: Signed | None, events: list[Event]
) -> Admitted:
    home, version = workspace.home, review.version
    # It may have been stopped while the approver was reading.
    check_not_stopped(workspace, version)
    if signed is None:
        approval = draft(workspace, review, consent)
        if not consent.yes:
            raise unconfirmed(version.digest)
        signed = Signed(approval, statements.sign(keyring.identity(home).signer, approval))
        # A copy in a cloned project may be old, and must not become the version that other projects get.
        current = catalogue.approved(home, version.id)
        is_behind = review.from_saved_copy and current is not None and current.digest != version.digest
        version = record_approval(workspace, version, signed, "supersede" if is_behind else "approve", events)
    pins.accept(workspace, version.id, version.digest)
    return Admitted(version, signed)


def record_approval(workspace: Workspace, version: Version, signed: Signed, event: str, events: list[Event]) -> Version:
    approval, workspace.has_changed = signed.approval, True
    changes = {"approved_at": approval.issued_at, "risk": approval.risk, "urn": approval.urn}
    version = catalogue.move(workspace.home, version, event, **changes)
    catalogue.put_approval(workspace.home, version, approval.issuer, approval.issued_at, signed.envelope)
    facts = {name: getattr(approval, name) for name in ("decision_id", "risk", "issuer", "approver", "waivers")}
    events.append(workspace.event("skill.admitted", version.id, version.digest, channel=version.standing, **facts))
    return version
