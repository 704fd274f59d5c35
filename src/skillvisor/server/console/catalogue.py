"""The catalogue, and one skill with its provenance, history and files."""

import shlex
from typing import Literal

import msgspec
from starlette.responses import Response

from skillvisor.delivery import listing
from skillvisor.delivery.load import model_reference
from skillvisor.policy import capabilities
from skillvisor.registry import stops
from skillvisor.server import inventory, views
from skillvisor.server.api import catalogue as reading
from skillvisor.server.api import curation
from skillvisor.server.api.catalogue import Named, NamedFile, Offset, Paging, Query
from skillvisor.server.console import excerpts
from skillvisor.server.console.rendering import go, page, ref_of
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.trust.channels import CANDIDATE

router = Router(is_page=True)
_PAGE, _RESULTS = 50, 25
_FIRST_LINES, _LINES = 400, 5000


class Browsing(Paging):
    q: Text = ""
    limit: Literal[50] = 50


class Reading(NamedFile):
    offset: Offset = 0


class Stopping(msgspec.Struct):
    ref: Text
    how: Literal["quarantine", "revoke"]
    reason: Text


@router.get("/skills", "read", cost=5, menu="Catalogue")
def browse(call: Call, given: Browsing) -> Response:
    counts = inventory.count_by_channel(call.home)
    if given.q.strip():
        found = reading.search(call, Query(given.q, _RESULTS, call.may("review")))
        return page(
            call, "catalogue", given=given, counts=counts, skills=found.results, left_out=found.left_out, more=False
        )
    skills = reading.list_skills(call, Paging(given.channel, given.risk, given.offset, _PAGE + 1)).skills
    return page(
        call, "catalogue", given=given, counts=counts, skills=skills[:_PAGE], left_out=[], more=len(skills) > _PAGE
    )


@router.get("/skill", "read", cost=5)
def show(call: Call, given: Named) -> Response:
    version = reading.visible(call, given.ref)
    details = reading.details(call, Named(ref_of(version)))
    if details.skill.channel == CANDIDATE:
        return go("/review", ref=ref_of(version))
    stop = stops.find(call.home, version.id, version.digest)
    # A stopped skill's text stays with those who investigate it.
    text = reading.file_of(call, version.digest, SKILL_FILE) if call.may("review") or not stop else b""
    admitted = details.approval.capabilities if details.approval else ()
    return page(
        call,
        "skill",
        version=version,
        details=details,
        stop=stop,
        why=listing.why(call.workspace, ref_of(version)),
        abilities=[(one, capabilities.describe(one)) for one in admitted],
        history=[(one, listing.summarise(call.workspace, one).channel) for one in reading.history(call, version)],
        text=excerpts.stretch(text, 0, _FIRST_LINES),
        hub_id=views.hub_id(version),
        use=shlex.quote(model_reference(call.workspace, version)),
    )


@router.get("/skill/file", "read", cost=5)
def show_file(call: Call, given: Reading) -> Response:
    version = reading.visible(call, given.ref)
    if call.may("review"):
        content = reading.file_of(call, version.digest, given.path)
    else:
        content = bytes(reading.read_file(call, NamedFile(ref_of(version), given.path)).body)
    text = excerpts.stretch(content, given.offset, _LINES)
    return page(call, "file", version=version, path=given.path, size=len(content), text=text)


@router.post("/skill/stop", "stop")
def stop(call: Call, given: Stopping) -> Response:
    act = curation.revoke if given.how == "revoke" else curation.quarantine
    act(call, curation.Reasoned(given.ref, given.reason))
    return go("/skill", ref=given.ref)


@router.post("/skill/release", "approve")
def release(call: Call, given: Named) -> Response:
    curation.release(call, curation.Target(given.ref))
    return go("/skill", ref=given.ref)


@router.post("/skill/rollback", "approve", cost=10)
def roll_back(call: Call, given: Named) -> Response:
    if error := curation.roll_back(call, curation.Target(given.ref)).error:
        raise error
    return go("/skill", ref=given.ref)
