"""For an author: while `dev` runs, edits to one folder load here unless its capabilities or findings grow.

The limits are a signed statement on the channel `dev`, which counts nowhere else. The edits enter no lock or catalogue.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from skillvisor.admission.pipeline import analyse
from skillvisor.delivery import copies, intake, terms
from skillvisor.delivery.analysis import context_for
from skillvisor.delivery.approve import Reviewer, authorise, draft
from skillvisor.delivery.clearance import CHECKS, Cleared, Trace, authorise_load, check_not_stopped
from skillvisor.delivery.review import ApprovalSettings, Review, describe, earlier_version
from skillvisor.delivery.terms import Consent
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.registry import catalogue, store
from skillvisor.skill import ids
from skillvisor.skill.bundle import Bundle
from skillvisor.skill.reference import Reference
from skillvisor.state import keyring
from skillvisor.state.locks import exclusive, is_held
from skillvisor.trust.statements import Approval, check_current, sign, verify

CHANNEL = "dev"


@contextmanager
def developing(workspace: Workspace, text: str, consent: Consent, reviewer: Reviewer) -> Iterator[str]:
    """Let edits to the folder load until the block ends, or the process does. Gives its id."""
    home, skill_id = workspace.home, intake.source_reference(workspace, text).id
    project = workspace.project
    path = project.relative(skill_id) if project else None
    if ids.locate(skill_id).kind != "folder" or (project and path and copies.origin(project, path)):
        raise UsageError(
            "usage", f"{skill_id} is not a folder of your own.", "Give the path of the skill that you write."
        )
    consent.check()
    with exclusive(home, _lock_name(skill_id), wait_seconds=1):
        # A session that was killed must not come back to life while this one waits for its answer.
        home.db.query("DELETE FROM dev_sessions WHERE key = ?", skill_id)
        review, _ = _examine(workspace, skill_id)
        limits = _agree(
            workspace, review._replace(earlier=earlier_version(workspace, review.version)), consent, reviewer
        )
        with home.db.transaction():
            row = (skill_id, review.version.name.lower(), limits.digest, sign(keyring.identity(home).signer, limits))
            home.db.query("INSERT INTO dev_sessions VALUES (?, ?, ?, ?)", *row)
            workspace.record("dev.started", skill_id, limits.digest, decision_id=limits.decision_id)
        try:
            yield skill_id
        finally:
            with home.db.transaction():
                home.db.query("DELETE FROM dev_sessions WHERE key = ?", skill_id)
                workspace.record("dev.ended", skill_id)
                for (digest,) in home.db.query("DELETE FROM dev_folders WHERE key = ? RETURNING digest", skill_id):
                    if not catalogue.with_digest(home, digest):
                        store.withdraw(home, digest)


def clear_edits(workspace: Workspace, skill_id: str, trace: Trace) -> Cleared | None:
    """The folder as it is now, if `dev` is running on it."""
    home = workspace.home
    rows = home.db.query("SELECT digest, envelope FROM dev_sessions WHERE key = ?", skill_id)
    if not rows or not is_held(home, _lock_name(skill_id)):
        return None
    ((first_digest, envelope),) = rows
    limits, _ = verify(Approval, envelope, skill_id, first_digest, workspace.find_issuer)
    check_current(limits, home.now(), CHANNEL)
    review, bundle = _examine(workspace, skill_id)
    version = review.version
    trace.digest = version.digest
    check_not_stopped(workspace, version._replace(digest=first_digest))
    check_not_stopped(workspace, version)
    if growth := _growth(review, limits):
        fix = "Review that by starting `skillvisor dev REF` again, or with `skillvisor add REF`."
        raise Refusal("not_approved", f"Since `dev` started it has gained {growth}.", fix)
    approval = limits._replace(digest=version.digest, urn=version.urn, executables=version.executables)
    authorise(workspace, review, approval, "develop")
    trace.passed |= dict.fromkeys(CHECKS[:-2], "holds for the running `dev` session")
    decision = authorise_load(workspace, version, approval, CHANNEL, trace)
    if not os.path.isdir(store.folder_of(home, bundle.digest, bundle.executables)):
        home.db.query("INSERT INTO dev_folders VALUES (?, ?) ON CONFLICT DO NOTHING", skill_id, bundle.digest)
        store.lay_out(home, bundle.digest, bundle.executables, bundle.files)
    return Cleared(version, approval, envelope, CHANNEL, decision)


def _agree(workspace: Workspace, review: Review, consent: Consent, reviewer: Reviewer) -> Approval:
    """The session's limits. The author is asked only for what an earlier approval does not cover."""
    signed = review.earlier.signed if review.earlier else None
    check_not_stopped(workspace, review.version)
    if signed is None or _growth(review, signed.approval):
        draft(workspace, review, consent._replace(accept_findings=True), "develop")
        reviewer.show([review], consent)
        consent = consent if consent.yes else reviewer.confirm([review], consent)
        if not consent.yes:
            raise Refusal("not_approved", "Nobody confirmed it.", "Without a terminal, add --yes.")
    return draft(workspace, review, consent, "develop")._replace(channel=CHANNEL)


def _growth(review: Review, limits: Approval) -> str:
    waived = {waiver["fingerprint"] for waiver in limits.waivers}
    findings = [finding for finding in terms.serious(review.report) if finding.fingerprint not in waived]
    return ", ".join(
        [
            f"the capability {capability}"
            for capability in review.report.capabilities
            if capability not in limits.capabilities
        ]
        + [f"the finding {finding.rule} at {finding.file}:{finding.line}" for finding in findings]
        + [f"the tier {review.report.risk}"] * (review.report.risk > limits.risk)
    )


def _examine(workspace: Workspace, skill_id: str) -> tuple[Review, Bundle]:
    with workspace.sources() as sources:
        fetched = sources.fetch_one(Reference(skill_id))
    report, bundle = analyse(fetched, context_for(workspace.home)), fetched.bundle
    version = describe(
        workspace, intake.Intake(fetched), report, workspace.config.section("approvals", ApprovalSettings).org
    )
    return Review(version, report, None, len(bundle.files), bundle.size, from_saved_copy=False), bundle


def _lock_name(skill_id: str) -> str:
    return f"`dev` on {skill_id}"
