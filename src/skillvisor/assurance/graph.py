"""The evidence graph: each claim with its status, down to the snapshot, tool call, model and skills behind it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from skillvisor.assurance import archive, steps
from skillvisor.assurance.case import Case, Material
from skillvisor.assurance.checks import claims
from skillvisor.assurance.findings import Finding
from skillvisor.assurance.history import History
from skillvisor.assurance.ledger import Citation, Claim
from skillvisor.assurance.steps import Actor, Run
from skillvisor.delivery.workspace import Workspace


class SourceNode(NamedTuple):
    """The fields from `read_by` on are empty where the log shows no tool returning these bytes."""

    id: str
    digest: str
    title: str
    url: str
    path: str
    read_by: str = ""
    tool: str = ""
    decision_id: str = ""
    model_id: str = ""
    skill_digests: Sequence[str] = ()


class ClaimNode(NamedTuple):
    id: str
    kind: str
    # supported, inferred, instruction, accepted (by an approver), disputed or unsupported.
    status: str
    core: bool
    text: str
    evidence: tuple[Citation, ...]
    follows_from: tuple[str, ...]
    contradicts: tuple[str, ...]
    findings: list[Finding]


class Graph(NamedTuple):
    id: str
    name: str
    claims: list[ClaimNode]
    sources: list[SourceNode]
    runs: list[Run]


def graph(workspace: Workspace, artifact: str) -> Graph:
    return of_case(Case(workspace, archive.load(workspace.home, artifact)))


def of_case(case: Case) -> Graph:
    history = case.history
    against: dict[str, list[Finding]] = defaultdict(list, claims.examine(case)[0])
    for one in dict.fromkeys((*history.objections.values(), *claims.contradictions(case))):
        for name in {one.claim, one.against}:
            against[name].append(one)
    nodes = [_claim(history, claim, against[claim.id]) for claim in case.ledger.claims]
    return Graph(history.id, case.name, nodes, list(map(_source, case.sources.values())), history.runs)


def prov(workspace: Workspace, artifact: str) -> dict[str, Any]:
    """The graph and the steps as W3C PROV-JSON."""
    history = archive.load(workspace.home, artifact)
    found, document = of_case(Case(workspace, history)), _Document()
    subject = document.add("entity", f"artifact/{found.id}", "Artifact", name=found.name, status=history.status)
    if history.proposal.parent not in ("", history.id):
        parent = document.add("entity", f"artifact/{history.proposal.parent}", "Artifact")
        document.derive(subject, parent, "Revision")
    calls = {}
    for number, run in enumerate(history.runs, start=1):
        activity = document.add("activity", f"run/{found.id}/{number}", run.role.title(), model=run.contract.model_id)
        document.associate(activity, run.actor)
        for skill in run.skills:
            plan = document.add("entity", f"skill/{skill.digest}", "prov:Plan", name=skill.id)
            document.relate("wasAssociatedWith", activity=activity, agent=document.agent(run.actor), plan=plan)
        for action in run.contract.tool_actions:
            about = {"tool": action.tool, "resource": action.resource, "outcome": action.outcome}
            calls[action.decision_id] = document.add("activity", f"call/{action.decision_id}", "ToolCall", **about)
            document.relate("wasInformedBy", informed=activity, informant=calls[action.decision_id])
        if run.role == "writer":
            document.relate("wasAttributedTo", entity=subject, agent=document.agent(run.actor))
        document.relate("wasGeneratedBy" if run.role == "writer" else "used", entity=subject, activity=activity)
    _add_claims(document, found, subject, calls)
    for step in history.steps:
        kind = steps.name_of(type(step.body)).title()
        activity = document.add("activity", f"step/{found.id}/{step.number}", kind, decision=step.decision_id)
        document.records["activity"][activity]["prov:endTime"] = step.at
        document.associate(activity, step.actor)
        document.relate("used", activity=activity, entity=subject)
    return {"prefix": {"sv": "urn:skillvisor:"}, **document.records}


def _add_claims(document: "_Document", found: Graph, subject: str, calls: dict[str, str]) -> None:
    sources = {}
    for source in found.sources:
        sources[source.id] = document.add(
            "entity", f"snapshot/{source.digest}", "Snapshot", name=source.id, url=source.url
        )
        if source.decision_id:
            document.relate("used", activity=calls[source.decision_id], entity=sources[source.id])
    names = {
        claim.id: document.add(
            "entity", f"claim/{found.id}/{claim.id}", "Claim", text=claim.text, kind=claim.kind, status=claim.status
        )
        for claim in found.claims
    }
    for claim in found.claims:
        document.derive(subject, names[claim.id])
        # A quotation that the snapshot lacks was not derived from it.
        for citation in claim.evidence if claim.status != "unsupported" else ():
            if citation.source in sources:
                document.derive(names[claim.id], sources[citation.source], "Quotation")
        for premise in claim.follows_from:
            document.derive(names[claim.id], names[premise])
        if claim.contradicts:
            document.records["entity"][names[claim.id]]["sv:contradicts"] = [
                _qualified(names[one]) for one in claim.contradicts
            ]


class _Document:
    def __init__(self) -> None:
        self.records: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)

    def add(self, section: str, name: str, kind: str, /, **attributes: str) -> str:
        identifier = "sv:" + quote(name.replace("sha256:", ""), safe="/")
        given = {f"sv:{key}": value for key, value in attributes.items() if value}
        self.records[section][identifier] = {"prov:type": _qualified(kind if ":" in kind else f"sv:{kind}"), **given}
        return identifier

    def agent(self, actor: Actor) -> str:
        return self.add("agent", f"agent/{actor.id}", "prov:Person" if actor.kind == "person" else "prov:SoftwareAgent")

    def associate(self, activity: str, actor: Actor) -> None:
        self.relate("wasAssociatedWith", activity=activity, agent=self.agent(actor))
        if actor.kind != "person":
            owner = self.agent(Actor(actor.owner, "person", actor.owner))
            self.relate("actedOnBehalfOf", delegate=self.agent(actor), responsible=owner, activity=activity)

    def derive(self, generated: str, used: str, kind: str = "") -> None:
        typed = {"type": _qualified(f"prov:{kind}")} if kind else {}
        self.relate("wasDerivedFrom", generatedEntity=generated, usedEntity=used, **typed)

    def relate(self, relation: str, **ends: Any) -> None:
        section = self.records[relation]
        section[f"_:{relation}{len(section) + 1}"] = {f"prov:{role}": end for role, end in ends.items()}


def _qualified(name: str) -> dict[str, str]:
    return {"$": name, "type": "xsd:QName"}


def _claim(history: History, claim: Claim, findings: list[Finding]) -> ClaimNode:
    conditions = {one.condition for one in history.still_open(findings)}
    sound = {claims.INFERENCE: "inferred", claims.INSTRUCTION: "instruction"}.get(claim.kind, "supported")
    status = (
        "unsupported"
        if "unsupported_claim" in conditions
        else "disputed"
        if conditions
        else "accepted"
        if findings
        else sound
    )
    links = claim.evidence, claim.follows_from, claim.contradicts
    return ClaimNode(claim.id, claim.kind, status, claim.core, claim.text, *links, findings)


def _source(source: Material) -> SourceNode:
    snapshot, run, action = source.snapshot, source.run, source.action
    node = SourceNode(snapshot.id, snapshot.digest, snapshot.title, snapshot.url, snapshot.path)
    if not (run and action):
        return node
    return SourceNode(
        *node[:5], action.workload, action.tool, action.decision_id, run.contract.model_id, run.contract.skill_digests
    )
