"""What a released version stored must open whole. Each archive holds a home without its keys, a project and an export.

Add an archive for each release that changes a format, and never change one.
"""

import tarfile
from pathlib import Path

import pytest

from tests.machines import Machine

RELEASES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "stored", filter="data")
    return tmp_path / "stored"


def check_whole(machine):
    assert "Second edition." in machine.loaded("pdf")["body"]
    channels = {(one["name"], one["channel"]) for one in machine.ok("list")["skills"]}
    assert channels == {("pdf", "approved"), ("pdf", "superseded"), ("notes", "approved"), ("zip", "candidate")}
    (revoked,) = machine.events("--type", "revoked")
    assert machine.fails("load", revoked["data"]["digest"])["code"] == "revoked"
    assert machine.ok("impact", "pdf")["loads"][0]["session"] == "s1"
    assert [one["artifact_status"] for one in machine.ok("artifact", "list")["artifacts"]] == ["proposed"]
    assert machine.ok("search", "fill in a PDF form")["results"][0]["name"] == "pdf"
    machine.ok("rollback", "pdf")
    assert "First edition." in machine.loaded("pdf")["body"]
    machine.ok("verify")


def test_the_home(stored):
    check_whole(Machine(stored, stored))


def test_the_export(stored, tmp_path):
    machine = Machine(tmp_path / "new", stored)
    machine.ok("import", stored / "export.tar")
    check_whole(machine)


def test_the_lock(stored, tmp_path):
    machine = Machine(tmp_path / "new", stored / "project")
    before = machine.lock.read_bytes()
    machine.trust(machine)
    assert [one["name"] for one in machine.ok("restore")["skills"]] == ["notes", "pdf"]
    assert [one["name"] for one in machine.ok("prompt")["skills"]] == ["pdf"]
    assert machine.events("--type", "revoked")[0]["subject"] == "gh:acme/skills/xls"
    assert [one["id"] for one in machine.ok("list")["failed"]] == ["gh:acme/skills/zip"]
    machine.ok("verify")
    assert machine.lock.read_bytes() == before
