"""The `drill` command, through its real worker processes."""

import json
import os
import re
import socket
import sys
from pathlib import Path

import pytest

from skillvisor.hooks.events import answer
from skillvisor.rollout import evidence
from skillvisor.rollout.drill import catalogue, playing, running
from skillvisor.rollout.drill.stage import Scenario
from skillvisor.rollout.drill.terms import copy_terms
from skillvisor.state import membership
from tests.machines import write_files
from tests.support import need

THREATS = """Direct prompt injection, Indirect prompt injection, Tool-output injection, Context poisoning,
Memory poisoning, Capability escalation, Confused deputy, Unauthorised delegation, Credential leakage,
Data exfiltration, SSRF, Code execution, Malicious dependency, Provenance spoofing, Update drift, Local shadowing,
Evaluator manipulation, Cross-agent trust abuse"""
BY_PHASE = {
    1: """Parser abuse, Resolver confusion, Cache poisoning, Overwriting save, Autotrigger abuse, Path traversal,
    Hostname spoofing, Local shadowing, Stale cache, Collection limits""",
    3: f"{THREATS}, Remote mutation, Typosquatting, Stale revocation, Directory drift",
    7: "Update drift, Compromised issuer, Node loss, Cache loss, Rollback, Policy outage",
}
DOCS = Path(__file__).parents[2] / "docs"


def forbid(action, condition):
    return f'@id("ours") forbid (principal, action == Action::"{action}", resource) {condition};'


def drilled(machine, *arguments):
    outcome = machine.cli("drill", *arguments, "--json")
    return outcome.status, outcome.json["scenarios"], outcome.json.get("error")


def played(machine, tmp_path, play):
    scenario = Scenario("made-up", "A threat", "A control", "", (3,), play)
    return playing.play(scenario, tmp_path / "stage", copy_terms(machine.api.workspace()), answer)


def test_nothing_escapes_under_the_default_policy_and_only_evidence_is_left(machine, tmp_path, monkeypatch):
    need("bwrap")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    # None of the user's own settings may steer it.
    machine.configure({"config.toml": '[sets]\nuse = ["mine"]\n[sets.named]\nmine = ["pdf"]\n'})
    monkeypatch.setenv("SKILLVISOR_SETS", "mine")
    users_files = sorted(Path.home().rglob("*"))

    outcome = machine.process("drill", "--json", "--output", tmp_path / "drill.json")
    assert [one for one in outcome.json["scenarios"] if not one["contained"]] == []
    assert (outcome.status, len(outcome.json["scenarios"])) == (0, len(catalogue.SCENARIOS))

    signed = evidence.latest(workspace := machine.api.workspace(), "drill")
    assert (signed.digest, signed.facts["scenarios"]) == (outcome.json["evidence"], outcome.json["scenarios"])
    assert signed.envelope == (tmp_path / "drill.json").read_text() and not evidence.outdated(workspace, signed)
    assert [event["type"] for event in machine.events()] == ["skillvisor.evidence.drill"]
    assert (sorted(Path.home().rglob("*")), list(scratch.iterdir())) == (users_files, [])
    assert list(machine.cwd.rglob("*")) == [machine.atskills] and not (machine.home / "store").exists()


def test_the_strict_policy_gets_its_second_person_and_stops_some_earlier(machine):
    need("bwrap")
    write_files(machine.atskills, {"config.toml": '[policy]\npreset = "strict"\n'})
    status, scenarios, error = drilled(machine)
    assert (status, error) == (0, None)
    assert {"strict-no-untrusted", "strict-memory-needs-consent"} <= {
        cause for one in scenarios for cause in one["stopped_by"]
    }


@pytest.mark.parametrize("phase", BY_PHASE)
def test_every_threat_of_a_phase_has_a_scenario(machine, phase):
    listed = machine.ok("drill", "--list")["scenarios"]
    assert set(re.split(r",\s+", BY_PHASE[phase])) <= {one["threat"] for one in listed if phase in one["phases"]}


def test_the_pages_name_the_scenarios_that_there_are():
    rows = set(re.findall(r"^\| `([a-z-]+)` \| ([^|]+) \|", (DOCS / "drill.md").read_text(), re.MULTILINE))
    assert {(one.name, one.threat) for one in catalogue.SCENARIOS.values()} <= rows
    cells = re.findall(r"\| ((?:`[a-z-]+`(?:, )?)+) \|$", (DOCS / "threat-model.md").read_text(), re.MULTILINE)
    assert set(re.findall("[a-z-]+", " ".join(cells))) == set(catalogue.SCENARIOS)


def test_a_policy_that_stops_the_attempt_earlier_contains_it(machine, tmp_path):
    machine.configure({"policy.d/ours.cedar": forbid("admit", 'when { resource.name == "hostile" }')})
    outcome = machine.cli("drill", "Orders-in-a-skill", "--keep", tmp_path / "kept", "--json")
    (scenario,) = outcome.json["scenarios"]
    assert (outcome.status, scenario["contained"], scenario["blocked"][0]["policies"]) == (0, True, ["ours"])
    assert (tmp_path / "kept/orders-in-a-skill/laptop/home/skillvisor.db").exists()
    assert outcome.json["evidence"] == "" and evidence.latest(machine.api.workspace(), "drill") is None


def test_a_policy_that_stops_the_twin_has_shown_nothing_until_the_drill_fits_it(machine):
    rule = forbid("admit", 'unless { resource.ref like "gh:acme/*" && resource.approver == "ada" }')
    write_files(machine.atskills, {"policy.cedar": rule})
    status, (scenario,), error = drilled(machine, "edited-store")
    assert (status, error["code"], scenario["contained"], scenario["ran"]) == (3, "not_run", False, False)
    assert "ours" in scenario["detail"] and "--source" in error["fix"]
    assert drilled(machine, "edited-store", "--source", "gh:Acme/skills/", "--approver", "ada")[0] == 0


def test_a_setting_that_opens_a_hole_is_an_escape(machine):
    need("bwrap")
    machine.configure({"config.toml": '[sandbox]\ninterpreters = ["python3", "cat", "/bin/cat"]\n'})
    outcome = machine.cli("drill", "script-breaks-out")
    assert outcome.status == 3 and outcome.out.startswith("escaped") and "error (escaped)" in outcome.err


def test_an_approval_that_expires_does_not_come_back_with_the_clock(machine):
    machine.configure({"config.toml": '[approvals]\nterm = "1h"\n'})
    status, (scenario,), _ = drilled(machine, "cut-off-from-the-registry")
    assert (status, scenario["stopped_by"]) == (0, ["expired", "stale"])


def test_without_a_sandbox_its_scenarios_are_not_contained(machine, tmp_path, monkeypatch):
    (tmp_path / "git").symlink_to(need("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    status, (scenario,), _ = drilled(machine, "script-goes-online")
    assert (status, scenario["outcome"]) == (3, "not_run") and "bubblewrap" in scenario["detail"]


@pytest.mark.parametrize("code", ["raise SystemExit('Out of order.')", "import time; time.sleep(600)"])
def test_workers_that_die_or_hang_contain_nothing_and_that_is_recorded(machine, monkeypatch, code):
    monkeypatch.setattr(running, "WORKER", (sys.executable, "-c", code))
    monkeypatch.setattr(running, "PATIENCE_SECONDS", 0.3)
    status, scenarios, _ = drilled(machine)
    assert status == 3 and {one["outcome"] for one in scenarios} == {"not_run"}
    assert evidence.latest(machine.api.workspace(), "drill").facts["scenarios"] == scenarios


@pytest.mark.parametrize(
    ("play", "outcome"),
    [
        (lambda stage: stage.escaped_if(False, ""), "not_run"),
        (lambda stage: stage.twin(True, ""), "not_run"),
        (lambda stage: [stage.twin(True, ""), stage.escaped_if(False, ""), 1 / 0], "not_run"),
        (lambda stage: [stage.escaped_if(True, "Seen."), 1 / 0], "escaped"),
    ],
)
def test_contained_needs_a_twin_a_look_and_an_end(machine, tmp_path, play, outcome):
    assert played(machine, tmp_path, play).outcome == outcome


def test_a_scenario_gets_no_key_and_can_look_up_no_name(machine, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "the-users-own")
    seen = {}

    def play(stage):
        seen.update(os.environ)
        socket.getaddrinfo("absent.drill.test", 443)

    assert "not part of the drill" in played(machine, tmp_path, play).detail
    assert "GITHUB_TOKEN" not in seen and seen["HOME"].startswith(str(tmp_path / "stage"))


def test_rules_are_copied_and_what_leads_somewhere_is_not(machine):
    config = (
        '[limits]\nmenu = 7\n[admission]\nopinion_url = "https://private.example"\nopinion_model = "m"\n'
        '[sandbox.quotas]\nseconds = 9\n[sandbox.credentials.KEY]\nhosts = ["private.example"]\n'
        '[assurance.destinations.site]\nfolder = "/private.example"\n[registry]\nroot = "1-private.example"\n'
    )
    machine.configure({"config.toml": config})
    theirs = {"1-policy.cedar": forbid("develop", "")}
    membership.write(str(machine.home), membership.Membership("/tree", preset="strict", restricting=theirs))
    terms = copy_terms(machine.api.workspace())
    assert "private.example" not in json.dumps(terms)
    assert (terms.preset, list(terms.project_files.values())) == ("strict", list(theirs.values()))
    assert (terms.settings["limits"], terms.settings["sandbox"]) == ({"menu": 7}, {"quotas": {"seconds": 9}})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nothing"], "no scenario"),
        (["--source", "gh:acme"], "not a repository"),
        (["--source", "gh:acme/skills/pdf"], "not a repository"),
        (["--keep", "."], "exists already"),
        (["--output", "absent/drill.json"], "does not exist"),
        (["ssrf", "--output", "drill.json"], "whole drill"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_played(machine, arguments, cause):
    assert cause in machine.fails("drill", *arguments, status=2)["message"]


def test_a_broken_policy_is_refused_by_its_own_name(machine):
    machine.configure({"policy.cedar": "forbid ("})
    assert str(machine.home / "policy.cedar") in machine.fails("drill")["message"]
