"""How candidates come in: from git, and from another organisation."""

from tests.fleet.organisation import DEPLOY, PDF
from tests.machines import skill_md, write_files


def test_a_change_upstream_or_in_the_catalogue_is_a_candidate_once(org, upstream):
    owner = org.owner
    owner.configure({"config.toml": '[registry]\ncatalogue = ["gh:acme/catalogue"]\n'})
    upstream.push({"pdf/SKILL.md": skill_md(body="Second."), "unasked/SKILL.md": skill_md("unasked")})
    upstream.push({"notes/SKILL.md": skill_md("notes")}, "acme/catalogue")
    found = {(one["id"], one["channel"], one["verdict"]) for one in owner.ok("registry", "follow")["skills"]}
    assert found == {(PDF, "candidate", "pass"), ("gh:acme/catalogue/notes", "candidate", "pass")}
    upstream.push({})
    assert owner.ok("registry", "follow")["skills"] == []
    node = org.static_node()
    assert "Second." not in node.loaded("pdf")["body"]
    assert node.fails("load", "notes")["code"] == "not_approved"


def test_a_partners_approval_is_a_candidate_under_our_name_and_its_revocation_counts(org, found):
    ours = found("ours")
    ours.owner.configure({"config.toml": '[approvals]\norg = "ours"\n'})
    (taken,) = ours.owner.ok("registry", "federate", "acme", *org.invitation(), "--source", PDF)["skills"]
    assert (taken["channel"], taken["urn"].partition("@")[0]) == ("candidate", "urn:ours:skill:acme/pdf")
    assert ours.owner.events("--type", "federated")[0]["data"]["foreign_urn"].startswith("urn:local:skill:acme/pdf@")
    assert ours.owner.fails("load", "pdf")["code"] == "not_approved"
    ours.owner.ok("approve", "pdf", "--yes")
    ours.approving("deploy")
    node = ours.static_node()
    assert node.loaded("pdf")["binding"]["upstream_revision"] == taken["revision"] != ""
    assert org.owner.ok("trust", "key")["keyid"] not in str(node.ok("trust", "list"))

    for name in ("pdf", "deploy"):
        org.owner.ok("revoke", name, "--reason", "leaks")
    ours.owner.ok("registry", "follow")
    ours.publish()
    node.ok("sync")
    assert node.fails("load", "pdf")["code"] == "revoked"
    node.loaded(DEPLOY)


def test_a_partners_path_is_not_taken_for_ours_and_its_lost_key_quarantines(found, tmp_path):
    theirs, ours = found("theirs"), found("ours").owner
    theirs.owner.add(write_files(tmp_path / "notes", {"SKILL.md": skill_md("notes")}))
    (taken,) = ours.ok("registry", "federate", "theirs", *theirs.publish())["skills"]
    assert taken["id"].startswith("https://theirs.invalid#")
    ours.ok("approve", "notes", "--yes")
    ours.loaded("notes")
    theirs.owner.ok("trust", "remove", theirs.owner.ok("trust", "key")["name"])
    theirs.publish()
    ours.ok("registry", "follow")
    assert ours.fails("load", "notes")["code"] == "quarantined"


def test_a_node_that_is_itself_a_registry_passes_on_nothing(org, found):
    middle = found("middle")
    middle.owner.ok("join", *org.publish())
    assert middle.static_node().ok("list")["skills"] == []
