"""Asking Cedar. A request is allowed when the owner's policies permit it and no layer forbids it.

The shipped policies and schemas are split by area (`skills.cedar`, ...), so a decision parses only its own.
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from skillvisor.errors import Refusal
from skillvisor.policy import cedar

PRESETS = ("default", "strict")
_HERE = os.path.dirname(__file__)
_PERMIT_THE_REST = "permit (principal, action, resource);"


class Entity(NamedTuple):
    type: str
    id: str
    attributes: Mapping[str, Any]
    tags: Mapping[str, Any] = {}


class Request(NamedTuple):
    area: str
    principal: Entity
    action: str
    resource: Entity
    context: Mapping[str, Any]


class PolicyFile(NamedTuple):
    name: str
    text: str


class Decision(NamedTuple):
    id: str
    allowed: bool
    # The @id of each policy that decided it.
    policies: tuple[str, ...]
    reason: str = ""
    fix: str = ""

    def refusal(self, **facts: str) -> Refusal:
        logged = {"decision_id": self.id, "policies": self.policies, "reason": self.reason, **facts}
        return Refusal("denied", f"{self.reason} (decision {self.id})", self.fix, logged)


class Policy(NamedTuple):
    """`granting` files may permit and forbid. `restricting` files, such as a project's, can only forbid."""

    preset: str = "default"
    granting: tuple[PolicyFile, ...] = ()
    restricting: tuple[PolicyFile, ...] = ()

    def decide(self, request: Request) -> Decision:
        decision_id = os.urandom(12).hex()
        is_read = _may_read(self, request.area)
        # Both entities are always sent, because Cedar skips a forbid on a missing entity without an error.
        entities = json.dumps([_entity(request.principal, is_read), _entity(request.resource, is_read)])
        context = json.dumps({name: value for name, value in request.context.items() if is_read(name)})
        uids = (request.principal[:2], ("Action", request.action), request.resource[:2])
        permits: list[str] = []
        try:
            layers = _layers(self, request.area)
        except Refusal as broken:
            return Decision(decision_id, False, (), broken.message, broken.fix)
        for files, policy_set in layers:
            result = _ask(policy_set, uids, context, entities)
            found = result.diagnostics
            # Cedar skips a policy that errors, so a failing forbid would allow.
            if found.errors:
                reason = f"A policy could not be evaluated: {found.errors[0]}."
                return Decision(decision_id, False, (), reason, "Correct it; `skillvisor policy check` helps.")
            if not result.allowed:
                return _denial(decision_id, request, files, found.reasons)
            permits = permits or [found.id_annotations_by_reason.get(name, name) for name in found.reasons]
        return Decision(decision_id, True, tuple(sorted(permits)))

    def require(self, request: Request) -> Decision:
        decision = self.decide(request)
        if not decision.allowed:
            raise decision.refusal(action=request.action)
        return decision

    def shipped(self, area: str) -> tuple[PolicyFile, ...]:
        presets = dict.fromkeys(("default", self.preset))
        paths = {f"{preset} policy": os.path.join(_HERE, "presets", preset, f"{area}.cedar") for preset in presets}
        return tuple(PolicyFile(name, _read(path)) for name, path in paths.items() if os.path.exists(path))


def areas() -> list[str]:
    return sorted(name.removesuffix(".cedarschema") for name in os.listdir(os.path.join(_HERE, "schemas")))


def schema_text() -> str:
    return "\n".join(_read(os.path.join(_HERE, "schemas", f"{area}.cedarschema")) for area in areas())


@lru_cache(maxsize=64)
def validate(file: PolicyFile) -> None:
    """Refuse a file that does not fit the schema: a misspelt action would make a forbid match nothing."""
    result = cedar.validate_policies(file.text, _schema())
    if not result.validation_passed:
        raise Refusal(
            "denied",
            f"The policy {file.name} is broken: {'; '.join(str(error.error) for error in result.errors)}.",
            "Correct or remove the file. `skillvisor policy schema` shows what a policy can refer to.",
        )


@cache
def _schema() -> cedar.Schema:
    return cedar.Schema.from_str(schema_text())


@lru_cache(maxsize=64)
def _layers(policy: Policy, area: str) -> list[tuple[tuple[PolicyFile, ...], cedar.PolicySet]]:
    for file in policy.granting + policy.restricting:
        validate(file)
    layers = [policy.shipped(area) + policy.granting]
    if policy.restricting:
        layers.append((*policy.restricting, PolicyFile("", _PERMIT_THE_REST)))
    return [(files, cedar.PolicySet.from_str("\n".join(file.text for file in files))) for files in layers]


@lru_cache(maxsize=256)
def _ask(
    policy_set: cedar.PolicySet, uids: tuple[tuple[str, str], ...], context: str, entities: str
) -> cedar.AuthzResult:
    """The answer follows from the arguments alone, and a server asks about the same load for every decision."""
    principal, action, resource = ({"type": kind, "id": name} for kind, name in uids)
    query = {"principal": principal, "action": action, "resource": resource, "context": context}
    return cedar.is_authorized(query, policy_set, entities)


@lru_cache(maxsize=64)
def _may_read(policy: Policy, area: str) -> Callable[[str], bool]:
    """Cedar spends most of its time parsing the request, so it is sent only what some policy names.

    An escape can spell a name in another way, and a bare `context` takes in all of it. Then everything is sent.
    """
    text = "\n".join(file.text for file in policy.shipped(area) + policy.granting + policy.restricting)
    if "\\" in text or text.count("context") != text.count("context."):
        return lambda name: True
    return cache(text.__contains__)


def _denial(decision_id: str, request: Request, files: Sequence[PolicyFile], forbids: Sequence[str]) -> Decision:
    fix = "Ask whoever owns the policy; `skillvisor policy show` lists the files."
    if not forbids:
        return Decision(decision_id, False, (), f"No policy permits {request.action} here.", fix)
    # Cedar numbers policies in the order in which it parsed them.
    annotations = [found for file in files for found in _annotations(file)]
    matched = [annotations[number] for number in sorted(int(name.removeprefix("policy")) for name in forbids)]
    first = matched[0]
    reason = f"{first.get('reason') or f'Policy forbids {request.action} here.'} [{first['id']}, {first['file']}]"
    return Decision(decision_id, False, tuple(found["id"] for found in matched), reason, first.get("fix") or fix)


@lru_cache(maxsize=64)
def _annotations(file: PolicyFile) -> list[dict[str, str]]:
    parsed = json.loads(cedar.policies_to_json_str(file.text))
    policies = parsed["staticPolicies"] | parsed["templates"]
    return [
        {"id": f"policy {number + 1}"} | policies[f"policy{number}"].get("annotations", {}) | {"file": file.name}
        for number in range(len(policies))
    ]


def _entity(entity: Entity, is_read: Callable[[str], bool]) -> dict[str, Any]:
    attributes = {name: value for name, value in entity.attributes.items() if is_read(name)}
    # The validator accepts getTag only behind hasTag.
    tags = entity.tags if is_read("hasTag") else {}
    return {"uid": {"type": entity.type, "id": entity.id}, "attrs": attributes, "parents": [], "tags": tags}


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()
