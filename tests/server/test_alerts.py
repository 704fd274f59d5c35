from prometheus_client.parser import text_string_to_metric_families

from skillvisor.server import tallies
from skillvisor.server.access import ROLES
from tests.machines import Machine, skill_md
from tests.server.registries import ALLOWED, PDF, UNLIMITED

DAY = 86400


def scrape(registry):
    tallies.catch_up(registry.home)
    families = text_string_to_metric_families(registry.person("monitor", "reader").get("/metrics").text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def raised(registry):
    return {key[1] for key, value in scrape(registry).items() if key[0] == "skillvisor_alert" and value}


def test_metrics_count_requests_and_versions_without_names(registry):
    registry.approved()
    samples = scrape(registry)
    assert samples["skillvisor_request_seconds_count", "POST", "/v1/approvals", "200"] == 1
    assert (samples["skillvisor_versions", "approved"], samples["skillvisor_versions", "candidate"]) == (1, 0)
    assert "pdf" not in repr(samples) and raised(registry) == set()


def test_every_page_opens_on_either_database(on_either):
    on_either.approved()
    on_either.person("reader", "reader").send_json("/v1/load", ref="pdf")
    browser = on_either.browser("everything", *ROLES)
    pages = [route.path for route in on_either.server.routes if route.menu]
    pages += ["/account", "/metrics", "/skill?ref=pdf", "/log?ref=pdf&type=loaded", "/skills?channel=revoked&risk=L1"]
    assert {page: browser.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)
    assert tallies.leaders(on_either.home, tallies.LOADS, "", 5) == [(PDF, 1)]


def test_cost_denials_and_drift_raise_alerts_that_pass(start):
    registry = start(f"{ALLOWED}{UNLIMITED}tokens_per_day = 40")
    registry.approved()
    reader = registry.person("reader", "reader")
    reader.send_json("/v1/load", ref="pdf")
    assert raised(registry) == set()
    reader.send_json("/v1/load", ref="pdf")
    for _ in range(20):
        reader.get("/v1/people")
    registry.machine.add(PDF, "--save")
    (registry.machine.atskills / "gh/acme/skills/pdf/SKILL.md").write_text(skill_md(body="Edited."))
    assert registry.machine.fails("load", PDF)["code"] == "shadowed"
    assert raised(registry) == {"cost", "denials", "drift"}
    assert tallies.leaders(registry.home, tallies.LOADS, "", 5) == [(PDF, 2)]
    overview = registry.browser("approver", "approver").get("/").text
    assert "over the budget of 40" in overview and "20 refusals" in overview
    assert "refusals" not in registry.browser("reader", "reader").get("/").text
    registry.skew = 2 * DAY
    assert raised(registry) == set()


def test_silent_nodes_open_revocations_and_old_candidates_raise_alerts(registry, upstream, tmp_path):
    registry.approved()
    node = Machine(tmp_path / "node")
    registry.node(node)
    registry.person("approver", "approver").send_json(
        "/v1/source-stops", source="gh:other", how="revoke", reason="sold"
    )
    assert raised(registry) == {"revocation"}
    node.ok("sync")
    assert raised(registry) == set()
    upstream.push({"pdf/SKILL.md": skill_md(body="Newer.")})
    registry.submit()
    registry.skew = 8 * DAY
    assert raised(registry) == {"staleness", "queue"}
    administrator = registry.person("administrator", "administrator")
    administrator.ok("DELETE", f"/v1/nodes/{administrator.ok('GET', '/v1/nodes')['nodes'][0]['id']}")
    assert raised(registry) == {"queue"}


def test_a_stopped_source_leaves_the_catalogue_until_it_is_released(on_either):
    on_either.approved()
    approver = on_either.person("approver", "approver")

    def listed():
        return [len(approver.ok("GET", f"/v1/skills?channel={one}")["skills"]) for one in ("approved", "quarantined")]

    approver.send_json("/v1/source-stops", source="gh:acm", how="quarantine", reason="another owner")
    assert listed() == [1, 0]
    approver.send_json("/v1/source-stops", source="gh:Acme", how="quarantine", reason="looking")
    assert listed() == [0, 1]
    approver.send_json("/v1/source-releases", source="gh:acme")
    assert listed() == [1, 0]


def test_an_administrator_distrusts_a_compromised_issuer(registry):
    registry.approved()
    administrator = registry.person("administrator", "administrator")
    issuer = administrator.send_json("/v1/load", ref="pdf")["binding"]["issuer"]
    administrator.ok("DELETE", f"/v1/issuers/{issuer}")
    assert administrator.post("/v1/load", json={"ref": "pdf"}).status_code == 403
