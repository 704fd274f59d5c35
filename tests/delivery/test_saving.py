import re
import shutil
from pathlib import Path

import pytest

from tests.machines import skill_md, write_files

PDF, COPY = "gh:acme/skills/docs/pdf", "gh/acme/skills/docs/pdf"
DOCS = "gh:acme/skills/docs"


@pytest.fixture
def commit(upstream):
    files = {
        "docs/pdf/SKILL.md": skill_md(),
        "docs/pdf/run.sh": "#!/bin/sh\n",
        "docs/xls/SKILL.md": skill_md("xls", "Sum"),
    }
    return upstream.push(files | {"docs/README.md": "Not a skill"})


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def saved_by_another_client(machine, upstream, revision):
    shutil.copytree(upstream.path() / "docs/pdf", machine.atskills / COPY)
    write_files(machine.atskills, {f"{COPY}/.source": f"{PDF}\n2026-09-30 rev:{revision}\n"})


def test_a_save_has_the_protocols_layout(machine, commit):
    assert "run.sh" in machine.ok("add", f"{PDF}:save", "--yes")["notes"][0]
    copy = machine.atskills / COPY
    assert re.fullmatch(rf"{PDF}\n\d{{4}}-\d\d-\d\d rev:{commit}\n", (copy / ".source").read_text())
    assert (copy / "run.sh").stat().st_mode & 0o300 == 0o300
    assert machine.loaded(PDF)["path"].startswith(str(machine.home))


def test_loading_with_the_suffix_saves_the_approved_bytes(machine, upstream, commit):
    machine.add(PDF)
    upstream.push({"docs/pdf/SKILL.md": skill_md(body="Newer")})
    machine.loaded(f"{PDF}:save")
    assert (machine.atskills / COPY / "SKILL.md").read_text() == skill_md()


@pytest.mark.parametrize("saved_by", ["us", "another client"])
def test_an_unedited_copy_is_replaced_and_stamped_again(machine, upstream, commit, saved_by):
    machine.add(PDF, "--save") if saved_by == "us" else saved_by_another_client(machine, upstream, commit)
    newer = upstream.push({"docs/pdf/SKILL.md": skill_md(body="Newer"), "docs/pdf/run.sh": None})
    machine.add(PDF, "--save")
    assert sorted(path.name for path in (machine.atskills / COPY).iterdir()) == [".source", "SKILL.md"]
    assert newer in (machine.atskills / COPY / ".source").read_text()


def test_a_collection_replaces_its_unedited_parts_and_says_so(machine, commit):
    machine.add(PDF, "--save")
    assert f"in place of the unedited {COPY}" in machine.ok("add", DOCS, "--all", "--save", "--yes")["notes"][0]
    found = [
        str(path.relative_to(machine.atskills / "gh/acme/skills/docs")) for path in snapshot(machine.atskills / "gh")
    ]
    assert sorted(found) == [".source", "pdf/SKILL.md", "pdf/run.sh", "xls/SKILL.md"]
    machine.add(PDF, "--save")
    machine.ok("verify")


@pytest.mark.parametrize(
    ("edit", "target", "named"),
    [
        ({f"{COPY}/SKILL.md": "Mine"}, PDF, "was edited"),
        ({f"{COPY}/.notes": "Mine"}, PDF, "was edited"),
        ({f"{COPY}/.git/HEAD": "Mine"}, PDF, ".git"),
        ({f"{COPY}/.source": None}, PDF, "not saved from there"),
        ({f"{COPY}/run.sh": None}, DOCS, f"{COPY} was edited"),
        ({"gh/acme/skills/docs/todo.txt": "Mine"}, DOCS, "todo.txt"),
    ],
)
def test_a_conflict_changes_nothing(machine, upstream, commit, edit, target, named):
    machine.add(PDF, "--save")
    write_files(machine.atskills, edit)
    upstream.push({"docs/pdf/SKILL.md": skill_md(body="Newer")})
    before, listed = snapshot(machine.atskills), machine.ok("list")["skills"]
    error = machine.fails("add", target, "--all", "--save", "--yes", status=1)
    assert (error["code"], named in error["message"]) == ("conflict", True)
    assert (snapshot(machine.atskills), machine.ok("list")["skills"]) == (before, listed)


def test_a_copy_that_cannot_be_checked_is_a_conflict(machine, upstream, commit):
    saved_by_another_client(machine, upstream, "unknown")
    upstream.push({"docs/pdf/SKILL.md": skill_md(body="Newer")})
    fix = machine.fails("add", PDF, "--save", "--yes", status=1)["fix"]
    assert all(way in fix for way in ("Keep", "delete", "merge"))


def test_approving_an_update_refreshes_an_unedited_copy_and_keeps_an_edited_one(machine, upstream, commit):
    machine.add(DOCS, "--all", "--save")
    write_files(machine.atskills, {f"{COPY}/mine.txt": "Mine"})
    upstream.push({"docs/pdf/SKILL.md": skill_md(body="Newer"), "docs/xls/SKILL.md": skill_md("xls", "Newer")})
    machine.ok("update")
    assert "was edited" in machine.ok("approve", DOCS, "--all", "--yes")["notes"][0]
    assert (machine.atskills / COPY / "mine.txt").read_text() == "Mine"
    assert "Newer" in (machine.atskills / "gh/acme/skills/docs/xls/SKILL.md").read_text()
    assert machine.fails("load", PDF)["code"] == "shadowed"


def test_an_edited_copy_loads_only_as_an_override_in_its_project(machine, commit, tmp_path):
    machine.add(PDF, "--save")
    write_files(machine.atskills, {f"{COPY}/SKILL.md": skill_md(body="Our way")})
    assert f"skillvisor add ./.atskills/{COPY}" in machine.fails("load", "pdf")["fix"]
    assert "+Our way" in machine.cli("diff", "pdf").out
    machine.add(PDF)
    assert machine.fails("load", PDF)["code"] == "shadowed"

    assert "OVERRIDE" in machine.cli("add", f"./.atskills/{COPY}", "--yes").err
    skill = machine.loaded("pdf")
    assert ("Our way" in skill["body"], ":skill:_local/" in skill["binding"]["resolved_id"]) == (True, True)
    machine.ok("verify")
    outside = machine.at(tmp_path / "outside")
    assert "Our way" not in outside.loaded("pdf")["body"]
    assert outside.fails("load", skill["binding"]["digest"])["code"] == "shadowed"

    teammate = machine.clone(tmp_path / "teammate")
    teammate.trust(machine)
    teammate.ok("restore")
    assert "Our way" in teammate.loaded(PDF)["body"]

    machine.configure(
        {"policy.cedar": 'forbid (principal, action, resource is Skill) when { resource.overrides like "gh:acme/*" };'}
    )
    assert machine.fails("load", PDF)["code"] == "denied"


def test_a_project_of_the_reference_client_works_after_one_add(machine, upstream, commit):
    saved_by_another_client(machine, upstream, commit)
    lines = f"# Ours\r\nops/\r\n{COPY}\r\n@{DOCS}/xls\r\n"
    write_files(machine.atskills, {"ops/deploy/SKILL.md": skill_md("deploy", "Ship"), ".autotrigger": lines})
    upstream.push({"docs/pdf/SKILL.md": skill_md(body="Newer")})
    before = snapshot(machine.atskills)
    assert machine.fails("load", PDF)["code"] == "not_approved"
    machine.ok("add", "--yes")
    assert machine.loaded(PDF)["binding"]["upstream_revision"] == commit
    assert [one["name"] for one in machine.ok("prompt")["skills"]] == ["pdf", "deploy", "xls"]
    assert snapshot(machine.atskills).items() >= before.items()
    machine.ok("verify")


def test_a_cloned_copy_of_an_old_commit_does_not_downgrade_other_projects(machine, upstream, commit, tmp_path):
    saved_by_another_client(machine, upstream, commit)
    upstream.push({"docs/pdf/SKILL.md": skill_md(body="Newer")})
    outside = machine.at(tmp_path / "outside")
    outside.add(PDF)
    machine.add(PDF)
    assert ("Newer" in machine.loaded(PDF)["body"], "Newer" in outside.loaded(PDF)["body"]) == (False, True)


def test_a_save_never_follows_a_link_out_of_the_project(machine, commit, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    write_files(machine.atskills, {"gh": tmp_path / "elsewhere"})
    assert machine.fails("add", PDF, "--save", "--yes", status=1)["code"] == "bad_link"
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_other_sources_are_saved_too_and_never_over_each_other(machine, tmp_path):
    one, two = (write_files(tmp_path / name / "pdf", {"SKILL.md": skill_md(body=name)}) for name in ("one", "two"))
    machine.add(one, "--save")
    assert machine.fails("add", two, "--save", "--yes", status=1)["code"] == "conflict"
    assert machine.loaded("folder/pdf")["id"] == str(one)
    write_files(machine.atskills, {"folder/pdf/SKILL.md": "Mine"})
    assert machine.fails("load", one)["code"] == "shadowed"
    machine.ok("remove", one)
    assert (machine.atskills / "folder/pdf/SKILL.md").read_text() == "Mine"


def test_a_save_in_the_home_folder_does_not_take_over_the_repositories_below(machine, commit):
    home = Path.home()
    machine.at(home).add(PDF, "--save")
    repository = machine.at(write_files(home / "src/app", {".git/HEAD": ""}))
    repository.add(DOCS + "/xls")
    assert "xls" in repository.lock.read_text()
    assert "xls" not in machine.at(home).lock.read_text()


@pytest.mark.parametrize("is_gone", [False, True])
def test_remove_keeps_the_last_copy_of_a_folder(machine, tmp_path, is_gone):
    folder = write_files(tmp_path / "mine", {"SKILL.md": skill_md("mine")})
    machine.add(folder, "--save")
    if is_gone:
        shutil.rmtree(folder)
    machine.ok("remove", "mine")
    assert (machine.atskills / "folder/mine/SKILL.md").exists() == is_gone


def test_a_saved_copy_does_not_imitate_its_original(machine, commit):
    machine.add(PDF, "--save")
    shutil.copytree(machine.atskills / COPY, machine.cwd / "elsewhere/pdf")
    found = [[one["rule"] for one in skill["findings"]] for skill in machine.ok("scan", ".")["skills"]]
    assert ["issuer.imitation" in rules for rules in found] == [False, True]


def test_stopping_a_source_stops_the_overrides_of_its_skills(machine, commit):
    machine.add(PDF, "--save")
    machine.add(write_files(machine.atskills / COPY, {"notes.md": "Ours"}))
    machine.ok("quarantine", "gh:acme", "--source")
    assert machine.fails("load", "pdf")["code"] == "quarantined"
    machine.ok("release", "gh:acme", "--source")
    assert "notes.md" in machine.loaded("pdf")["files"]
