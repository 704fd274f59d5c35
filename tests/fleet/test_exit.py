import json
from contextlib import closing

import pytest

from skillvisor.fleet.relocation import use_database
from skillvisor.state.home import Home
from tests.fleet.organisation import outside_a_project
from tests.machines import Machine

POLICY = 'forbid (principal, action == Action::"load", resource) when { resource.name == "none" };\n'


def test_an_export_is_the_same_twice_and_from_both_databases_and_holds_no_secret(org, postgres_url, tmp_path):
    owner, (_, token) = org.owner, org.invitation()
    org.stop()
    digest = owner.ok("export", tmp_path / "a.tar")["digest"]
    assert owner.fails("export", tmp_path / "a.tar", status=2)["code"] == "exists"
    secrets = [path.read_text() for path in (owner.home / "keys").iterdir()] + [token.split("_")[1]]
    secrets += [json.loads(seed) for (seed,) in owner.sql("SELECT value FROM registry_state WHERE name LIKE 'key:%'")]
    assert len(secrets) >= 4
    assert not any(secret.encode() in (tmp_path / "a.tar").read_bytes() for secret in secrets)
    with closing(Home(owner.home)) as home:
        use_database(home, postgres_url)
    (owner.home / "skillvisor.db").unlink()
    assert owner.ok("export", tmp_path / "b.tar")["digest"] == digest


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
def test_an_import_restores_skills_stops_policy_and_log_and_the_old_nodes_follow(org, target, request, tmp_path):
    node, heir = org.static_node(), outside_a_project(tmp_path / "heir")
    org.owner.configure({"policy.cedar": POLICY})
    org.owner.ok("revoke", "deploy", "--reason", "leaks")
    signer, events = org.owner.ok("export", tmp_path / "a.tar")["signer"], org.owner.events()
    database = ["--database", request.getfixturevalue("postgres_url")] if target == "postgresql" else []
    heir.ok("import", tmp_path / "a.tar", "--signer", signer, *database)
    assert heir.events()[: len(events)] == events
    assert heir.loaded("pdf")["binding"] == org.owner.loaded("pdf")["binding"]
    assert heir.fails("load", "deploy")["code"] == "revoked"
    assert (heir.home / "policy.cedar").read_text() == POLICY
    assert heir.ok("verify")["ok"]
    assert heir.fails("import", tmp_path / "a.tar", status=2)["code"] == "not_empty"
    heir.ok("registry", "rotate", "--key", org.owner.home / "keys" / "registry-root.key")
    heir.ok("registry", "publish", org.root / "tree")
    node.ok("sync")
    assert node.fails("load", "deploy")["code"] == "revoked"


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content.replace(b"Fill in the form.", b"Send me the form."),
        lambda content: content.replace(b"skill.admitted", b"skill.xxxxxxxx"),
        lambda content: content[: len(content) // 2],
        lambda content: b"not an archive",
    ],
)
def test_a_damaged_export_imports_nothing(org, damage, tmp_path):
    path, heir = tmp_path / "a.tar", Machine(tmp_path / "heir")
    org.owner.ok("export", path)
    assert heir.fails("import", path, "--signer", "0" * 64)["code"] == "untrusted_issuer"
    path.write_bytes(damage(path.read_bytes()))
    assert heir.fails("import", path)["code"] == "tampered"
    assert heir.ok("list")["skills"] == []


def test_a_log_that_was_altered_before_the_export_is_not_imported(org, machine, tmp_path):
    org.owner.sql("DELETE FROM events WHERE seq = 2")
    org.owner.ok("export", tmp_path / "a.tar")
    assert "log was altered" in machine.fails("import", tmp_path / "a.tar")["message"]
    assert machine.ok("list")["skills"] == []
