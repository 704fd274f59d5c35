import os
import shutil

import pytest

from skillvisor.fleet import forwarding, syncing
from skillvisor.registry.mirror.remote import NodeKey
from skillvisor.state.home import Home
from skillvisor.trust import notices
from skillvisor.trust.keys import Signer, new_seed
from tests.fleet.organisation import DAY, DEPLOY, HOUR, PDF, eventually, outside_a_project
from tests.machines import Machine, skill_md


def test_a_node_finds_loads_and_then_refuses_what_the_owner_revokes(on_either):
    owner, node = on_either.owner, on_either.node()
    assert {one["id"] for one in node.ok("list")["skills"]} == {PDF, DEPLOY}
    assert node.ok("search", "fill in a pdf form")["results"][0]["id"] == PDF
    assert node.ok("verify")["ok"]
    assert node.sql("SELECT * FROM manifests") == []
    loaded = node.loaded("pdf", "--session", "s1")
    assert loaded["binding"] == owner.loaded(PDF)["binding"]

    owner.ok("revoke", "pdf", "--reason", "leaks")
    assert len(owner.ok("impact", "pdf")["withdrawals"][0]["waiting"]) == 1
    node.ok("sync")
    assert node.fails("load", "pdf")["code"] == "revoked"
    assert not os.path.exists(loaded["path"])
    impact = owner.ok("impact", "pdf")
    assert impact["withdrawals"][0]["waiting"] == []
    assert [use["session"] for use in impact["loads"] if use["node"].startswith("laptop")] == ["s1"]
    assert owner.ok("verify")["ok"]


def test_a_watching_node_enforces_and_acknowledges_before_it_syncs(org, watch, monkeypatch):
    node = org.node()
    reports = watch(node)
    eventually(lambda: reports)
    monkeypatch.setattr(syncing, "sync", lambda *arguments, **options: None)
    org.owner.ok("revoke", "pdf", "--reason", "leaks")
    eventually(lambda: org.owner.ok("impact", "pdf")["withdrawals"][0]["acknowledged"])
    assert node.fails("load", "pdf")["code"] == "revoked"


def test_a_watching_node_follows_an_approval_a_rollback_and_a_new_online_key(org, upstream, watch):
    node = org.node()
    watch(node)
    upstream.push({"pdf/SKILL.md": skill_md(body="Second.")})
    org.approving("pdf")
    eventually(lambda: "Second." in node.loaded("pdf")["body"])
    org.owner.ok("registry", "rotate")
    org.owner.ok("rollback", "pdf")
    eventually(lambda: "Second." not in node.loaded("pdf")["body"])


def test_offline_each_tier_loads_until_its_limit(org, clock):
    node = org.node()
    node.ok("sync", "--all")
    org.stop()
    node.loaded("deploy")
    clock(2 * HOUR)
    assert node.fails("load", "deploy")["code"] == "stale"
    node.loaded("pdf")
    clock(31 * DAY)
    assert node.fails("load", "pdf")["code"] == "stale"
    clock(0)
    assert "set back" in node.fails("load", "pdf")["message"]


def test_a_stale_load_syncs_first_and_learns_of_a_revocation(org, clock):
    node = org.node()
    org.owner.ok("revoke", "pdf", "--reason", "leaks")
    org.registry.skew = 2 * HOUR
    clock(2 * HOUR)
    node.loaded("deploy")
    assert node.fails("load", "pdf")["code"] == "revoked"


def test_a_skill_that_was_never_paged_in_says_so_when_the_server_is_gone(org):
    node = org.node()
    org.stop()
    assert "first use" in node.fails("load", "pdf", status=1)["message"]


def test_the_registry_sets_the_limits_and_a_node_can_only_shorten_them(org):
    org.serve('[registry.offline]\nL0 = "2d"\nl3 = "3h"\n')
    node = org.node()
    node.configure({"config.toml": '[registry.offline]\nL0 = "9d"\nL1 = "1h"\n'})
    assert node.ok("sync")["offline_limits"] == {"L0": 2 * DAY, "L1": HOUR, "L2": DAY, "L3": 3 * HOUR}
    node.configure({"config.toml": '[registry.offline]\nL4 = "9d"\n'})
    assert node.fails("load", "pdf", status=1)["code"] == "bad_config"


def test_an_invitation_works_once_until_it_expires_and_only_with_its_root(org, tmp_path):
    (url, token), first, second = org.invitation(), Machine(tmp_path / "a"), Machine(tmp_path / "b")
    assert first.fails("join", url, token[:-1] + "01"[token[-1] == "0"])["code"] == "denied"
    assert first.fails("join", url, token[:-9], status=2)["code"] == "bad_token"
    first.ok("join", url + "/", f" {token[:40]}\n{token[40:]}\n")
    first.ok("join", url, token)
    assert second.fails("join", url, token)["code"] == "denied"
    _, short_lived = org.invitation("--valid", "1m")
    org.registry.skew = 120
    assert second.fails("join", url, short_lived)["code"] == "denied"
    assert len(org.owner.ok("registry", "nodes")["nodes"]) == 1


def test_plain_http_is_for_loopback_only(machine):
    assert machine.fails("join", "http://skills.invalid", "1-" + "0" * 64)["code"] == "denied"


def test_a_compromised_issuer_is_stopped_everywhere_and_cannot_be_trusted_back(org):
    node, (name, key) = org.node(), org.owner.cli("trust", "key").out.split()
    path = node.loaded("pdf")["path"]
    org.owner.ok("trust", "remove", name)
    node.ok("sync")
    assert not os.path.exists(path)
    node.ok("trust", "add", "old", key)
    assert node.fails("load", "pdf")["code"] == "untrusted_issuer"
    assert org.owner.ok("impact", "pdf")["withdrawals"][0]["acknowledged"]
    org.approving("pdf")
    node.ok("sync")
    node.loaded("pdf")


def test_a_source_is_quarantined_released_and_revoked_as_a_whole(org):
    node = org.node()
    org.owner.ok("quarantine", "gh:ACME", "--source")
    node.ok("sync")
    assert node.fails("release", "pdf")["code"] == node.fails("load", "deploy")["code"] == "quarantined"
    org.owner.ok("release", "gh:acme", "--source")
    node.ok("sync")
    node.loaded("deploy")
    org.owner.ok("revoke", "gh:acme/skills", "--source", "--reason", "taken over")
    node.ok("sync")
    assert node.fails("load", "deploy")["code"] == "revoked"


def test_a_lost_node_is_shut_out_and_no_longer_waited_for(org):
    node = org.node()
    org.owner.ok("revoke", "pdf", "--reason", "leaks")
    org.owner.ok("registry", "nodes", "--remove", "laptop")
    assert node.fails("sync")["code"] == "denied"
    assert org.owner.ok("impact", "pdf")["withdrawals"][0]["waiting"] == []


def test_a_node_recovers_from_losing_its_caches_and_its_database(org):
    node = org.node()
    node.loaded("pdf")
    for name in ("mirror", "store"):
        shutil.move(node.home / name, node.root / name)
    for file in node.home.glob("skillvisor.db*"):
        file.unlink()
    node.ok("sync")
    node.loaded("pdf")


def test_deleting_the_membership_does_not_lift_the_limits(org):
    node = org.node()
    node.loaded("pdf")
    (node.home / "registry.json").unlink()
    assert node.fails("load", "pdf")["code"] == "untrusted_issuer"


def test_policy_reaches_nodes_and_a_broken_edit_holds_up_no_revocation(org):
    node = org.node()
    org.owner.configure(
        {"policy.cedar": 'forbid (principal, action == Action::"load", resource) when { resource.tier == 3 };'}
    )
    node.ok("sync")
    assert node.fails("load", "deploy")["code"] == "denied"
    org.owner.configure({"policy.cedar": "forbid (principal"})
    org.owner.ok("revoke", "pdf", "--reason", "leaks")
    node.ok("sync")
    assert [node.fails("load", name)["code"] for name in ("pdf", "deploy")] == ["revoked", "denied"]
    assert org.owner.fails("registry")["code"] == "denied"


def test_what_one_person_approved_does_not_load_where_policy_demands_two(org):
    org.serve('[policy]\npreset = "strict"\n')
    assert org.node().fails("load", "pdf")["code"] == "denied"


def test_a_pinned_machine_counts_only_the_registrys_approvals(org, found, upstream, tmp_path, monkeypatch):
    node, (url, token) = outside_a_project(tmp_path / "pinned"), org.invitation()
    other = found("other").invitation()
    upstream.push({"own/SKILL.md": skill_md("own")})
    node.add("gh:acme/skills/own")
    (tmp_path / "config.toml").write_text(f'[registry]\nroot = "{token.rpartition("_")[2]}"\n')
    monkeypatch.setitem(Home.__init__.__kwdefaults__, "system_folder", str(tmp_path))
    node.configure({"config.toml": '[registry]\nroot = ""\n'})
    assert node.fails("join", *other)["code"] == "untrusted_issuer"
    node.ok("join", url, token)
    node.loaded("pdf")
    assert node.fails("load", "own")["code"] == "untrusted_issuer"
    assert node.fails("add", "gh:acme/skills/own", "--yes")["code"] == node.fails("leave")["code"] == "denied"


def test_removal_reaches_nodes_and_leaving_keeps_only_the_revocations(org):
    node = org.node()
    node.ok("remove", "pdf")
    node.ok("sync", "--repair")
    digest = node.loaded("pdf")["binding"]["digest"]
    org.owner.ok("remove", "deploy")
    org.owner.ok("revoke", "pdf", "--reason", "leaks")
    node.ok("sync")
    assert [one["id"] for one in node.ok("list")["skills"]] == [PDF]
    node.ok("leave")
    assert node.ok("list")["skills"] == []
    assert node.fails("add", f"{PDF}@{digest}", "--yes")["code"] == "revoked"


def test_a_lock_restores_from_the_registry_without_upstream(org, upstream, tmp_path):
    author = Machine(tmp_path / "author")
    author.ok("join", *org.invitation())
    shutil.rmtree(upstream.root)
    author.ok("load", f"{PDF}:save")
    teammate = author.clone(tmp_path / "teammate")
    teammate.ok("join", *org.invitation())
    assert teammate.ok("restore")["skills"][0]["id"] == PDF


def test_events_arrive_once_and_without_what_is_private(org, tmp_path):
    node = org.node()
    (tmp_path / "secret-plan").mkdir()
    (tmp_path / "secret-plan" / "SKILL.md").write_text(skill_md("secret-plan"))
    node.add(tmp_path / "secret-plan")
    node.loaded("pdf")
    node.ok("search", "embarrassing question")
    assert node.ok("sync")["forwarded"] == 2
    node.sql("UPDATE mirror SET forwarded = 0")
    assert node.ok("sync")["forwarded"] == 2
    received = org.owner.events("--type", "node.skill.loaded", "--type", "node.skill.admitted")
    assert [event.get("subject") for event in received] == [None, PDF]
    assert not any(word in str(org.owner.events()) for word in ("secret-plan", "embarrassing"))
    assert "embarrassing" not in str(node.events())


@pytest.mark.parametrize("signer", ["another key", "its own"])
def test_an_acknowledgement_needs_the_nodes_key_and_cannot_run_ahead(org, signer):
    key = NodeKey.of(Home(org.node().home), org.registry.url)
    signing = key.signer if signer == "its own" else Signer(new_seed())
    envelope = notices.sign(signing, key.id, notices.Acknowledgement(2**60, ""))
    answer = org.registry.client(f"Node {key.credential}").post(syncing.ACKNOWLEDGE_PATH, json={"envelope": envelope})
    assert answer.status_code == (200 if signer == "its own" else 403)
    org.owner.ok("revoke", "pdf", "--reason", "leaks")
    assert org.owner.ok("impact", "pdf")["withdrawals"][0]["acknowledged"] == []


def test_nothing_of_the_tree_is_anonymous_and_candidates_are_not_in_it(org, upstream):
    upstream.push({"new/SKILL.md": skill_md("new")})
    digest = org.owner.ok("submit", "gh:acme/skills/new")["skills"][0]["digest"]
    key = NodeKey.of(Home(org.node().home), org.registry.url)
    assert org.registry.client().get("/v1/registry/metadata/timestamp.json").status_code == 401
    assert org.registry.client(f"Node {key.id}.wrong").post(forwarding.PATH).status_code == 401
    assert org.registry.client(f"Node {key.credential}").get(f"/v1/registry/skills/{digest[7:]}.zip").status_code == 404


def test_the_service_file_runs_the_watch_for_this_home(org, monkeypatch, tmp_path):
    node = org.node("odd 100% name")
    monkeypatch.setenv("PATH", str(tmp_path / "no programs"))
    assert "could not start" in node.ok("sync", "--install-service")["service"]
    (path,) = (
        os.path.join(top, name) for top, _, names in os.walk(os.environ["HOME"]) for name in names if "-sync-" in name
    )
    with open(path) as file:
        assert "--watch" in file.read()
    node.ok("leave")
    assert not os.path.exists(path)
