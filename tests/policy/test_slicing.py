"""Cedar is sent only what a policy can read. However a policy reaches a value, a forbid must still see it."""

import pytest

from skillvisor.policy.engine import Policy, PolicyFile, Request
from skillvisor.runtime import actions, decisions
from skillvisor.runtime.rights import Rights
from skillvisor.runtime.workloads import Workload

WORKLOAD = Workload(
    "w", "laptop", "agent", "", "t", "", "local", Rights((), ("read",)), "pat", "", "internal", 1, 1, ""
)
WHOLE_CONTEXT = (
    '{tool: "shell", operation: "", path: "", effect: "read", needs: ["tool.use:shell"], skills: ["a"],'
    ' skill_refs: ["a"], tier: 0, approved: false, calls_this_minute: 1, calls: 1}'
)


def request(tool, node):
    action = actions.describe(tool, "read", parameters={tool: 1})
    context = decisions.context(action, decisions.Situation()) | {"skills": ["a"], "skill_refs": ["a"]}
    return Request("actions", WORKLOAD._replace(node=node).entity(), "useTool", action.entity(), context)


@pytest.mark.parametrize("layer", ["granting", "restricting"])
@pytest.mark.parametrize(
    "condition",
    [
        'context.tool == "shell"',
        'context["tool"] == "shell"',
        'context has tool && context.tool == "shell"',
        'context has "to\\u{6f}l" && context["to\\u{6f}l"] == "shell"',
        'principal has "n\\x6fde" && principal["n\\x6fde"] == "laptop"',
        'principal has node && principal.node == "laptop"',
        'resource.hasTag("shell")',
        f"context == {WHOLE_CONTEXT}",
        '{inner: context}.inner.tool == "shell"',
    ],
)
def test_a_forbid_sees_what_it_reads(condition, layer):
    text = f'@id("mine") forbid (principal, action == Action::"useTool", resource) when {{ {condition} }};'
    policy = Policy(**{layer: (PolicyFile("mine.cedar", text),)})
    assert policy.decide(request("shell", "laptop")).policies == ("mine",)
    assert policy.decide(request("editor", "server")).allowed


def test_the_same_question_gets_a_decision_of_its_own():
    assert len({Policy().decide(request("shell", "laptop")).id for _ in range(3)}) == 3
