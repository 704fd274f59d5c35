"""Artifacts: from a proposal to publication. A submitter writes and reviews, and an approver decides."""

import re
from typing import Annotated, NamedTuple

import msgspec
from starlette.responses import JSONResponse, Response

from skillvisor.assurance import archive, deciding, dossier, drafts, graph, judging, publishing, summary, writing
from skillvisor.assurance.actors import Who
from skillvisor.assurance.briefing import Briefing
from skillvisor.assurance.ledger import Ledger, Objection
from skillvisor.assurance.steps import Answered
from skillvisor.assurance.summary import Artifact
from skillvisor.server.inputs import Text, Texts
from skillvisor.server.routing import Call, Router

router = Router()
_BODY_BYTES = 16 * 1024 * 1024


class Listing(msgspec.Struct):
    status: Text = ""


class Named(msgspec.Struct):
    id: Text


class Proposal(msgspec.Struct, forbid_unknown_fields=True):
    name: Text
    text: str
    ledger: Ledger | None = None
    data_class: Text = ""
    agent: Text = ""


class Repair(Named, forbid_unknown_fields=True):
    text: str
    ledger: Ledger | None = None
    agent: Text = ""


class Reviewing(Named, forbid_unknown_fields=True):
    objections: Annotated[list[Objection], msgspec.Meta(max_length=10_000)] = []
    note: Text = ""
    agent: Text = ""


class Reasoned(Named, forbid_unknown_fields=True):
    reason: Text


class Resolving(Reasoned, forbid_unknown_fields=True):
    findings: Texts


class Approving(Named, forbid_unknown_fields=True):
    shown: Text
    note: Text = ""


class Publishing(Named, forbid_unknown_fields=True):
    to: Text = ""


class Artifacts(NamedTuple):
    artifacts: list[archive.Entry]


def who(call: Call, agent: str = "") -> Who:
    """A service is one agent, whatever it calls itself."""
    if call.caller.kind == "person":
        return Who(agent)
    return Who(re.sub(r"[^\w.-]+", "-", call.caller.name)[-64:] or "service")


@router.get("/v1/artifacts", "review")
def list_artifacts(call: Call, given: Listing) -> Artifacts:
    """The newest artifacts, as each stood after its last step."""
    return Artifacts(archive.entries(call.home, given.status))


@router.post("/v1/artifacts", "submit", body_bytes=_BODY_BYTES, cost=10)
def propose(call: Call, given: Proposal) -> Artifact:
    """Hand in a text. Each source of its ledger comes with its `text`."""
    draft = drafts.from_bytes(call.workspace, given.name, given.text.encode(), given.ledger)
    return writing.propose(call.workspace, draft, who(call, given.agent), data_class=given.data_class)


@router.get("/v1/artifacts/{id}", "review")
def show(call: Call, given: Named) -> Artifact:
    """Where an artifact stands, and what blocks it now."""
    return summary.show(call.workspace, given.id)


@router.get("/v1/artifacts/{id}/dossier", "review", cost=10)
def show_dossier(call: Call, given: Named) -> dossier.Dossier:
    """Its evidence graph, every step, and what the approver was shown."""
    return dossier.dossier(call.workspace, given.id)


@router.get("/v1/artifacts/{id}/prov", "review", cost=10)
def show_prov(call: Call, given: Named) -> Response:
    """Its evidence graph as W3C PROV-JSON."""
    return JSONResponse(graph.prov(call.workspace, given.id))


@router.get("/v1/artifacts/{id}/briefing", "approve", cost=10)
def brief(call: Call, given: Named) -> Briefing:
    """What to show the approver. Its digest is the `shown` of the approval."""
    return deciding.brief(call.workspace, given.id, who(call))


@router.post("/v1/artifacts/{id}/review", "submit", cost=10)
def review(call: Call, given: Reviewing) -> Artifact:
    """Review it. With open findings it stays proposed, and `error` says why."""
    return judging.review(call.workspace, given.id, who(call, given.agent), given.objections, given.note)


@router.post("/v1/artifacts/{id}/repair", "submit", body_bytes=_BODY_BYTES, cost=10)
def repair(call: Call, given: Repair) -> Artifact:
    """Hand in a version that differs only where this one failed."""
    name = archive.load(call.home, given.id).proposal.name
    draft = drafts.from_bytes(call.workspace, name, given.text.encode(), given.ledger)
    return writing.repair(call.workspace, given.id, draft, who(call, given.agent))


@router.post("/v1/artifacts/{id}/assure", "review", cost=10)
def assure(call: Call, given: Named) -> Artifact:
    """Run the independent checks, and ask the gate."""
    return judging.assure(call.workspace, given.id, who(call))


@router.post("/v1/artifacts/{id}/resolve", "approve")
def resolve(call: Call, given: Resolving) -> Artifact:
    """Settle contradictions, or overrule objections and guesses."""
    return deciding.resolve(call.workspace, given.id, given.findings, given.reason, who(call))


@router.post("/v1/artifacts/{id}/approve", "approve", cost=10)
def approve(call: Call, given: Approving) -> Artifact:
    """Approve what the briefing showed."""
    answered: Answered = "console" if call.caller.browser else "http"
    return deciding.approve(call.workspace, given.id, given.shown, answered, who(call), given.note)


@router.post("/v1/artifacts/{id}/reject", "approve")
def reject(call: Call, given: Reasoned) -> Artifact:
    """Send it back to its writer."""
    return deciding.reject(call.workspace, given.id, given.reason, who(call))


@router.post("/v1/artifacts/{id}/publish", "approve", cost=10)
def publish(call: Call, given: Publishing) -> Artifact:
    """Ask the gate again, and publish it to a configured destination."""
    return publishing.publish(call.workspace, given.id, given.to, "", who(call))


@router.post("/v1/artifacts/{id}/endorse", "administer")
def endorse(call: Call, given: Reasoned) -> Artifact:
    """Make a published artifact authoritative."""
    return deciding.endorse(call.workspace, given.id, given.reason, who(call))
