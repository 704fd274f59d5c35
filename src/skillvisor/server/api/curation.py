"""Changing what loads: submitting, approving, rejecting, stopping and rolling back."""

import io
from typing import Annotated

import msgspec

from skillvisor.delivery import add, listing, resolve, review, stopping
from skillvisor.delivery.add import Added, Selection
from skillvisor.delivery.approve import Reviewer
from skillvisor.delivery.intake import Intake
from skillvisor.delivery.listing import Summary
from skillvisor.delivery.stopping import Stopped
from skillvisor.delivery.terms import Consent
from skillvisor.errors import Refusal, UsageError
from skillvisor.records import Failure
from skillvisor.registry import catalogue
from skillvisor.server.inputs import Text, Texts
from skillvisor.server.routing import Call, Router
from skillvisor.skill import ids
from skillvisor.skill.urn import publisher_of
from skillvisor.sources.archive import ArchiveTree
from skillvisor.sources.listing import TreeListing
from skillvisor.trust.channels import CANDIDATE

router = Router()
Digest = Annotated[str, msgspec.Meta(pattern="^sha256:[0-9a-f]{64}$")]
Segment = Annotated[str, msgspec.Meta(pattern="^[a-z0-9][a-z0-9._-]{0,63}$")]
_UPLOAD_BYTES = 64 << 20


class Submission(msgspec.Struct, forbid_unknown_fields=True):
    """`ref` is a skill or collection in an allowed source. `all` takes a whole collection; `rev` a branch or commit."""

    ref: Text
    all: bool = False
    rev: Text = ""


class Upload(msgspec.Struct):
    owner: Segment
    name: Segment


class Approving(msgspec.Struct, forbid_unknown_fields=True):
    """`digest` is the one that was reviewed. The rest are the options of `skillvisor approve`."""

    ref: Text
    digest: Digest
    accept_findings: bool = False
    waive: Texts = []
    reason: Text = ""
    allow: Texts = []
    deny: Texts = []
    expires: Text = ""


class Target(msgspec.Struct, forbid_unknown_fields=True):
    ref: Text


class Reasoned(Target, forbid_unknown_fields=True):
    reason: Text


@router.post("/v1/submissions", "submit", cost=100)
def submit(call: Call, given: Submission) -> Added:
    """Fetch from an allowed source and analyse. The result is a candidate, or without `all` a collection's menu."""
    return add.submit(call.workspace, [given.ref], Selection(given.all, given.rev), Reviewer())


@router.post(
    "/v1/uploads/{owner}/{name}", "submit", cost=100, body_bytes=_UPLOAD_BYTES, accepts="application/octet-stream"
)
def upload(call: Call, given: Upload) -> Added:
    """Submit one skill as a zip or gzipped tar archive. It becomes the candidate `hub:<owner>/<name>`."""
    workspace, skill_id = call.workspace, f"hub:{given.owner}/{given.name}"
    tree = ArchiveTree(io.BytesIO(call.body), "The upload", workspace.limits)
    found = TreeListing(tree, skill_id, "", workspace.limits)
    if len(found.skills) != 1:
        fix = "Pack one folder that has a SKILL.md."
        raise UsageError("usage", f"The upload holds {len(found.skills)} skills.", fix)
    (fetched,) = found.fetch(found.skills)
    if isinstance(fetched, Failure):
        raise fetched.error
    fetched = fetched._replace(id=skill_id, publisher=publisher_of(skill_id), folder_name=ids.last_name(skill_id))
    result = Added([], [], [], [])
    for one in review.examine(workspace, [Intake(fetched)], result.failed):
        result.skills.append(listing.summarise(workspace, one.version, one.report.verdict))
    return result


@router.post("/v1/approvals", "approve", cost=10)
def approve(call: Call, given: Approving) -> Added:
    """Analyse a candidate afresh and sign its approval. Whoever submitted it cannot."""
    consent = Consent(True, given.accept_findings, given.waive, given.reason, given.allow, given.deny, given.expires)
    return add.approve(call.workspace, [f"{given.ref}@{given.digest}"], Selection(), consent, Reviewer())


@router.post("/v1/rejections", "approve")
def reject(call: Call, given: Reasoned) -> Summary:
    """Take a candidate out of the queue. Unlike a revocation, this lets the same bytes be submitted again."""
    workspace = call.workspace
    with call.home.db.transaction():
        version = resolve.known(workspace, given.ref)
        if version.standing != CANDIDATE:
            raise Refusal("denied", f"It is {version.standing}, not a candidate.", "Name the digest, or revoke it.")
        workspace.record("skill.rejected", version.id, version.digest, reason=given.reason)
        return listing.summarise(workspace, catalogue.move(call.home, version, "remove"))


@router.post("/v1/rollbacks", "approve", cost=10)
def roll_back(call: Call, given: Target) -> Added:
    """Approve the version before again, or the earlier one that `ref` names by digest."""
    return add.rollback(call.workspace, given.ref, Consent())


@router.post("/v1/revocations", "stop")
def revoke(call: Call, given: Reasoned) -> Stopped:
    """Stop a digest for good, under every name and on every node."""
    return stopping.revoke(call.workspace, given.ref, given.reason)


@router.post("/v1/quarantines", "stop")
def quarantine(call: Call, given: Reasoned) -> Stopped:
    """Stop a digest until it is released."""
    return stopping.quarantine(call.workspace, given.ref, given.reason)


@router.post("/v1/releases", "approve")
def release(call: Call, given: Target) -> Stopped:
    """End a quarantine."""
    return stopping.release(call.workspace, given.ref)
