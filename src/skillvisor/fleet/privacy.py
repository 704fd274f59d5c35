"""Erasing a person's data, and reading traces, which takes a permit of its own."""

from typing import NamedTuple

from skillvisor.audit import retention, traces
from skillvisor.audit.settings import LogSettings
from skillvisor.audit.traces import Trace
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.fleet import nodes
from skillvisor.policy.engine import Entity, Request
from skillvisor.policy.skills import person as as_principal


class Erased(NamedTuple):
    records: int
    traces: int
    nodes: int
    notes: list[str]


def erase(workspace: Workspace, person: str) -> Erased:
    """Erase the records that name a person or one of their machines, their traces, and those machines' names."""
    home, person = workspace.home, person.strip()
    if not person:
        raise UsageError("usage", "There is no name to erase.", "Give it as `skillvisor log --json` shows it.")
    theirs = [node.id for node in nodes.list_nodes(home) if node.person.lower() == person.lower()]
    numbers = sorted({seq for name in (person, *theirs) for seq in retention.naming(home, name)})
    records, traced = retention.erase(home, numbers, "request"), traces.erase(home, person)
    with home.db.transaction():
        home.db.query_each("UPDATE nodes SET name = 'erased', person = '' WHERE id = ?", [(one,) for one in theirs])
        home.db.query("DELETE FROM invitations WHERE LOWER(person) = LOWER(?)", person)
        if workspace.actor.lower() != person.lower():
            workspace.record("privacy.erased", "", records=records, traces=traced, nodes=len(theirs))
    home.db.compact()
    notes = ["Exports, backups and collectors keep their own copies, and so does each node's own log."]
    if home.db.query("SELECT 1 FROM people WHERE LOWER(name) = LOWER(?)", person):
        notes.append("Their account is still there; `skillvisor access` manages it.")
    return Erased(records, traced, len(theirs), [*notes, "Signed statements keep the names that were signed."])


def read_traces(workspace: Workspace, session: str = "") -> list[Trace]:
    resource = Entity("Traces", session, {"session": session})
    decision = workspace.policy.decide(Request("privacy", as_principal(workspace.actor), "readTraces", resource, {}))
    workspace.record("traces.read" if decision.allowed else "traces.denied", "", decision_id=decision.id)
    if not decision.allowed:
        permit = f'permit (principal == Person::"{workspace.actor}", action == Action::"readTraces", resource);'
        raise Refusal("denied", decision.reason, f"The policy's owner can add: {permit}")
    traces.expire(workspace.home, workspace.config.section("log", LogSettings))
    return traces.read(workspace.home, session)
