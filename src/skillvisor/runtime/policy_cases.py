"""`policy test`: named requests with the answers that they should get, from a TOML file."""

import os
import re
import tomllib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.policy import engine, skills
from skillvisor.policy.capabilities import tier_of
from skillvisor.policy.engine import Entity, Policy, Request
from skillvisor.records import from_plain
from skillvisor.runtime import actions, decisions, policy_drafts
from skillvisor.runtime.decisions import Situation
from skillvisor.runtime.rights import EFFECTS, Rights
from skillvisor.runtime.workloads import Workload
from skillvisor.trust.statements import Approval

_WORKLOAD = Workload("", "", "agent", "", "", "", "local", Rights((), EFFECTS), "", "", "internal", 0, 0, "").entity()
# What the questions about skills and runs hold where a case says nothing.
_ANALYSIS = {"complete": True, "critical": 0, "high": 0, "rules": [], "packages": [], "unpinned": 0}
_RUN = {"program": "", "script": "", "hosts": [], "writes": [], "credentials": [], "widened": False}
_CONTEXTS: dict[str, dict[str, Any]] = {
    "load": {"channel": "approved"},
    **dict.fromkeys(("admit", "loadUntrusted", "develop"), _ANALYSIS),
    **dict.fromkeys(("runCommand", "runScript", "runAgent"), _RUN),
}


class _Case(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    expect: Literal["allow", "deny", "ask"]
    # The @id of a policy that must be among those that decide it.
    by: str = ""
    action: str = "useTool"
    tool: str = ""
    effect: str = "read"
    needs: list[str] = []
    operation: str = ""
    path: str = ""
    parameters: dict[str, Any] = {}
    workload: dict[str, Any] = {}
    skill: dict[str, Any] = {}
    # Each with its `type`, for the actions that have no shorter form.
    principal: dict[str, Any] = {}
    resource: dict[str, Any] = {}
    context: dict[str, Any] = {}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    case: list[_Case] = []
    # Policy files, relative to this one, that are tested beside those in force.
    policies: list[str] = []


class Checked(NamedTuple):
    file: str
    name: str
    passed: bool
    expected: str
    # allow, deny, ask, or error when a policy could not be evaluated.
    outcome: str
    policies: tuple[str, ...]
    reason: str


class Tested(NamedTuple):
    cases: list[Checked]

    @property
    def error(self) -> SkillvisorError | None:
        if not (failed := sum(not case.passed for case in self.cases)):
            return None
        message = f"{failed} of {len(self.cases)} cases got another answer than they expect."
        return SkillvisorError("cases_failed", message, "Correct the policy or the cases.")


def run(policy: Policy, paths: Sequence[str]) -> Tested:
    checked = []
    for path in paths:
        try:
            file = msgspec.convert(tomllib.loads(policy_drafts.read_file(path)), _File)
        except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
            raise _broken(path, str(error)) from None
        if not file.case:
            raise _broken(path, "it has no [[case]]")
        tested = policy_drafts.changed(policy, [os.path.join(os.path.dirname(path), each) for each in file.policies])
        for case in file.case:
            try:
                checked.append(_check(path, tested, case))
            except (ValueError, TypeError, UsageError) as error:
                raise _broken(path, f"in the case {case.name!r}, {str(error).rstrip('.')}") from None
    return Tested(checked)


def outcome_of(verdict: decisions.Verdict) -> str:
    if verdict.allowed or verdict.code == decisions.APPROVAL_REQUIRED:
        return "allow" if verdict.allowed else "ask"
    # The product denies then too, but a case that expects a denial must not pass by accident.
    return "error" if verdict.reason.startswith("A policy could not be evaluated") else "deny"


def _check(path: str, policy: Policy, case: _Case) -> Checked:
    verdict = decisions.ask_cedar(policy, _tool_request(case) if case.action == "useTool" else _other_request(case))
    outcome = outcome_of(verdict)
    passed = outcome == case.expect and case.by in ("", *verdict.policies)
    expected = case.expect + f" by {case.by}" * bool(case.by)
    return Checked(path, case.name, passed, expected, outcome, verdict.policies, verdict.reason)


def _tool_request(case: _Case) -> Request:
    if not case.tool or case.skill or case.principal:
        raise ValueError("a tool call has a `tool`, and no `skill` or `principal`; any other case has an `action`")
    action = actions.describe(case.tool, case.effect, case.needs, case.parameters, case.operation, case.path)
    workload = _WORKLOAD._replace(attributes=_over(_WORKLOAD.attributes, case.workload))
    target = action.entity()
    context = _over(decisions.context(action, Situation()), case.context)
    return Request(
        "actions", workload, "useTool", target._replace(attributes=_over(target.attributes, case.resource)), context
    )


def _other_request(case: _Case) -> Request:
    area = next((each for each in engine.areas() if case.action in _actions_of(each)), None)
    if area is None or case.tool or bool(case.skill) == bool(case.resource):
        raise ValueError("`action` must be in the schema, and have either a `skill` or a `resource` and no `tool`")
    if case.skill:
        given = {"risk": tier_of(case.skill.get("capabilities", ())), **case.skill}
        name = given.pop("name", "")
        approval = from_plain(Approval, given)
        resource = skills.skill(name or approval.ref.rpartition("/")[2], approval)
    else:
        resource = _entity(case.resource)
    principal = _entity(case.principal) if case.principal else skills.person("somebody")
    context = _over(_CONTEXTS[case.action], case.context) if case.action in _CONTEXTS else case.context
    return Request(area, principal, case.action, resource, context)


def _actions_of(area: str) -> set[str]:
    schemas = os.path.join(os.path.dirname(engine.__file__), "schemas")
    text = re.sub(r"//.*", "", policy_drafts.read_file(os.path.join(schemas, f"{area}.cedarschema")))
    return {
        name
        for names in re.findall(r"\baction\s(.*?)appliesTo", text, re.DOTALL)
        for name in re.findall(r"[\w.]+", names)
    }


def _entity(given: dict[str, Any]) -> Entity:
    if not re.search(rf"^entity {re.escape(str(given.get('type')))}\b", engine.schema_text(), re.MULTILINE):
        raise ValueError("`principal` and `resource` need a `type` from the schema")
    attributes = {name: value for name, value in given.items() if name not in ("type", "id")}
    return Entity(given["type"], str(given.get("id", given.get("name", ""))), attributes)


def _over(defaults: Any, given: dict[str, Any]) -> dict[str, Any]:
    for name, value in given.items():
        if name not in defaults:
            raise ValueError(f"{name!r} is unknown; the names are {', '.join(defaults)}")
        if type(value) is not (list if isinstance(defaults[name], tuple) else type(defaults[name])):
            raise ValueError(f"{name!r} has the wrong type")
    return {**defaults, **given}


def _broken(path: str, cause: str) -> UsageError:
    return UsageError("bad_cases", f"{path}: {cause}.", "Correct it; docs/policy.md shows the format.")
