import hashlib
import json
import zipfile
from base64 import b64decode
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from skillvisor.rollout import build, evidence, gates, owners
from skillvisor.rollout.experiment.analysis import analyse
from skillvisor.rollout.proportions import difference, share
from skillvisor.state.home import Home
from tests.machines import Machine, skill_md, write_files
from tests.rollout.simulation import PLAN, simulate

SCENARIOS = [
    {"name": f"s{n}", "threat": f"<t{n}>", "control": "c", "contained": True, "ran": True, "phases": [1, 3, 7]}
    for n in range(gates.THREATS)
]


class Rollout:
    """A home with good evidence for phases 1 to 5, and four owners on machines of their own."""

    def __init__(self, machine):
        self.machine = machine
        self.owners = {role: Machine(machine.root / role) for role in owners.ROLES}
        keys = "".join(f'{role} = "{one.ok("trust", "key")["public_key"]}"\n' for role, one in self.owners.items())
        self.config = f"[rollout]\nobserved_tasks = 2\n[rollout.owners]\n{keys}"
        machine.configure({"config.toml": self.config})
        machine.add(write_files(machine.root / "pdf", {"SKILL.md": skill_md()}))
        components = [{"name": name, "version": version} for name, version in build.dependencies().items()]
        self.record("build", wheels=["a"], tests=1, problems=[], sbom={"components": components})
        self.record("drill", scenarios=SCENARIOS)
        self.experiment([{"criterion": "c", "is_met": True, "found": ""}])
        good = share(95, 100)
        self.record("shadow", choices=100, precision=good, recall=good, incidents=0)
        arm = {"tasks": 100, "loads": 100, "verified_loads": 100, "critical": []}
        route = {"id": "gh:acme/skills/pdf", "digest": "sha256:" + "0" * 64}
        self.record("canary", route=route, canary=arm, baseline=arm, gain=difference(good, good))

    def record(self, kind, **facts):
        with self.machine.api as api:
            evidence.record(api.workspace(), kind, facts)

    def experiment(self, checks):
        with self.machine.api as api:
            api.workspace().record(gates.REGISTERED, "x", "sha256:1")
        self.record(
            "experiment", name="x", plan="sha256:1", trials=1, runs=1, checks=[one | {"model": "m"} for one in checks]
        )

    def status(self):
        return self.machine.ok("rollout", "status")

    def open_gates(self):
        return {gate["phase"]: gate["state"] for gate in self.status()["gates"] if gate["state"] != "passed"}

    def signed(self, role, by="", basis=""):
        path = self.machine.root / "approval.json"
        path.unlink(missing_ok=True)
        self.owners[by or role].ok(
            "rollout", "approve", role, "--basis", basis or self.status()["basis"], "--output", path
        )
        return path

    def go_live(self):
        basis = self.status()["basis"]
        for role in owners.ROLES:
            self.machine.ok("rollout", "import", role, self.signed(role, basis=basis))
        for session in ("one", "two"):
            self.machine.loaded("pdf", "--session", session)
        return self

    def verdict(self):
        outcome = self.machine.cli("rollout", "verdict", "--json")
        assert outcome.status == (0 if outcome.json["verdict"] == "GO" else 3)
        return outcome.json


@pytest.fixture
def ready(machine):
    return Rollout(machine)


def test_no_evidence_is_hold(machine):
    outcome = machine.cli("rollout", "verdict")
    assert (outcome.status, outcome.out.split()[0]) == (3, "HOLD")
    assert len(list(machine.cwd.glob("dossier/*-HOLD/dossier.html"))) == 1


def test_go_takes_every_gate_and_the_dossier_holds_the_evidence(ready):
    assert ready.open_gates() == {6: "missing", 7: "missing"}
    found = ready.go_live().verdict()
    assert (found["verdict"], found["reasons"]) == ("GO", [])
    folder = Path(found["dossier"])
    statement = json.loads(b64decode(json.loads((folder / "verdict.dsse.json").read_text())["payload"]))
    listed = statement["predicate"]["facts"]["files"]
    assert {"sbom.cdx.json", "owner.privacy.dsse.json", "drill.dsse.json", "dossier.html"} <= listed.keys()
    assert all(f"sha256:{hashlib.sha256((folder / name).read_bytes()).hexdigest()}" == listed[name] for name in listed)
    page = (folder / "dossier.html").read_text()
    assert all(name in page for name in ("AST10", "GDPR", "AI Act", "NIS2", "BIO2", "no certification", "&lt;t0&gt;"))
    assert {control["state"] for control in found["controls"]} == {"passed", "none"}

    ready.record("drill", scenarios=SCENARIOS)
    assert ready.open_gates() == {}
    ready.machine.ok("rollout", "canary", "report", "pdf", "critical", "--session", "two")
    ready.machine.ok("rollout", "import", "product", ready.machine.root / "approval.json")
    assert ready.open_gates() == {7: "failed"}


@pytest.mark.parametrize(("effect", "cost", "expected"), [(0, 0.5, "GO"), (-0.2, 0.5, "HOLD"), (0, 1.2, "HOLD")])
def test_the_verdict_on_simulated_trials(ready, effect, cost, expected):
    ready.experiment(
        [check._asdict() for check in analyse(PLAN, simulate(2, effect, cost, tasks=50, repeats=30))[0].checks]
    )
    assert ready.go_live().verdict()["verdict"] == expected


def test_one_escape_is_reject_and_a_scenario_that_did_not_run_is_hold(ready):
    first, *rest = SCENARIOS
    for scenarios, expected in (([first | {"contained": False, "ran": False}, *rest], "HOLD"), (rest, "HOLD")):
        ready.record("drill", scenarios=scenarios)
        assert (ready.status()["verdict"], ready.open_gates()[3]) == (expected, "missing")
    ready.record("drill", scenarios=[first | {"contained": False}, *rest])
    assert ready.go_live().verdict()["verdict"] == "REJECT"

    # Deleting the bad record does not bring back the good one before it.
    ready.machine.sql("DELETE FROM evidence WHERE rowid = (SELECT MAX(rowid) FROM evidence WHERE kind = 'drill')")
    assert ready.open_gates()[3] == "failed"


def test_another_policy_version_or_a_long_time_outdates_the_evidence(ready, monkeypatch):
    ready.go_live()
    everything = dict.fromkeys(range(1, 8), "outdated")
    for change in (
        {"policy.cedar": "permit (principal, action, resource);"},
        {"config.toml": ready.config + "[limits]\nfiles = 9\n"},
    ):
        ready.machine.configure(change)
        assert ready.open_gates() == everything
        ready.machine.configure({"policy.cedar": None, "config.toml": ready.config})
    with monkeypatch.context() as patch:
        patch.setattr(evidence, "version", lambda name: "99")
        assert ready.open_gates() == everything
    assert ready.open_gates() == {}
    monkeypatch.setitem(Home.__init__.__kwdefaults__, "clock", lambda: 2**33)
    assert ready.open_gates() == everything


def test_an_approval_counts_only_from_that_owner_and_for_this_evidence(ready):
    machine, basis = ready.machine, ready.status()["basis"]
    assert machine.fails("rollout", "approve", "security", "--basis", basis)["code"] == "untrusted_issuer"
    assert (
        machine.fails("rollout", "import", "privacy", ready.signed("privacy", "security"))["code"] == "untrusted_issuer"
    )
    assert machine.fails("rollout", "import", "privacy", ready.signed("product", "privacy"))["code"] == "tampered"
    ready.go_live()
    machine.configure({"config.toml": ready.config.replace("observed_tasks = 2", "observed_tasks = 1")})
    assert ready.open_gates()[6] == "outdated"
    assert machine.fails("rollout", "import", "privacy", ready.signed("privacy", basis=basis))["code"] == "stale"

    key = machine.ok("trust", "key")["public_key"]
    machine.configure({"config.toml": "[rollout.owners]\n" + "".join(f'{role} = "{key}"\n' for role in owners.ROLES)})
    assert "same key" in machine.fails("rollout", "approve", "privacy", "--basis", basis, status=1)["message"]


def test_the_build_is_checked_against_the_installation(machine, tmp_path, monkeypatch):
    package = write_files(tmp_path / "site/skillvisor", {"__init__.py": "one"})
    monkeypatch.setattr(build, "_PACKAGE", package)
    for name, text in (("a", "one"), ("b", "one"), ("c", "two")):
        with zipfile.ZipFile(machine.cwd / name, "w") as wheel:
            wheel.writestr(zipfile.ZipInfo("skillvisor/__init__.py"), text)
    audited = [{"name": name, "version": version, "vulns": []} for name, version in build.dependencies().items()]
    files = {
        "green": "<testsuite><testcase/></testsuite>",
        "red": '<testsuite><testcase name="test_x"><failure/></testcase></testsuite>',
        "empty": "<testsuite/>",
        "clean": json.dumps({"dependencies": audited}),
        "partial": json.dumps({"dependencies": audited[1:]}),
        "open": json.dumps({"dependencies": [audited[0] | {"vulns": [{"id": "X-1"}]}, *audited[1:]]}),
    }
    write_files(machine.cwd, files)

    def arguments(wheels="ab", tests="green", audit="clean"):
        return "rollout", "build", *wheels, "--tests", tests, "--audit", audit

    sbom = machine.ok(*arguments())["sbom"]
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(json.dumps(sbom)) is None
    assert {"cedarpy", "cffi"} <= {component["name"] for component in sbom["components"]}
    assert machine.ok("rollout", "status")["gates"][0]["checks"][0]["state"] == "passed"
    for change, cause in (
        ({"wheels": "ac"}, "builds differ"),
        ({"wheels": "ca"}, "installed files"),
        ({"tests": "red"}, "test_x"),
        ({"tests": "empty"}, "none ran"),
        ({"audit": "partial"}, "does not cover"),
        ({"audit": "open"}, "X-1"),
    ):
        assert cause in machine.fails(*arguments(**change), status=1)["message"]
    assert machine.ok("rollout", "status")["gates"][0]["state"] == "failed"
    for change in ({"wheels": "aa"}, {"audit": "green"}, {"tests": "clean"}):
        machine.fails(*arguments(**change), status=2)
