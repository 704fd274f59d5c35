"""How an artifact came about, from its first version to the last decision, rebuilt from the signed steps."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from skillvisor.assurance import archive, briefing, graph, steps, summary
from skillvisor.assurance.case import Case
from skillvisor.assurance.findings import Check, Finding
from skillvisor.assurance.graph import Graph
from skillvisor.assurance.history import History
from skillvisor.assurance.steps import Step
from skillvisor.delivery.workspace import Workspace
from skillvisor.runtime.contract import OutputContract


class Event(NamedTuple):
    """`details` says in words what `step` holds as it was signed."""

    artifact: str
    what: str
    by: str
    at: str
    details: list[str]
    step: dict[str, Any]


class Decision(NamedTuple):
    approver: str
    at: str
    answered: str
    note: str
    shown_digest: str
    shown: str


class Dossier(NamedTuple):
    id: str
    name: str
    artifact_status: str
    assurance_state: str
    contract: OutputContract
    # What would block it today.
    findings: Sequence[Finding]
    graph: Graph
    events: list[Event]
    decision: Decision | None


def dossier(workspace: Workspace, artifact: str) -> Dossier:
    history = archive.load(workspace.home, artifact)
    found, now = graph.of_case(Case(workspace, history)), summary.summarise(workspace, history)
    events = [_event(version.id, step) for version in _versions(workspace, history) for step in version.steps]
    decision = None
    if (step := history.approval) and isinstance(body := step.body, steps.Approved):
        shown = archive.read_blob(workspace.home, body.shown).decode()
        decision = Decision(step.actor.id, step.at, body.answered, body.note, body.shown, shown)
    state = now.artifact_status, now.assurance_state, summary.joint_contract(history), now.findings
    return Dossier(history.id, now.name, *state, found, sorted(events, key=lambda event: event.at), decision)


def _versions(workspace: Workspace, history: History) -> list[History]:
    """The oldest first."""
    found, waiting = {history.id: history}, [history]
    while waiting:
        for step in waiting.pop().steps:
            if isinstance(step.body, steps.Proposed) and step.body.parent not in ("", *found):
                found[step.body.parent] = archive.load(workspace.home, step.body.parent)
                waiting.append(found[step.body.parent])
    return list(reversed(found.values()))


def _event(artifact: str, step: Step) -> Event:
    details = [line for line in _details(step.body) if line]
    return Event(artifact, steps.name_of(type(step.body)), step.actor.id, step.at, details, msgspec.to_builtins(step))


def _details(body: steps.Body) -> list[str]:
    match body:
        case steps.Proposed():
            writers = [briefing.describe(run) for run in body.runs if run.role == "writer"]
            return [f"repair {body.repairs}" * bool(body.repairs), *writers, *_results(body.rechecked)]
        case steps.Reviewed():
            return [
                briefing.describe(body.run),
                *(one.message for one in body.objections),
                *_results([body.claims]),
                body.note,
            ]
        case steps.Assured():
            return list(_results(body.checks))
        case steps.Resolved():
            return [*(one.message for one in body.findings), f"because: {body.reason}"]
        case steps.Approved():
            return [f"answered: {body.answered}", body.note]
        case steps.Rejected():
            return [body.objection.message]
        case steps.Replaced():
            return [f"by {body.by}"]
        case steps.Published():
            return [body.location]
        case steps.Endorsed():
            return [body.reason]


def _results(checks: list[Check]) -> Iterator[str]:
    yield from (f"{check.name}: {one.message}" for check in checks for one in check.findings)
    if passed := [check.name for check in checks if not check.findings]:
        yield f"passed: {', '.join(passed)}"
