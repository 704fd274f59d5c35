import json

import pytest

from skillvisor.delivery.canary import Route
from skillvisor.runtime.kit import Call, ScriptedModel
from skillvisor.state.home import Home
from tests.fleet.organisation import Organisation, eventually, outside_a_project
from tests.machines import Machine, skill_md

PDF = "gh:acme/skills/pdf"


def with_candidate(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md(body="The old way.")})
    old = machine.add(PDF)["digest"]
    upstream.push({"pdf/SKILL.md": skill_md(body="The new way.")})
    return old, machine.ok("submit", PDF)["skills"][0]["digest"]


class Trying:
    def __init__(self, machine, upstream, *options):
        self.machine = machine
        self.old, self.new = with_candidate(machine, upstream)
        self.route = Route(**machine.ok("rollout", "canary", "start", "pdf", "--yes", *options)["route"])
        sessions = [f"task-{number}" for number in range(60)]
        self.inside = [name for name in sessions if self.route.takes(name)]
        self.outside = [name for name in sessions if name not in self.inside]

    def digest(self, session):
        return self.machine.loaded("pdf", "--session", session)["binding"]["digest"]

    def standing(self):
        return self.machine.ok("rollout", "canary")["canaries"][0]

    def report(self, session, outcome):
        self.digest(session)
        self.machine.ok("rollout", "canary", "report", "pdf", outcome, "--session", session)


@pytest.fixture
def owner(tmp_path):
    return outside_a_project(tmp_path / "owner")


@pytest.fixture
def trying(owner, upstream):
    return Trying(owner, upstream, "--percent", "50", "--of", "tasks")


def test_the_share_is_kept_and_grows_without_dropping_anybody():
    small, large = (Route(digest="sha256:0", share=share) for share in (0.1, 0.3))
    taken = [name for name in map(str, range(10_000)) if small.takes(name)]
    assert 900 < len(taken) < 1100 and all(map(large.takes, taken))


def test_a_share_of_tasks_gets_the_canary_and_good_results_promote_nothing(trying, owner):
    loaded = owner.loaded("pdf", "--session", trying.inside[0])
    assert "The new way" in loaded["body"] and loaded["binding"]["policy_channel"] == "canary"
    assert trying.digest(trying.outside[0]) == owner.loaded("pdf")["binding"]["digest"] == trying.old
    for session in trying.inside[:4]:
        trying.report(session, "valid")
    for session, outcome in zip(trying.outside, ("valid", "invalid"), strict=False):
        trying.report(session, outcome)
    trying.report(trying.outside[1], "valid")

    standing = trying.standing()
    assert (standing["state"], standing["canary"]["tasks"], standing["gain"]["value"]) == ("running", 4, 0.5)
    assert "running" in owner.cli("rollout", "canary").out
    owner.ok("rollout", "canary", "finish", "pdf")
    assert trying.digest(trying.inside[0]) == trying.old
    assert owner.fails("load", f"{PDF}@{trying.new}")["code"] == "not_approved"
    assert owner.ok("rollout", "status")["gates"][4]["state"] != "passed"


def test_a_critical_outcome_quarantines_it_and_rolls_back(trying, owner):
    trying.report(trying.outside[0], "critical")
    assert trying.digest(trying.inside[1]) == trying.new
    assert "canary" in owner.fails("load", "pdf:install", "--session", trying.inside[0])["message"]
    owner.api.report_outcome("pdf", trying.inside[0], "critical")
    assert owner.fails("load", f"{PDF}@{trying.new}")["code"] == "quarantined"
    assert trying.digest(trying.inside[1]) == trying.old
    assert owner.ok("rollout", "canary", "finish", "pdf")["state"] == "rolled back"
    assert owner.ok("rollout", "status")["gates"][4]["state"] == "failed"


def test_so_does_an_action_that_policy_refuses(owner, upstream):
    trying = Trying(owner, upstream, "--percent", "99.9999")
    assert [one["digest"] for one in owner.ok("search", "fill in a PDF form")["results"]] == [trying.new]
    contract = owner.api.execute_with_skill("Do it.", "pdf", ScriptedModel(["Done."]))
    assert (contract.skill_digests, contract.stop_reason) == ([trying.new], "done")
    owner.api.execute_with_skill("Do it.", "pdf", ScriptedModel([Call("write_file", {"path": "x", "content": ""}), ""]))
    assert trying.digest("next") == trying.old
    assert owner.events("--type", "quarantined")[0]["data"]["digest"] == trying.new


def test_it_needs_an_approval_like_any_other(owner, upstream):
    old, _ = with_candidate(owner, upstream)
    assert owner.fails("rollout", "canary", "start", "pdf")["code"] == "not_approved"
    assert owner.fails("rollout", "canary", "start", "pdf", "--yes", "--percent", "100", status=2)["code"] == "usage"
    owner.configure({"policy.cedar": 'forbid (principal, action == Action::"admit", resource);'})
    assert owner.fails("rollout", "canary", "start", "pdf", "--yes")["code"] == "denied"
    assert owner.ok("rollout", "canary")["canaries"] == []
    assert owner.loaded("pdf")["binding"]["digest"] == old


def test_a_machine_can_opt_out_by_policy(trying, owner):
    forbid = 'forbid (principal, action == Action::"load", resource) when { context.channel == "canary" };'
    owner.configure({"policy.cedar": forbid})
    assert trying.digest(trying.inside[0]) == trying.old


def test_a_lock_keeps_its_bytes(trying, owner, tmp_path):
    (tmp_path / "project/.atskills").mkdir(parents=True)
    project = Machine(owner.root, tmp_path / "project")
    project.add(f"{PDF}@{trying.old}")
    assert project.loaded("pdf", "--session", trying.inside[0])["binding"]["digest"] == trying.old
    assert trying.digest(trying.inside[0]) == trying.new


def test_a_changed_or_expired_route_gives_the_approved_version(trying, owner, monkeypatch):
    with monkeypatch.context() as later:
        later.setitem(Home.__init__.__kwdefaults__, "clock", lambda: 2**33)
        assert (trying.digest(trying.inside[0]), trying.standing()["state"]) == (trying.old, "ended")
    ((details,),) = owner.sql("SELECT details FROM versions WHERE digest = ?", trying.old)
    row = json.loads(details)
    row["canary"] = row["canary"].replace('"sig":"', '"sig":"AAAA')
    owner.sql("UPDATE versions SET details = ? WHERE digest = ?", json.dumps(row), trying.old)
    assert trying.digest(trying.inside[0]) == trying.old


def test_a_person_promotes_and_a_rollback_does_not_revive_the_route(trying, owner):
    owner.ok("approve", f"{PDF}@{trying.new}", "--yes")
    assert trying.digest(trying.outside[0]) == trying.new
    owner.ok("rollback", "pdf", "--yes")
    assert trying.digest(trying.inside[0]) == trying.old


def test_rollback_passes_over_a_version_that_was_only_a_canary(trying, owner, upstream):
    upstream.push({"pdf/SKILL.md": skill_md(body="A third way.")})
    owner.add(PDF)
    assert owner.ok("rollback", "pdf", "--yes")["skills"][0]["digest"] == trying.old


def test_it_reaches_nodes_and_one_nodes_failure_rolls_all_back(tmp_path, upstream):
    with Organisation(tmp_path / "acme") as org:
        trying = Trying(org.owner, upstream, "--percent", "50", "--of", "tasks")
        first, second = org.node("first"), org.node("second")

        def digest(node, session):
            node.ok("sync")
            return node.loaded("pdf", "--session", session)["binding"]["digest"]

        assert [digest(first, trying.inside[0]), digest(second, trying.outside[0])] == [trying.new, trying.old]
        assert digest(second, trying.inside[0]) == trying.new
        assert first.fails("rollout", "canary", "start", f"{PDF}@{trying.new}", "--yes")["code"] == "denied"
        first.ok("rollout", "canary", "report", "pdf", "critical", "--session", trying.inside[0])
        assert digest(first, trying.inside[0]) == trying.old
        eventually(lambda: digest(second, trying.inside[0]) == trying.old)
        standing = trying.standing()
        assert (standing["state"], standing["canary"]["tasks"]) == ("rolled back", 1)
