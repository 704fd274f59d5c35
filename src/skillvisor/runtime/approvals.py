"""A person's approval of one action: for exactly these parameters, once, and for a short time.

pending -> approved -> used, or pending -> denied. Whatever is still open when its time is up has expired.
"""

import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from skillvisor.audit.log import append
from skillvisor.clock import timestamp
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.policy.engine import Request
from skillvisor.policy.skills import person
from skillvisor.runtime import settings, workloads
from skillvisor.runtime.actions import Action, digest_of
from skillvisor.runtime.workloads import Workload
from skillvisor.state.home import Home

PENDING, APPROVED, DENIED, USED, EXPIRED = "pending", "approved", "denied", "used", "expired"
# More than this from one workload would bury the request that matters.
_MOST_PENDING = 20


class ActionRequest(NamedTuple):
    """`parameters` are a model's words. They are erased once the request has been decided."""

    id: str
    state: str
    workload: str
    task: str
    tool: str
    effect: str
    resource: str
    parameters: dict[str, Any]
    fingerprint: str
    requested_at: str
    expires_at: str
    decided_by: str


def pending(home: Home) -> list[ActionRequest]:
    _lapse(home)
    return _select(home, "state = ? ORDER BY requested_at, id", PENDING)


def get(home: Home, request_id: str) -> ActionRequest:
    _lapse(home)
    if not (found := _select(home, "id = ?", request_id)):
        raise UsageError("not_found", f"No action {request_id[:64]!r} was proposed.", "See `skillvisor actions list`.")
    return found[0]


def approve(workspace: Workspace, request_id: str) -> ActionRequest:
    """Allow the action once, in the name of the workspace's actor."""
    return _decide(workspace, request_id, APPROVED)


def deny(workspace: Workspace, request_id: str) -> ActionRequest:
    return _decide(workspace, request_id, DENIED)


def claim(workspace: Workspace, workload: Workload, action: Action, digests: Sequence[str]) -> ActionRequest:
    """Use up the approval of this very action if there is one; otherwise make sure that it is asked for."""
    home = workspace.home
    fingerprint = digest_of([workload.id, sorted(digests), *action])
    with home.db.transaction():
        _lapse(home)
        condition = "workload = ? AND fingerprint = ? AND expires_at > ? AND state <> ?"
        for found in _select(home, condition, workload.id, fingerprint, home.now(), USED):
            if found.state != APPROVED:
                return found
            home.db.query("UPDATE action_approvals SET state = ? WHERE id = ?", USED, found.id)
            return found._replace(state=USED)
        waiting = _select(home, "workload = ? AND state = ?", workload.id, PENDING)
        request = ActionRequest(
            id=os.urandom(6).hex(),
            state=PENDING,
            workload=workload.id,
            task=workload.task_id,
            tool=action.tool,
            effect=action.effect,
            resource=action.resource,
            parameters=dict(action.parameters),
            fingerprint=fingerprint,
            requested_at=home.now(),
            expires_at=timestamp(home.clock() + settings.read(workspace.config).approval_seconds),
            decided_by="",
        )
        if len(waiting) >= _MOST_PENDING:
            return request._replace(id="", state=DENIED, decided_by=f"The limit of {_MOST_PENDING} open requests")
        row = [json.dumps(value) if isinstance(value, dict) else value for value in request]
        home.db.query(f"INSERT INTO action_approvals VALUES ({', '.join('?' * len(row))})", *row)
    return request


def _decide(workspace: Workspace, request_id: str, state: str) -> ActionRequest:
    home = workspace.home
    with home.db.transaction():
        request = get(home, request_id)
        if request.state not in ((PENDING, APPROVED) if state == DENIED else (PENDING,)):
            code = "expired" if request.state == EXPIRED else "denied"
            raise Refusal(code, f"The action {request.id} is already {request.state}.", "Have it proposed again.")
        workload = workloads.current(home, request.workload).workload
        _check_is_a_person(workspace, workload)
        facts = {"tool": request.tool, "effect": request.effect}
        if state == APPROVED:
            question = Request("actions", person(workspace.actor), "approveAction", workload.entity(), facts)
            facts["decision_id"] = workspace.policy.require(question).id
        sql = "UPDATE action_approvals SET state = ?, decided_by = ?, parameters = '{}' WHERE id = ?"
        home.db.query(sql, state, workspace.actor, request.id)
        kind = "approval.given" if state == APPROVED else "approval.refused"
        append(home, workloads.event(workspace, workload, kind, request.id, fingerprint=request.fingerprint, **facts))
    return request._replace(state=state, decided_by=workspace.actor)


def _check_is_a_person(workspace: Workspace, asker: Workload) -> None:
    is_a_workload = workspace.actor.startswith(workloads.PREFIX) or os.environ.get(workloads.VARIABLE)
    if workspace.from_model or is_a_workload or workspace.actor == asker.subject:
        raise Refusal("denied", "No workload or model decides on an action.", "Have a person do it at their terminal.")


def _lapse(home: Home) -> None:
    where = "WHERE state IN (?, ?) AND expires_at <= ?"
    values = (PENDING, APPROVED, home.now())
    # Looking first spares whoever polls a write.
    if home.db.query(f"SELECT 1 FROM action_approvals {where} LIMIT 1", *values):
        with home.db.transaction():
            home.db.query(f"UPDATE action_approvals SET state = ?, parameters = '{{}}' {where}", EXPIRED, *values)


def _select(home: Home, condition: str, *values: str) -> list[ActionRequest]:
    rows = map(ActionRequest._make, home.db.query(f"SELECT * FROM action_approvals WHERE {condition}", *values))
    return [row._replace(parameters=json.loads(str(row.parameters))) for row in rows]
