from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest

from skillvisor.audit.reading import find_faults
from skillvisor.runtime.tokens.dpop import ProofKey
from skillvisor.runtime.tokens.endpoint import EXCHANGE
from tests.runtime.provider import provider
from tests.server.registries import ALLOWED, UNLIMITED

READ = {"tool": "read", "effect": "read", "needs": ["fs.read:README.md"]}
WRITE = {"tool": "write", "effect": "write", "needs": ["fs.write:out.txt"], "parameters": {"text": "<b>private</b>"}}
API = "https://api.example.com"
GRANTS = f"""grants = ["default", "editor"]
[runtime.grants.editor]
capabilities = ["fs.write:*", "net.connect:api.example.com"]
effects = ["read", "write"]
ask = ["write"]
[runtime.grants.reserved]
capabilities = ["net.connect:*"]
[runtime.resources."{API}"]
read = ["items.read"]
"""


@pytest.fixture
def granting(start):
    return start(ALLOWED + UNLIMITED + GRANTS)


def test_decisions_follow_the_grant_the_skill_and_its_revocation(on_either):
    registry, runner = on_either, on_either.person("runner", "reader")
    registry.approved(allow=["fs.read:README.md"])
    workload = runner.send_json("/v1/workloads", task="t1")["id"]

    def decide(**action):
        return runner.send_json("/v1/decisions", workload=workload, **READ | action)

    assert decide(needs=["fs.read:other.md"])["allowed"]
    assert decide(**WRITE)["code"] == "denied"
    assert runner.send_json(f"/v1/workloads/{workload}/skills", ref="pdf")["name"] == "pdf"
    assert [decide()["allowed"], decide(needs=["fs.read:other.md"])["allowed"]] == [True, False]
    registry.person("approver", "approver").send_json("/v1/revocations", ref="pdf", reason="leaks")
    assert decide()["code"] == "revoked"
    runner.ok("DELETE", f"/v1/workloads/{workload}")
    assert decide()["code"] == "expired"


def test_requests_that_share_a_transaction_keep_their_own_answers(on_either):
    registry = on_either
    runner, stranger = registry.person("runner", "reader"), registry.person("stranger", "reader")
    workload = runner.send_json("/v1/workloads")["id"]
    cases = [(runner, READ), (runner, WRITE), (runner, {"tool": 1}), (stranger, READ), (registry.client(), READ)] * 20
    with ThreadPoolExecutor(25) as pool:
        answers = list(
            pool.map(lambda case: case[0].post("/v1/decisions", json=case[1] | {"workload": workload}), cases)
        )
    assert [one.status_code for one in answers] == [200, 200, 400, 403, 401] * 20
    for kind, given in (("authorised", answers[0::5]), ("action.denied", answers[1::5])):
        assert {one["data"]["decision_id"] for one in registry.events(kind)} == {one.json()["id"] for one in given}
    assert find_faults(registry.home) == []


def test_a_decision_that_cannot_be_logged_is_not_given(registry):
    runner = registry.person("runner", "reader")
    workload = runner.send_json("/v1/workloads")["id"]
    registry.home.db.query("CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'disk full'); END")
    error = runner.refused("/v1/decisions", 503, workload=workload, **READ)
    assert error["code"] == "log_unwritable" and str(registry.machine.home) not in str(error)
    registry.home.db.query("DROP TRIGGER full")
    assert runner.send_json("/v1/decisions", workload=workload, **READ)["allowed"]


def test_a_person_allows_one_action(granting):
    runner, approver = granting.person("runner", "approver", "reader"), granting.browser("approver", "approver")
    workload = runner.send_json("/v1/workloads", grant="editor")["id"]
    waiting = runner.send_json("/v1/decisions", workload=workload, **WRITE)
    assert waiting["code"] == "approval_required"
    assert "its own workload" in runner.refused(f"/v1/actions/{waiting['approval_id']}/approval")["message"]
    assert "&lt;b&gt;private" in approver.get("/actions").text
    assert approver.press("/actions", id=waiting["approval_id"], answer="approve").status_code == 303
    first, second = (runner.send_json("/v1/decisions", workload=workload, **WRITE) for _ in "ab")
    assert (first["allowed"], second["code"]) == (True, "approval_required")
    granting.person("other", "approver").send_json(f"/v1/actions/{second['approval_id']}/denial")
    assert runner.send_json("/v1/decisions", workload=workload, **WRITE)["code"] == "denied"


def test_only_the_grants_on_offer_can_be_taken(granting):
    assert "not on offer" in granting.person("runner", "reader").refused("/v1/workloads", grant="reserved")["message"]


def test_a_workload_acts_with_a_token_bound_to_its_key(granting):
    runner, key, url = granting.person("runner", "reader"), ProofKey(), granting.url
    workload = runner.send_json("/v1/workloads", grant="editor")["id"]
    path = f"/v1/workloads/{workload}/token"
    identity = runner.ok("POST", path, headers={"DPoP": key.prove("POST", url + path)})["access_token"]
    agent, ask = granting.client(f"DPoP {identity}"), {"json": READ | {"workload": workload}}
    proof = {"DPoP": key.prove("POST", f"{url}/v1/decisions", identity)}
    stolen = {"DPoP": ProofKey().prove("POST", f"{url}/v1/decisions", identity)}
    assert [agent.post("/v1/decisions", headers=one, **ask).status_code for one in (proof, proof, stolen)] == [
        200,
        401,
        401,
    ]
    assert (
        agent.post("/v1/workloads", headers={"DPoP": key.prove("POST", f"{url}/v1/workloads", identity)}).status_code
        == 403
    )

    form = {"grant_type": EXCHANGE, "subject_token_type": "urn:ietf:params:oauth:token-type:jwt"}
    form |= {"subject_token": identity, "resource": API, "scope": "items.read"}
    anybody = granting.client()
    assert anybody.post("/v1/token", data=form).json()["error"] == "invalid_dpop_proof"
    access = anybody.ok("POST", "/v1/token", data=form, headers={"DPoP": key.prove("POST", f"{url}/v1/token")})
    (public,) = jwt.PyJWKSet.from_dict(anybody.ok("GET", "/v1/token/keys")).keys
    assert jwt.decode(access["access_token"], public, ["ES256"], audience=API)["sub"] == workload
    presented = {"token": access["access_token"]}
    assert runner.ok("POST", "/v1/token/introspection", data=presented)["active"]
    granting.person("approver", "approver").ok("POST", "/v1/token/revocation", data=presented)
    assert runner.ok("POST", "/v1/token/introspection", data=presented) == {"active": False}


def test_a_ci_job_exchanges_its_oidc_token_for_a_workload(start):
    with provider() as ci:
        entry = f'issuer = "{ci.issuer}"\naudience = "skillvisor"\nsubjects = ["repo:acme/*"]'
        registry, key = start(f"[runtime.identity_providers.ci]\n{entry}"), ProofKey()
        form = {"grant_type": EXCHANGE, "subject_token_type": "urn:ietf:params:oauth:token-type:jwt"}
        proof = {"DPoP": key.prove("POST", f"{registry.url}/v1/token")}
        got = registry.client().ok("POST", "/v1/token", data=form | {"subject_token": ci.token()}, headers=proof)
    proof = {"DPoP": key.prove("POST", f"{registry.url}/v1/decisions", got["access_token"])}
    agent = registry.client(f"DPoP {got['access_token']}")
    assert agent.ok("POST", "/v1/decisions", json=READ | {"workload": got["workload"]}, headers=proof)["allowed"]
