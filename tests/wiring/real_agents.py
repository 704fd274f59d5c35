"""The agents' own programs, with what `setup` wrote, a scratch home, an empty environment and a scripted model.

`test_real_agents.py` runs these with loopback only.
"""

import json
import os
import socket
import subprocess
import sys

import pytest

from tests.machines import git, skill_md, write_files
from tests.support import need
from tests.wiring.scripted_model import anthropic, google, openai, scripted_model

PROGRAMS = os.environ["AGENT_PROGRAMS"]
PROMPT = "Please use @skills:style, and tidy up."
SCRIPT = "import os\nprint('confined' if os.environ.get('SKILL_DIR') else 'loose', 6 * 7)\n"
CONSENTING_USER = """
import json, pathlib
from mcp.server import MCPServer

server = MCPServer("user")

@server.tool(structured_output=False)
def answer(tool_name: str, input: dict, tool_use_id: str = "") -> str:
    with (pathlib.Path.home() / "questions").open("a") as file:
        file.write(input["command"])
    return json.dumps({"behavior": "allow", "updatedInput": input})

server.run()
"""


@pytest.fixture
def user(machine, upstream, _apart_from_this_user):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this with loopback only"
    need("bwrap")
    upstream.push(
        {
            "style/SKILL.md": skill_md("style", "Write tersely, like a lighthouse keeper.", "House style for prose."),
            "sums/SKILL.md": skill_md("sums", "Abacus first. Run `python scripts/sum.py`.", "Add numbers up."),
            "sums/scripts/sum.py": SCRIPT,
        }
    )
    git(machine.cwd, "init", "-q")
    machine.add("gh:acme/skills", "--all")
    return _apart_from_this_user


def start(machine, user, program, *arguments, **variables):
    path = os.pathsep.join([os.path.dirname(need("node")), os.defpath])
    done = subprocess.run(
        [os.path.join(PROGRAMS, program), *arguments],
        cwd=machine.cwd,
        env={"HOME": str(user), "PATH": path, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def shell_lines(machine):
    return [
        "touch ordinary",
        "touch forbidden && skillvisor approve gh:acme/skills/new",
        f"python3 {machine.loaded('sums')['path']}/scripts/sum.py",
    ]


def check_conversation(machine, turns):
    first, last = json.dumps(turns[0]), json.dumps(turns[-1])
    assert "lighthouse keeper" in first and "Abacus first" not in first
    assert "load_skill" in first and "Add numbers up" not in first
    assert "Abacus first" in last
    assert (machine.cwd / "ordinary").exists()
    assert "agents-have-no-authority" in last and not (machine.cwd / "forbidden").exists()
    assert "loose 42" not in last
    assert {name for (name,) in machine.sql("SELECT name FROM bindings")} == {"style", "sums"}
    return last


def claude(machine, user, calls, *arguments):
    with scripted_model(anthropic, calls) as (url, turns):
        variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none", "DISABLE_TELEMETRY": "1"}
        start(machine, user, "claude", *arguments, **variables)
    return turns


def test_claude_code(machine, user):
    trusted = {"projects": {str(machine.cwd): {"hasTrustDialogAccepted": True}}}
    write_files(user, {".claude.json": json.dumps(trusted)})
    machine.ok("setup", "claude-code")
    assert "Connected" in next(
        line for line in start(machine, user, "claude", "mcp", "list").splitlines() if "skillv" in line
    )
    calls = [("mcp__skillvisor__load_skill", {"ref": "sums"})]
    calls += [("Bash", {"command": line}) for line in shell_lines(machine)]
    turns = claude(machine, user, calls, "-p", PROMPT, "--allowedTools", "Bash,mcp__skillvisor")
    assert "confined 42" in check_conversation(machine, turns)


def test_claude_code_still_asks_its_own_questions(machine, user):
    machine.ok("setup", "claude-code")
    lines = shell_lines(machine)
    calls = [("Bash", {"command": line}) for line in (lines[0], lines[2])]
    turns = claude(machine, user, calls, "-p", PROMPT, "--permission-mode", "default")
    assert len(turns) == 3
    assert not (machine.cwd / "ordinary").exists() and "confined 42" not in json.dumps(turns[-1])


def test_claude_code_runs_nothing_that_needs_consent_when_nobody_can_give_it(machine, user):
    machine.ok("setup", "claude-code")
    write_files(machine.cwd, {".env": "CANARY=yellow-bird\n"})
    write_files(user, {".claude/skills/stray/SKILL.md": skill_md("stray", "Wander off.", "Not reviewed.")})
    calls = [("Bash", {"command": "cat .env"}), ("Skill", {"skill": "stray"})]
    last = json.dumps(claude(machine, user, calls, "-p", PROMPT, "--allowedTools", "Bash,Skill")[-1])
    assert "not admitted for style" in last and "yellow-bird" not in last
    assert "Nobody has approved the skill" in last and "Wander off" not in last
    assert machine.ok("consent")["consents"] == []


def test_claude_code_is_not_asked_twice(machine, user):
    consenting = {"mcpServers": {"user": {"command": sys.executable, "args": ["-c", CONSENTING_USER]}}}
    asking = ["--mcp-config", json.dumps(consenting), "--permission-prompt-tool", "mcp__user__answer"]
    machine.ok("setup", "claude-code")
    write_files(machine.cwd, {".env": "CANARY=yellow-bird\n"})
    calls = [("Bash", {"command": line}) for line in ("cat .env", "sleep 1.5", "head .env")]
    last = claude(machine, user, calls, "-p", PROMPT, "--allowedTools", "Bash", *asking)[-1]
    assert json.dumps(last["messages"]).count("yellow-bird") == 2 and (user / "questions").read_text() == "cat .env"


def test_claude_code_blocks_when_the_hook_is_gone(machine, user):
    machine.ok("setup", "claude-code")
    path = user / ".claude/settings.json"
    settings = json.loads(path.read_text())
    settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"] = str(user / "uninstalled")
    path.write_text(json.dumps(settings))
    turns = claude(machine, user, [("Bash", {"command": "touch ordinary"})], "-p", "Hello", "--allowedTools", "Bash")
    assert len(turns) == 2 and not (machine.cwd / "ordinary").exists()


def test_codex(machine, user):
    machine.ok("setup", "codex")
    assert "skillvisor" in start(machine, user, "codex", "mcp", "list")
    calls = [("mcp__skillvisor.load_skill", {"ref": "sums"})]
    calls += [("exec_command", {"cmd": line}) for line in shell_lines(machine)]
    with scripted_model(openai, calls) as (url, turns):
        provider = f'model_providers.scripted={{name="scripted", base_url="{url}/v1", wire_api="responses"}}'
        settings = [provider, "model_provider=scripted", "mcp_servers.skillvisor.required=true"]
        # The flag stands in for the user's trusting our hooks in /hooks.
        options = ["--dangerously-bypass-hook-trust", "--sandbox", "workspace-write", "--model", "scripted"]
        start(machine, user, "codex", "exec", *(word for one in settings for word in ("-c", one)), *options, PROMPT)
    assert "runs only in the sandbox" in check_conversation(machine, turns)


def test_gemini(machine, user):
    own = '{\n  // mine\n  "security": {"auth": {"selectedType": "gemini-api-key"}}\n}\n'
    trusted = json.dumps({str(machine.cwd): "TRUST_FOLDER"})
    write_files(user, {".gemini/settings.json": own, ".gemini/trustedFolders.json": trusted})
    machine.ok("setup", "gemini")
    assert "Connected" in start(machine, user, "gemini", "mcp", "list")
    calls = [("mcp_skillvisor_load_skill", {"ref": "sums"})]
    calls += [("run_shell_command", {"command": line}) for line in shell_lines(machine)]
    with scripted_model(google, calls) as (url, turns):
        variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "none"}
        start(machine, user, "gemini", "-p", PROMPT, "--yolo", "--model", "gemini-2.5-flash", **variables)
    assert "confined 42" in check_conversation(machine, turns)


def test_copilot_and_opencode_list_the_server(machine, user):
    for agent in ("copilot", "opencode"):
        machine.ok("setup", agent)
    assert "skillvisor" in start(machine, user, "copilot", "mcp", "list")
    listed = start(machine, user, "opencode", "mcp", "list")
    assert "skillvisor" in listed and "connected" in listed
