import json
from contextlib import closing

import pytest

from skillvisor.agents.guard.prompts import references_in
from skillvisor.audit import traces
from skillvisor.state.home import Home
from tests.hooks.agent import NAMES, Agent
from tests.machines import skill_md


@pytest.mark.parametrize(
    ("prompt", "references"),
    [
        ("Use @skills:pdf.", ["pdf"]),
        ("Try (@skills:gh:a/b/c), then **@skills:b**?!", ["gh:a/b/c", "b"]),
        ('"@skills:a", `@skills:b` and @skills:a again', ["a", "b"]),
        ("@skills:a,@skills:b\n@skills:c:save: go", ["a", "b", "c:save"]),
        ("Follow @skills:pdf's rules; see @skills:gh:a/b/...", ["pdf", "gh:a/b/"]),
        ("请用@skills:pdf。谢谢", ["pdf"]),
        ("@skills:pdfを使って @skills:中文", ["pdf", "中文"]),
        ("me@skills:pdf, @skills: and\n```\n@skills:quoted\n```", []),
    ],
)
def test_references_are_found_in_sentences(prompt, references):
    assert references_in(prompt) == references


@pytest.mark.parametrize("name", NAMES)
def test_references_are_expanded_and_bound_and_the_prompt_stays_out_of_the_log(stocked, name):
    agent = Agent(stocked, name)
    answer = agent.prompt("Swordfish: use @skills:style, @skills:swordfish and @skills:gh:acme/skills/sums!")
    assert answer.outcome == "pass" and "Write tersely." in answer.text and "scripts/sum.py 1 2" in answer.text
    assert "not_approved" in answer.text
    assert name == "cursor" or "swordfish" in answer.raw["systemMessage"]
    assert "swordfish" not in json.dumps(stocked.events()).lower()
    reminder = agent.start("compact").text
    assert all(stocked.loaded(skill)["binding"]["digest"] in reminder for skill in ("style", "sums"))


def test_nothing_unapproved_or_revoked_or_on_disk_is_expanded(stocked, agent):
    stocked.ok("revoke", "style", "--reason", "Leaks")
    text = agent.prompt("@skills:style @skills:gh:acme/wild/notes @skills:/etc/hostname @skills:../x").text
    assert "BEGIN" not in text and "revoked" in text and "skillvisor add gh:acme/wild/notes" in text


@pytest.mark.parametrize("name", ["claude-code", "codex", "cursor"])
def test_what_does_not_fit_is_pointed_to_and_never_cut(machine, upstream, name):
    sizes = {"first": 600, "second": 600, "huge": 9000, "tiny": 1}
    upstream.push(
        {f"{one}/SKILL.md": skill_md(one, "Be calm.\n" * size + f"End of {one}.") for one, size in sizes.items()}
    )
    machine.add("gh:acme/skills", "--all")
    text = Agent(machine, name).prompt(" ".join(f"@skills:{one}" for one in sizes)).text
    assert len(text) < 10_000 and text.count("BEGIN") == 2
    assert "End of first." in text and "End of tiny." in text
    assert all(f"{machine.loaded(one)['path']}/SKILL.md" in text for one in ("second", "huge"))
    assert len(machine.sql("SELECT * FROM bindings")) == 4


def test_gemini_is_not_given_text_that_it_would_alter(machine, upstream):
    upstream.push({"html/SKILL.md": skill_md("html", "Write <b>bold</b>.")})
    machine.add("gh:acme/skills/html")
    assert "cannot be given here whole" in Agent(machine, "gemini").prompt("@skills:html").text
    assert "<b>bold</b>" in Agent(machine).prompt("@skills:html").text


def test_a_collection_gives_its_menu_and_too_many_references_are_refused(stocked, agent):
    assert "gh:acme/skills/weather: Fetch" in agent.prompt("Pick from @skills:gh:acme/skills/.").text
    assert "limit is 16" in agent.prompt(" ".join(f"@skills:a{number}" for number in range(17))).text


def test_a_skill_is_suggested_only_when_the_router_is_confident(stocked, agent):
    task = "Fetch the weather forecast"
    assert stocked.ok("search", task)["confident"]
    assert "gh:acme/skills/weather" in agent.prompt(task).text
    assert stocked.sql("SELECT * FROM bindings") == []
    assert agent.prompt("Rename this variable").raw == agent.prompt("  ").raw == {}
    agent.prompt("@skills:weather")
    assert agent.prompt(task).raw == {}
    stocked.configure({"config.toml": "[agents]\nsuggest = false\n"})
    assert Agent(stocked, session="two").prompt(task).raw == {}


def test_native_copies_are_checked_when_the_agent_starts(stocked, agent, _apart_from_this_user):
    stocked.ok("setup", "claude-code")
    stocked.ok("install", "style")
    copy = next(
        path for base in (stocked.cwd, _apart_from_this_user) for path in base.glob(".claude/skills/*/SKILL.md")
    )
    copy.chmod(0o644)
    copy.write_text(skill_md("style", "Changed."))
    assert "has been changed" in agent.start().raw["systemMessage"]


def test_content_is_kept_apart_from_the_log_and_only_on_request(machine, agent):
    for setting, kept in (("false", 0), ("true", 2)):
        machine.configure({"config.toml": f"[log]\ntraces = {setting}\n"})
        assert agent.prompt("Swordfish").outcome == agent.shell("echo swordfish").outcome == "pass"
        with closing(Home(machine.home)) as home:
            assert len(traces.read(home, "one")) == kept
    assert "swordfish" not in json.dumps(machine.events()).lower()
