import base64
import json

import pytest

from skillvisor import Refusal
from skillvisor.runtime import contract, holdings, workloads
from skillvisor.runtime.kit import Agent, Call, Context, Grant, Task, handoff, tool
from tests.machines import Machine, skill_md, write_files
from tests.runtime.conftest import Desk

WIDE = Grant(["fs.read:*", "fs.write:*", "tool.use:*"], ["read", "write"])


def send(desk, workload, task=Task("Help."), **options):  # noqa: B008
    return handoff.delegate(desk.workspace(), workload.id, task, "worker", **options)


def take(desk, envelope, agent="worker"):
    return handoff.accept(desk.workspace(), envelope, Agent(agent), WIDE)


def test_a_worker_does_its_part_and_shows_in_the_delegators_contract(desk):
    writes = [Call("write_file", {"path": path, "content": ""}) for path in ("out/part/a", "out/b")]
    seen = []

    @tool("write")
    def ask_worker(context: Context, objective: str) -> str:
        part = Task(objective, capabilities=["fs.write:out/part"])
        result, _ = desk.run([writes, "Did it."], task=take(desk, send(desk, context.workload, part, data={"n": 7})))
        seen.append(desk.model.seen)
        return result.output

    skill = desk.skill("fs.write:out", "tool.use:ask_worker")
    result, said = desk.run([Call("ask_worker", {"objective": "Private words"})], skill, grant=WIDE, tools=[ask_worker])
    assert said[0]["data"] == "Did it." and "Private words" not in desk.log()
    assert result.skill_digests[0] in seen[0][0].text and '"data": {"n": 7}' in seen[0][1].text
    assert [action.outcome for action in result.tool_actions] == ["executed", "executed", "denied"]
    assert "outside the handoff" in result.policy_decisions[-1].reason
    assert len({action.workload for action in result.tool_actions}) == 2


@pytest.mark.parametrize(
    "task",
    [Task(capabilities=["fs.read:*"]), Task(effects=["write"]), Task("Use ghp_" + "a" * 36)],
)
def test_nobody_hands_over_more_than_they_hold_or_a_secret(desk, task):
    with pytest.raises(Refusal):
        send(desk, desk.workload("fs.read:src", effects=["read"]), task)


def test_an_envelope_is_for_one_receiver_once_unchanged_and_soon(desk):
    delegator = desk.workload("fs.read:src")
    envelope = send(desk, delegator)
    outer = json.loads(envelope)
    outer["payload"] = base64.b64encode(
        base64.b64decode(outer["payload"]).replace(b"fs.read:src", b"fs.read:.")
    ).decode()
    for attempt, cause in [
        ((json.dumps(outer),), "signature"),
        (("{}",), "malformed"),
        ((envelope, "other"), "is for"),
    ]:
        with pytest.raises(Refusal, match=cause):
            take(desk, *attempt)
    take(desk, envelope)
    with pytest.raises(Refusal, match="accepted before"):
        take(desk, envelope)
    late, desk.ahead = send(desk, delegator), 301
    with pytest.raises(Refusal, match="expired"):
        take(desk, late)
    assert len(desk.machine.events("--type", "handoff.failed")) == 5


def test_depth_is_bounded_and_revocation_reaches_every_worker(desk):
    chain = [desk.workload("fs.read:*", task=Task(data_class="confidential"))]
    unopened = send(desk, chain[0])
    for _ in range(3):
        chain.append(take(desk, send(desk, chain[-1])).workload)
    assert {(each.task_id, each.data_class) for each in chain} == {(chain[0].task_id, "confidential")}
    with pytest.raises(Refusal, match="handed on 3"):
        send(desk, chain[-1])
    assert desk.machine.ok("workload", "revoke", chain[0].id)["revoked"] == [each.id for each in chain]
    assert not workloads.active(desk.home)
    with pytest.raises(Refusal, match="revoked"):
        take(desk, unopened)


def test_policy_and_an_unapproved_skill_stop_a_handoff(desk):
    delegator = desk.workload("fs.read:*", task=Task(data_class="public"))
    desk.policy('forbid (principal, action == Action::"acceptHandoff", resource) when { resource.depth > 0 };')
    with pytest.raises(Refusal, match="forbids"):
        take(desk, send(desk, delegator))
    folder = write_files(desk.project / "new", {"SKILL.md": skill_md("new")})
    holdings.take(desk.workspace(), delegator, str(folder), untrusted=True)
    with pytest.raises(Refusal, match="unapproved"):
        send(desk, delegator)


def test_another_home_takes_nothing_on_the_delegators_word(desk, upstream, tmp_path):
    upstream.push({"pdf/SKILL.md": skill_md()})
    other = Desk(Machine(tmp_path / "other"))
    ours, theirs = desk.machine.ok("trust", "key"), other.machine.ok("trust", "key")
    desk.machine.add("gh:acme/skills/pdf")
    delegator = desk.workload("fs.read:*")
    holdings.take(desk.workspace(), delegator, "pdf")

    def code():
        with pytest.raises(Refusal) as raised:
            take(other, send(desk, delegator, at=theirs["name"]))
        return raised.value.code

    assert code() == "untrusted_issuer"
    other.machine.ok("trust", "add", "lead", ours["public_key"], "--source", "gh:acme")
    assert code() == "untrusted_issuer"
    other.machine.ok("trust", "add", "lead", ours["public_key"])
    assert code() == "not_approved" and not workloads.active(other.home)
    digest = other.machine.add("gh:acme/skills/pdf")["digest"]
    worker = take(other, send(desk, delegator, at=theirs["name"])).workload
    assert worker.owner == f"lead/{ours['name']}" and contract.from_log(other.home, worker.id).skill_digests == [digest]
    other.configure('[runtime.data_classes.internal]\nmodels = ["local"]\n')
    assert code() == "denied"
