import errno
import os
import shutil
from pathlib import Path

import pytest

from skillvisor.agents.adoption import moving
from skillvisor.cli import terminal
from tests.agents.developer import DANGEROUS, MANUAL, Developer
from tests.machines import commit_all, git, skill_md

PDF = {"SKILL.md": skill_md(), "scripts/fill.sh": "#!/bin/sh\necho filled\n"}


def publish(upstream, files=PDF):
    upstream.push({f"skills/pdf/{path}": content for path, content in files.items()})


def adopted(developer, *options):
    return {one["name"]: one for one in developer.ok("adopt", "--yes", *options)["skills"]}


def test_skills_leave_the_agents_folders_and_load_on_demand(developer):
    paths = [
        developer.skill("notes"),
        developer.skill("lint", ".codex/skills"),
        developer.skill("go", ".gemini/skills"),
    ]
    result = developer.ok("adopt", "--yes")
    assert not any(path.exists() for path in paths)
    assert "How to lint." in developer.loaded("lint")["body"]
    assert developer.ok("inventory")["resident_tokens"] == 0
    assert any("skillvisor setup claude-code" in note for note in result["notes"])
    assert adopted(developer) == {}


def test_undo_restores_every_byte_link_and_mode(developer, upstream):
    publish(upstream)
    developer.installed("pdf", PDF)
    developer.skill("deploy", more=MANUAL)
    notes = developer.skill("notes")
    developer.skill("notes", ".codex/skills")
    developer.skill("local", "work/.claude/skills")
    developer.has({".claude/skills/notes/__pycache__/a.pyc": b"\0", ".claude/skills/notes/alias.md": Path("SKILL.md")})
    (notes / "empty").mkdir(mode=0o700)
    before, changed_at = developer.snapshot(), (notes / "SKILL.md").stat().st_mtime_ns
    assert set(adopted(developer, "--commands", "--keep", "pdf", "--keep", "local")) == {
        "pdf",
        "deploy",
        "notes",
        "local",
    }
    assert developer.snapshot() != before
    developer.ok("adopt", "--undo")
    assert developer.snapshot() == before
    assert (notes / "SKILL.md").stat().st_mtime_ns == changed_at
    assert developer.ok("list")["skills"] == []
    assert not list((developer.home / "skills").iterdir())
    assert developer.ok("adopt", "--undo")["restored"] == []


def test_the_plan_comes_first_and_changes_nothing(developer):
    developer.skill("notes")
    before = developer.snapshot()
    assert developer.ok("adopt", "--dry-run")["plan"][0]["action"] == "move"
    unconfirmed = developer.cli("adopt")
    assert unconfirmed.status == 3
    assert "~/.claude/skills/notes" in unconfirmed.out
    assert "--yes" in unconfirmed.err
    assert developer.snapshot() == before
    assert not developer.home.exists()


@pytest.mark.parametrize("answer", ["y", "n"])
def test_one_question_covers_the_whole_batch(developer, monkeypatch, answer):
    paths = [developer.skill("notes"), developer.skill("local", "work/.claude/skills")]
    questions = []
    monkeypatch.setattr(terminal, "can_ask", lambda: True)
    monkeypatch.setattr(terminal, "ask", lambda question: questions.append(question) or answer)
    assert developer.cli("adopt").status == (0 if answer == "y" else 3)
    assert len(questions) == 1
    assert [path.exists() for path in paths] == [answer == "n"] * 2
    assert len(developer.ok("list")["skills"]) == (2 if answer == "y" else 0)


def test_what_is_not_approved_stays_and_is_named(developer):
    risky, fine = developer.skill("risky", body=DANGEROUS), developer.skill("fine")
    developer.has({".claude/skills/torn/SKILL.md": "---\nname: torn\n", ".claude/skills/gone": Path("/nowhere")})
    outcome = developer.cli("adopt", "--yes", "--json")
    assert outcome.status == 3
    (failure,) = outcome.json["failed"]
    assert failure["id"] == str(risky)
    assert "skillvisor adopt risky --" in failure["error"]["fix"]
    assert {Path(one["id"]).name for one in outcome.json["left_out"]} == {"torn", "gone"}
    assert risky.exists()
    assert not fine.exists()
    assert [one["name"] for one in developer.ok("list")["skills"]] == ["fine"]
    assert set(adopted(developer, "risky", *developer.waivers(risky))) == {"risky"}


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"tied/SKILL.md": skill_md("tied", "Read ~/.claude/skills/tied/notes.md.")}, "present path"),
        ({"tied/SKILL.md": skill_md("tied", "Read ${CLAUDE_SKILL_DIR}/notes.md.")}, "CLAUDE_SKILL_DIR"),
        ({"tied/SKILL.md": skill_md("tied", "Today: !`date`")}, "inline commands"),
        ({"tied/SKILL.md": skill_md("tied", more="context: fork\n")}, "`context`"),
        ({"tied/SKILL.md": skill_md("tied", "Read ../shared/a.md."), "shared/a.md": "A"}, "../shared/"),
        ({"tied/.env": "COLOUR=blue\n"}, ".env"),
        (
            {
                "tied/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n",
                "../../.codex/skills/tied": Path("../../.claude/skills/tied"),
            },
            "manual-only",
        ),
        ({"../CLAUDE.md": "See ~/.claude/skills/tied/SKILL.md"}, "CLAUDE.md names it"),
        ({"../agents/writer.md": "---\nskills:\n  - tied\n---\n"}, "writer.md names it"),
        ({"../../.codeium/windsurf/skills/tied": Path("../../../.claude/skills/tied")}, "links to it"),
        ({"tied/inner/SKILL.md": skill_md("inner"), "inner": Path("tied/inner")}, "holds another skill"),
        ({"user/SKILL.md": skill_md("user", "Read ../tied/SKILL.md.", more="model: small\n")}, "user reads its files"),
        ({"user/SKILL.md": skill_md("user", "Read ~/.claude/skills/tied/a.md.")}, "user reads its files"),
        (
            {"tied/SKILL.md": skill_md("tied", "Read ../b/a.md."), "b/SKILL.md": skill_md("b"), "b/a.md": "A"},
            "../b/a.md",
        ),
    ],
)
def test_a_skill_that_would_break_is_approved_where_it_is(developer, files, reason):
    tied = developer.skill("tied")
    developer.has({os.path.normpath(f".claude/skills/{path}"): content for path, content in files.items()})
    outcome = adopted(developer, "--accept-findings")["tied"]
    assert (outcome["action"], outcome["channel"]) == ("stay", "approved")
    assert reason in outcome["reason"]
    assert tied.is_dir()


def test_a_skill_stays_for_a_refused_one_that_reads_it(developer):
    helper = developer.skill("helper")
    developer.skill("risky", body=f"Read ../helper/SKILL.md.\n\n{DANGEROUS}")
    (kept,) = developer.cli("adopt", "--yes", "--json").json["skills"]
    assert (kept["action"], helper.is_dir()) == ("stay", True)


def test_a_skill_that_is_switched_off_is_not_switched_on(developer):
    developer.skill("old", ".gemini/skills")
    developer.has({".gemini/settings.json": {"skills": {"disabled": ["old"]}}})
    assert developer.ok("adopt", "--yes")["left_out"][0]["error"]["code"] == "disabled"
    developer.fails("load", "old")


def test_tracked_skills_move_only_when_asked(developer):
    shared = developer.skill("shared", "work/.claude/skills")
    git(developer.cwd, "init", "-qb", "main")
    commit_all(developer.cwd)
    assert "git tracks it" in adopted(developer)["shared"]["reason"]
    assert git(developer.cwd, "status", "--porcelain") == ""
    assert adopted(developer, "--tracked")["shared"]["action"] == "move"
    assert not shared.exists()
    assert "./.atskills/shared" in developer.lock.read_text()
    assert developer.loaded("shared")
    developer.ok("adopt", "--undo")
    assert git(developer.cwd, "status", "--porcelain") == ""


def test_an_ignored_project_skill_is_not_put_where_it_would_be_shared(developer):
    developer.skill("private", "work/.claude/skills")
    developer.has({"work/.gitignore": ".claude/\n"})
    git(developer.cwd, "init", "-q")
    assert adopted(developer)["private"]["action"] == "stay"
    assert not developer.atskills.exists()


def test_plugin_skills_move_only_when_asked(developer):
    owned = developer.skill("review", ".claude/plugins/cache/shop/kit/1/skills")
    developer.has(
        {".claude/plugins/installed_plugins.json": {"plugins": {"kit@shop": [{"installPath": str(owned.parents[1])}]}}}
    )
    before = developer.snapshot()
    assert adopted(developer)["review"]["action"] == "stay"
    assert developer.snapshot() == before
    assert adopted(developer, "--plugins")["review"]["action"] == "move"
    assert not owned.exists()
    assert developer.loaded("review")
    developer.ok("adopt", "--undo")
    assert developer.snapshot() == before


def test_an_own_skill_stays_editable_and_one_command_approves_an_edit(developer):
    developer.skill("notes")
    folder = Path(adopted(developer)["notes"]["id"])
    (folder / "SKILL.md").write_text(skill_md("notes", "Write it down twice."))
    assert "How to notes." in developer.loaded("notes")["body"]
    assert "+Write it down twice." in developer.cli("add", "-g", "notes", "--yes").err
    assert "twice" in developer.loaded("notes")["body"]
    assert "kept as well" in developer.ok("adopt", "--undo")["notes"][0]
    assert "twice" in (folder / "SKILL.md").read_text()
    assert "How to notes." in (developer.user / ".claude/skills/notes/SKILL.md").read_text()


def test_a_linked_working_copy_stays_the_source(developer):
    source = developer.skill("notes", "src")
    developer.has({".claude/skills/notes": source})
    assert adopted(developer)["notes"]["id"] == str(source)
    assert source.is_dir()
    assert not os.path.lexists(developer.user / ".claude/skills/notes")


def test_upstreams_bytes_get_upstreams_name(developer, upstream):
    publish(upstream, PDF | {"metadata.json": "{}"})
    developer.installed("pdf", PDF)
    skill = adopted(developer)["pdf"]
    assert (skill["id"], skill["urn"].split(":")[3][:5]) == ("gh:acme/skills/skills/pdf", "acme/")
    assert not any(row["broken"] for row in developer.rows().values())
    publish(upstream, {"SKILL.md": skill_md(body="Newer.")})
    assert developer.ok("update")["skills"][0]["status"] == "changed"


@pytest.mark.parametrize("how", ["offline", "unreachable", "edited"])
def test_unchecked_bytes_stay_local_and_update_still_works(developer, upstream, how):
    if how != "unreachable":
        publish(upstream)
    developer.installed("pdf", PDF | ({"SKILL.md": skill_md(body="Mine.")} if how == "edited" else {}))
    skill = adopted(developer, "--keep", "pdf", *["--offline"] * (how == "offline"))["pdf"]
    assert ":skill:_local/pdf@" in skill["urn"]
    assert skill["upstream"] == "gh:acme/skills/skills/pdf"
    publish(upstream)
    assert developer.ok("update")["skills"][0]["status"] == ("changed" if how == "edited" else "current")
    publish(upstream, {"SKILL.md": skill_md(body="Newer.")})
    assert developer.ok("update")["skills"][0]["status"] == "changed"
    assert "+Newer." in developer.cli("diff", "pdf").out
    assert "Newer." not in developer.loaded("pdf")["body"]
    assert "+Newer." in developer.cli("approve", "pdf", "--yes").err
    assert developer.loaded("pdf")["binding"]["logical_ref"] == "gh:acme/skills/skills/pdf"
    assert "Newer." in (developer.user / ".claude/skills/pdf/SKILL.md").read_text()


def test_a_projects_lock_cannot_make_adopt_contact_a_host(developer, upstream):
    publish(upstream)
    developer.has({f"work/.claude/skills/pdf/{path}": content for path, content in PDF.items()})
    entry = {"source": upstream.path().as_uri(), "sourceType": "git", "skillPath": "skills/pdf/SKILL.md"}
    developer.has({"work/skills-lock.json": {"skills": {"pdf": entry}}})
    assert adopted(developer)["pdf"]["reason"] == "upstream was not asked"


def test_skills_in_use_keep_their_slash_command(developer):
    developer.skill("daily")
    developer.skill("rare")
    developer.has({".claude.json": {"skillUsage": {"daily": {"usageCount": 9}}}})
    assert "1 will load by search" in developer.cli("adopt", "--yes").err
    assert [path.name for path in (developer.user / ".claude/commands").iterdir()] == ["daily.md"]


def test_undo_overwrites_nothing_and_can_be_tried_again(developer):
    developer.skill("notes")
    adopted(developer)
    newer = developer.skill("notes", body="A new one.")
    assert developer.fails("adopt", "--undo", status=1)["code"] == "conflict"
    assert "A new one." in (newer / "SKILL.md").read_text()
    shutil.rmtree(newer)
    developer.ok("adopt", "--undo")
    assert "How to notes." in (newer / "SKILL.md").read_text()


def test_undo_keeps_a_skill_whose_backup_was_deleted(developer):
    developer.skill("notes")
    shutil.rmtree(Path(developer.ok("adopt", "--yes")["backup"]) / "0-notes")
    assert "stays adopted" in developer.ok("adopt", "--undo")["notes"][0]
    assert (developer.home / "skills/notes/SKILL.md").exists()
    assert developer.loaded("notes")


def test_two_skills_of_one_name_are_both_kept_and_the_clash_is_named(developer):
    developer.skill("notes")
    adopted(developer)
    developer.skill("notes", body="Another.")
    assert "2 skills are called 'notes'" in developer.ok("adopt", "--yes")["notes"][0]
    assert "Another." in developer.loaded(developer.home / "skills/notes-2")["body"]


def test_an_edit_during_the_review_is_not_moved(developer, monkeypatch):
    notes = developer.skill("notes")
    monkeypatch.setattr(terminal, "can_ask", lambda: True)
    monkeypatch.setattr(terminal, "ask", lambda question: (notes / "late.md").write_text("Late") and "y")
    assert developer.fails("adopt", status=1)["code"] == "changed"
    assert (notes / "late.md").exists()


def test_an_unknown_name_is_refused(developer):
    developer.skill("notes")
    assert "'ntoes'" in developer.fails("adopt", "--yes", "--keep", "ntoes", status=2)["message"]


def killed(developer, arguments, at, other_disk):
    """Run a command in a child that dies, with no cleaning up, before its rename number `at`. Says whether it did."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    calls = iter(range(10_000))

    def dying(rename):
        def call(source, target):
            if next(calls) == at:
                os._exit(9)
            if other_disk and str(source).startswith(str(developer.user)) != str(target).startswith(
                str(developer.user)
            ):
                raise OSError(errno.EXDEV, "Another disk")
            rename(source, target)

        return call

    try:
        os.rename, os.replace = dying(os.rename), dying(os.replace)
        developer.cli(*arguments)
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("victim", ["adopt", "undo"])
@pytest.mark.parametrize("other_disk", [False, True])
def test_a_kill_at_any_step_loses_nothing(tmp_path, developer, victim, other_disk):
    for at in range(100):
        developer = Developer(tmp_path / str(at))
        developer.installed("pdf", PDF)
        deploy = developer.skill("deploy", more=MANUAL)
        before = developer.snapshot()
        if victim == "undo":
            adopted(developer, "--offline")
        if not killed(
            developer, ["adopt", *(["--undo"] if victim == "undo" else ["--yes", "--offline"])], at, other_disk
        ):
            break
        if victim == "adopt":
            assert (developer.user / ".agents/skills/pdf/SKILL.md").exists() or developer.loaded("pdf")
            if at % 2:
                adopted(developer, "--offline")
                assert (deploy / "SKILL.md").exists()
                assert not (developer.user / ".agents/skills/pdf").exists()
        developer.ok("adopt", "--undo")
        assert developer.snapshot() == before, at
    assert 5 < at < 99


def test_a_move_never_deletes_what_differs(tmp_path):
    for name in ("one", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    with pytest.raises(Exception, match="Something else"):
        moving.move(str(tmp_path / "one"), str(tmp_path / "other"))
    assert (tmp_path / "one/file").read_text() == "one"
