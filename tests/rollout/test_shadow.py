import pytest

from tests.hooks.agent import Agent
from tests.machines import write_files
from tests.rollout.endpoint import TOPICS, write_study

SECRET = "zanzibar"


@pytest.fixture
def stocked(machine):
    machine.ok("add", write_study(machine.root / "study", "").parent / "skills", "--all", "--yes")
    return machine


def test_it_offers_nothing_and_keeps_no_text(stocked):
    prompt = f"File glaciers, {SECRET}"
    assert "load_skill" in Agent(stocked).prompt(prompt).text
    stocked.configure({"config.toml": "# mine\n"})
    assert stocked.ok("rollout", "shadow", "on")["is_on"]
    assert Agent(stocked).prompt(prompt).text == ""
    assert stocked.ok("rollout", "shadow")["suggestions"] == 1
    assert not any(SECRET.encode() in path.read_bytes() for path in stocked.home.rglob("*") if path.is_file())

    stocked.ok("rollout", "shadow", "off")
    assert "load_skill" in Agent(stocked).prompt(prompt).text
    assert (stocked.home / "config.toml").read_text().startswith("# mine\n")


def test_it_is_compared_with_what_people_and_agents_chose(stocked):
    write_files(stocked.home, {"config.toml": "[rollout]\nshadow = true\nshadow_choices = 4\nshadow_precision = 0.5\n"})
    one, two, three = (Agent(stocked, session=name) for name in ("one", "two", "three"))
    assert "WORD-glaciers" in one.prompt("File glaciers @skills:glaciers").text
    one.prompt("File glaciers")
    two.prompt("File violins")
    three.prompt("File comets")
    stocked.ok("load", "violins", "--session", "two")
    stocked.ok("load", "kites", "--session", "three")
    one.prompt("File orchids")
    # The router is not told which skill was named.
    two.prompt(f"@skills:{TOPICS[0]} good morning")

    found = stocked.ok("rollout", "shadow", "record")
    assert (found["prompts"], found["suggestions"], found["choices"], found["agreements"]) == (6, 4, 4, 2)
    assert (found["precision"]["value"], found["recall"]["value"], found["recall_by"]["agent"]["value"]) == (0.5,) * 3
    differing = {
        (one["suggested"].rpartition("/")[2], one["chosen"].rpartition("/")[2], one["chosen_by"])
        for one in found["disagreements"]
    }
    assert differing == {("comets", "kites", "agent"), ("orchids", "", ""), ("", "invoices", "person")}
    assert "comets" in stocked.cli("rollout", "shadow").out
    assert stocked.ok("rollout", "status")["gates"][3]["state"] == "passed"
    stocked.configure({"config.toml": "[rollout]\nshadow_choices = 4\n"})
    assert stocked.ok("rollout", "status")["gates"][3]["state"] == "failed"
