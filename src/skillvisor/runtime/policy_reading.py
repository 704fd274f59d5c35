"""Asking policy about a call of which only a part is known: one not yet made, or one as the log recorded it."""

import json
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from cedarpy import policies_from_json_str, policies_to_json_str

from skillvisor.policy import engine
from skillvisor.policy.engine import Policy, PolicyFile
from skillvisor.runtime import decisions
from skillvisor.runtime.actions import Action
from skillvisor.runtime.tools.registry import Context

# Stands for every parameter, and for the path of a URL.
ANY_PARAMETER, PATH = "*", "/"


class Rule(NamedTuple):
    id: str
    # Cedar's JSON form, which does not change with layout or comments.
    tree: str
    reads: frozenset[str]

    def depends_on(self, unknown: Collection[str]) -> bool:
        mine, theirs = self.reads - {PATH}, set(unknown) - {PATH}
        return bool(self.reads.intersection(unknown) or (mine and theirs and ANY_PARAMETER in mine | theirs))


def could_allow(context: Context, action: Action) -> bool:
    """Whether this action might be allowed with the right parameters, or with a person's approval."""
    policy, _ = without(context.workspace.policy, frozenset([ANY_PARAMETER]))
    verdict = decisions.judge(policy, context.workload, action, decisions.Situation(context.skills, approved=True))
    return verdict.allowed


@lru_cache(maxsize=256)
def without(policy: Policy, unknown: frozenset[str]) -> tuple[Policy, frozenset[Rule]]:
    """The policy less the rules that read something unknown, and those rules."""
    dropped = frozenset(
        rule for file in policy.granting + policy.restricting for rule in _rules(file) if rule.depends_on(unknown)
    )

    def kept(file: PolicyFile) -> PolicyFile:
        if dropped.isdisjoint(_rules(file)):
            return file
        trees = {f"policy{n}": json.loads(rule.tree) for n, rule in enumerate(_rules(file)) if rule not in dropped}
        whole = {"staticPolicies": trees, "templates": {}, "templateLinks": []}
        return PolicyFile(file.name, policies_from_json_str(json.dumps(whole)))

    return Policy(policy.preset, tuple(map(kept, policy.granting)), tuple(map(kept, policy.restricting))), dropped


@lru_cache(maxsize=64)
def _rules(file: PolicyFile) -> list[Rule]:
    engine.validate(file)
    rules = []
    for key, tree in json.loads(policies_to_json_str(file.text))["staticPolicies"].items():
        named = {"id": f"policy {int(key.removeprefix('policy')) + 1}"} | tree.get("annotations", {})
        text = json.dumps(tree | {"annotations": named}, sort_keys=True)
        rules.append(Rule(named["id"], text, frozenset(_reads(tree["conditions"]))))
    return rules


def _reads(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        for operator, operands in node.items():
            if operator in ("hasTag", "getTag") and isinstance(operands, dict) and "right" in operands:
                yield operands["right"].get("Value", ANY_PARAMETER)
            elif operator == "." and operands == {"left": {"Var": "context"}, "attr": "path"}:
                yield PATH
            yield from _reads(operands)
    elif isinstance(node, list):
        for item in node:
            yield from _reads(item)
