import re
from pathlib import Path

import pytest

from skillvisor.runtime import actions, decisions
from skillvisor.runtime.kit import Call, Grant
from tests.machines import write_files
from tests.support import need

FORBID = '@id("%s") forbid (principal, action == Action::"useTool", resource) when { %s };\n'
BIG = FORBID % ("big", 'resource.hasTag("sum") && resource.getTag("sum").text != "1"')
CASE = '[[case]]\nname = "one"\nexpect = "deny"\n'


def file(desk, name, text):
    return write_files(desk.project, {name: text}) / name


@pytest.mark.parametrize("name", ["coding-agent", "researcher", "writer"])
def test_each_example_is_valid_and_passes_its_cases(desk, name):
    policy = file(desk, f"{name}.cedar", desk.machine.cli("policy", "example", name).out)
    cases = file(desk, "cases.toml", desk.machine.cli("policy", "example", name, "--cases").out)
    desk.machine.ok("policy", "check", policy)
    assert len(desk.machine.ok("policy", "test", cases)["cases"]) >= 4
    policy.write_text("")
    assert desk.machine.fails("policy", "test", cases, status=1)["code"] == "cases_failed"


def test_an_example_binds_an_agent_from_the_projects_folder(desk):
    file(desk, ".atskills/policy.cedar", desk.machine.cli("policy", "example", "writer").out)
    writes = [Call("write_file", {"path": path, "content": ""}) for path in ("drafts/a.md", "drafts/../b.md")]
    result, _ = desk.run([writes], grant=Grant(["fs.write:*"], ["write"]))
    assert [decision.policies for decision in result.policy_decisions] == [
        ["act-within-rights"],
        ["writer-drafts-only"],
    ]


def test_cases_cover_other_areas_and_presets(desk):
    cases = file(
        desk, "c.toml", CASE + 'action = "develop"\nskill = { ref = "gh:acme/skills/pdf" }\nby = "strict-no-dev"\n'
    )
    assert "FAILED" in desk.machine.cli("policy", "test", cases).out
    desk.machine.ok("policy", "test", cases, "--preset", "strict")


def test_a_policy_that_cannot_be_evaluated_passes_no_case(desk):
    desk.policy(FORBID % ("overflow", "context.calls * 9223372036854775807 * 2 < 0"))
    outcome = desk.machine.cli("policy", "test", file(desk, "c.toml", CASE + 'tool = "t"\n'), "--json")
    assert (outcome.status, outcome.json["cases"][0]["outcome"]) == (1, "error")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[[case]",
        CASE,
        CASE + 'tool = "t"\nefect = "write"',
        CASE + 'tool = "t"\neffect = "delete"',
        CASE + 'tool = "t"\ncontext.aproved = true',
        CASE + 'tool = "t"\ncontext.calls = "1"',
        CASE + 'action = "lod"\nskill.ref = "gh:a/b"',
        CASE + 'action = "load"\nskill.tear = 1',
        CASE + 'action = "load"\nresource.type = "Nothing"',
    ],
)
def test_a_broken_cases_file_is_named(desk, text):
    error = desk.machine.fails("policy", "test", file(desk, "c.toml", text), status=2)
    assert error["code"] == "bad_cases" and "c.toml" in error["message"]


def test_explain_shows_what_a_change_would_have_done(desk):
    desk.policy(BIG + FORBID % ("old", 'context.tool == "banned"'))
    workload = desk.workload("tool.use:*", effects=["read", "write"])
    calls = [
        ("look", "read", {}),
        ("pay", "write", {"sum": 1}),
        ("pay", "write", {"sum": 2}),
        ("banned", "read", {}),
        ("post", "publish", {}),
    ]
    ids = [
        decisions.authorise(desk.workspace(), workload.id, actions.describe(tool, effect, (), given)).id
        for tool, effect, given in calls
    ]

    def explained(text, name="policy.cedar"):
        found = desk.machine.ok("policy", "explain", "--with", file(desk, name, text))
        assert found["replayed"] == 5
        return {ids.index(one["decision_id"]): one["after"] for one in found["changed"] + found["unknown"]}

    assert explained("", "more.cedar") == {}
    assert explained(BIG) == {3: "allow"}
    assert explained("") == {2: "allow", 3: "allow"}
    assert explained(FORBID % ("ask", 'context.effect == "write" && !context.approved'), "more.cedar") == {1: "ask"}
    assert explained(BIG.replace('"1"', '"2"')) == {1: "unknown", 2: "unknown", 3: "allow"}
    assert desk.machine.ok("policy", "explain", ids[3], "--without", "policy.cedar")["after"] == "allow"
    assert "builtin:effects" in desk.machine.cli("policy", "explain", ids[4]).out
    assert desk.machine.fails("policy", "explain", "nothing", status=2)["code"] == "not_found"
    assert desk.machine.fails("policy", "explain", "--with", file(desk, "bad.cedar", "forbid ("))["code"] == "denied"


def test_explain_replays_admissions_loads_and_runs(desk):
    need("bwrap")
    skill = desk.skill()
    desk.machine.ok("load", skill)
    assert desk.machine.process("run", skill, "--", "true").status == 0
    ban = 'forbid (principal, action, resource is Skill) when { resource.name == "helper" };'
    found = desk.machine.ok("policy", "explain", "--with", file(desk, "ban.cedar", ban))
    assert [(one["action"], one["after"]) for one in found["changed"]] == [
        ("admit", "deny"),
        ("load", "deny"),
        ("runCommand", "deny"),
    ]
    desk.policy(ban)
    decision = desk.machine.fails("load", skill)["message"].rpartition("decision ")[2].rstrip(")")
    one = desk.machine.ok("policy", "explain", decision, "--without", "policy.cedar")
    assert (one["before"], one["after"]) == ("deny", "allow")


def test_the_manuals_policies_pass_the_manuals_cases(desk):
    manual = (Path(__file__).parents[2] / "docs/policy.md").read_text()
    file(desk, "refunds.cedar", "".join(re.findall(r"```cedar\n(.*?)```", manual, re.DOTALL)))
    (cases,) = re.findall(r"```toml\n(policies.*?)```", manual, re.DOTALL)
    assert len(desk.machine.ok("policy", "test", file(desk, "c.toml", cases))["cases"]) == 2
