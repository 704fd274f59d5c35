"""The decision point. `judge` is a pure function; `authorise` gives it the state and records what it said.

The order is: the workload and its skills still stand, the action is inside the rights, the task is inside its rate
and quota, Cedar allows it, and a person approved it if that is needed.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from skillvisor.audit.log import Event, append
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.policy.engine import Policy, Request
from skillvisor.runtime import approvals, holdings, workloads
from skillvisor.runtime.actions import Action
from skillvisor.runtime.holdings import InForce
from skillvisor.runtime.workloads import Held, Standing, Workload
from skillvisor.state.home import Home

APPROVAL_REQUIRED = "approval_required"
_SAVE_COUNTS = (
    "INSERT INTO action_counts VALUES (?, ?, ?, ?) ON CONFLICT (task)"
    " DO UPDATE SET total = excluded.total, minute = excluded.minute, in_minute = excluded.in_minute"
)


class Situation(NamedTuple):
    skills: Sequence[InForce] = ()
    approved: bool = False
    # Both include the call that is being judged.
    calls_this_minute: int = 1
    calls: int = 1


class Verdict(NamedTuple):
    id: str
    allowed: bool
    # The @id of each Cedar policy that decided it, or the built-in rule, such as `builtin:rights`.
    policies: tuple[str, ...]
    reason: str
    # Empty if allowed: denied, approval_required, limit_exceeded, or why a skill or the workload no longer stands.
    code: str = ""
    fix: str = ""
    # The request that waits for a person, or the approval that was used up.
    approval_id: str = ""

    def refusal(self) -> Refusal:
        return Refusal(self.code, f"{self.reason} (decision {self.id})", self.fix)

    def require(self) -> "Verdict":
        if not self.allowed:
            raise self.refusal()
        return self


def authorise(workspace: Workspace, workload_id: str, action: Action) -> Verdict:
    """Decide, count the call, use up or ask for a person's approval, and record all of that."""
    with batch(workspace.home) as decisions:
        return decisions.authorise(workspace, workload_id, action)


@contextmanager
def batch(home: Home) -> Iterator["Batch"]:
    """Several decisions in one transaction and one write to the log. Act on none before the block has ended."""
    with home.db.transaction():
        decisions = Batch()
        yield decisions
        for account, counts in decisions.counts.items():
            home.db.query(_SAVE_COUNTS, account, *counts)
        append(home, *decisions.events)


class _Counts(NamedTuple):
    total: int = 0
    minute: int = 0
    in_minute: int = 0


class Batch:
    """What it reads once cannot change under it, because it is the only writer."""

    def __init__(self) -> None:
        # A caller may add events of its own.
        self.events: list[Event] = []
        self.counts: dict[str, _Counts] = {}
        self._standings: dict[str, Standing] = {}
        self._skills: dict[tuple[object, ...], list[InForce]] = {}

    def authorise(self, workspace: Workspace, workload_id: str, action: Action) -> Verdict:
        """Raises, having changed nothing, only if the workload is unknown or the action is malformed."""
        home = workspace.home
        standing = self.standing(home, workload_id)
        workload, held = standing.workload, standing.skills
        try:
            workloads.check_active(home, standing)
            if (key := (workspace.actor, workspace.project, held)) not in self._skills:
                self._skills[key] = holdings.in_force(workspace, held)
        except Refusal as refusal:
            verdict = _refused("standing", refusal.message, refusal.fix, refusal.code)
            self.events += _records(workspace, workload, held, action, None, verdict)
            return verdict
        # Workers keep the owner and the task of whoever started them, so delegating buys no more calls.
        account = f"{workload.owner}\n{workload.task_id}"
        counts = self._with_one_more(home, account)
        situation = Situation(self._skills[key], False, counts.in_minute, counts.total)
        verdict = judge(workspace.policy, workload, action, situation)
        if verdict.code == APPROVAL_REQUIRED:
            situation, verdict = _with_approval(workspace, workload, action, situation, verdict)
        if verdict.allowed:
            self.counts[account] = counts
        self.events += _records(workspace, workload, held, action, situation, verdict)
        return verdict

    def standing(self, home: Home, workload_id: str) -> Standing:
        if workload_id not in self._standings:
            self._standings[workload_id] = workloads.find(home, workload_id)
        return self._standings[workload_id]

    def _with_one_more(self, home: Home, account: str) -> _Counts:
        if (counts := self.counts.get(account)) is None:
            rows = home.db.query("SELECT total, minute, in_minute FROM action_counts WHERE task = ?", account)
            counts = _Counts(*rows[0]) if rows else _Counts()
        # A replica whose clock is behind must not start the minute again.
        minute = max(counts.minute, int(home.clock() // 60))
        return _Counts(counts.total + 1, minute, (counts.in_minute if minute == counts.minute else 0) + 1)


def judge(policy: Policy, workload: Workload, action: Action, situation: Situation) -> Verdict:
    if action.objection:
        return _refused("guard", action.objection, "No grant allows that; do it yourself if it is wanted.")
    rights = holdings.effective(workload.rights, situation.skills)
    for need in action.needs:
        if limit := rights.lacking(need):
            is_skills = limit.source == holdings.SKILLS_LIMIT
            fix = f"approve the skill with `--allow {need}`" if is_skills else "start a workload that is granted it"
            return _refused("rights", f"{need} is outside {limit.source}.", f"If it is needed, {fix}.")
    if action.effect not in rights.effects:
        reason = f"This workload may not {action.effect}: it holds {', '.join(rights.effects) or 'no side effect'}."
        return _refused("effects", reason, f'If it should, add "{action.effect}" to the `effects` of its grant.')
    if situation.calls > workload.calls:
        reason = f"The task has used its {workload.calls:,} calls."
        return _refused("quota", reason, "Raise `calls` in its grant.", "limit_exceeded")
    if situation.calls_this_minute > workload.calls_per_minute:
        reason = f"The task has used its {workload.calls_per_minute:,} calls for this minute."
        return _refused("rate", reason, "Wait, or raise `calls_per_minute` in its grant.", "limit_exceeded")
    request = Request("actions", workload.entity(), "useTool", action.entity(), context(action, situation))
    verdict = ask_cedar(policy, request)
    if verdict.allowed and action.effect in rights.ask and not situation.approved:
        return _refused("ask", f"A person must approve each {action.effect} of this task.", "", APPROVAL_REQUIRED)
    return verdict


def ask_cedar(policy: Policy, request: Request) -> Verdict:
    """What policy says, telling a refusal that a person's approval would lift from one that nothing lifts."""
    decision = policy.decide(request)
    if decision.allowed:
        return Verdict(decision.id, True, decision.policies, f"Permitted by {', '.join(decision.policies)}.")
    code = "denied"
    if request.context.get("approved") is False:
        approved = policy.decide(request._replace(context={**request.context, "approved": True}))
        code, decision = (APPROVAL_REQUIRED, decision) if approved.allowed else (code, approved)
    return Verdict(decision.id, False, decision.policies, decision.reason, code, decision.fix)


def context(action: Action, situation: Situation) -> dict[str, Any]:
    return {
        "tool": action.tool,
        "operation": action.operation,
        "path": action.path,
        "effect": action.effect,
        "needs": action.needs,
        "skills": [skill.digest for skill in situation.skills],
        "skill_refs": [skill.id for skill in situation.skills],
        "tier": max((skill.tier for skill in situation.skills), default=0),
        "approved": situation.approved,
        "calls_this_minute": situation.calls_this_minute,
        "calls": situation.calls,
    }


def _with_approval(
    workspace: Workspace, workload: Workload, action: Action, situation: Situation, waiting: Verdict
) -> tuple[Situation, Verdict]:
    request = approvals.claim(workspace, workload, action, [skill.digest for skill in situation.skills])
    if request.state == approvals.USED:
        situation = situation._replace(approved=True)
        return situation, judge(workspace.policy, workload, action, situation)._replace(approval_id=request.id)
    if request.state == approvals.DENIED:
        denied = _refused("approval", f"{request.decided_by} denied this action.", "Do not propose it again.")
        return situation, denied._replace(approval_id=request.id)
    fix = f"A person can allow it once with `skillvisor actions approve {request.id}`. Then repeat the same call."
    return situation, waiting._replace(approval_id=request.id, fix=fix)


def _refused(rule: str, reason: str, fix: str, code: str = "denied") -> Verdict:
    return Verdict(os.urandom(12).hex(), False, (f"builtin:{rule}",), f"{reason} [builtin:{rule}]", code, fix)


def _records(
    workspace: Workspace,
    workload: Workload,
    held: Sequence[Held],
    action: Action,
    situation: Situation | None,
    verdict: Verdict,
) -> list[Event]:
    """Parameters and a URL's path may hold a prompt or a secret, so only names and a digest are recorded."""
    digest = held[0].digest if held else ""
    proposal = {
        "effect": action.effect,
        "resource_kind": action.kind,
        "resource": action.resource,
        "parameter_names": action.parameter_names(),
        "parameters_digest": action.parameters_digest(),
        "context": context(action, situation) | {"path": ""} if situation else None,
    }
    outcome: dict[str, Any] = {"tool": action.tool, "policies": verdict.policies, "approval_id": verdict.approval_id}
    if not verdict.allowed:
        outcome |= {"code": verdict.code, "reason": verdict.reason}
    kinds = (("action.proposed", proposal), ("action.authorised" if verdict.allowed else "action.denied", outcome))
    return [
        workloads.event(workspace, workload, kind, action.tool, digest, decision_id=verdict.id, **data)
        for kind, data in kinds
    ]
