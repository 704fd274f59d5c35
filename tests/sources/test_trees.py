"""The same files must give the same result from a folder, git, a zip and a tar."""

import os
from pathlib import Path

import pytest

from skillvisor.skill.bundle import make_bundle
from tests.machines import skill_md, write_files
from tests.sources.archives import as_tar, as_zip


@pytest.fixture(params=["folder", "git", "skills.zip", "skills.tar.gz"])
def source(request, upstream, tmp_path):
    def make(files):
        if request.param == "folder":
            return write_files(tmp_path / "source", files)
        if request.param == "git":
            return upstream.push(files) and "gh:acme/skills"
        pack = as_zip if request.param.endswith(".zip") else as_tar
        return write_files(tmp_path, {request.param: pack(files.items())}) / request.param

    return make


def test_links_inside_the_source_become_content(machine, source):
    files = {
        "text/pdf.md": skill_md(),
        "common/tools/run.sh": "#!/bin/sh\n",
        "pdf/SKILL.md": Path("../text/pdf.md"),
        "pdf/tools": Path("../common/tools"),
        "pdf/资料 é.txt": "",
        ".claude/skills/pdf": Path("../../pdf"),
    }
    (added,) = machine.ok("add", source(files), "--all", "--yes")["skills"]
    expected = {"SKILL.md": skill_md().encode(), "tools/run.sh": b"#!/bin/sh\n", "资料 é.txt": b""}
    assert added["digest"] == make_bundle(expected).digest
    assert machine.ok("why", added["id"])["approval"]["executables"] == ["tools/run.sh"]


@pytest.mark.parametrize("target", ["SECRET", "../../secret", "missing", "link", ".", "../.git/config"])
def test_any_other_link_is_refused_by_name_and_spares_its_neighbours(machine, source, tmp_path, target):
    secret = write_files(tmp_path, {"secret": "hunter2"}) / "secret"
    files = {
        "bad/SKILL.md": skill_md("bad"),
        "bad/link": Path(target.replace("SECRET", str(secret))),
        "good/SKILL.md": skill_md(),
    }
    added = machine.cli("add", source(files), "--all", "--yes", "--json").json
    assert [one["name"] for one in added["skills"]] == ["pdf"]
    assert (added["error"]["code"], "bad/link" in added["error"]["message"]) == ("bad_link", True)
    assert machine.sql("SELECT 1 FROM blobs WHERE content = CAST('hunter2' AS BLOB)") == []


@pytest.mark.parametrize(
    ("limit", "files"),
    [
        ("files = 3", {f"pdf/{n}": "" for n in range(3)}),
        ("skill_bytes = 5000", {"pdf/big": "0" * 1_000_000}),
        ("depth = 2", {"pdf/a/b/c/d": ""}),
    ],
)
def test_limits_hold_for_every_source(machine, source, limit, files):
    machine.configure({"config.toml": f"[limits]\n{limit}\n"})
    error = machine.fails("add", source(files | {"pdf/SKILL.md": skill_md()}), "--yes", status=1)
    assert f"limits.{limit.split()[0]}" in error["message"]
    assert machine.ok("list")["skills"] == []


@pytest.mark.parametrize("pack", [as_zip, as_tar])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../out", "outside"),
        ("/tmp/out", "outside"),
        ("a\\..\\..\\out", "outside"),
        ("SKILL.md", "twice"),
        ("SKILL.md/x", "twice"),
    ],
)
def test_hostile_archive_entries(machine, pack, name, cause):
    write_files(machine.cwd, {"pdf.skill": pack([("SKILL.md", skill_md()), (name, "x")])})
    assert cause in machine.fails("add", "./pdf.skill", "--yes", status=1)["message"]


@pytest.mark.parametrize("pack", [as_zip, as_tar])
def test_a_damaged_archive_is_refused(machine, pack):
    whole = pack([("SKILL.md", skill_md())])
    for content in (whole[:-6], whole[:60] + bytes([whole[60] ^ 1]) + whole[61:], b"", b"Text"):
        write_files(machine.cwd, {"pdf.skill": content})
        assert machine.fails("add", "./pdf.skill", "--yes", status=1)["code"] == "bad_archive"


def test_a_tar_header_can_be_a_bomb_too(machine):
    machine.configure({"config.toml": "[limits]\nfiles = 2\nskill_bytes = 5000\n"})
    write_files(machine.cwd, {"pdf.tgz": as_tar([("x" * 1_000_000, "")])})
    assert "limits.skill_bytes" in machine.fails("add", "./pdf.tgz", status=1)["message"]


def test_a_zip_as_macos_and_windows_make_it(machine):
    entries = [("pdf\\SKILL.md", skill_md()), ("__MACOSX/pdf/._SKILL.md", "x"), ("pdf/.DS_Store", "x")]
    write_files(machine.cwd, {"PDF.ZIP": as_zip(entries)})
    assert machine.add("PDF.ZIP")["digest"] == make_bundle({"SKILL.md": skill_md().encode()}).digest


def test_a_pipe_is_never_opened_and_a_misnamed_file_is_explained(machine):
    folder = write_files(machine.cwd / "pdf", {"skill.md": skill_md()})
    assert machine.fails("add", folder, status=1)["fix"] == "Rename it to SKILL.md."
    os.mkfifo(folder / "SKILL.md")
    assert "special file" in machine.fails("add", folder, status=1)["message"]
