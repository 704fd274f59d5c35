"""Tokens, against clients that are not ours: requests-oauth2client for DPoP, and PyJWT."""

import json
import time
from urllib.parse import parse_qsl

import jwt
import pytest
import requests
from requests_oauth2client import DPoPKey, DPoPToken, OAuth2Client, PublicApp

from skillvisor import Refusal, SkillvisorError
from skillvisor.runtime import approvals, decisions, holdings, workloads
from skillvisor.runtime.actions import describe
from skillvisor.runtime.kit import Agent, Call, Grant, Task
from skillvisor.runtime.tokens import endpoint, issuing, keys, oidc
from skillvisor.runtime.tokens.verifier import Verifier, challenge
from tests.runtime.provider import listening, provider

JWT = "urn:ietf:params:oauth:token-type:jwt"
RESOURCE = "https://tickets.example/v1"
URL = f"{RESOURCE}/items"


@pytest.fixture(scope="module")
def ci():
    with provider() as made:
        yield made


def configure(desk, ci=None, resource=RESOURCE, more=""):
    desk.configure(
        f'{more}\n[runtime.resources."{resource}"]\nread = ["items:read", "users:read"]\nwrite = ["items:write"]\n'
        '[runtime.grants.ci]\ncapabilities = ["net.connect:*"]\neffects = ["read", "publish"]\n'
        + (
            f'[runtime.identity_providers.ci]\nissuer = "{ci.issuer}"\naudience = "skillvisor"\n'
            'subjects = ["repo:acme/*"]\nclaims = { protected = true }\ngrant = "ci"\n'
            if ci
            else ""
        )
    )


class Holder:
    """A workload with a read token, and a resource server's verifier."""

    def __init__(self, desk):
        configure(desk)
        self.desk, self.key, self.workload = desk, DPoPKey.generate(), desk.workload("net.connect:tickets.example")
        self.token = self.issue("items:read")
        self.verifier = Verifier.local(desk.workspace(), RESOURCE)

    def issue(self, *scopes, resource=RESOURCE):
        return issuing.issue(self.desk.workspace(), self.workload.id, resource, scopes, self.key.dpop_jkt)

    def proof(self, method="GET", url=URL, key=None, token=None):
        auth = DPoPToken(token or self.token.value, _dpop_key=key or self.key)
        return requests.Request(method, url, auth=auth).prepare().headers["DPoP"]

    def refusal(self, proof=None, token=None, scheme="DPoP", scopes=("items:read",)):
        try:
            self.verifier.verify(
                "GET", URL, f"{scheme} {token or self.token.value}", proof or self.proof(token=token), scopes
            )
        except Refusal as refusal:
            return refusal.code
        return None


@pytest.fixture
def holder(desk):
    return Holder(desk)


def test_a_ci_job_exchanges_its_token_and_calls_a_resource_server(desk, ci, api):
    configure(desk, ci, api.url)

    def issuer(request):
        if request.path == "/jwks":
            return 200, keys.jwks(desk.home)
        try:
            form = dict(parse_qsl(request.body.decode()))
            return 200, endpoint.answer(desk.workspace(), form, request.headers.get("DPoP", ""), f"{url}/token")
        except SkillvisorError as error:
            return 400, endpoint.oauth_error(error)

    def resource_server(request):
        scope = "items:read" if request.command == "GET" else "items:write"
        headers = request.headers["Authorization"], request.headers.get("DPoP", "")
        try:
            return 200, verifier.verify(request.command, api.url + request.path, *headers, [scope])
        except Refusal as refusal:
            status, header = challenge(refusal)
            return status, {}, {"WWW-Authenticate": header}

    api.reply = resource_server
    with listening(issuer) as url:
        verifier = Verifier.remote(issuing.issuer_of(desk.workspace()), api.url, f"{url}/jwks")
        client, key = OAuth2Client(f"{url}/token", auth=PublicApp("job"), testing=True), DPoPKey.generate("RS256")

        def exchange(subject, **more):
            return client.token_exchange(subject_token=subject, subject_token_type=JWT, dpop=True, dpop_key=key, **more)

        identity = exchange(ci.token(protected=True), task="build-7")
        token = exchange(identity.access_token, resource=api.url, scope="items:read")
        answer = requests.get(f"{api.url}/items?page=2", auth=token)
        assert (answer.json()["task"], answer.json()["scope"]) == ("build-7", "items:read")
        assert requests.get(answer.url, headers=answer.request.headers).status_code == 401
        assert requests.post(f"{api.url}/items", auth=token).status_code == 403
        misused = requests.Request("GET", answer.url, auth=identity).prepare()
        assert requests.get(answer.url, headers=misused.headers).status_code == 401
        with pytest.raises(Exception, match="may not write"):
            exchange(identity.access_token, resource=api.url, scope="items:write")
        with pytest.raises(Exception, match="cannot be exchanged"):
            exchange(token.access_token, resource=api.url, scope="items:read")
        key = DPoPKey.generate()
        with pytest.raises(Exception) as raised:
            exchange(identity.access_token, resource=api.url, scope="items:read")
        assert "another key" in raised.value.response.json()["error_description"]
    (workload,) = workloads.active(desk.home)
    assert (workload.assurance_state, workload.grant) == ("federated", "ci")
    assert token.access_token not in desk.log()


def test_another_library_accepts_the_token_from_the_jwks(desk, holder):
    published = desk.machine.ok("token", "jwks")
    assert "d" not in published["keys"][0]
    claims = jwt.decode(
        holder.token.value, jwt.PyJWK(published["keys"][0]), audience=RESOURCE, issuer=published["issuer"]
    )
    assert (claims["sub"], claims["cnf"]["jkt"]) == (holder.workload.id, holder.key.dpop_jkt)
    assert claims["exp"] - claims["iat"] == 300 and holder.token.value not in repr(holder.token)


def test_a_proof_is_for_one_key_token_request_and_moment(desk, holder):
    proof = holder.proof(url="HTTPS://Tickets.example:443/v1/items")
    assert holder.refusal(proof) is None
    holder.verifier = Verifier.local(desk.workspace(), RESOURCE)
    wrong = [
        proof,
        holder.proof("POST"),
        holder.proof(url=f"{RESOURCE}/users"),
        holder.proof(key=DPoPKey.generate()),
        holder.proof(token="another"),
        holder.proof()[:-4] + "AAAA",
        holder.token.value,
        "a.b.c",
    ]
    assert {holder.refusal(each) for each in wrong} == {"invalid_dpop_proof"}
    desk.ahead = 62
    assert holder.refusal() == "invalid_dpop_proof"


def test_a_token_is_for_one_audience_and_its_scopes(desk, holder):
    assert holder.refusal(scheme="Bearer") == "invalid_token"
    assert holder.refusal(scopes=["users:read"]) == "insufficient_scope"
    claims, header = jwt.decode(holder.token.value, options={"verify_signature": False}), {"typ": "at+jwt"}
    for forged in (jwt.encode(claims, None, "none", header), jwt.encode(claims, "k" * 32, "HS256", header)):
        assert holder.refusal(token=forged) == "invalid_token"
    holder.verifier = Verifier.local(desk.workspace(), "https://other.example")
    assert holder.refusal() == "invalid_token"


@pytest.mark.parametrize(
    ("scopes", "resource", "code"),
    [
        (["items:read", "items:write"], RESOURCE, "invalid_scope"),
        (["admin"], RESOURCE, "invalid_scope"),
        ([], RESOURCE, "invalid_scope"),
        (["items:read"], "https://other.example", "invalid_target"),
    ],
)
def test_read_and_write_never_share_a_token(holder, scopes, resource, code):
    with pytest.raises(SkillvisorError) as raised:
        holder.issue(*scopes, resource=resource)
    assert raised.value.code == code


@pytest.mark.parametrize("how", ["token", "workload", "skill", "finished", "key", "time"])
def test_a_token_can_be_ended(desk, holder, how):
    holdings.take(desk.workspace(), holder.workload, desk.skill())
    assert issuing.introspect(desk.workspace(), holder.token.value)["active"] and holder.refusal() is None
    {
        "token": lambda: desk.machine.ok("token", "revoke", holder.token.id),
        "workload": lambda: desk.machine.ok("workload", "revoke", holder.workload.id),
        "skill": lambda: desk.machine.ok("revoke", "helper", "--reason", "a test"),
        "finished": lambda: workloads.finish(desk.workspace(), holder.workload.id),
        "key": lambda: desk.machine.ok("token", "rotate", "--compromised"),
        "time": lambda: setattr(desk, "ahead", 301),
    }[how]()
    assert issuing.introspect(desk.workspace(), holder.token.value) == {"active": False}
    assert holder.refusal() == "invalid_token"


def test_rotation_keeps_earlier_tokens_and_retires_the_key_later(desk, holder):
    kid = desk.machine.ok("token", "rotate")["kid"]
    newer = holder.issue("items:read").value
    assert jwt.get_unverified_header(newer)["kid"] == kid != jwt.get_unverified_header(holder.token.value)["kid"]
    assert holder.refusal() is None and holder.refusal(token=newer) is None
    desk.ahead = 86402
    assert [key["kid"] for key in keys.jwks(desk.home)["keys"]] == [kid]


def test_the_http_tool_gets_a_token_for_each_side_effect(desk, api):
    configure(desk, resource=f"{api.url}/v1", more=f'[sandbox]\nprivate_addresses = ["{api.host}"]')
    verifier = Verifier.local(desk.workspace(), f"{api.url}/v1")

    def reply(request):
        if not (token := request.headers["Authorization"]):
            return 200, [None, ""]
        return 200, [
            verifier.verify(request.command, api.url + request.path, token, request.headers["DPoP"])["scope"],
            token,
        ]

    api.reply = reply
    places = [("GET", "/v1/a?b"), ("POST", "/v1/a"), ("GET", "/v1/../v10")]
    calls = [Call("http_request", {"method": method, "url": api.url + path}) for method, path in places]
    _, said = desk.run([calls], grant=Grant(["net.connect:*"], ["read", "write"]))
    assert [json.loads(answer["data"]["body"]) for answer in said] == [
        ["items:read users:read", "DPoP [redacted]"],
        ["items:write", "DPoP [redacted]"],
        [None, ""],
    ]


@pytest.mark.parametrize(
    "claims",
    [
        {"sub": "repo:other/app"},
        {"protected": False},
        {"aud": "elsewhere"},
        {"iss": "https://elsewhere.example"},
        {"exp": 1},
        {"exp": None},
        {"nbf": 2**40},
    ],
)
def test_an_oidc_token_must_fit_its_providers_entry(desk, ci, claims):
    configure(desk, ci)
    with pytest.raises(Refusal):
        endpoint.federate(desk.workspace(), ci.token(**{"protected": True} | claims), Task(), Agent())
    assert not workloads.active(desk.home)


def test_an_oidc_token_is_exchanged_once_and_its_subject_approves_nothing(desk, ci):
    configure(desk, ci)
    token = ci.token(protected=True)
    workload = endpoint.federate(desk.workspace(), token, Task(), Agent())
    with pytest.raises(Refusal, match="exchanged before"):
        endpoint.federate(desk.workspace(), token, Task(), Agent())
    verdict = decisions.authorise(desk.workspace(), workload.id, describe("post", "publish", ["net.connect:a.example"]))
    with pytest.raises(Refusal, match="No workload"):
        approvals.approve(desk.workspace(actor=workload.owner), verdict.approval_id)


def test_a_providers_keys_are_cached_and_can_come_from_a_file(ci, tmp_path):
    oidc.verify(ci.token(), ci.issuer, "skillvisor", time.time())
    asked = len(ci.requests)
    with pytest.raises(Refusal):
        oidc.verify(jwt.encode({}, ci.key, "RS256", {"kid": "unknown"}), ci.issuer, "skillvisor", time.time())
    (tmp_path / "jwks.json").write_text(json.dumps(ci.jwks))
    assert oidc.verify(ci.token(), ci.issuer, "skillvisor", time.time(), jwks_file=str(tmp_path / "jwks.json"))
    assert len(ci.requests) == asked
