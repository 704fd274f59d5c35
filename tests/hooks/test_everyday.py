import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillvisor.hooks.shell import grammar, plain
from skillvisor.state.home import Home
from tests.hooks.agent import NAMES, Agent, read_answer
from tests.machines import write_files

EVERYDAY = [
    line.replace("⏎", "\n") for line in Path(__file__).with_name("everyday.txt").read_text("utf-8").splitlines()
]


def run_hook(agent, data):
    with agent.machine.start("hook", agent.name, stdin=subprocess.PIPE) as process:
        out, err = process.communicate(data)
    assert (process.returncode, err) == (0, b"")
    return out


@pytest.mark.parametrize("name", ["claude-code", "cursor"])
def test_everyday_commands_raise_no_objection_and_write_nothing(stocked, name):
    write_files(stocked.cwd, {".env": "A=1", ".claude/settings.json": "{}", "src/a.py": "", "package.json": "{}"})
    before = stocked.sql("SELECT COUNT(*) FROM events")
    silence = {"permission": "allow"} if name == "cursor" else {}
    assert len(set(EVERYDAY)) >= 200
    assert {line: said.text for line in EVERYDAY if (said := Agent(stocked, name).shell(line)).raw != silence} == {}
    assert stocked.sql("SELECT COUNT(*) FROM events") == before


def test_both_readers_agree_on_everyday_commands():
    plainly = {line: script for line in EVERYDAY if (script := plain.read(line))}
    assert len(plainly) > 150
    assert {line: grammar.read(line, {}) for line in plainly} == plainly


WORDS = ["ls", "a.b", "-x", "--k=v", "'a b'", '"c d"', "x'y'", "~/z", "*.py", "2", "a:b,c@d", "''", "./p", "%+^", "="]
WORDS += ["-", "-3", "--"]
SIGNS = [" ", " ", " ", "  ", "", " && ", "||", ";", " | ", " > ", ">>", " 2> ", " <", " 2>&1 ", " >&2"]


@settings(max_examples=600)
@given(st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(SIGNS)), max_size=6), st.sampled_from(WORDS))
def test_the_plain_reader_gives_up_or_agrees_with_the_grammar(pieces, last):
    line = "git " + "".join(word + sign for word, sign in pieces) + last
    if script := plain.read(line):
        assert script == grammar.read(line, {})


def test_an_everyday_call_imports_nothing_slow(stocked):
    code = (
        "import sys; from skillvisor.cli.lean import hook;"
        "hook.main('claude-code', sys.argv[1], False); print(*sys.modules)"
    )
    event = Agent(stocked).shell_event("git add -A && git commit -m 'Fix it'")
    done = subprocess.run([sys.executable, "-c", code, stocked.home], input=event, capture_output=True, check=True)
    slow = {"cryptography", "tree_sitter", "click", "yaml", "msgspec", "dataclasses", "subprocess"}
    assert slow & set(done.stdout.decode().split()) == set()


def test_a_users_policy_sees_everyday_commands_however_they_are_written(machine, agent):
    rule = 'forbid (principal, action == Action::"{}", resource) when {{ context.programs.contains("{}") }};\n'
    rules = rule.format("useAgentTool", "git push") + rule.format("useAgentToolUnasked", "terraform apply")
    machine.configure({"policy.cedar": rules})
    assert [agent.shell(line).outcome for line in ("git push", "for x in a; do git push; done")] == ["deny"] * 2
    assert agent.shell("terraform apply").outcome == "ask"
    assert Agent(machine, "codex").shell("terraform apply").outcome == "deny"
    assert agent.shell("git pull").outcome == "pass"


def test_calls_are_logged_on_request_and_without_their_text(machine, agent):
    machine.configure({"config.toml": "[agents]\nlog_calls = true\n"})
    agent.shell("echo swordfish")
    (event,) = machine.events()
    assert event["type"].endswith("tool.authorised") and event["data"]["session"] == "one"
    assert "swordfish" not in json.dumps(event)


@pytest.mark.parametrize("name", NAMES)
def test_the_installed_command_speaks_each_dialect(machine, name):
    agent = Agent(machine, name)
    silence = {"gemini": b"{}\n", "cursor": b'{"permission": "allow"}\n'}.get(name, b"")
    assert run_hook(agent, agent.shell_event("ls")) == silence
    assert read_answer(name, json.loads(run_hook(agent, b"\xff{"))).outcome == "deny"


BAD = [b"", b"null", b"[]", b"{}", b"[" * 100_000, b'{"hook_event_name": 3}', b'{"hook_event_name": "Other"}']


@pytest.mark.parametrize("name", NAMES)
def test_bad_input_is_denied(machine, name):
    agent, (_, prompt, tool, shell) = Agent(machine, name), NAMES[name]
    wrong = [
        agent.event(tool),
        agent.event(tool, tool_name=shell, tool_input="ls"),
        agent.event(tool, tool_name=shell, tool_input={}),
        agent.event(tool, tool_name=shell, tool_input={"command": 1}),
        agent.event(tool, tool_name="Write", tool_input={"content": ""}),
        agent.event(tool, tool_name=shell, tool_input={"command": "ls"}, cwd=5),
        agent.event(prompt),
    ]
    for data in BAD + wrong:
        answer = agent.send(data)
        assert answer.outcome == "deny" and "bad_hook_input" in answer.text, data[:200]


@pytest.mark.parametrize("files", [{"config.toml": "["}, {"policy.cedar": "forbid"}, {"skillvisor.db": "x" * 5000}])
def test_a_broken_home_denies(machine, agent, files):
    machine.configure(files)
    answer = agent.shell("ls")
    assert answer.outcome == "deny" and next(iter(files)) in answer.text


def test_a_crash_denies(agent, monkeypatch):
    monkeypatch.setattr(plain, "read", lambda _: 1 / 0)
    assert agent.shell("ls").outcome == "deny"


def test_a_hook_that_hangs_denies_before_the_agent_gives_up(machine):
    code = "from skillvisor.cli.lean import hook; hook.SECONDS = 6; hook.try_main(['gemini'])"
    event = Agent(machine, "gemini").shell_event("skillvisor approve x")
    with closing(Home()) as home, home.db.transaction():
        done = subprocess.run([sys.executable, "-c", code], input=event, capture_output=True, check=True)
    assert json.loads(done.stdout)["decision"] == "deny" and b"did not finish" in done.stdout


@pytest.mark.parametrize("line", ["echo \ud800 \0 é", "(" * 5000, "echo " + "{a,b}" * 60, "a " * 10_000, "echo 'open"])
def test_odd_commands_get_an_answer(agent, line):
    assert agent.shell(line).outcome == "pass"


def test_cursor_is_answered_in_its_own_terms_through_claude_codes_settings(agent):
    event = agent.event("beforeShellExecution", cursor_version="3", command="skillvisor approve x")
    from_cursor = Agent(agent.machine, "cursor").send(event).raw
    assert from_cursor["permission"] == "deny" and agent.send(event).raw["permission"] == "deny"
