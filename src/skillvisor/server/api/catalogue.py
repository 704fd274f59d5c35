"""Reading: the catalogue, search, a version with its review, and the approved bytes."""

from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

import msgspec
from starlette.responses import Response

from skillvisor.admission.report import Report
from skillvisor.delivery import diff, listing, load, resolve, review
from skillvisor.delivery import search as searching
from skillvisor.delivery.clearance import signed_approval
from skillvisor.delivery.listing import Summary
from skillvisor.delivery.load import Binding
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.registry import catalogue, store
from skillvisor.registry.catalogue import Version
from skillvisor.server import inventory
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router
from skillvisor.trust.channels import APPROVED
from skillvisor.trust.statements import Approval

router = Router()
Channel = Literal["approved", "candidate", "superseded", "quarantined", "revoked"]
Offset = Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class Paging(msgspec.Struct):
    channel: Channel = "approved"
    risk: Literal["", "L0", "L1", "L2", "L3"] = ""
    offset: Offset = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=500)] = 100


class Query(msgspec.Struct, forbid_unknown_fields=True):
    """`query` is a task, in a word or in full. It is not recorded."""

    query: Annotated[str, msgspec.Meta(min_length=1, max_length=searching.MAX_CHARACTERS)]
    limit: Annotated[int, msgspec.Meta(ge=1, le=searching.MAX_RESULTS)] = 10
    candidates: bool = False


class Named(msgspec.Struct):
    """`ref` is an id, a name, a URN or a digest; `@sha256:...` after an id or name picks that version."""

    ref: Text


class NamedFile(Named):
    path: Text


class Skills(NamedTuple):
    skills: list[Summary]


class Details(NamedTuple):
    """`approval` is the signed statement, where one verifies. `files` has each path with its SHA-256."""

    skill: Summary
    submitter: str
    submitted_at: str
    approval: Approval | None
    report: Report | None
    files: dict[str, str]
    history: list[Summary]


class Procedure(NamedTuple):
    id: str
    name: str
    status: str
    body: str
    files: list[str]
    binding: Binding


@router.get("/v1/skills", "read", cost=5)
def list_skills(call: Call, given: Paging) -> Skills:
    """The versions in one channel. A reader sees only the approved one."""
    if given.channel != APPROVED:
        require_reviewer(call)
    versions = inventory.page(call.home, given.channel, given.offset, given.limit, given.risk)
    return Skills([listing.summarise(call.workspace, version) for version in versions])


@router.post("/v1/search", "read", cost=5)
def search(call: Call, given: Query) -> searching.Found:
    """Rank the skills that the caller may load for a task."""
    if given.candidates:
        require_reviewer(call)
    return searching.search(call.workspace, given.query, given.limit, given.candidates)


@router.get("/v1/skill", "read")
def details(call: Call, given: Named) -> Details:
    """One version: its analysis, its approval and its history."""
    workspace, version = call.workspace, visible(call, given.ref)
    approval = None
    with suppress(Refusal):
        approval = signed_approval(workspace, version).approval
    return Details(
        listing.summarise(workspace, version),
        version.submitter,
        version.submitted_at,
        approval,
        review.stored_report(call.home, version),
        store.manifest(call.home, version.digest),
        [listing.summarise(workspace, one) for one in history(call, version)],
    )


@router.get("/v1/skill/diff", "review", cost=20)
def changes(call: Call, given: Named) -> diff.Diff:
    """What this version changes in the one that is approved."""
    workspace, version = call.workspace, resolve.known(call.workspace, given.ref)
    earlier = review.earlier_version(workspace, version)
    old = diff.stored(workspace, earlier.version) if earlier else None
    files = diff.compare(old, diff.stored(workspace, version))
    return diff.Diff(version.id, old.digest if old else "", version.digest, files)


@router.post("/v1/load", "read")
def load_skill(call: Call, given: Named) -> Procedure:
    """The verified procedure of one approved skill. The load is logged."""
    return procedure(load.deliver(call.workspace, load.verify_skill(call.workspace, given.ref).cleared))


@router.get("/v1/skill/file", "read")
def read_file(call: Call, given: NamedFile) -> Annotated[Response, "application/octet-stream"]:
    """One file of a skill that the caller may load."""
    digest = load.verify_skill(call.workspace, given.ref).cleared.approval.digest
    headers = {"Content-Disposition": "attachment"}
    return Response(file_of(call, digest, given.path), headers=headers, media_type="application/octet-stream")


def procedure(skill: load.LoadedSkill) -> Procedure:
    """Without its folder, which is on the server's disk."""
    return Procedure(skill.id, skill.name, skill.status, skill.body, skill.files, skill.binding)


def visible(call: Call, ref: str) -> Version:
    """The version that `ref` means, unless nobody ever approved it and the caller only reads."""
    version = resolve.known(call.workspace, ref)
    if not version.approved_at:
        require_reviewer(call)
    return version


def history(call: Call, version: Version) -> list[Version]:
    return [one for one in catalogue.history(call.home, version.id) if one.approved_at or call.may("review")]


def file_of(call: Call, digest: str, path: str) -> bytes:
    if (content := store.read_files(call.home, digest, [path]).get(path)) is None:
        raise SkillvisorError("not_found", f"The skill has no file {path!r}.", "Its details list them all.")
    return content


def require_reviewer(call: Call) -> None:
    if not call.may("review"):
        raise Refusal("denied", "A reader sees only what was approved.", "Ask for the submitter or approver role.")
