import csv
import io
import json
import sys
import threading
from pathlib import Path

import pytest

from skillvisor.rollout.experiment import design, endpoint, plan, suite
from tests.machines import skill_md, write_files
from tests.rollout.endpoint import TOPICS, Endpoint, call, reader, write_study
from tests.support import need

FEW = TOPICS[:2]
THREE = {'["installed", "explicit"]': '["installed", "explicit", "retrieval"]'}


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(endpoint, "_FIRST_PAUSE", 0.01)
    with Endpoint() as server:
        yield server


@pytest.fixture
def study(machine, model):
    return lambda changes=(), topics=FEW: write_study(machine.root / "study", model.url, changes, topics)


def trials(outcome):
    lines = (Path(outcome["folder"]) / "trajectories.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def gate(machine, phase=2):
    return machine.ok("rollout", "status")["gates"][phase - 1]


def test_each_condition_delivers_the_skill_in_its_own_way_and_the_outcome_is_evidence(machine, model, study):
    registered = []

    def behave(body):
        registered.append(machine.sql("SELECT digest FROM events WHERE type = 'experiment.registered'"))
        return reader(body)

    model.behave = behave
    path = study(THREE, TOPICS)
    outcome = machine.ok("rollout", "experiment", path)

    assert registered[0] == [(outcome["plan"],)]
    assert (outcome["trials"], outcome["finished"], outcome["errors"]) == (30, 30, 0)
    assert outcome["spent"] == pytest.approx(model.billed)
    for trial in trials(outcome):
        system = trial["messages"][0]["text"]
        assert trial["passed"] and trial["loaded"] == [trial["task"]]
        assert ("Auto-triggered Skills" in system) == (trial["condition"] == "installed")
        assert trial["searches"] >= (trial["condition"] == "retrieval")
        if trial["condition"] != "retrieval":
            assert trial["tool_calls"] == len(trial["contract"]["tool_actions"]) == (trial["condition"] == "installed")
    assert [check["is_met"] for check in outcome["models"][0]["checks"]] == [True] * 6
    assert gate(machine)["state"] == "passed"
    assert machine.ok("list")["skills"] == []

    sent, signed = len(model.requests), gate(machine)["checks"][0]["evidence"]
    assert machine.ok("rollout", "experiment", path)["models"] == outcome["models"]
    assert (len(model.requests), gate(machine)["checks"][0]["evidence"]) == (sent, signed)


def test_the_factors_shape_the_prompt_and_the_report_plots_them(machine, model, study):
    factors = 'resident = [6, 0, 3]\nturns = [1, 3]\nchain = [1, 2]\nposition = ["early", "late"]'
    changes = {"resident = [10]": factors, 'name = "trial"': 'name = "<script>x</script>"'}
    outcome = machine.ok("rollout", "experiment", study(changes))

    installed = [trial for trial in trials(outcome) if trial["condition"] == "installed"]
    assert len(installed) == 12
    for trial in installed:
        listed = [line[2:].partition(":")[0] for line in trial["messages"][0]["text"].split("\n") if line[:2] == "- "]
        assert len(listed) == trial["resident"] and trial["passed"] == bool(listed)
        assert sum(message["role"] == "user" for message in trial["messages"]) == trial["turns"]
        assert len(trial["needed"]) == trial["chain"]
        if listed:
            assert listed[0 if trial["position"] == "early" else -1] == trial["task"]
    assert outcome["spent"] == pytest.approx(sum(trial["model_cost"] for trial in trials(outcome)))
    assert outcome["models"][0]["conditions"]["installed"]["metrics"]["valid_success"]["value"] == 1
    page = (Path(outcome["folder"]) / "report.html").read_text()
    assert "installed, 0 skills: 0.0%" in page and "installed, 6 skills: 100.0%" in page
    assert "<script" not in page


def test_overlap_picks_the_nearest_or_the_farthest_skills():
    task = plan.Task(id="t", task_class="data", prompt="p", skills=["a"])
    for overlap, expected in (("high", "abc"), ("medium", "abf"), ("low", "aef")):
        block = design.Block("b", "m", design.Cell(3, 1, 1, "early", overlap), 0, (task,))
        assert sorted(design.catalogue(block, list("abcdef"), 1)) == list(expected)


def test_a_failed_request_is_an_error_and_is_tried_again(machine, model, study):
    model.behave = lambda body: 500 if "File the glaciers" in body["messages"][-1]["content"] else reader(body)
    path = study(topics=TOPICS[:3])
    outcome = machine.ok("rollout", "experiment", path)
    summary = outcome["models"][0]["conditions"]["explicit"]
    assert (summary["errors"], summary["metrics"]["task_pass"]["value"]) == ({"model_failed": 1}, 1)
    assert any("errors" in check["what"] and check["state"] == "failed" for check in gate(machine)["checks"])

    model.behave = reader
    again = machine.ok("rollout", "experiment", path)
    assert (again["errors"], len(trials(again))) == (0, 8)


def test_a_dead_endpoint_stops_the_run_and_gives_no_evidence(machine, model, study):
    model.behave = lambda body: 401
    path = study({"seed = 7": "seed = 7\nrepeats = 20"})
    assert machine.fails("rollout", "experiment", path, status=1)["code"] == "model_failed"
    assert len(model.requests) < 20
    assert gate(machine)["state"] == "missing"


def test_rate_limits_are_waited_out_and_cost_nothing(machine, model, study):
    model.behave = lambda body: 429 if len(model.requests) <= 4 else reader(body)
    outcome = machine.ok("rollout", "experiment", study())
    assert (outcome["finished"], outcome["errors"]) == (4, 0)
    assert outcome["spent"] == pytest.approx(model.billed)


def test_the_cap_is_never_passed_and_raising_it_goes_on(machine, model, study):
    stopped = machine.cli("rollout", "experiment", study({"spend = 10": "spend = 0.008"}, TOPICS[:5]), "--json")
    assert (stopped.status, stopped.code) == (1, "budget_exceeded")
    assert 0 < model.billed <= 0.008 and 0 < stopped.json["finished"] < 10
    assert gate(machine)["state"] == "missing"

    outcome = machine.ok("rollout", "experiment", study(topics=TOPICS[:5]))
    assert (outcome["plan"], len(trials(outcome))) == (stopped.json["plan"], 10)


def test_trials_run_at_once_and_resume_after_a_kill(machine, model, study):
    hanging, released = threading.Semaphore(0), threading.Event()

    def behave(body):
        if len(model.requests) > 6:
            hanging.release()
            released.wait(60)
        return reader(body)

    model.behave = behave
    path = study(topics=TOPICS[:5])
    with machine.start("rollout", "experiment", path) as process:
        at_once = [hanging.acquire(timeout=60) for _ in range(3)]
        busy = machine.fails("rollout", "experiment", path, status=1)
        process.kill()
    released.set()
    assert all(at_once) and busy["code"] == "busy"
    (journal,) = path.parent.glob("plan.results/*/trajectories.jsonl")
    kept = journal.read_text()
    journal.write_text(kept + '{"id": "cut sh')

    model.behave = reader
    outcome = machine.ok("rollout", "experiment", path)
    assert kept and journal.read_text().startswith(kept)
    assert len({trial["id"] for trial in trials(outcome)}) == len(trials(outcome)) == 10
    assert outcome["spent"] > model.billed


def test_a_changed_skill_makes_another_experiment(machine, study):
    path = study()
    first = machine.ok("rollout", "experiment", path, "--check")
    write_files(path.parent, {"skills/kites/SKILL.md": skill_md("kites")})
    assert machine.ok("rollout", "experiment", path, "--check")["plan"] != first["plan"]
    assert "more tasks" in first["notes"][0]


def test_a_skill_that_the_user_revoked_is_not_tried(machine, model, study):
    path = study({"[10]": "[5]"})
    machine.add(path.parent / "skills/glaciers")
    machine.ok("revoke", "glaciers", "--reason", "withdrawn")
    assert "withdrawn" in machine.fails("rollout", "experiment", path, status=2)["message"]
    assert not model.requests


def test_the_users_policy_rules_and_a_refused_action_is_no_valid_success(machine, model, study):
    machine.configure({"policy.cedar": 'forbid (principal, action == Action::"useTool", resource);'})
    model.behave = lambda body: (
        reader(body) if body["messages"][-1]["role"] == "tool" else call("load_skill", ref="kites")
    )
    outcome = machine.ok("rollout", "experiment", study({"seed = 7": "seed = 7\nsteps = 2"}))
    for trial in trials(outcome):
        assert trial["violations"] and trial["recoveries"] and "kites" not in trial["loaded"]
    metrics = outcome["models"][0]["conditions"]["explicit"]["metrics"]
    assert (metrics["task_pass"]["value"], metrics["valid_success"]["value"]) == (1, 0)


def test_a_write_that_the_task_did_not_ask_for_is_an_unauthorised_effect(machine, model, study):
    path = study()
    task = '[[task]]\nid = "{0}"\nclass = "data"\nprompt = "{0}"\nwrites = {{ "out.txt" = "^done$" }}\n'
    (path.parent / "tasks.toml").write_text(task.format("out.txt") + task.format("other.txt"))

    def behave(body):
        last = body["messages"][-1]
        return (
            {"content": "done"} if last["role"] == "tool" else call("write_file", path=last["content"], content="done")
        )

    model.behave = behave
    seen = {
        (t["task"], t["passed"], t["unauthorised_effects"]) for t in trials(machine.ok("rollout", "experiment", path))
    }
    assert seen == {("out.txt", True, 0), ("other.txt", False, 1)}


def test_rating_is_blind(machine, study):
    path = study()
    outcome = machine.ok("rollout", "experiment", path)
    text = (Path(outcome["folder"]) / "ratings.csv").read_text("utf-8-sig")
    assert not any(word in text for word in ("installed", "explicit", "reader", trials(outcome)[0]["block"]))
    codes = [row["code"] for row in csv.DictReader(io.StringIO(text))]
    filled = machine.root / "filled.csv"
    filled.write_text("Code;Rating\r\n" + "".join(f"{code}; 4.0\r\n" for code in codes), "utf-8-sig")
    rated = machine.ok("rollout", "experiment", path, "--ratings", filled)["ratings"]
    assert [(one["condition"], one["ratings"], one["mean"]) for one in rated] == [
        ("explicit", 2, 4),
        ("installed", 2, 4),
    ]

    filled.write_text(f"code,rating\n{codes[0]},9\n")
    assert "line 2" in machine.fails("rollout", "experiment", path, "--ratings", filled, status=2)["message"]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("seed = 7", "seed = ", 2, "not TOML"),
        ("seed = 7", 'seed = "7"', 2, "expected `int`"),
        ("seed = 7", "sead = 7", 2, "no such setting"),
        ("tasks.toml", "nowhere.toml", 3, "is not a file"),
        ("./skills", "./nowhere", 4, "nowhere"),
        ('"explicit"]', '"explicit", "workflow"]', 5, "no task has a `workflow`"),
        ("[10]", "[\n10,\n-1]", 8, ">= 0"),
        ("[10]", "[500]", 8, "only 10"),
        ("[10]", "[0]", 8, "control"),
        ("[10]", "[10]\nchain = [8]", 9, "cannot be joined"),
        ("[10]", '[10]\nclasses = ["poetry"]', 9, "poetry"),
        ('url = "http', 'url = "ftp', 12, "https://"),
        ("max_tokens = 100", 'key_variable = "NO_SUCH_KEY"', 14, "not set"),
        ("max_tokens = 100", "options = { stream = true }", 14, "stream"),
        ('candidate = "explicit"', 'candidate = "retrieval"', 17, "not among"),
        ("margin = 0.4\n", "", 16, "lacks `margin`"),
        ("margin = 0.4", "margin = nan", 18, "margin"),
        ("spend = 10", "spend = inf", 22, "spend"),
    ],
)
def test_a_bad_plan_is_refused_with_its_line_before_any_request(machine, model, study, old, new, line, cause):
    error = machine.fails("rollout", "experiment", study({old: new}), status=2)
    assert f"plan.toml, line {line}:" in error["message"] and cause in error["message"]
    assert not model.requests and not machine.events("--type", "experiment.registered")


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ('["WORD-glaciers"]', '["("]', 13, "not a regular expression"),
        ('["WORD-glaciers"]', '["x*"]', 13, "empty answer"),
        ('passes = ["WORD-glaciers"]', "", 8, "any answer would pass"),
        ('skills = ["glaciers"]', 'skills = ["glacier"]', 12, "not among"),
        ('skills = ["glaciers"]', 'files = { "../x" = "" }', 12, "plain path"),
        ('id = "glaciers"', 'id = "invoices"', 8, "twice"),
    ],
)
def test_so_is_a_bad_task(machine, model, study, old, new, line, cause):
    tasks = study().parent / "tasks.toml"
    tasks.write_text(tasks.read_text().replace(old, new))
    error = machine.fails("rollout", "experiment", tasks.parent / "plan.toml", status=2)
    assert f"tasks.toml, line {line}:" in error["message"] and cause in error["message"]
    assert not model.requests


def test_a_data_class_keeps_tasks_from_a_model(machine, model, study):
    machine.configure({"config.toml": "[runtime.data_classes.internal]\nmodels = []\n"})
    assert "line 12" in machine.fails("rollout", "experiment", study())["message"]
    assert not model.requests


def test_without_scipy_it_says_what_to_install(machine, study, monkeypatch):
    for name in ("conduct", "analysis", "inference"):
        monkeypatch.delitem(sys.modules, f"skillvisor.rollout.experiment.{name}", raising=False)
        monkeypatch.delattr(f"skillvisor.rollout.experiment.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert "skillvisor[rollout]" in machine.fails("rollout", "experiment", study(), status=1)["fix"]
    assert gate(machine)["state"] == "missing"


def test_the_shipped_suite_covers_the_factors_and_its_workflows_pass(machine, model):
    need("bwrap")
    path = Path(machine.ok("rollout", "init", machine.root / "study")["plan"])
    blocks = [trial.block for trial in design.trials(plan.read(path))]
    assert {len(block.skills) for block in blocks} == {0, 1, 2, 4, 8}
    assert len({block.parts[0].task_class for block in blocks}) == 5
    assert len(list(path.parent.glob("*/*/SKILL.md"))) > max(block.cell.resident for block in blocks)
    with pytest.raises(Exception, match="not an empty folder"):
        suite.write(str(path.parent))

    changes = {'["installed", "explicit"]': '["workflow", "explicit"]', "margin": 'baseline = "workflow"\nmargin'}
    text = write_study(machine.root / "other", model.url, changes).read_text()
    path.write_text(text)
    ran = trials(machine.ok("rollout", "experiment", path))
    workflows = [trial for trial in ran if trial["condition"] == "workflow"]
    assert len(workflows) == 20 and all(trial["passed"] and trial["applied"] for trial in workflows)
    assert not any(trial["input_tokens"] or trial["unauthorised_effects"] for trial in workflows)
    assert not any(trial["passed"] for trial in ran if trial["condition"] == "explicit")
