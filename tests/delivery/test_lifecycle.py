import shutil
from pathlib import Path

import pytest

from tests.machines import git, skill_md, write_files

PDF = "gh:acme/skills/pdf"


def body(machine, ref=PDF):
    return machine.loaded(ref)["body"].split()[-1]


def release(upstream, text):
    return upstream.push({"pdf/SKILL.md": skill_md(body=text)})


@pytest.fixture
def first(machine, upstream):
    release(upstream, "one")
    return machine.add(PDF)["digest"]


def statuses(outcome):
    return outcome.status, [one["status"] for one in outcome.json["skills"]]


def test_an_update_moves_nothing_until_it_is_approved(machine, upstream, first):
    assert statuses(machine.cli("update", "--json")) == (0, ["current"])
    upstream.push({"README.md": "Unrelated"})
    assert statuses(machine.cli("update", "--json")) == (0, ["current"])
    release(upstream, "two")
    assert "-one\n+two" in machine.cli("update").err
    assert statuses(machine.cli("update", "pdf", "--json")) == (0, ["changed"])
    assert "-one\n+two" in machine.cli("diff", "pdf").out
    assert body(machine) == "one"
    second = machine.ok("approve", "pdf", "--yes")["skills"][0]["digest"]
    assert body(machine) == "two"
    assert {one["digest"]: one["channel"] for one in machine.ok("list")["skills"]} == {
        first: "superseded",
        second: "approved",
    }
    assert machine.fails("load", first)["code"] == "not_approved"


def test_an_unchanged_source_is_only_probed(machine, upstream, first, monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    machine.ok("update")
    trace = (tmp_path / "trace").read_text()
    assert "git ls-remote" in trace
    assert "git fetch" not in trace


@pytest.mark.parametrize("loss", ["repository", "skill"])
def test_what_could_not_be_checked_is_unknown(machine, upstream, first, loss):
    shutil.rmtree(upstream.path()) if loss == "repository" else upstream.push({"pdf/SKILL.md": None})
    assert statuses(machine.cli("update", "--json")) == (1, ["unknown"])
    assert body(machine) == "one"


def test_a_changed_mode_is_an_update(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md(), "pdf/run.sh": "echo hello\n"})
    machine.add(PDF)
    (upstream.path() / "pdf/run.sh").chmod(0o755)
    upstream.push({})
    for _ in range(2):
        assert statuses(machine.cli("update", "--json")) == (0, ["changed"])
    assert not (Path(machine.loaded(PDF)["path"]) / "run.sh").stat().st_mode & 0o100
    machine.ok("approve", PDF, "--yes")
    assert (Path(machine.loaded(PDF)["path"]) / "run.sh").stat().st_mode & 0o100


def test_updates_follow_the_branch_that_was_added(machine, upstream, first):
    git(upstream.path(), "branch", "stable")
    machine.add(PDF, "--rev", "stable")
    release(upstream, "two")
    assert statuses(machine.cli("update", "--json")) == (0, ["current"])


def test_rollback_walks_back_past_what_was_revoked(machine, upstream, first):
    assert machine.fails("rollback", "pdf", status=1)["code"] == "not_found"
    digests = [release(upstream, text) and machine.add(PDF)["digest"] for text in ("two", "three")]
    machine.ok("revoke", digests[0], "--reason", "bad")
    machine.ok("revoke", "pdf", "--reason", "bad too")
    assert machine.fails("load", PDF)["code"] == "revoked"
    assert machine.fails("rollback", f"pdf@{digests[0]}")["code"] == "revoked"
    machine.ok("rollback", "pdf")
    assert body(machine) == "one"
    machine.ok("verify")


def test_rollback_does_not_revive_a_distrusted_approval_unasked(machine, upstream, first):
    machine.ok("trust", "remove", machine.ok("trust", "key")["keyid"])
    release(upstream, "two")
    machine.add(PDF)
    assert machine.fails("rollback", "pdf")["code"] == "not_approved"


def test_a_revocation_is_final_and_follows_the_bytes(machine, upstream, first):
    folder = Path(machine.loaded(PDF)["path"])
    machine.ok("revoke", PDF, "--reason", "leaks")
    assert not folder.exists()
    copy = write_files(machine.cwd / "renamed", {"SKILL.md": skill_md(body="one")})
    machine.ok("remove", PDF)
    for command in (["add", PDF, "--yes"], ["add", copy, "--yes"], ["load", copy, "--untrusted"], ["release", first]):
        assert machine.fails(*command)["code"] == "revoked"


def test_a_digest_can_be_revoked_before_it_is_seen(machine, upstream, first, tmp_path):
    other = machine.clone(tmp_path / "other")
    other.ok("revoke", first, "--reason", "advisory")
    assert other.fails("add", PDF, "--yes")["code"] == "revoked"


def test_release_uncovers_what_was_there(machine, upstream, first):
    release(upstream, "two")
    candidate = machine.ok("submit", PDF)["skills"][0]["digest"]
    for digest, channel in ((first, "approved"), (candidate, "candidate")):
        machine.ok("quarantine", digest)
        assert machine.fails("approve", digest, "--yes")["code"] == "quarantined"
        assert machine.ok("release", digest)["channel"] == channel
    assert body(machine) == "one"


def test_each_project_keeps_its_pin_but_a_clone_cannot_downgrade(machine, upstream, first, tmp_path):
    clone = machine.at(machine.clone(tmp_path / "clone").cwd)
    release(upstream, "two")
    elsewhere = machine.at(tmp_path / "elsewhere")
    elsewhere.add(PDF)
    assert (body(machine), body(elsewhere)) == ("one", "two")
    assert clone.fails("load", PDF)["code"] == "not_approved"
    assert clone.fails("restore")["code"] == "not_approved"
    clone.ok("restore", "--yes")
    assert (body(clone), body(elsewhere)) == ("one", "two")


def test_remove_leaves_what_another_project_pins(machine, upstream, first, tmp_path):
    other = machine.at(write_files(tmp_path / "other", {".atskills/.autotrigger": ""}))
    other.add(PDF, "--save", "--install")
    assert "stays approved" in other.ok("remove", "pdf")["notes"][0]
    assert sorted(path.name for path in other.atskills.iterdir() if path.is_dir()) == []
    assert (other.atskills / ".autotrigger").read_text() == ""
    assert PDF not in other.lock.read_text()
    assert body(machine) == "one"
    machine.ok("remove", "pdf")
    assert machine.ok("list")["skills"] == []


def test_impact_lists_where_a_digest_was_loaded(machine, first, tmp_path):
    for session in ("s1", "s1", "s2"):
        machine.loaded(PDF, "--session", session)
    machine.at(tmp_path / "outside").loaded(PDF)
    found = machine.ok("impact", first)
    project = str(machine.cwd)
    assert [(use["project"], use["session"], use["times"]) for use in found["loads"]] == [
        (project, "s1", 2),
        (project, "s2", 1),
        ("", "", 1),
    ]
    assert found["pinned_in"] == [project]


def test_rotation_keeps_old_approvals_and_the_log_valid(machine, upstream, first):
    old = machine.ok("trust", "key")
    new = machine.ok("trust", "rotate")
    assert (new["name"], new["keyid"] != old["keyid"]) == (old["name"], True)
    assert machine.loaded(PDF)["binding"]["issuer"] == old["keyid"]
    machine.ok("verify")
    machine.ok("trust", "remove", old["keyid"][:8])
    assert [one["error"]["code"] for one in machine.ok("list")["failed"]] == ["untrusted_issuer"]
    machine.ok("approve", PDF, "--yes")
    assert machine.loaded(PDF)["binding"]["issuer"] == new["keyid"]
    assert new["public_key"] in (machine.atskills / "signers").read_text()
