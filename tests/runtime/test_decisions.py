"""The decision point, and a person's approval of one action."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillvisor import Refusal
from skillvisor.delivery.workspace import Workspace
from skillvisor.runtime import actions, approvals, decisions, holdings, workloads
from skillvisor.runtime.kit import Agent, Task
from skillvisor.state.home import Home

POST = actions.describe("post", "publish", parameters={"title": "Private words"})
FORBID = '@id("rule") @reason("Not so.") forbid (principal, action == Action::"useTool", resource) when { %s };'


def ask(desk, workload, action=POST):
    return decisions.authorise(desk.workspace(), workload.id, action)


def test_a_workload_has_the_seven_attributes(desk):
    workload = workloads.issue(desk.workspace(), Task("Secret plan", "T-1"), "default", Agent("coder", "2.1", "box"))
    (event,) = desk.machine.events("--type", "workload.issued")
    identity = event["data"]["identity"]
    names = ("node", "agent_type", "version", "task_id", "project", "assurance_state")
    assert [identity[name] for name in names] == ["box", "coder", "2.1", "T-1", str(desk.project), "local"]
    assert identity["rights"]["effects"] == ["read"]
    assert desk.machine.ok("workload", "list")["workloads"][0]["id"] == workload.id
    assert "Secret plan" not in desk.log()


@pytest.mark.parametrize(
    "condition",
    [
        'principal.task == "T-1" && principal.agent_type == "agent"',
        "context.skills.contains(DIGEST) && context.tier == 2",
        'context.operation == "POST" && context.path like "/pay*" && context.effect == "write"',
        'resource.kind == "host" && resource.name == "bank.example:443"',
        'resource.hasTag("to.name") && resource.getTag("to.name").text like "M*"',
        'resource.hasTag("sum") && resource.getTag("sum") has number && resource.getTag("sum").number > 100',
        "context.calls == 1 && context.calls_this_minute == 1",
    ],
)
def test_cedar_sees_each_part_of_the_request(desk, condition):
    workload = desk.workload("net.connect:*", task=Task(id="T-1"))
    digest = holdings.take(desk.workspace(), workload, desk.skill("net.connect:bank.example")).binding.digest
    action = actions.describe(
        "pay", "write", ["net.connect:BANK.example."], {"sum": 100.5, "to": {"name": "M"}}, "POST", "/pay"
    )
    condition = condition.replace("DIGEST", json.dumps(digest))
    desk.policy(FORBID % condition)
    verdict = ask(desk, workload, action)
    assert (verdict.allowed, verdict.code, verdict.policies) == (False, "denied", ("rule",))
    assert verdict.reason.startswith("Not so. [rule, ") and verdict.id in desk.log()
    desk.policy(FORBID % f"!({condition})")
    assert ask(desk, workload, action).policies == ("act-within-rights",)


@pytest.mark.parametrize(
    "text", [FORBID % "context.calls * 9223372036854775807 * 2 < 0", "forbid (", FORBID % "context.typo"]
)
def test_a_policy_that_fails_denies(desk, text):
    workload = desk.workload("tool.use:*")
    desk.policy(text)
    assert ask(desk, workload, actions.describe("look", "read")).code == "denied"


def test_rate_and_quota_hold_across_replicas(desk):
    workload, look = desk.workload("tool.use:*", calls_per_minute=5, calls=7), actions.describe("look", "read")
    start = desk.home.clock() // 60 * 60

    def replica(minute):
        home = Home(desk.machine.home, clock=lambda: start + 60 * minute)
        return decisions.authorise(Workspace(home, desk.project), workload.id, look).policies[0]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(replica, [0] * 8)) == ["act-within-rights"] * 5 + ["builtin:rate"] * 3
    assert [replica(1) for _ in range(3)] == ["act-within-rights"] * 2 + ["builtin:quota"]


def test_a_batch_counts_and_records_all_or_nothing(desk):
    workload, look = desk.workload("tool.use:*", calls=2), actions.describe("look", "read")
    with pytest.raises(KeyError), decisions.batch(desk.home) as batch:
        batch.authorise(desk.workspace(), workload.id, look)
        raise KeyError
    with decisions.batch(desk.home) as batch:
        assert [batch.authorise(desk.workspace(), workload.id, look).allowed for _ in range(3)] == [True, True, False]
    assert len(desk.machine.events("--type", "action.proposed")) == 3


def test_a_workload_ends_with_its_time_or_when_revoked(desk):
    first, second, look = desk.workload("tool.use:*"), desk.workload("tool.use:*"), actions.describe("look", "read")
    desk.machine.ok("workload", "revoke", first.id)
    assert (ask(desk, first, look).code, ask(desk, second, look).code) == ("revoked", "")
    desk.ahead = 3601
    assert ask(desk, second, look).code == "expired"
    assert desk.machine.fails("workload", "revoke", "nobody")["code"] == "unknown_workload"


def test_unloading_a_skill_gives_no_rights_back(desk):
    workload = desk.workload("tool.use:*")
    holdings.take(desk.workspace(), workload, desk.skill())
    desk.machine.ok("unload", "helper")
    assert ask(desk, workload, actions.describe("look", "read")).policies == ("builtin:rights",)


def test_an_approval_is_for_these_parameters_this_workload_and_one_use(desk):
    workload, other = desk.workload("tool.use:*"), desk.workload("tool.use:*")
    waiting = ask(desk, workload)
    assert waiting.code == "approval_required" and ask(desk, workload).approval_id == waiting.approval_id
    assert desk.machine.ok("actions")["actions"][0]["parameters"] == {"title": "Private words"}
    assert desk.machine.fails("actions", "approve", waiting.approval_id)["code"] == "not_approved"
    desk.machine.ok("actions", "approve", waiting.approval_id, "--yes")
    assert not ask(desk, workload, POST._replace(parameters={"title": "Private words!"})).allowed
    assert not ask(desk, other).allowed
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: ask(desk, workload).allowed, range(4))) == 1
    assert desk.machine.fails("actions", "approve", waiting.approval_id, "--yes")["code"] == "denied"
    assert "Private words" not in desk.log()
    assert approvals.get(desk.home, waiting.approval_id).parameters == {}


@pytest.mark.parametrize("is_approved", [True, False])
def test_an_approval_expires(desk, is_approved):
    workload = desk.workload("tool.use:*")
    request = ask(desk, workload).approval_id
    if is_approved:
        approvals.approve(desk.workspace(), request)
    desk.ahead = 901
    assert ask(desk, workload).approval_id not in ("", request)
    with pytest.raises(Refusal, match="expired"):
        approvals.approve(desk.workspace(), request)


def test_a_denial_sticks_and_can_take_back_an_approval(desk):
    workload = desk.workload("tool.use:*")
    request = ask(desk, workload).approval_id
    approvals.approve(desk.workspace(), request)
    desk.machine.ok("actions", "deny", request)
    assert ask(desk, workload).code == "denied" and not approvals.pending(desk.home)


def test_no_workload_or_model_approves(desk, monkeypatch):
    workload = desk.workload("tool.use:*")
    request = ask(desk, workload).approval_id
    for options in ({"actor": workload.id}, {"from_model": True}):
        with pytest.raises(Refusal, match="No workload"):
            approvals.approve(desk.workspace(**options), request)
    monkeypatch.setenv(workloads.VARIABLE, "any")
    assert desk.machine.fails("actions", "approve", request, "--yes")["code"] == "denied"
    assert not ask(desk, workload).allowed


def test_strict_needs_a_second_person(desk):
    desk.configure('[policy]\npreset = "strict"\n')
    workload = desk.workload("tool.use:*")
    request = ask(desk, workload).approval_id
    with pytest.raises(Refusal, match="strict-second-person"):
        approvals.approve(desk.workspace(), request)
    approvals.approve(desk.workspace(actor="colleague"), request)
    assert ask(desk, workload).allowed


def test_approval_lifts_neither_a_forbid_nor_the_grant(desk):
    workload = desk.workload("tool.use:post", ask=["read"])
    assert ask(desk, workload, actions.describe("post", "read")).code == "approval_required"
    assert ask(desk, workload, actions.describe("other", "publish")).code == "denied"
    approvals.approve(desk.workspace(), ask(desk, workload).approval_id)
    desk.policy(FORBID % "true")
    assert ask(desk, workload).policies == ("rule",)


def test_a_workload_cannot_bury_a_person_in_requests(desk):
    workload = desk.workload("tool.use:*")
    codes = [ask(desk, workload, POST._replace(parameters={"n": n})).code for n in range(22)]
    assert codes == ["approval_required"] * 20 + ["denied"] * 2


def test_parameters_reach_the_terminal_as_text(desk):
    request = ask(desk, desk.workload("tool.use:*"), POST._replace(parameters={"a": "\x1b[2J\u202e"})).approval_id
    shown = desk.machine.cli("actions", "show", request).out
    assert "\x1b" not in shown and "\u202e" not in shown and "[2J" in shown
