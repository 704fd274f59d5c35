import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

from skillvisor.agents import native
from skillvisor.delivery.workspace import Workspace
from skillvisor.state.home import Home
from tests.agents.developer import MANUAL, Developer
from tests.machines import commit_all, git, skill_md

REF = "gh:acme/skills/pdf"


def call(developer, function, *arguments):
    with mock.patch.dict("os.environ", developer.env), closing(Home()) as home:
        return function(Workspace(home, developer.cwd), *arguments)


def status(developer, name, agent=""):
    return call(developer, native.check, name, agent).status


def files(developer):
    return sorted(path for path, (_, content) in developer.snapshot().items() if content is not None)


@pytest.fixture
def copy(developer, upstream):
    upstream.push({"pdf/SKILL.md": skill_md(), "pdf/run.sh": "#!/bin/sh\n"})
    developer.set_up("claude-code")
    developer.add(REF, "--install")
    return developer.user / ".claude/skills/pdf"


def test_nothing_is_written_for_an_agent_that_was_not_set_up(developer, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    (developer.user / ".claude").mkdir()
    developer.add(REF, "--install")
    assert files(developer) == []


def test_a_resident_skill_is_copied_exactly(developer, copy):
    assert (copy / "SKILL.md").read_text() == skill_md()
    assert (copy / "run.sh").stat().st_mode & 0o100
    assert call(developer, native.check, "pdf").cleared.version.id == REF
    assert call(developer, native.check_file, str(copy / "run.sh")).status == "approved"
    assert call(developer, native.refresh).written == []


@pytest.mark.parametrize(
    ("agents", "folders"),
    [
        (["codex", "gemini", "copilot"], [".agents"]),
        (["claude-code", "cursor", "opencode"], [".claude"]),
        (["claude-code", "codex"], [".agents", ".claude"]),
        (["claude-code", "cursor", "gemini"], [".claude", ".gemini"]),
    ],
)
def test_each_agent_gets_it_once(developer, upstream, agents, folders):
    upstream.push({"pdf/SKILL.md": skill_md()})
    developer.set_up(*agents)
    developer.add(REF, "--install")
    assert files(developer) == [f"{folder}/skills/pdf/SKILL.md" for folder in folders]


@pytest.mark.parametrize(
    ("command", "then"),
    [
        (["revoke", "--reason", "leaks"], "revoked"),
        (["quarantine"], "revoked"),
        (["remove"], "absent"),
        (["uninstall"], "absent"),
    ],
)
def test_the_copy_goes_at_once(developer, copy, command, then):
    developer.ok(*command, "pdf")
    assert files(developer) == []
    assert status(developer, "pdf") == then


def test_a_revocation_in_a_teammates_lock_withdraws_it(developer, copy, machine, tmp_path):
    machine.add(REF)
    clone = Developer(tmp_path, machine.cwd)
    clone.trust(machine)
    assert copy.exists()
    machine.ok("revoke", "pdf", "--reason", "leaks")
    clone.fails("load", REF)
    assert not copy.exists()


def test_the_copy_follows_approval_rollback_and_release(developer, upstream, copy):
    upstream.push({"pdf/SKILL.md": skill_md(body="Newer.")})
    developer.ok("update")
    assert "Newer." not in (copy / "SKILL.md").read_text()
    developer.ok("approve", "pdf", "--yes")
    assert "Newer." in (copy / "SKILL.md").read_text()
    developer.ok("rollback", "pdf")
    assert (copy / "SKILL.md").read_text() == skill_md()
    developer.ok("quarantine", "pdf")
    developer.ok("release", "pdf")
    assert status(developer, "pdf") == "approved"


def test_an_edited_copy_is_drifted_and_its_edit_is_never_lost(developer, copy):
    (copy / "mine.md").write_text("Mine")
    assert status(developer, "pdf") == "drifted"
    assert call(developer, native.refresh).left_out[0].error.code == "tampered"
    assert (copy / "mine.md").exists()
    developer.ok("revoke", "pdf", "--reason", "leaks")
    assert not copy.exists()
    assert [path.read_text() for path in developer.home.glob("set-aside/*/pdf/mine.md")] == ["Mine"]


def test_bytecode_in_a_copy_is_deleted(developer, copy):
    developer.has({".claude/skills/pdf/__pycache__/run.pyc": b"\0"})
    assert status(developer, "pdf") == "approved"
    assert not (copy / "__pycache__").exists()


def test_somebody_elses_folder_is_not_overwritten(developer, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    mine = developer.skill("pdf")
    developer.set_up("claude-code")
    assert "is not ours" in developer.cli("add", REF, "--install", "--yes").err
    assert "How to pdf." in (mine / "SKILL.md").read_text()


def test_a_manual_only_skill_stays_manual_only_for_every_agent(developer, upstream):
    upstream.push({"pdf/SKILL.md": skill_md(more=MANUAL)})
    developer.set_up("claude-code", "codex", "gemini")
    developer.add(REF, "--install")
    codex = [".codex/skills/pdf/SKILL.md", ".codex/skills/pdf/agents/openai.yaml"]
    assert files(developer) == [".claude/skills/pdf/SKILL.md", *codex, ".gemini/commands/pdf.toml"]
    assert "allow_implicit_invocation: false" in (developer.user / codex[1]).read_text()
    assert REF in tomllib.loads((developer.user / ".gemini/commands/pdf.toml").read_text())["prompt"]
    # OpenCode reads Claude Code's skills, and would offer this one to its model.
    developer.set_up("opencode")
    call(developer, native.refresh)
    assert {".claude/commands/pdf.md", ".config/opencode/commands/pdf.md"} < set(files(developer))
    assert not (developer.user / ".claude/skills/pdf").exists()
    developer.ok("revoke", "pdf", "--reason", "leaks")
    assert files(developer) == []


def test_a_command_costs_nothing_and_can_be_dropped(developer, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    developer.set_up("claude-code")
    developer.fails("install", REF, "--command")
    developer.add(REF)
    developer.ok("install", "pdf", "--command")
    assert MANUAL in (developer.user / ".claude/commands/pdf.md").read_text()
    assert developer.ok("prompt")["skills"] == []
    assert status(developer, "/pdf") == "approved"
    developer.ok("uninstall", "pdf")
    assert files(developer) == []


def test_a_projects_copy_lies_in_the_project_and_out_of_git(developer, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    git(developer.cwd, "init", "-qb", "main")
    developer.has({"work/.git/info/exclude": "*.log"})
    developer.set_up("claude-code")
    developer.add(REF, "--install")
    assert (developer.cwd / ".claude/skills/pdf/SKILL.md").exists()
    assert git(developer.cwd, "status", "--porcelain") == "?? .atskills/"
    developer.ok("uninstall", "pdf")
    assert (developer.cwd / ".git/info/exclude").read_text() == "*.log"


def test_a_projects_link_does_not_lead_a_copy_elsewhere(developer, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    developer.has({"elsewhere/keep": "", "work/.claude/skills": Path("../../elsewhere")})
    git(developer.cwd, "init", "-qb", "main")
    developer.set_up("claude-code")
    assert "leaves the project" in developer.cli("add", REF, "--install", "--yes").err
    assert not (developer.user / "elsewhere/pdf").exists()


def test_a_skill_that_is_not_our_copy_is_judged_by_its_bytes(developer):
    shared = developer.skill("shared", "work/.claude/skills")
    shared = shared.rename(shared.with_name("folder"))
    git(developer.cwd, "init", "-qb", "main")
    commit_all(developer.cwd)
    assert [status(developer, name) for name in ("shared", "folder", "built-in", "../x")] == ["unapproved"] * 2 + [
        "absent"
    ] * 2
    assert status(developer, "shared", "gemini") == "absent"
    developer.ok("adopt", "--yes")
    assert status(developer, "shared") == "approved"
    (shared / "new.md").write_text("New")
    assert status(developer, "shared") == "drifted"
    developer.ok("revoke", "shared", "--reason", "leaks")
    assert status(developer, "shared") == "revoked"


def test_a_plugins_skill_is_found_by_its_full_name(developer):
    owned = developer.skill("review", "kit/skills")
    developer.has(
        {".claude/plugins/installed_plugins.json": {"plugins": {"kit@shop": [{"installPath": str(owned.parents[1])}]}}}
    )
    assert [status(developer, name) for name in ("kit:review", "other:review")] == ["unapproved", "absent"]


def test_the_check_imports_nothing_slow():
    code = "import sys, skillvisor.agents.native; print(*{'yaml', 'msgspec', 'click', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
