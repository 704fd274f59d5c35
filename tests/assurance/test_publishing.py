import json

import pytest

from skillvisor import Skillvisor
from skillvisor.assurance import outlets
from skillvisor.state.home import Home
from tests.assurance.desk import SOURCES, TEXT
from tests.machines import Machine, commit_all, git


@pytest.fixture
def published(desk):
    desk.save(sources=[SOURCES[0] | {"url": "https://me:pass@example.com/report?token=1"}])
    desk.person.publish(desk.approved().id)
    return desk.machine.cwd / "published/post.md"


def test_an_outsider_verifies_with_only_the_key(desk, published, tmp_path):
    outsider, key = Machine(tmp_path / "outsider"), desk.machine.ok("trust", "key")["public_key"]
    provenance = outsider.ok("artifact", "verify", published, "--key", key)["provenance"]
    assert not outsider.home.exists()
    assert provenance["ai_generated"]
    assert provenance["sources"][0]["url"] == "https://example.com/report"
    assert (
        "TrainedAlgorithmicMedia" in json.loads(published.with_name("post.md.jsonld").read_text())["digitalSourceType"]
    )
    assert outsider.fails("artifact", "verify", published)["code"] == "untrusted_issuer"


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("post.md", "Edited.", "tampered"),
        ("post.md.jsonld", None, "tampered"),
        ("post.md.provenance.json", None, "missing_evidence"),
        ("post.md.provenance.json", "{}", "malformed_evidence"),
    ],
)
def test_a_changed_publication_does_not_verify(desk, published, name, content, code):
    desk.write({f"published/{name}": content})
    assert desk.machine.fails("artifact", "verify", published)["code"] == code


def test_only_an_unchanged_publication_is_replaced(desk, published):
    desk.save(TEXT + "Second.\n")
    desk.person.publish(desk.approved().id)
    assert desk.person.verify(published).artifact_status == "published"
    published.write_text("My edit.")
    desk.save(TEXT + "Third.\n")
    assert desk.machine.fails("artifact", "publish", desk.approved().id)["code"] == "would_overwrite"
    assert published.read_text() == "My edit."


def test_a_branch_gets_commits_and_the_work_tree_is_left_alone(desk):
    project = desk.machine.cwd
    git(project, "init", "-qb", "main")
    commit_all(project)
    for ending in ("", "Second.\n"):
        desk.save(TEXT + ending)
        desk.machine.ok("artifact", "publish", desk.approved().id, "--branch", "site", "--to", "news")
    assert git(project, "rev-list", "--count", "site") == "2"
    assert git(project, "status", "--short") == "M post.md"
    git(project, "worktree", "add", "-q", "../site", "site")
    assert desk.person.verify("../site/news/post.md").id == desk.person.list()[0].id
    desk.save(TEXT + "Third.\n")
    artifact = desk.approved()
    assert (
        desk.machine.fails("artifact", "publish", artifact.id, "--branch=main", "--to=n", status=1)["code"]
        == "not_delivered"
    )
    assert desk.person.show(artifact.id).artifact_status == "approved"


def test_a_revocation_during_publication_stops_it(desk, monkeypatch):
    desk.skill()
    artifact, deliver = desk.approved(desk.run(skills=["style"])), outlets._Folder.deliver

    def revoke_first(*arguments):
        desk.api.revoke("style", "just now")
        deliver(*arguments)

    monkeypatch.setattr(outlets._Folder, "deliver", revoke_first)
    assert desk.machine.fails("artifact", "publish", artifact.id)["code"] == "revoked_skill"
    assert not (desk.machine.cwd / "published").exists()


@pytest.mark.parametrize("content", [b"\x89PNG\xff", "Words.".encode("utf-16-le")])
def test_a_file_that_is_not_text_needs_a_persons_word(desk, content):
    desk.write({"post.md": content, "post.md.claims.json": None})
    artifact = desk.assured()
    desk.person.resolve(artifact.id, artifact.findings[0].id, reason="It is a chart.")
    assert desk.person.publish(desk.approve(artifact).id).artifact_status == "published"


def test_the_chain_on_postgresql(desk, postgres_url):
    with Skillvisor(Home(desk.machine.home, database=postgres_url), desk.machine.cwd) as api:
        person = api.artifacts
        artifact = person.as_agent("r").review(person.as_agent("w").propose("post.md").id[:19]).id
        person.approve(person.assure(artifact).id, person.brief(artifact).digest)
        person.publish(artifact)
        assert [one.artifact_status for one in person.list("published")] == ["published"]
