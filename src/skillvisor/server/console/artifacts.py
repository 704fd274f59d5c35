"""The artifacts, and for each its evidence, its history and the next decision."""

from typing import Literal

from starlette.responses import Response

from skillvisor.assurance import archive, briefing, deciding, dossier, settings, summary
from skillvisor.assurance.case import Case
from skillvisor.assurance.history import REVIEWED
from skillvisor.assurance.ledger import Objection
from skillvisor.errors import Refusal
from skillvisor.server.api import artifacts
from skillvisor.server.api.artifacts import Listing, Named
from skillvisor.server.console.rendering import go, page
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router

router = Router(is_page=True)
_MOST_ROWS = 500


class Remarking(Named):
    reason: Text = ""
    claim: Text = ""


class Deciding(Named):
    step: Literal["resolve", "approve", "reject", "publish"]
    reason: Text = ""
    # The finding to resolve, the digest of the briefing, or the destination.
    what: Text = ""


def _waiting(call: Call) -> int:
    return sum(one.assurance_state == summary.PASSED for one in archive.entries(call.home, REVIEWED))


@router.get("/artifacts", "review", menu="Artifacts", badge=_waiting)
def list_artifacts(call: Call, given: Listing) -> Response:
    return page(call, "artifacts", entries=archive.entries(call.home, given.status))


@router.get("/artifact", "review", cost=10)
def show(call: Call, given: Named) -> Response:
    workspace = call.workspace
    found, artifact = dossier.dossier(workspace, given.id), summary.show(workspace, given.id)
    shown = obstacle = None
    if (artifact.artifact_status, artifact.assurance_state) == (REVIEWED, summary.PASSED) and call.may("approve"):
        try:
            shown = deciding.brief(workspace, artifact.id, artifacts.who(call))
        except Refusal as refusal:
            obstacle = refusal
    return page(
        call,
        "artifact",
        artifact=artifact,
        dossier=found,
        shown=shown,
        obstacle=obstacle,
        text="\n".join(briefing.quoted_text(Case(workspace, archive.load(call.home, artifact.id)), bar="")),
        destinations=list(settings.destinations(settings.read(workspace.config))),
        most=_MOST_ROWS,
    )


@router.post("/artifact/review", "submit", cost=10)
def review(call: Call, given: Remarking) -> Response:
    objections = [Objection(given.reason, given.claim)] if given.reason.strip() else []
    return go("/artifact", id=artifacts.review(call, artifacts.Reviewing(given.id, objections)).id)


@router.post("/artifact/assure", "review", cost=10)
def assure(call: Call, given: Named) -> Response:
    return go("/artifact", id=artifacts.assure(call, given).id)


@router.post("/artifact/decide", "approve", cost=10)
def decide(call: Call, given: Deciding) -> Response:
    match given.step:
        case "resolve":
            done = artifacts.resolve(call, artifacts.Resolving(given.id, given.reason, [given.what]))
        case "approve":
            done = artifacts.approve(call, artifacts.Approving(given.id, given.what, given.reason))
        case "reject":
            done = artifacts.reject(call, artifacts.Reasoned(given.id, given.reason))
        case "publish":
            done = artifacts.publish(call, artifacts.Publishing(given.id, given.what))
    return go("/artifact", id=done.id)


@router.post("/artifact/endorse", "administer")
def endorse(call: Call, given: Remarking) -> Response:
    return go("/artifact", id=artifacts.endorse(call, artifacts.Reasoned(given.id, given.reason)).id)
