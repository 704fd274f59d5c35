"""Trying a skill that nobody has approved. It is fetched and analysed, and policy alone decides."""

from skillvisor.delivery import intake, sets, terms
from skillvisor.delivery.approve import authorise
from skillvisor.delivery.clearance import Cleared, Trace
from skillvisor.delivery.load import UNTRUSTED_CHANNEL
from skillvisor.delivery.review import examine
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.policy.engine import Decision
from skillvisor.records import Failure
from skillvisor.registry import catalogue
from skillvisor.skill.reference import Reference


def clear_untrusted(workspace: Workspace, reference: Reference, trace: Trace) -> Cleared:
    known = catalogue.get(workspace.home, reference.id, reference.digest)
    if known is None and reference.id == reference.digest:
        raise Refusal("not_approved", "No source is known for this digest.", "Name the skill's source instead.")
    with workspace.sources() as sources:
        taken = intake.from_store(workspace, known) if known else intake.Intake(sources.fetch_one(reference))
    trace.digest = taken.fetched.bundle.digest
    if reference.digest not in ("", trace.digest):
        raise Refusal("tampered", f"Its source has {trace.digest}, not {reference.digest}.", "Check the digest.")
    failed: list[Failure] = []
    reviews = examine(workspace, [taken._replace(only_tried=True)], failed)
    if failed:
        raise failed[0].error
    (review,) = reviews
    sets.check_member(workspace, review.version)
    facts = terms.facts(workspace.spell(review.version.id), review.version, review.report)
    decision = Decision(authorise(workspace, review, facts, "loadUntrusted"), True, ())
    # Whatever it asks for, nothing has been admitted.
    unsigned = facts._replace(channel=UNTRUSTED_CHANNEL, capabilities=(), decision_id=decision.id)
    return Cleared(review.version, unsigned, "", UNTRUSTED_CHANNEL, decision)
