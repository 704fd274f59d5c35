import random
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillvisor import SkillvisorError
from skillvisor.delivery import lockfile
from skillvisor.delivery.lockfile import Entry
from skillvisor.trust.envelope import canonical
from tests.machines import commit_all, git, skill_md, write_files

PDF = "gh:acme/skills/pdf"
STRICT = {"config.toml": '[policy]\npreset = "strict"\n'}


@pytest.fixture
def author(machine, upstream):
    upstream.push(
        {"pdf/SKILL.md": skill_md(), "pdf/run.sh": "#!/bin/sh\necho hello\n", "xls/SKILL.md": skill_md("xls", "Sum")}
    )
    machine.add(PDF)
    return machine


@pytest.fixture
def teammate(author, tmp_path):
    teammate = author.clone(tmp_path / "teammate")
    teammate.trust(author)
    teammate.ok("restore")
    return teammate


def pull(reader, writer):
    commit_all(writer.cwd)
    git(reader.cwd, "pull", "-q", "--no-rebase", "--no-edit", str(writer.cwd), "main")


def test_a_clone_brings_no_trust(author, tmp_path):
    stranger = author.clone(tmp_path / "stranger")
    assert stranger.ok("trust", "team")["trusted"] is False
    assert stranger.fails("restore")["code"] == "untrusted_issuer"
    assert stranger.fails("trust", "team", "sha256:" + "0" * 64)["code"] == "untrusted_issuer"
    assert stranger.fails("load", PDF)["code"] == "not_approved"
    stranger.trust(author, "--source", "gh:other")
    assert "only for gh:other" in stranger.fails("restore")["message"]


def test_restore_gives_the_locked_bytes_whatever_upstream_and_the_checkout_did(author, upstream, tmp_path):
    author.add("gh:acme/skills/xls", "--save")
    author.add(write_files(author.cwd / "skills/own", {"SKILL.md": skill_md("own", "Ours")}))
    upstream.push({"pdf/SKILL.md": skill_md(body="Newer")})
    ci = author.clone(tmp_path / "ci", "--config", "core.autocrlf=true")
    assert b"\r\n" in (ci.cwd / "skills/own/SKILL.md").read_bytes()
    ci.env["SKILLVISOR_SIGNERS_FINGERPRINT"] = author.ok("trust", "team")["fingerprint"]
    assert ci.fails("verify")["fix"] == "Run `skillvisor restore`."
    ci.ok("restore")
    for name in ("pdf", "xls", "own"):
        assert ci.loaded(name)["binding"] == author.loaded(name)["binding"]
    assert (Path(ci.loaded(PDF)["path"]) / "run.sh").stat().st_mode & 0o100
    ci.ok("verify")
    assert git(ci.cwd, "status", "--porcelain") == ""


def test_a_saved_copy_restores_without_upstream(author, upstream, tmp_path):
    author.add(PDF, "--save")
    teammate = author.clone(tmp_path / "teammate")
    shutil.rmtree(upstream.root)
    (teammate.atskills / "gh/acme/skills/pdf/run.sh").chmod(0o644)
    teammate.trust(author)
    teammate.ok("restore")
    assert (Path(teammate.loaded(PDF)["path"]) / "run.sh").stat().st_mode & 0o100


def edit_lock(machine, old, new):
    text = machine.lock.read_text()
    assert old in text
    machine.lock.write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("code", "drift"),
    [
        ("shadowed", lambda m: write_files(m.atskills, {"gh/acme/skills/pdf/SKILL.md": "Planted"})),
        ("shadowed", lambda m: write_files(m.cwd, {"own/extra.md": "More"})),
        ("not_approved", lambda m: write_files(m.atskills, {"gh/acme/skills/xls/SKILL.md": "Planted"})),
        ("tampered", lambda m: edit_lock(m, m.loaded(PDF)["binding"]["digest"], "sha256:" + "0" * 64)),
        ("tampered", lambda m: edit_lock(m, PDF, "gh:acme/skills/xls")),
        ("tampered", lambda m: edit_lock(m, '"risk": "L1"', '"risk": "L0"')),
        ("tampered", lambda m: edit_lock(m, '"payload": "eyJf', '"payload": "eyJg')),
        ("tampered", lambda m: m.sql("UPDATE blobs SET content = x'00' WHERE content = CAST(? AS BLOB)", skill_md())),
    ],
)
def test_verify_fails_on_any_drift(author, code, drift):
    author.add(write_files(author.cwd / "own", {"SKILL.md": skill_md("own", "Ours")}))
    author.ok("verify")
    drift(author)
    assert author.fails("verify")["code"] == code


def test_a_changed_signers_file_stops_ci(author, teammate, tmp_path):
    fingerprint = author.ok("trust", "team")["fingerprint"]
    teammate.add("gh:acme/skills/xls")
    ci = teammate.clone(tmp_path / "ci")
    ci.env["SKILLVISOR_SIGNERS_FINGERPRINT"] = fingerprint
    assert ci.fails("restore")["code"] == "untrusted_issuer"


def test_a_signer_who_is_dropped_or_distrusted_stops_counting(author, teammate):
    signers = teammate.atskills / "signers"
    original, own = signers.read_text(), teammate.cli("trust", "key").out
    signers.write_text(own)
    teammate.trust(teammate)
    assert teammate.fails("load", PDF)["code"] == "untrusted_issuer"
    signers.write_bytes(b"\xef\xbb\xbf" + original.replace("\n", " \r\n").encode())
    teammate.trust(author)
    assert teammate.loaded(PDF)
    teammate.ok("trust", "remove", author.ok("trust", "key")["name"])
    teammate.trust(author)
    assert teammate.fails("load", PDF)["code"] == "untrusted_issuer"


def test_a_revocation_arrives_with_a_pull_and_survives_an_older_lock(author, teammate, tmp_path):
    author.ok("revoke", PDF, "--reason", "leaks")
    pull(teammate, author)
    assert "leaks" in teammate.fails("load", PDF)["message"]
    git(teammate.cwd, "checkout", "-q", "HEAD~1")
    for command in (["load", PDF], ["restore", "--yes"], ["verify"]):
        assert teammate.fails(*command)["code"] == "revoked"
    assert teammate.at(tmp_path / "outside").fails("load", PDF)["code"] == "revoked"


@pytest.mark.parametrize("scope", [None, "gh:other"])
def test_a_revocation_counts_only_from_an_issuer_trusted_for_that_source(author, teammate, scope):
    if scope:
        author.ok("trust", "add", *teammate.cli("trust", "key").out.split(), "--source", scope)
    teammate.ok("revoke", PDF, "--reason", "spite")
    pull(author, teammate)
    assert author.loaded(PDF)
    assert author.fails("verify")["code"] == "untrusted_issuer"
    author.trust(teammate)
    assert author.fails("load", PDF)["code"] == "revoked"


def test_updates_and_rollbacks_reach_a_teammate(author, teammate, upstream):
    upstream.push({"pdf/SKILL.md": skill_md(body="Newer")})
    for command, is_newer in ((["add", PDF, "--yes"], True), (["rollback", PDF], False)):
        author.ok(*command)
        pull(teammate, author)
        teammate.ok("restore")
        assert ("Newer" in teammate.loaded(PDF)["body"]) is is_newer


def test_two_branches_merge_and_a_real_conflict_is_named(author, teammate, upstream):
    upstream.push({"zip/SKILL.md": skill_md("zip", "Pack"), "pdf/SKILL.md": skill_md(body="Second")})
    author.add("gh:acme/skills/xls", PDF)
    upstream.push({"pdf/SKILL.md": skill_md(body="Third")})
    teammate.add("gh:acme/skills/zip", PDF)
    commit_all(author.cwd)
    pull(author, teammate)
    author.trust(author)
    assert "two different pins" in author.fails("restore", status=1)["message"]
    assert (author.loaded("xls")["name"], author.loaded("zip")["name"]) == ("xls", "zip")
    author.add(PDF)
    author.ok("verify")


def test_strict_needs_two_people(machine, upstream, tmp_path):
    upstream.push({"pdf/SKILL.md": skill_md()})
    write_files(machine.atskills, STRICT)
    assert "strict-two-people" in machine.fails("add", PDF, "--yes")["message"]
    machine.ok("submit", PDF)
    machine.ok("trust", "rotate")
    assert machine.fails("approve", PDF, "--yes")["code"] == "denied"
    upstream.push({"pdf/SKILL.md": skill_md(body="Slipped in")})

    second = machine.clone(tmp_path / "second")
    assert second.fails("approve", PDF, "--yes")["code"] == "untrusted_issuer"
    second.trust(machine)
    assert [one["id"] for one in second.ok("list")["failed"]] == [PDF]
    second.ok("approve", "pdf", "--yes")
    assert '"submission"' not in second.lock.read_text()
    pull(machine, second)
    machine.trust(second)
    machine.ok("restore")
    assert "Slipped in" not in machine.loaded(PDF)["body"]


def test_strict_forbids_the_shortcuts(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    own = write_files(machine.atskills / "ops/own", {"SKILL.md": skill_md("own", "Ours")})
    copy = write_files(machine.atskills / "gh/acme/skills/xls", {"SKILL.md": skill_md("xls", "Edited")})
    machine.add(own)
    machine.configure(STRICT)
    assert "strict-no-untrusted" in machine.fails("load", PDF, "--untrusted")["message"]
    assert "strict-no-overrides" in machine.fails("add", copy, "--yes")["message"]
    assert "strict-no-dev" in machine.fails("dev", own, "--yes")["message"]
    assert "strict-two-people" in machine.fails("load", own)["message"]


def test_strict_takes_no_directory_lines(machine, tmp_path):
    write_files(machine.atskills, {f"ops/{name}/SKILL.md": skill_md(name, name) for name in "ab"} | STRICT)
    machine.ok("submit", "ops", "--all")
    second = machine.clone(tmp_path / "second")
    second.trust(machine)
    second.ok("approve", "ops", "--all", "--yes", "--install")
    assert (second.atskills / ".autotrigger").read_text() == "ops/a\nops/b\n"
    write_files(second.atskills, {".autotrigger": "ops/\n"})
    assert [one["error"]["code"] for one in second.ok("prompt")["left_out"]] == ["denied", "denied"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("<<<<<<< HEAD", "merge conflict"),
        ('{"format": 2}', "format is not 1"),
        ('{"pin": "a", "pin": "b"}', "twice"),
        (f'{{"pin": "./../out", "digest": "sha256:{"0" * 64}"}}', "leaves its folder"),
        ('{"pin": 7}', "must be text"),
        ("[[[", "Expecting"),
    ],
)
def test_a_broken_lock_is_refused_with_its_line(line, cause):
    with pytest.raises(SkillvisorError) as refused:
        lockfile.parse(f'{{"format": 1}}\n{line}\n')
    assert refused.value.message.startswith(".atskills/skillvisor.lock:2:")
    assert cause in refused.value.message


digests = st.binary(min_size=32, max_size=32).map(lambda raw: "sha256:" + raw.hex())
refs = st.text(st.characters(codec="utf-8", exclude_characters="\0."), min_size=1)
envelopes = st.just("") | st.dictionaries(st.text(), st.text()).map(canonical)
entries = st.builds(Entry, st.sampled_from(lockfile.KINDS), refs, digests, *[st.text()] * 3, st.booleans(), envelopes)


@given(st.lists(entries), st.randoms())
def test_a_lock_is_the_same_text_in_any_order_and_reads_back(listed, shuffler):
    text = lockfile.dump(listed)
    assert set(lockfile.parse(text)) == set(listed)
    assert lockfile.dump(shuffler.sample(listed, len(listed))) == text


@settings(max_examples=60)
@given(st.integers())
def test_changes_to_different_skills_merge_to_their_union(tmp_path_factory, seed):
    chance, folder = random.Random(seed), tmp_path_factory.mktemp("merge")

    def block(name):
        digest = "sha256:" + chance.randbytes(32).hex()
        return [Entry("pin", name, digest), Entry("approval", name, digest, envelope='{"a":1}')]

    base = {name: block(name) for name in "abcdef" if chance.random() < 0.6}
    sides = [dict(base), dict(base)]
    merged = dict(base)
    for name in chance.sample("abcdef", 4):
        merged[name] = chance.choice(sides)[name] = block(name)
    for name, skills in zip(("ours", "base", "theirs"), (sides[0], base, sides[1]), strict=True):
        (folder / name).write_text(lockfile.dump(entry for listed in skills.values() for entry in listed))
    union = subprocess.check_output(
        ["git", "merge-file", "-p", "--union", "ours", "base", "theirs"], cwd=folder, text=True
    )
    assert set(lockfile.parse(union)) == {entry for listed in merged.values() for entry in listed}


@pytest.mark.parametrize("content", [None, ""])
def test_ci_does_not_pass_without_its_lock(author, tmp_path, content):
    ci = author.clone(tmp_path / "ci")
    write_files(ci.atskills, {"skillvisor.lock": content})
    assert ci.fails("restore", status=1)["code"] == "not_found"
    ci.env["SKILLVISOR_SIGNERS_FINGERPRINT"] = author.ok("trust", "team")["fingerprint"]
    assert ci.fails("restore")["code"] == ci.fails("verify")["code"] == "tampered"


def test_ci_does_not_pass_in_the_wrong_folder(author, tmp_path):
    ci = author.at(tmp_path / "elsewhere")
    ci.ok("verify")
    ci.env["SKILLVISOR_SIGNERS_FINGERPRINT"] = author.ok("trust", "team")["fingerprint"]
    assert ci.fails("verify", status=2)["code"] == "no_project"


def test_verify_misses_no_deleted_pin(teammate):
    lines = teammate.lock.read_text().splitlines(keepends=True)
    teammate.lock.write_text("".join(line for line in lines if not line.startswith('{"pin"')))
    assert "no pin" in teammate.fails("verify")["message"]
    teammate.ok("remove", PDF)
    teammate.ok("verify")


def test_deleting_skill_md_does_not_hide_an_edited_copy(author):
    author.add(PDF, "--save")
    write_files(author.atskills / "gh/acme/skills/pdf", {"SKILL.md": None, "run.sh": "edited"})
    assert author.fails("verify")["code"] == "shadowed"


def test_a_name_in_a_fresh_clone_points_to_restore(author, tmp_path):
    newcomer = author.clone(tmp_path / "newcomer")
    assert newcomer.fails("load", "pdf")["fix"] == "Run `skillvisor restore`."
    assert "restore" not in newcomer.fails("load", "xls")["fix"]


def test_a_new_signer_is_told_that_their_revocation_does_not_count_yet(author, teammate):
    assert "new fingerprint" in teammate.ok("revoke", PDF, "--reason", "leaks")["notes"][-1]
    pull(author, teammate)
    assert author.fails("verify")["code"] == "untrusted_issuer"
    author.trust(teammate)
    assert author.fails("load", PDF)["code"] == "revoked"
    author.add("gh:acme/skills/xls")
    assert "new fingerprint" not in author.ok("revoke", "xls", "--reason", "leaks")["notes"][-1]
