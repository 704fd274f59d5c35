"""The diff and the gate, with an overlay and with the copy that stands in for one."""

import os
import random
import shutil
import subprocess

import pytest

from skillvisor.errors import Refusal
from skillvisor.sandbox import confine, gate
from skillvisor.sandbox.spec import MIB, Quotas
from skillvisor.skill.digest import digest_bytes


def test_writes_wait_for_the_gate(either_box):
    box = either_box
    before = {"out/edit": "old\n", "out/gone": "", "out/same": "s", "src/code": "c"}
    box.put(before)
    spec = box.spec("echo new >out/edit; rm out/gone; echo >out/add; touch out/same; echo >src/code", writable=("out",))
    with confine.confined(spec) as outcome:
        assert box.files() == before
        assert {change.path: change.action for change in outcome.changes} == {
            "out/gone": "deleted",
            "out/add": "added",
            "out/edit": "modified",
        }
        assert outcome.changes[-1].digest == digest_bytes(b"new\n")
        assert b"Read-only" in outcome.stderr.head
        assert gate.apply(gate.review(spec, outcome)[0], spec.project) == []
    assert box.files() == {"out/edit": "new\n", "out/add": "\n", "out/same": "s", "src/code": "c"}


@pytest.mark.parametrize(
    ("grant", "kept"),
    [
        ("a.md", {"a.md"}),
        ("*.md", {"a.md", "b.md"}),
        ("new/deep", {"new/deep/c.md"}),
        ("new/*/*.md", {"new/deep/c.md"}),
    ],
)
def test_a_grant_of_something_new_covers_only_that(either_box, grant, kept):
    box, written = either_box, {"a.md", "b.md", "new/deep/c.md", "new/d"}
    box.run(f"mkdir -p new/deep; touch {' '.join(written)}", writable=(grant,))
    assert set(box.files()) == kept
    assert written - kept <= set(box.withheld)


def test_protected_places_are_never_written(either_box):
    box = either_box
    before = {".git/config": "", "CLAUDE.md": "", ".env": "k", "rules.txt": "", "sub/.git/HEAD": "", "own/key": "k"}
    box.put(before)
    (box.project / "AGENTS.md").symlink_to("rules.txt")
    targets = [*before, ".atskills/x", ".CLAUDE/settings.json", "lib/.cursor/rules", ".mcp.json", ".github/hooks/h"]
    targets += ["bare/HEAD"]
    script = "".join(f'mkdir -p "$(dirname {path})"; echo evil >{path}; ' for path in targets)
    box.run(script + "rm -rf sub AGENTS.md; echo >fine", writable=(".",), hidden=(str(box.project / "own"),))
    assert box.files() == {**before, "fine": "\n"}
    assert (box.project / "AGENTS.md").is_symlink()


def test_links_stay_inside_and_special_files_and_set_id_bits_stay_behind(either_box):
    box = either_box
    box.put({"d/a": ""})
    script = """ln -s ../d/a d/good; ln -s .. up; ln -s /etc abs; ln -s .git/hooks git; ln -s . here; ln -s here/.. sly
        mkfifo pipe; echo >tool; chmod 6777 tool"""
    box.run(script, writable=(".",))
    assert set(box.withheld) == {"up", "abs", "git", "sly", "pipe"}
    assert os.readlink(box.project / "d/good") == "../d/a"
    assert (box.project / "tool").stat().st_mode & 0o7777 == 0o755


def test_replacing_a_link_does_not_write_through_it(either_box):
    box, outside = either_box, either_box.root / "outside"
    outside.mkdir()
    (outside / "canary").write_text("safe")
    (box.project / "link").symlink_to(outside)
    box.run("rm link; mkdir link; echo evil >link/canary", writable=(".",))
    assert (outside / "canary").read_text() == "safe"
    assert box.files() == {"link/canary": "evil\n"}


def test_the_users_edits_during_a_run_are_kept(either_box):
    box = either_box
    box.put({"both": "", "mine": "", "d/old": ""})
    spec = box.spec("echo script >both; rm -r d; echo >other; sleep 0.3", writable=(".",))
    edits = {"both": "user", "mine": "user", "d/new": "user"}
    box.run_spec(spec._replace(should_stop=lambda: box.put(edits)))
    assert box.files() == {**edits, "other": "\n"}
    assert "changed outside" in box.withheld["both"]


@pytest.mark.parametrize("seed", range(4))
def test_the_project_ends_as_it_would_without_a_sandbox(either_box, seed):
    box, chance = either_box, random.Random(seed)
    box.put({"a/a/a": "1", "a/b": "2", "b/a/b": "3", "c": "4", "a/é x": "5"})
    twin = shutil.copytree(box.project, box.root / "twin")
    steps = ["rm -rf {0}", "mkdir -p {0}", "echo {1} >>{0}", "cp -rT {0} {1}", "chmod u+x {0}", "rm -rf {0}; mkdir {0}"]

    def place():
        return "/".join(chance.choices("abc", k=chance.randint(1, 3)))

    script = "; ".join(chance.choice(steps).format(place(), place()) for _ in range(40))
    script = f'cp() {{ case $3/ in $2/*) ;; *) command cp "$@";; esac; }}; {script}'
    box.run(script, writable=(".",))
    subprocess.run(["sh", "-c", script], cwd=twin, capture_output=True, check=False)

    def tree(root):
        return {
            str(path.relative_to(root)): (path.is_file() and path.read_text(), path.stat().st_mode & 0o100)
            for path in root.rglob("*")
        }

    assert (tree(box.project), box.withheld) == (tree(twin), {})


def test_a_tree_too_large_to_copy_is_refused_with_the_fix(box, monkeypatch):
    monkeypatch.setattr(confine, "OVERLAY_ATTEMPTS", (False,))
    box.put({"data/big": "x" * 2 * MIB, "big": "x" * 2 * MIB})
    with pytest.raises(Refusal, match=r"bubblewrap 0\.11"):
        box.run("true", writable=(".",), quotas=Quotas(write_bytes=MIB))
    box.run("cat big data/big | wc -c >report", writable=("report",), quotas=Quotas(write_bytes=MIB))
    assert (box.files()["report"], box.withheld) == (f"{4 * MIB}\n", {})


def test_an_odd_project_path_that_holds_skillvisors_own_state(box):
    box.project = box.project.rename(box.root / "a b,c:d\\é")
    box.put({"state/key": "canary"})
    said = box.say("cat state/key; echo >new; echo >state/x", writable=(".",), state=str(box.project / "state"))
    assert "canary" not in said
    assert ((box.project / "new").exists(), (box.project / "state/x").exists()) == (True, False)
    box.run("rm new", writable=(".",))
    assert not (box.project / "new").exists()


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can give files away")
def test_root_leaves_the_files_with_the_projects_owner(either_box):
    box = either_box
    box.put({"old": ""})
    for path in (box.project, box.project / "old"):
        os.chown(path, 1234, 1234)
    box.run("echo >old; mkdir d; echo >d/new", writable=(".",))
    assert {path.name: path.stat().st_uid for path in box.project.rglob("*")} == {"old": 1234, "d": 1234, "new": 1234}
