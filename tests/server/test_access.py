import re
import socket

import pytest

from skillvisor.server.rates import Rate
from tests.machines import Machine
from tests.server.registries import ALLOWED, PDF

PEOPLE = {"reader", "submitter", "approver", "administrator"}
WHO_MAY = {
    "account": PEOPLE | {"roleless"},
    "read": PEOPLE | {"node"},
    "start": PEOPLE | {"node"},
    "decide": PEOPLE | {"node"},
    "review": {"submitter", "approver", "administrator"},
    "submit": {"submitter"},
    "approve": {"approver"},
    "stop": {"approver", "administrator"},
    "audit": {"approver", "administrator"},
    "administer": {"administrator"},
    "sync": {"node"},
}
# Written apart from the routes, so that a route which loses its protection fails here.
PATHS = {
    "public": "/healthz /readyz /signin /signin/provider /signin/callback /static/{name} /v1/token /v1/token/keys"
    " /v1/node/enrol",
    "account": "/account /account/keys /account/keys/delete /signout",
    "review": "/review /v1/skill/diff",
    "submit": "/v1/submissions /v1/uploads/{owner}/{name}",
    "approve": "/v1/approvals /v1/rejections /v1/rollbacks /v1/releases /v1/source-releases /v1/actions"
    " /v1/actions/{id}/approval /v1/actions/{id}/denial /actions /review/approve /review/reject"
    " /skill/release /skill/rollback",
    "stop": "/v1/revocations /v1/quarantines /v1/source-stops /v1/token/revocation /skill/stop",
    "audit": "/log /log/verify /nodes /impact /v1/nodes /v1/impact /v1/events",
    "administer": "/v1/people /v1/people/{name} /people /people/remove /people/keys/delete /v1/invitations"
    " /v1/nodes/{id} /v1/issuers/{name} /nodes/invite /nodes/remove",
}


def status_and_text(client, route):
    with client.stream(route.method, re.sub("{.*?}", "x", route.path)) as answer:
        return answer.status_code, "" if answer.status_code == 200 else answer.read().decode()


def test_routes_ask_for_the_permission_that_they_should(registry):
    declared = {}
    for route in registry.server.routes:
        declared.setdefault(route.path, set()).add(route.permission)
    expected = {path: {permission} for permission, paths in PATHS.items() for path in paths.split()}
    assert {path: declared.get(path) for path in expected} == expected
    assert {path for path, permissions in declared.items() if "public" in permissions} == set(PATHS["public"].split())


@pytest.mark.parametrize("who", [*sorted(PEOPLE), "roleless", "node"])
def test_each_role_against_each_route(registry, who, tmp_path):
    client = registry.node(Machine(tmp_path / "node")) if who == "node" else registry.browser(who, *PEOPLE & {who})
    routes = [route for route in registry.server.routes if route.permission != "public"]
    denied = 0
    for route in routes:
        # A cookie counts for nothing where the API changes something, so a key stands in for it.
        needs_key = who in PEOPLE and not route.is_page and route.method != "GET"
        if who == "roleless" and not route.is_page and route.method != "GET":
            assert status_and_text(client, route)[0] == 401
            continue
        status, text = status_and_text(registry.person(who, who) if needs_key else client, route)
        is_denied = status == 403 and "default policy" in text
        assert status != 401 and status < 500, (route.path, text)
        assert is_denied == (who not in WHO_MAY[route.permission]), (route.method, route.path, text)
        denied += is_denied
    assert len(registry.events("access.denied")) == denied > 0


@pytest.mark.parametrize(
    "authorization", ["", "Bearer sv_key_unknown", "Bearer a.b.c", "Node x", "DPoP x", "Basic eDp5"]
)
def test_nobody_unknown_gets_past_the_sign_in(registry, authorization):
    client = registry.client(authorization)
    for route in registry.server.routes:
        if route.permission != "public":
            is_redirected = route.is_page and route.method == "GET"
            assert status_and_text(client, route)[0] == (303 if is_redirected else 401), route.path


def test_a_key_has_no_more_than_its_holder_has_now(registry):
    machine, administrator = registry.machine, registry.person("administrator", "administrator")
    machine.ok("access", "grant", "Pat@Example.com", "submitter", "approver")
    narrow = registry.client(f"Bearer {machine.ok('access', 'key', 'pat@example.com')['key']}")
    made = machine.ok("access", "key", "pat@example.com", "--role", "approver", "--role", "reader", "--expires", "1d")
    wide = registry.client(f"Bearer {made['key']}")
    assert [one.ok("GET", "/v1/whoami")["roles"] for one in (narrow, wide)] == [["reader"], ["reader", "approver"]]
    assert machine.fails("access", "key", "pat@example.com", "--role", "administrator")["code"] == "denied"
    assert wide.post("/account/keys", data={"label": "another"}).status_code == 403

    administrator.ok("PUT", "/v1/people/pat@example.com", json={"roles": ["submitter"]})
    assert wide.ok("GET", "/v1/whoami")["roles"] == ["reader"]
    registry.skew = 86401
    assert [one.get("/v1/whoami").status_code for one in (narrow, wide)] == [200, 401]
    machine.ok("access", "delete-key", next(k["id"] for k in machine.ok("access")["keys"] if k["roles"] == ["reader"]))
    assert narrow.get("/v1/whoami").status_code == 401
    assert (
        made["key"] not in repr(registry.home.db.query("SELECT * FROM credentials")) + machine.cli("log", "--json").out
    )


def test_nobody_grants_themselves_a_role_or_deletes_anothers_key(registry):
    administrator = registry.person("administrator", "administrator")
    assert administrator.put("/v1/people/administrator", json={"roles": ["approver"]}).status_code == 403
    assert administrator.put("/v1/people/node:1", json={"roles": ["approver"]}).status_code == 400
    (key,) = registry.machine.ok("access")["keys"]
    assert registry.browser("reader", "reader").press("/account/keys/delete", id=key["id"]).status_code == 404
    assert registry.browser("other", "administrator").press("/people/keys/delete", id=key["id"]).status_code == 303
    assert administrator.get("/v1/whoami").status_code == 401


def test_the_owners_policy_narrows_a_role_and_a_broad_permit_widens_none(registry):
    reader = registry.person("reader", "reader")
    policy = 'permit (principal, action, resource);\nforbid (principal, action, resource == Route::"GET /metrics");'
    assert reader.get("/metrics").status_code == 200
    registry.machine.configure({"policy.cedar": policy})
    assert [reader.get(path).status_code for path in ("/metrics", "/v1/people", "/v1/skills")] == [403, 403, 200]


def test_a_policy_outage_refuses_everything_but_distribution(registry, tmp_path):
    registry.approved()
    reader, node = registry.person("reader", "reader"), registry.node(Machine(tmp_path / "node"))
    registry.machine.configure({"policy.cedar": "permit (principal"})
    assert [one.refused("/v1/load", ref="pdf")["code"] for one in (reader, node)] == ["denied", "denied"]
    assert [one.get("/v1/registry/metadata/timestamp.json").status_code for one in (reader, node)] == [403, 200]
    assert registry.client().get("/readyz").status_code == 200
    registry.machine.configure({"policy.cedar": None})
    assert reader.send_json("/v1/load", ref="pdf")


def test_readiness_follows_the_database(start, postgres, postgres_url):
    registry = start(database=postgres_url)
    reader = registry.person("reader", "reader")

    def statuses():
        return [reader.get(path).status_code for path in ("/healthz", "/readyz", "/v1/whoami")]

    postgres.crash()
    try:
        assert statuses() == [200, 503, 503]
    finally:
        postgres.start()
    assert statuses() == [200, 200, 200]


def test_a_form_needs_its_token_and_its_origin(registry):
    registry.approved()
    browser, form = registry.browser("approver", "approver"), {"ref": PDF, "how": "quarantine", "reason": "x"}
    others = re.search(r'name="csrf" value="(\w+)"', registry.browser("other", "reader").get("/account").text)[1]
    assert [browser.post("/skill/stop", data=form | more).status_code for more in ({}, {"csrf": others})] == [403, 403]
    assert browser.post("/v1/quarantines", json={"ref": PDF, "reason": "x"}).status_code == 401
    browser.headers["Origin"] = "http://127.0.0.1:1"
    assert browser.press("/skill/stop", **form).status_code == 403
    assert not registry.events("quarantined")
    browser.headers["Origin"] = registry.url
    assert browser.press("/skill/stop", **form).status_code == 303
    assert registry.events("quarantined")


def test_another_host_name_gets_only_health(registry):
    reader, host = registry.person("reader", "reader"), {"Host": "rebound.example"}
    statuses = [reader.get(path, headers=host).status_code for path in ("/v1/whoami", "/signin", "/healthz")]
    assert statuses == [421, 421, 200]


def test_an_oversized_body_is_refused_before_it_is_sent(registry):
    key = registry.key("reader", "reader")
    with socket.create_connection(("127.0.0.1", registry.server.settings.port), timeout=10) as connection:
        head = f"POST /v1/search HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
        connection.sendall(f"{head}Content-Length: {10**10}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    for path in ("/v1/search", "/v1/decisions", "/mcp"):
        chunked = registry.client(f"Bearer {key}").post(path, content=iter([b" " * 65536] * 17))
        assert (chunked.status_code, chunked.json()["error"]["code"]) == (413, "too_large")


def test_endless_headers_are_cut_off(registry):
    with socket.create_connection(("127.0.0.1", registry.server.settings.port), timeout=10) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Long: ".ljust(64 * 1024 + 1, b"a"))
        assert connection.recv(100).startswith(b"HTTP/1.1 431")


def test_too_frequent_requests_slow_only_their_sender(start):
    registry = start(ALLOWED + "requests_per_second = 1\nanonymous_per_second = 1")
    session = dict(registry.browser("hasty", "reader").cookies)
    registry.server.anonymous_rate = Rate(1)
    hasty, calm = (registry.person(name, "reader") for name in ("hasty", "calm"))
    for client, usual in ((hasty, 200), (registry.client("Bearer guess"), 401)):
        answers = [client.get("/v1/whoami") for _ in range(30)]
        assert [answer.status_code for answer in answers[:5]] == [usual] * 5
        assert next(answer for answer in answers if answer.status_code == 429).headers["Retry-After"] == "1"
    assert registry.client(cookies=session).get("/v1/whoami").status_code == 200
    assert [calm.get(path).status_code for path in ("/v1/whoami", "/healthz")] == [200, 200]
