import os
from pathlib import Path

import pytest

from tests.machines import commit_all, git, skill_md, write_files

PDF = "gh:acme/skills/pdf"


def configure_git(text):
    with (Path.home() / ".gitconfig").open("a") as config:
        config.write(text)


def body(machine):
    return machine.loaded("pdf")["body"].split()[-1]


def test_bytes_come_from_objects_and_no_filter_or_hook_runs(machine, upstream, tmp_path):
    upstream.push({"pdf/SKILL.md": skill_md(), ".gitattributes": "* text eol=crlf filter=canary\n"})
    touch = f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n"
    hooks = write_files(tmp_path / "hooks", dict.fromkeys(("reference-transaction", "post-checkout", "smudge"), touch))
    configure_git(f'[core]\nautocrlf = true\nhooksPath = {hooks}\n[filter "canary"]\nsmudge = {hooks}/smudge\n')
    machine.add(PDF)
    assert machine.loaded(PDF)["body"] == skill_md()
    assert not (tmp_path / "ran").exists()


def test_the_users_own_repository_is_left_alone_when_called_from_its_hook(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    git(machine.cwd, "init", "-q")
    machine.env |= {"GIT_DIR": str(machine.cwd / ".git"), "GIT_OBJECT_DIRECTORY": str(machine.cwd / ".git/objects")}
    machine.add(PDF)
    assert git(machine.cwd, "cat-file", "--batch-all-objects", "--batch-check") == ""


@pytest.mark.parametrize("filters", ["true", "false"])
def test_branches_tags_and_commits(machine, upstream, filters):
    old = upstream.push({"pdf/SKILL.md": skill_md(body="old")})
    git(upstream.path(), "config", "uploadpack.allowFilter", filters)
    upstream.push({"pdf/SKILL.md": skill_md(body="tagged")})
    git(upstream.path(), "tag", "-am", "Release", "v1")
    upstream.push({"pdf/SKILL.md": skill_md(body="branch")})
    git(upstream.path(), "branch", "fix/typo")
    upstream.push({"pdf/SKILL.md": skill_md(body="newest")})
    for arguments, expected in [
        ([PDF, "--rev", old], "old"),
        (["https://github.com/acme/skills/tree/fix/typo/pdf"], "branch"),
        ([f"https://github.com/acme/skills/blob/{old[:8]}/pdf/SKILL.md"], "old"),
        (["https://github.com/acme/skills/tree/v1/pdf"], "tagged"),
    ]:
        assert (machine.add(*arguments)["id"], body(machine)) == (PDF, expected)
    assert machine.ok("update")["skills"][0]["status"] == "current"
    assert machine.fails("add", PDF, "--rev", "--upload-pack=false", status=1)["code"] == "not_found"


def test_a_commit_that_no_branch_or_tag_reaches_does_not_get_the_publishers_name(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    forked = upstream.push({"pdf/SKILL.md": skill_md(body="From a fork")})
    git(upstream.path(), "update-ref", "refs/pull/1/head", forked)
    git(upstream.path(), "reset", "-q", "--hard", "HEAD~1")
    assert "may be a fork's" in machine.fails("add", PDF, "--rev", forked, "--yes")["message"]
    assert machine.fails("add", PDF, "--rev", "refs/pull/1/head", "--yes", status=1)["code"] == "not_found"


def test_a_collection_is_counted_before_its_files_are_downloaded(machine, upstream, tmp_path):
    upstream.push({f"s{n}/SKILL.md": os.urandom(2000).hex() for n in range(129)})
    machine.env["GIT_TRACE_PACKFILE"] = str(tmp_path / "pack")
    assert "129 skills" in machine.fails("add", "gh:acme/skills", "--yes", status=1)["message"]
    assert 0 < (tmp_path / "pack").stat().st_size < 30_000
    upstream.push({"s0/SKILL.md": None})
    assert len(machine.cli("add", "gh:acme/skills", "--json").json["menu"]) == 128


def test_ssh_with_a_port_and_subgroups_is_used_for_add_update_and_restore(machine, upstream, tmp_path, monkeypatch):
    commit = upstream.push({"skills/pdf/SKILL.md": skill_md()}, "group/sub/team/project")
    git(upstream.path("group/sub/team/project"), "tag", "v1")
    # Stands where ssh would: notes how it was called, and runs the remote command here.
    script = f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nfor last; do :; done\n'
    script += f'cd {upstream.root} && exec sh -c "$(echo "$last" | sed "s, \'/, \',")"\n'
    monkeypatch.setenv("GIT_SSH_COMMAND", str(write_files(tmp_path, {"ssh": script}) / "ssh"))
    ref = "git+ssh://git@code.example.invalid:2222/group/sub/team/project.git#skills/pdf"
    assert machine.add(ref, "--rev", "v1")["id"] == ref
    assert f'"pin": "{ref}"' in machine.lock.read_text()
    assert commit in machine.lock.read_text()
    upstream.push({"skills/pdf/SKILL.md": "Newer"}, "group/sub/team/project")
    assert machine.ok("update")["skills"][0]["status"] == "current"
    teammate = machine.clone(tmp_path / "teammate")
    teammate.trust(machine)
    teammate.ok("restore")
    assert teammate.loaded("pdf")["body"] == skill_md()
    assert all("-p 2222 git@code.example.invalid" in call for call in (tmp_path / "calls").read_text().splitlines())


def test_a_mirror_with_github_in_its_path_is_not_github(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()}, "mirror/github.com/acme/skills")
    configure_git(f'[url "{upstream.root.as_uri()}/mirror/"]\ninsteadOf = https://mirror.invalid/\n')
    ref = "git+https://mirror.invalid/github.com/acme/skills.git#pdf"
    machine.configure(
        {"policy.cedar": 'forbid (principal, action, resource is Skill) unless { resource.ref like "gh:acme/*" };'}
    )
    assert machine.fails("add", ref, "--yes")["code"] == "denied"
    assert ":skill:mirror.invalid~github.com/" in machine.ok("list")["skills"][0]["urn"]


def test_a_submodule_in_a_skill_is_named(machine, upstream):
    commit = upstream.push({"pdf/SKILL.md": skill_md()})
    git(upstream.path(), "update-index", "--add", "--cacheinfo", f"160000,{commit},pdf/vendored")
    git(upstream.path(), "commit", "-qm", "Add a submodule")
    assert "'vendored' is a submodule" in machine.fails("add", PDF, "--yes", status=1)["message"]


def test_a_repository_that_is_one_skill(machine, tmp_path):
    folder = write_files(tmp_path / "pdf", {"SKILL.md": skill_md()})
    git(folder, "init", "-q")
    commit_all(folder)
    assert machine.add(folder.as_uri())["digest"] == machine.add(folder)["digest"]


def test_missing_git_and_missing_repository(machine, tmp_path):
    assert "git ls-remote" in machine.fails("add", PDF, status=1)["fix"]
    machine.env["PATH"] = str(tmp_path)
    assert machine.fails("add", PDF, status=1)["code"] == "git_missing"
