"""`policy explain`: recorded decisions, asked again of another policy."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from skillvisor.audit import reading
from skillvisor.audit.chain import Record
from skillvisor.delivery import review, terms
from skillvisor.delivery.clearance import signed_approval
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.policy import skills
from skillvisor.policy.engine import Entity, Policy, Request
from skillvisor.registry import catalogue
from skillvisor.runtime import decisions, policy_reading, workloads
from skillvisor.runtime.policy_cases import outcome_of

_EVENTS = (
    "action.proposed",
    "action.authorised",
    "action.denied",
    "skill.loaded",
    "skill.admitted",
    "skill.failed",
    "run.authorised",
    "run.failed",
)
_RUN_CONTEXT = ("program", "script", "hosts", "writes", "credentials", "widened")
# These come after Cedar has permitted the call. The other built-in rules come before it, and no policy changes them.
_AFTER_CEDAR = ("builtin:ask", "builtin:approval")


class Replayed(NamedTuple):
    decision_id: str
    time: str
    action: str
    subject: str
    # allow, deny or ask. `after` is `unknown` where the answer depends on something that the log does not hold.
    before: str
    policies_before: tuple[str, ...]
    reason_before: str
    after: str
    policies: tuple[str, ...]
    reason: str


class Explained(NamedTuple):
    replayed: int
    changed: list[Replayed]
    unknown: list[Replayed]


def explain_change(workspace: Workspace, draft: Policy, since: str = "") -> Explained:
    count, changed, unknown = 0, [], []
    for one in _Replayer(workspace, draft).replay(since):
        count += 1
        if one.after == "unknown":
            unknown.append(one)
        elif one.after != one.before:
            changed.append(one)
    return Explained(count, changed, unknown)


def explain_decision(workspace: Workspace, draft: Policy, decision_id: str) -> Replayed:
    for found in _Replayer(workspace, draft).replay("", decision_id.strip()):
        return found
    fix = "Give the whole id, as a refusal or `skillvisor log --json` shows it."
    raise UsageError("not_found", f"The log has no decision {decision_id[:64]!r} on a load, run or tool call.", fix)


class _Replayer:
    def __init__(self, workspace: Workspace, draft: Policy) -> None:
        self._workspace, self._draft = workspace, draft
        self._principal = lru_cache(1024)(lambda one: workloads.find(workspace.home, one).workload.entity())
        self._skill = lru_cache(1024)(self._find_skill)

    def replay(self, since: str, only: str = "") -> Iterator[Replayed]:
        proposal: dict[str, Any] = {}
        for record in reading.records(self._workspace.home, reading.Filter(_EVENTS, (), since)):
            if only not in record.content:
                continue
            content = json.loads(record.content)
            data = content["data"]
            if "decision_id" not in data or only not in ("", data["decision_id"]):
                continue
            if record.type == "action.proposed":
                proposal = data
            elif record.type.startswith("action."):
                yield self._tool_call(record, content["subject"], proposal, data)
            elif "action" in data or not record.type.endswith(".failed"):
                yield self._about_skill(record, content["subject"], data)

    def _tool_call(self, record: Record, tool: str, proposal: dict[str, Any], data: dict[str, Any]) -> Replayed:
        before = {"": "allow", decisions.APPROVAL_REQUIRED: "ask"}.get(data.get("code", ""), "deny")
        was = _as_it_was(record, data, "useTool", f"{tool} {proposal['resource']}", before)
        builtin = next((name for name in was.policies if name.startswith("builtin:")), "")
        if builtin and builtin not in _AFTER_CEDAR:
            return was
        unknown = frozenset(
            [*proposal["parameter_names"], *[policy_reading.PATH] * (proposal["resource_kind"] == "host")]
        )
        draft, unseen = policy_reading.without(self._draft, unknown)
        target = Entity(
            "Target", proposal["resource"], {"kind": proposal["resource_kind"], "name": proposal["resource"]}
        )
        request = Request("actions", self._principal(data["workload"]), "useTool", target, proposal["context"])
        now = _answered(was, draft, request)
        if now.after == "deny" or (builtin and not unseen):
            return now if now.after == "deny" else was
        # A rule that is in force unchanged says again what it said, or did not say, at the time.
        same = unseen & policy_reading.without(self._workspace.policy, unknown)[1]
        if any(rule.id in was.policies for rule in same) and before != "allow" and unseen == same:
            return was
        if unseen == same:
            return was if builtin else now
        names = tuple(sorted(rule.id for rule in unseen - same))
        return was._replace(after="unknown", policies=names, reason=f"{', '.join(names)} reads what is not logged.")

    def _about_skill(self, record: Record, subject: str, data: dict[str, Any]) -> Replayed:
        action = data.get("action") or ("admit" if record.type == "skill.admitted" else "load")
        action = "loadUntrusted" if data.get("channel") == "upstream" else action
        was = _as_it_was(record, data, action, subject, "deny" if record.type.endswith(".failed") else "allow")
        program = subject.removeprefix("agent:")
        found = (
            self._skill(subject, record.digest)
            if record.digest
            else (Entity("AgentProgram", program, {"name": program}), {})
        )
        if found is None:
            return was._replace(after="unknown", policies=(), reason="The skill has no approval that holds now.")
        resource, analysis = found
        if record.type.startswith("run."):
            area, context = "sandbox", {name: data[name] for name in _RUN_CONTEXT if name in data}
        else:
            area, context = "skills", {"channel": data.get("channel", "approved")} if action == "load" else analysis
        return _answered(was, self._draft, Request(area, skills.person(data["actor"]), action, resource, context))

    def _find_skill(self, skill_id: str, digest: str) -> tuple[Entity, dict[str, Any]] | None:
        workspace = self._workspace
        versions = catalogue.with_digest(workspace.home, digest)
        version = next((each for each in versions if skill_id in (each.id, each.overrides)), None)
        try:
            if version is None or (report := review.stored_report(workspace.home, version)) is None:
                return None
            approval = signed_approval(workspace, version).approval._replace(ref=workspace.spell(version.id))
        except SkillvisorError:
            return None
        return skills.skill(version.name, approval), dict(terms.analysis_context(report))


def _as_it_was(record: Record, data: dict[str, Any], action: str, subject: str, before: str) -> Replayed:
    answer = (before, tuple(data.get("policies", ())), data.get("reason", ""))
    return Replayed(data["decision_id"], record.time, action, subject, *answer, *answer)


def _answered(was: Replayed, policy: Policy, request: Request) -> Replayed:
    verdict = decisions.ask_cedar(policy, request)
    outcome = outcome_of(verdict)
    return was._replace(
        after="deny" if outcome == "error" else outcome, policies=verdict.policies, reason=verdict.reason
    )
