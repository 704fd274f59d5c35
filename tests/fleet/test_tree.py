"""A static tree, and what somebody who controls it can and cannot do."""

import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from skillvisor.fleet import syncing
from skillvisor.registry.mirror import bundles
from skillvisor.state.home import Home
from skillvisor.trust.notices import Notice, Withdrawal
from tests.fleet.organisation import DAY, HOUR
from tests.machines import skill_md


def put_back(old, tree):
    shutil.rmtree(tree)
    shutil.copytree(old, tree)


def test_a_disk_gives_every_skill_at_once(org):
    node = org.static_node()
    shutil.rmtree(org.root / "tree")
    node.loaded("pdf")
    assert node.fails("sync", status=1)["code"] == "unreachable"


def test_any_static_web_server_will_do_and_an_unchanged_sync_moves_little(org, machine):
    tree, root = org.publish()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=org.root)) as site:
        Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}/{tree.name}"
        assert machine.fails("join", url, "1-" + "0" * 64)["code"] == "untrusted_issuer"
        machine.ok("join", url, root)
        assert machine.ok("sync")["bytes_received"] < 2000
        machine.loaded("pdf")
        for bundle in (tree / "skills").iterdir():
            bundle.write_bytes(bundles.pack({"SKILL.md": skill_md("deploy", "Other words.").encode()}, {}))
        assert machine.fails("load", "deploy")["code"] == "tampered"
        site.shutdown()


@pytest.mark.parametrize("cache", ["kept", "lost"])
def test_a_rollback_is_refused(org, cache):
    node = org.static_node()
    old = shutil.copytree(org.root / "tree", org.root / "old")
    org.owner.ok("quarantine", "pdf")
    tree, _ = org.publish()
    node.ok("sync")
    put_back(old, tree)
    if cache == "lost":
        shutil.rmtree(node.home / "mirror")
    assert "rollback" in node.fails("sync")["message"]
    assert node.fails("load", "pdf")["code"] == "quarantined"
    assert node.events("--type", "sync.failed")


@pytest.mark.parametrize("pattern", ["metadata/*.snapshot.json", "metadata/*.bin-*.json", "targets/pages/*"])
def test_parts_of_two_publications_do_not_pass_for_one(org, pattern):
    node = org.static_node()
    old = max((org.root / "tree").glob(pattern), key=lambda path: path.stat().st_size).read_bytes()
    org.owner.ok("quarantine", "pdf")
    for path in org.publish()[0].glob(pattern):
        path.write_bytes(old)
    assert node.fails("sync")["code"] == "tampered"


def test_a_frozen_tree_renews_nothing_and_then_expires(org, clock):
    node = org.static_node()
    clock(2 * HOUR)
    assert "too old for L3" in node.ok("sync")["notes"][0]
    assert node.fails("load", "deploy")["code"] == "stale"
    clock(-8 * DAY)
    org.publish()
    clock(0)
    assert "frozen" in node.fails("sync")["message"]


def test_setting_the_clock_back_does_not_revive_an_expired_approval(org, clock):
    org.owner.add("gh:acme/skills/pdf", "--expires", "1h")
    node = org.static_node()
    clock(2 * HOUR)
    assert node.fails("load", "pdf")["code"] == "expired"
    clock(0)
    assert node.fails("load", "pdf")["code"] == "stale"


def test_root_keys_go_offline_under_a_threshold_and_nodes_follow(org, machine, tmp_path):
    node, owner, draft = org.static_node(), org.owner, tmp_path / "root.json"
    (first,) = owner.ok("registry")["root"]["root_keys"]
    public = [machine.ok("registry", "keygen", tmp_path / name)["public_key"] for name in "ab"]
    change = ["--add-key", public[0], "--add-key", public[1], "--remove-key", first, "--threshold", "2"]
    owner.ok("registry", "rotate", *change, "--draft", draft)
    for name in "ab":
        assert owner.fails("registry", "accept", draft)["code"] == "denied"
        machine.ok("registry", "sign", draft, "--key", tmp_path / name)
    owner.ok("registry", "accept", draft)
    assert owner.fails("registry", "rotate", "--key", tmp_path / "a")["code"] == "denied"
    owner.ok("registry", "rotate", "--key", tmp_path / "a", "--key", tmp_path / "b")
    owner.ok("revoke", "pdf", "--reason", "leaks")
    org.publish()
    assert node.ok("sync")["root"].startswith("3-")
    assert node.fails("load", "pdf")["code"] == "revoked"


def test_a_replaced_online_key_signs_for_nothing(org):
    node = org.static_node()
    thief = org.owner.at(org.owner.cwd)
    thief.env = {"SKILLVISOR_HOME": str(shutil.copytree(org.owner.home, org.root / "stolen"))}
    org.owner.ok("registry", "rotate")
    org.publish()
    node.ok("sync")
    thief.ok("registry", "publish", org.root / "forged", "--all")
    assert node.fails("sync", "--from", org.root / "forged")["code"] == "tampered"


def test_a_restored_backup_is_accepted_once_published_afresh_and_revocations_stay(org):
    node = org.static_node()
    backup = shutil.copytree(org.owner.home, org.root / "backup")
    org.owner.ok("revoke", "pdf", "--reason", "leaks")
    org.publish()
    node.ok("sync")
    org.owner.env = {"SKILLVISOR_HOME": str(backup)}
    org.owner.ok("registry", "publish", org.root / "tree", "--all")
    node.ok("sync")
    assert node.fails("load", "pdf")["code"] == "revoked"


def test_an_older_tree_does_not_lift_a_pushed_quarantine_and_a_replayed_notice_does_nothing(org):
    node = org.static_node()
    digest, home = node.loaded("pdf")["binding"]["digest"], Home(node.home)
    org.owner.ok("quarantine", "deploy")
    number = org.owner.ok("registry", "publish", org.root / "tree")["publication"] + 1
    notice = Notice(0, number, [Withdrawal(digest, "quarantined", "*", "", "owner", "", number)])
    assert syncing.take_notice(home, notice)
    node.ok("sync")
    assert node.fails("load", "pdf")["code"] == "quarantined"
    org.owner.ok("release", "deploy")
    org.publish()
    node.ok("sync")
    assert not syncing.take_notice(home, notice)
    node.loaded("pdf")


def test_publishing_into_somebody_elses_folder_deletes_nothing(org):
    (org.root / "tree" / "skills").mkdir(parents=True)
    (org.root / "tree" / "skills" / "mine.zip").write_text("mine")
    assert org.owner.fails("registry", "publish", org.root / "tree", status=2)["code"] == "exists"
