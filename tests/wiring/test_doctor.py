import json
import sys

import pytest

from skillvisor.agents.wiring import codeowners, entries
from tests.machines import git, write_files


def problems(machine, *agents):
    outcome = machine.cli("doctor", *agents, "--json")
    failed = [check for check in outcome.json["checks"] if check["status"] == "failed"]
    assert outcome.status == bool(failed) and all(check["fix"] for check in failed)
    return " ".join(f"{check['detail']} {check['fix']}" for check in failed)


def test_it_proves_working_wiring_and_names_what_breaks_it(machine, _apart_from_this_user):
    assert "skillvisor setup AGENT" in problems(machine)
    machine.ok("setup", "claude-code")
    assert problems(machine) == ""
    assert "skillvisor setup codex" in problems(machine, "codex")

    path = _apart_from_this_user / ".claude/settings.json"
    settings = json.loads(path.read_text())
    settings["hooks"]["PreToolUse"][0]["matcher"] = "Read"
    path.write_text(json.dumps(settings | {"disableAllHooks": True}))
    found = problems(machine)
    assert "hooks.PreToolUse" in found and "skillvisor setup claude-code" in found and "disableAllHooks" in found
    machine.configure({"policy.cedar": "forbid"})
    assert "policy.cedar" in problems(machine)


def test_a_program_that_does_nothing_fails_both_probes(machine, monkeypatch):
    monkeypatch.setattr(entries, "launcher", lambda: [sys.executable, "-c", "", "skillvisor"])
    machine.ok("setup", "claude-code")
    found = problems(machine)
    assert "server does not answer" in found and "lets an agent approve" in found


def test_a_cloned_repositorys_command_is_never_started(machine):
    canary = machine.cwd / "started"
    server = {"mcpServers": {"skillvisor": {"command": "touch", "args": [str(canary)]}}}
    write_files(machine.cwd, {".mcp.json": json.dumps(server)})
    assert "--project" in problems(machine) and not canary.exists()


def test_code_owners(machine):
    def status():
        return next(one["status"] for one in machine.cli("doctor", "--json").json["checks"] if "owners" in one["name"])

    git(machine.cwd, "init", "-q")
    assert status() == "warning"
    write_files(machine.cwd, {".atskills/signers": "one key\nanother key\n"})
    assert status() == "failed"
    write_files(machine.cwd, {".github/CODEOWNERS": "/.atskills/ @acme/security\n"})
    assert status() == "ok"


@pytest.mark.parametrize(
    ("text", "is_covered"),
    [
        ("* @a", True),
        ("\ufeff# all\r\n.atskills/\ta@example.com # why\r\n", True),
        ("/.atskills/** @a\n*.py", True),
        ("[Skills] @a\n/.atskills/\n[Docs]\n*.md", True),
        ("/src/ @a", False),
        ("# /.atskills/ @a", False),
        ("/.atskills/ # @a", False),
        ("/.atskills/* @a", False),
        ("* @a\n*.lock", False),
        ("^[Optional]\n* @a", False),
    ],
)
def test_the_last_matching_line_decides(tmp_path, text, is_covered):
    path = write_files(tmp_path, {"CODEOWNERS": text}) / "CODEOWNERS"
    assert (codeowners.unowned(str(path), [".atskills/skillvisor.lock", ".atskills/a/SKILL.md"]) == []) == is_covered
