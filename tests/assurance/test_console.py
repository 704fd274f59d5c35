import os

import pytest
from playwright.sync_api import expect

from tests.assurance.desk import CLAIMS, REPORT, TEXT
from tests.server.registries import UNLIMITED, Registry
from tests.server.test_console import chromium, keep, signed_in  # noqa: F401

MARKUP = '<b id="injected">bold</b>'
LEDGER = {"sources": [{"id": "report", "text": REPORT}], "claims": [CLAIMS[0] | {"contradicts": ["safe"]}, CLAIMS[1]]}


@pytest.fixture
def registry(machine):
    config = f'[server]\n{UNLIMITED}[assurance.destinations.site]\nfolder = "{machine.root}/site"\n'
    with Registry(machine, config) as started:
        yield started


def test_three_people_over_http(registry):
    both = ("submitter", "approver")
    writer, reviewer, approver = (registry.person(name, *both) for name in ("writer", "reviewer", "approver"))
    path = "/v1/artifacts/" + writer.send_json("/v1/artifacts", name="post.md", text=TEXT, ledger=LEDGER)["id"]
    assert writer.refused(f"{path}/review")["code"] == "wrong_identity"
    assert registry.person("reader", "reader").get(path).status_code == 403
    reviewer.send_json(f"{path}/review")
    blocked = writer.post(f"{path}/assure", json={})
    assert blocked.status_code == 403
    (finding,) = blocked.json()["findings"]
    assert reviewer.refused(f"{path}/resolve", findings=[finding["id"]], reason="Fine.")["code"] == "wrong_identity"
    approver.send_json(f"{path}/resolve", findings=[finding["id"]], reason="Fine.")
    approver.send_json(f"{path}/approve", shown=approver.ok("GET", f"{path}/briefing")["digest"])
    assert (
        approver.refused(f"{path}/publish", to=f"{registry.machine.root}/other")["code"] == "unauthorised_publication"
    )
    assert approver.send_json(f"{path}/publish")["artifact_status"] == "published"
    assert writer.ok("GET", f"{path}/dossier")["decision"]["approver"] == "approver"
    assert writer.ok("GET", f"{path}/prov")["wasDerivedFrom"]


def test_a_caller_cannot_name_a_file_of_the_server(registry):
    ledger = {"sources": [{"id": "s", "path": str(registry.machine.home / "config.toml")}]}
    error = registry.person("writer", "submitter").refused("/v1/artifacts", 400, name="a.md", text="A.", ledger=ledger)
    assert error["code"] == "bad_ledger"


def test_a_person_decides_in_the_console(registry, signed_in):  # noqa: F811
    agents = registry.person("desk", "submitter")
    artifact = agents.send_json("/v1/artifacts", name="post.md", text=TEXT + MARKUP, ledger=LEDGER, agent="writer")
    agents.send_json(f"/v1/artifacts/{artifact['id']}/review", agent="reviewer")
    page = signed_in("editor", "approver")
    page.get_by_role("link", name="Artifacts").click()
    page.get_by_role("link", name="post.md").click()
    page.get_by_role("button", name="Run the checks").click()
    page.get_by_label("Why it is in order").fill("They are about different days.")
    keep(page, "artifact-blocked")
    page.get_by_role("button", name="Resolve").click()
    expect(page.get_by_role("heading", name="Your decision")).to_be_visible()
    keep(page, "artifact-decision")
    shown = page.locator("pre").text_content()
    assert MARKUP in shown and not page.locator("#injected").count()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Publish to site").click()
    expect(page.get_by_text("site/post.md").first).to_be_visible()
    decision = registry.machine.ok("artifact", "dossier", artifact["id"])["decision"]
    assert (decision["approver"], decision["answered"], decision["shown"]) == ("editor", "console", shown)
    assert os.path.exists(registry.machine.root / "site/post.md.provenance.json")
