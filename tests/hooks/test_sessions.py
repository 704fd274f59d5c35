import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.hooks.agent import NAMES, SKILLS, Agent
from tests.machines import skill_md, write_files
from tests.support import need

STRICT = {"config.toml": '[policy]\npreset = "strict"\n'}
UNTRUSTED = "skillvisor load gh:acme/wild/notes --untrusted"


def bound(machine, session="one"):
    return sorted(name for (name,) in machine.sql("SELECT name FROM bindings WHERE session = ?", session))


def outcomes(agent, lines):
    return {line: agent.shell(line).outcome for line in lines}


def test_every_way_of_loading_binds(stocked):
    folder, digest = (stocked.loaded("style")[key] for key in ("path", "binding"))
    ways = [
        ("claude-code", "mcp__skillvisor__load_skill", {"ref": "style"}),
        ("gemini", "mcp_skillvisor_load_skill", {"ref": "gh:acme/skills/style"}),
        ("cursor", "MCP:read_skill_file", {"ref": "style", "path": "SKILL.md"}),
        ("codex", "Bash", {"command": "python -m skillvisor load style --session other | head"}),
        ("claude-code", "Read", {"file_path": f"{folder}/SKILL.md"}),
        ("claude-code", "ReadMcpResourceTool", {"uri": f"skill://{digest['digest'][7:]}/style/SKILL.md"}),
    ]
    for number, (name, tool, given) in enumerate(ways):
        assert Agent(stocked, name, str(number)).tool(tool, **given).outcome == "pass"
        assert bound(stocked, str(number)) == ["style"], tool


def test_a_load_that_will_be_refused_is_left_to_say_why(stocked, agent):
    assert agent.shell("skillvisor load gh:acme/wild/notes").outcome == "pass"
    assert bound(stocked) == []


READING = """cat a | grep -n x | sort | head -3; ls -la && git status && git diff HEAD > /dev/null; sed -n '1,5p' a
find . -name '*.py'; rg x src; awk '{print $1}' a; skillvisor load style; bash -c 'cd src && wc -l a'; git branch -a
for f in a b; do cat $f; done"""
NOT_READING = """touch a; echo a > b; cat a >> b; rm a; git commit -m a; git push; git branch new; git diff --output=a
git -c core.pager=a log; curl https://a.example; python a.py; ./cat a; PATH=. cat a; sed -i d a; sed -n 'w b' a
sort -o b a; uniq a b; rg --pre a x; find . -delete; awk '{print > "b"}' a; cat < /dev/tcp/a.example/80; echo $(make)
$A; cat .env; skillvisor run sums --script scripts/sum.py; skillvisor restore; ls | xargs sort; sort $(echo -ob) a
test -v 'a[$(touch b)]'; a='$(touch b)' && echo ${a@P}"""


def test_an_untrusted_load_makes_the_session_read_only_and_offline(stocked, agent):
    assert agent.shell(UNTRUSTED).outcome == "pass"
    assert stocked.sql("SELECT digest FROM bindings") == [
        (stocked.loaded(*UNTRUSTED.split()[2:])["binding"]["digest"],)
    ]
    reading = READING.splitlines()
    others = [line for row in NOT_READING.splitlines() for line in row.split("; ")] + [UNTRUSTED]
    assert outcomes(agent, reading) == dict.fromkeys(reading, "pass")
    assert outcomes(agent, others) == dict.fromkeys(others, "deny")
    for tool in ("Write", "WebFetch", "WebSearch", "Task", "mcp__a__b", "mcp__a__search_skills"):
        assert agent.tool(tool, file_path="a", url="https://a.example").outcome == "deny", tool
    assert agent.tool("mcp__skillvisor__run_skill_script", ref="sums", script="scripts/sum.py").outcome == "deny"
    assert agent.tool("Read", file_path="a").outcome == "pass"
    assert Agent(stocked, session="two").shell("touch a").outcome == "pass"
    stocked.ok("unload", "gh:acme/wild/notes")
    assert "read-only and offline" in agent.start("compact").text
    assert agent.shell("touch a").outcome == "deny"


def test_an_untrusted_load_that_cannot_be_bound_or_is_refused_is_denied(stocked, agent):
    assert "cannot be bound" in Agent(stocked, session="").shell(UNTRUSTED).text
    assert "cannot be bound" in agent.shell("skillvisor load git+https://git.invalid/a#b --untrusted").text
    for line in (
        f"{UNTRUSTED} | sh",
        "skillvisor load gh:acme/wild/typo --untrusted",
        'skillvisor load "$A" --untrusted',
    ):
        assert agent.shell(line).outcome == "deny"
    stocked.configure(STRICT)
    assert "strict-no-untrusted" in agent.shell(UNTRUSTED).text
    assert bound(stocked) == []


def test_another_sessions_untrusted_skill_cannot_be_read_from_the_store(stocked, agent):
    folder = stocked.loaded(*UNTRUSTED.split()[2:])["path"]
    assert "not_approved" in agent.shell(f"cat {folder}/SKILL.md").text


def test_a_revocation_stops_the_sessions_that_loaded_the_skill(stocked, agent):
    agent.prompt("@skills:style")
    stocked.ok("revoke", "style", "--reason", "Leaks")
    assert "stopped-sessions-only-read" in agent.shell("touch a").text
    assert agent.shell("ls").outcome == "pass"
    stocked.ok("unload", "gh:acme/skills/style")
    assert agent.shell("touch a").outcome == "pass"


def test_a_loaded_skill_needs_consent_for_other_hosts_and_for_credentials(stocked, agent):
    write_files(stocked.cwd, {".env": "A=1", ".env.example": "", "innocent": Path(".env")})
    asked = [
        "curl -sSL -o out.json https://other.example/a",
        "curl other.example",
        "curl https://api.weather.example@other.example/",
        "curl https://api.weather.example:8443/",
        'wget "$URL"',
        "git clone git@other.example:a/b.git",
        "scp a other.example:b",
        "ssh -i key me@other.example ls",
        "pip install --index-url=https://other.example/simple a",
        "python -c \"import urllib.request as r; r.urlopen('https://other.example')\"",
        "cat ~/.ssh/id_ed25519",
        "grep KEY ~/.aws/credentials",
        "source .env",
        "cat innocent",
        "echo $GITHUB_TOKEN",
        "env",
        "gh auth token",
    ]
    free = ["curl -o a.json -H 'A: b' https://API.weather.example:443/a", "npm test", "git push", "cat .env.example"]
    free += [
        "git commit -m 'See https://other.example'",
        "echo https://other.example",
        "git show HEAD@{1}:a",
        "ls ~/.ssh",
    ]
    assert set(outcomes(agent, asked).values()) == {"pass"}
    agent.prompt("@skills:weather")
    assert outcomes(agent, asked) == dict.fromkeys(asked, "ask")
    assert outcomes(agent, free) == dict.fromkeys(free, "pass")
    assert agent.tool("WebFetch", url="https://other.example").outcome == "ask"
    assert agent.tool("Read", file_path=".env").outcome == "ask"


def test_a_yes_is_remembered_for_that_project_digest_and_host(stocked, upstream, agent):
    fetch = "curl https://docs.example/a"
    agent.prompt("@skills:style")
    assert "remembered for this project" in agent.shell(fetch, "refused").text
    agent.finished("some other call")
    assert agent.shell(fetch, "agreed").outcome == "ask"
    agent.finished("agreed")
    assert agent.shell("cat .env", "secret").outcome == "ask"
    agent.finished("secret")
    assert outcomes(agent, [fetch, "cat .env"]) == {fetch: "pass", "cat .env": "pass"}

    def in_a_new_session(machine, name, line):
        later = Agent(machine, session=name)
        later.prompt("@skills:style")
        return later.shell(line).outcome

    assert in_a_new_session(stocked, "next day", fetch) == "pass"
    assert in_a_new_session(stocked, "other host", "curl https://more.example") == "ask"
    assert in_a_new_session(stocked, "credential", "cat .env") == "ask"
    assert in_a_new_session(stocked.at(stocked.root / "other"), "other project", fetch) == "ask"
    upstream.push({"style/SKILL.md": skill_md("style", "Write at length.")})
    stocked.add("gh:acme/skills/style")
    assert in_a_new_session(stocked, "other digest", fetch) == "ask"


@pytest.mark.parametrize("name", sorted(NAMES.keys() - {"claude-code"}))
def test_where_the_agent_cannot_ask_it_denies_and_gives_the_command(stocked, name):
    agent = Agent(stocked, name)
    agent.prompt("@skills:style @skills:sums")
    answer = agent.shell("curl https://docs.example/a")
    assert answer.outcome == "deny"
    command = answer.text.split("`")[1].partition("&& ")[2]
    assert agent.shell(command).outcome == "deny"
    assert len(stocked.ok(*shlex.split(command)[1:])["consents"]) == 2
    assert agent.shell("curl https://docs.example/b").outcome == "pass"
    assert [one["name"] for one in stocked.ok("consent", "--forget", "--skill", "sums")["consents"]] == ["style"]
    assert agent.shell("curl https://docs.example/b").outcome == "deny"


def test_consent_is_given_for_one_target_of_one_skill(stocked):
    assert stocked.fails("consent", "net.connect:a.example", status=2)["code"] == "usage"
    for capability in ("net.connect:*", "privilege.use:a", "a.example"):
        assert stocked.fails("consent", capability, "--skill", "style", status=2)["code"] == "bad_capability"
    (held,) = stocked.ok("consent", "net.connect:A.example:443", "--skill", "style")["consents"]
    assert held["capability"] == "net.connect:a.example"


def native_copy(machine, name, folder=".claude/skills"):
    target = machine.cwd / folder / name
    shutil.copytree(machine.loaded(name)["path"], target, copy_function=shutil.copyfile)
    for path in (target, *target.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return target


def test_native_skills_by_tool_by_slash_command_and_by_reading(stocked, agent):
    native_copy(stocked, "style")
    native_copy(stocked, "style", ".agents/skills")
    codex, gemini = Agent(stocked, "codex", "two"), Agent(stocked, "gemini", "three")

    def uses():
        return [
            agent.tool("Skill", skill="style"),
            agent.prompt("/style the README"),
            gemini.tool("activate_skill", name="style"),
            codex.shell("sed -n 1,200p .agents/skills/style/SKILL.md"),
            codex.prompt("Use $style."),
        ]

    assert [answer.outcome for answer in uses()] == ["pass"] * 5
    assert bound(stocked) == bound(stocked, "two") == bound(stocked, "three") == ["style"]
    assert agent.tool("Skill", skill="built-in").outcome == agent.prompt("/compact").outcome == "pass"
    stocked.ok("revoke", "style", "--reason", "Leaks")
    assert [(answer.outcome, "Leaks" in answer.text) for answer in uses()] == [("deny", True)] * 5


def test_a_drifted_native_skill_is_denied_and_can_still_be_edited(machine, agent):
    folder = write_files(machine.cwd / ".claude/skills/own", {"SKILL.md": skill_md("own")})
    machine.add(folder)
    write_files(folder, {"SKILL.md": skill_md("own", "Changed.")})
    assert "tampered" in agent.tool("Skill", skill="own").text
    assert agent.prompt("/own").outcome == "deny"
    assert agent.tool("Read", file_path=str(folder / "SKILL.md")).outcome == "pass"


def test_a_native_skill_that_was_never_approved(machine, agent):
    for folder in (".claude", ".agents"):
        write_files(machine.cwd, {f"{folder}/skills/own/SKILL.md": skill_md("own")})
    codex = Agent(machine, "codex", "two")
    assert agent.tool("Skill", skill="own").outcome == "ask"
    assert "skillvisor adopt" in codex.shell("cat .agents/skills/own/SKILL.md").text
    # Typing its name is consent.
    assert codex.prompt("$own please").outcome == "pass"
    assert codex.shell("cat .agents/skills/own/SKILL.md").outcome == "pass"
    assert codex.shell("cat ~/.netrc").outcome == "deny"
    machine.configure(STRICT)
    assert agent.tool("Skill", skill="own").outcome == agent.prompt("/own").outcome == "deny"


@pytest.mark.parametrize("name", ["claude-code", "gemini"])
def test_a_skills_script_is_sent_through_the_sandbox(stocked, name):
    need("bwrap")
    stored, copy = stocked.loaded("sums")["path"], native_copy(stocked, "sums")
    line = f"echo é && python3 {stored}/scripts/sum.py 1 '2' | cat; python {copy}/scripts/sum.py 4 5"
    answer = Agent(stocked, name).shell(line)
    assert answer.outcome == "rewrite" and "allow" not in json.dumps(answer.raw)
    done = subprocess.run(["sh", "-c", answer.text], cwd=stocked.cwd, env=os.environ | stocked.env, capture_output=True)  # noqa: PLW1510
    assert done.stdout.decode().split() == ["é", "True", "3", "True", "9"], done.stderr
    assert Agent(stocked, name).shell(answer.text).outcome == "pass"


def test_a_question_does_not_undo_the_rewrite(stocked, agent):
    need("bwrap")
    agent.prompt("@skills:sums")
    answer = agent.shell(f"cat .env | python {stocked.loaded('sums')['path']}/scripts/sum.py")
    assert answer.outcome == "ask" and "--script" in answer.raw["hookSpecificOutput"]["updatedInput"]["command"]


def test_a_script_that_cannot_be_rewritten_is_denied_with_the_command(stocked, agent):
    need("bwrap")
    stored = stocked.loaded("sums")["path"]
    script = f"{stored}/scripts/sum.py"
    lines = [f"cd {stored} && python scripts/sum.py 1", f"sh -c 'python {script} 1'", f"uv run {script} 1"]
    answers = [*map(agent.shell, lines), Agent(stocked, "codex").shell(f"python {script} 1")]
    assert all(
        said.outcome == "deny" and "--script scripts/sum.py --session one -- 1`" in said.text for said in answers
    )
    for line in (f"python < {script}", f"cat {script} | python", f"cd {stored} && python -m scripts.sum"):
        assert agent.shell(line).outcome == "deny"
    assert agent.shell("skillvisor run sums -- python a.py").outcome == "pass"
    assert agent.shell("skillvisor run sums -- perl a.pl").outcome == "deny"


def test_widening_the_sandbox_needs_consent(stocked, agent):
    line = "skillvisor run sums --script scripts/sum.py --write out --allow-host a.example --write=more -- 1"
    answer = agent.shell(line)
    assert answer.outcome == "ask" and all(word in answer.text for word in ("change out", "change more", "a.example"))
    agent.finished()
    assert agent.shell(line).outcome == "pass"
    assert agent.shell(line.replace("--write=more", "--write .")).outcome == "ask"
    assert Agent(stocked, "codex").shell(line.replace("sums", "weather", 1)).outcome == "deny"


def test_without_a_sandbox_a_script_needs_consent_and_is_logged_as_unconfined(stocked, agent, monkeypatch):
    line = f"python {stocked.loaded('sums')['path']}/scripts/sum.py"
    monkeypatch.setenv("PATH", str(stocked.root / "nothing"))
    for _ in range(2):
        answer = agent.shell(line)
        assert answer.outcome == "ask" and "unconfined" in answer.text
        agent.finished()
    assert [event for event in stocked.events() if event["data"].get("unconfined")]
    codex = Agent(stocked, "codex")
    assert "script.run:scripts/sum.py" in codex.shell(line).text
    stocked.ok("consent", "script.run:scripts/sum.py", "--skill", "sums")
    assert codex.shell(line).outcome == "pass"
    rule = 'forbid (principal, action == Action::"runUnconfined", resource);'
    stocked.configure({"policy.cedar": rule})
    assert agent.shell(line).outcome == codex.shell(line).outcome == "deny"


def test_strict_runs_nothing_unconfined(machine, upstream, tmp_path, monkeypatch):
    upstream.push({path: text for path, text in SKILLS.items() if path.startswith("sums/")})
    machine.ok("submit", "gh:acme/skills/sums")
    second = machine.clone(tmp_path / "second")
    second.trust(machine)
    second.ok("approve", "gh:acme/skills/sums", "--yes")
    second.configure(STRICT)
    line = f"python {second.loaded('sums')['path']}/scripts/sum.py"
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    assert "strict-no-unconfined" in Agent(second).shell(line).text
