import subprocess
from pathlib import Path

import pytest

from skillvisor.delivery.triggers import Triggers
from skillvisor.delivery.workspace import Workspace
from tests.machines import git, skill_md, write_files

PATHS = ["lint", "ops/deploy", "ops/db/backup", "ops/lint", "gh/acme/skills/lint"]


def names(machine):
    return [one["name"] for one in machine.ok("prompt")["skills"]]


def left_out(machine):
    return [one["error"]["code"] for one in machine.ok("prompt")["left_out"]]


@pytest.mark.parametrize(
    "lines",
    [
        *("lint", "/lint", "ops/", "ops/*\n!ops/lint", "ops/\n!ops/lint", "ops/**", "**/db", "*\n!lint", "o?s/d*"),
        *(
            "ops/lint\n!ops/",
            "ops/**\n!ops/db/",
            "ops/**\n!ops/db\n!ops/db/*",
            "ops/*\n!ops/db",
            "lint # no",
            "[k-m]int/",
        ),
    ],
)
def test_patterns_match_as_git_does(machine, lines):
    write_files(
        machine.atskills, {f"{path}/SKILL.md": "" for path in PATHS} | {".autotrigger": lines, ".gitignore": lines}
    )
    git(machine.atskills, "init", "-q", "--template=")
    ignored = subprocess.run(
        ["git", "check-ignore", *PATHS], cwd=machine.atskills, capture_output=True, text=True, check=False
    )
    workspace = Workspace(machine.api.home, machine.cwd)
    triggers = Triggers(workspace, workspace.project)
    assert [path for path in PATHS if triggers.cover_path(path.upper())] == ignored.stdout.split()


def test_the_block_points_at_the_store_and_counts_its_tokens(machine, upstream):
    assert machine.cli("prompt").out == ""
    upstream.push({"pdf/SKILL.md": skill_md(description="Fill forms.")})
    write_files(machine.atskills, {".autotrigger": "# Keep me"})
    for _ in range(2):
        machine.add("gh:acme/skills/pdf:install")
    assert (machine.atskills / ".autotrigger").read_text() == "# Keep me\n@gh:acme/skills/pdf\n"
    block = machine.ok("prompt")
    path = Path(machine.loaded("pdf")["path"]) / "SKILL.md"
    assert block["prompt"] == f"Auto-triggered Skills (.atskills/.autotrigger):\n- pdf: Fill forms. ({path})"
    assert block["tokens"] == pytest.approx(len(block["prompt"]) / 4, abs=1)
    machine.ok("quarantine", "pdf")
    assert (names(machine), left_out(machine)) == ([], ["quarantined"])
    machine.ok("uninstall", "pdf")
    assert (machine.atskills / ".autotrigger").read_text() == "# Keep me\n"


@pytest.mark.parametrize("save", [[], ["--save"]])
def test_a_directory_line_never_enrols_a_new_child(machine, upstream, save, tmp_path):
    upstream.push({f"docs/{name}/SKILL.md": skill_md(name, name) for name in "ab"})
    machine.add("gh:acme/skills/docs", "--all", "--install", *save)
    assert (machine.atskills / ".autotrigger").read_text() == ("gh/" if save else "@gh:") + "acme/skills/docs/\n"
    upstream.push({"docs/c/SKILL.md": skill_md("c", "c")})
    machine.add("gh:acme/skills/docs", "--all", *save)
    assert (names(machine), left_out(machine)) == (["a", "b"], ["not_enrolled"])
    teammate = machine.clone(tmp_path / "teammate")
    teammate.trust(machine)
    teammate.ok("restore")
    assert names(teammate) == ["a", "b"]
    machine.ok("install", "c")
    machine.ok("uninstall", "a")
    assert names(machine) == ["b", "c"]


@pytest.mark.parametrize(("save", "line"), [((), "@gh:acme/skills/docs/"), (("--save",), "gh/acme/skills/docs/")])
def test_nor_does_it_where_the_first_child_has_a_line_of_its_own(machine, upstream, save, line):
    upstream.push({f"docs/{name}/SKILL.md": skill_md(name, name) for name in "ab"})
    machine.add("gh:acme/skills/docs/a", "--install", *save)
    write_files(machine.atskills, {".autotrigger": (machine.atskills / ".autotrigger").read_text() + line})
    machine.add("gh:acme/skills/docs/b", *save)
    assert (names(machine), left_out(machine)) == (["a"], ["not_enrolled"])


def test_what_is_left_out_is_named_and_nothing_is_shortened(machine):
    long = "Explain the ledger rules in great detail to the accountants. " * 8
    files = {f"many/s{n}/SKILL.md": skill_md(f"s{n}", f"Step {n}", long.strip()) for n in range(25)}
    files |= {"manual/SKILL.md": skill_md("manual", more="disable-model-invocation: true\n"), "bare/SKILL.md": "Text"}
    lines = "manual\nbare\nmany/\nnew\nnothing-here\n@gh:acme\n@gh:acme/skills/never\n" + "*a" * 20
    machine.configure({"config.toml": "[resident]\nbudget_tokens = 2000\n"})
    write_files(machine.atskills, files | {".autotrigger": lines})
    machine.ok("add", "./.atskills", "--all", "--yes")
    write_files(machine.atskills, {"new/SKILL.md": skill_md("new", "Unreviewed")})
    block = machine.ok("prompt")
    codes = left_out(machine)
    assert 0 < block["tokens"] <= 2000
    assert block["prompt"].count(long.strip()) == len(block["skills"]) == 25 - codes.count("over_budget")
    others = sorted(code for code in codes if code != "over_budget")
    assert others == [
        "bad_line",
        "bad_line",
        "bad_reference",
        "invalid_skill",
        "manual_only",
        "not_approved",
        "not_approved",
    ]
    assert [entry["description"] for entry in machine.ok("load", "many/")["menu"]] == [long.strip()] * 25
    assert machine.fails("install", "bare", status=1)["code"] == "invalid_skill"


def test_a_global_install_holds_in_every_project(machine, upstream, tmp_path):
    upstream.push({"pdf/SKILL.md": skill_md()})
    machine.add("gh:acme/skills/pdf", "--install", "--global")
    assert list(machine.atskills.iterdir()) == []
    assert names(machine) == names(machine.at(tmp_path / "outside")) == ["pdf"]


def test_a_linked_autotrigger_is_not_read(machine, tmp_path):
    write_files(machine.atskills, {".autotrigger": write_files(tmp_path, {"private": "hunter2"}) / "private"})
    outcome = machine.cli("prompt")
    assert (outcome.status, "hunter2" in outcome.out + outcome.err) == (1, False)
