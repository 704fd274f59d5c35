import base64
import hashlib
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest

from tests.runtime.provider import Provider, listening
from tests.server.registries import ALLOWED, PDF, UNLIMITED

OIDC = """
[server.oidc]
issuer = "{issuer}"
client_id = "registry"
client_secret_file = "{secret}"
roles = {{ reader = ["*"], approver = ["security"] }}

[server.services.ci]
issuer = "{issuer}"
claims = {{ repository = "acme/*", ref = "refs/heads/main" }}
roles = ["submitter", "approver"]
"""


class SignInProvider(Provider):
    """It signs in whoever `claims` describes, and holds the client to its secret and its PKCE verifier."""

    def __init__(self):
        super().__init__()
        self.claims = {"email": "Pat@Example.com", "email_verified": True, "groups": ["security"]}
        self.asked = {}

    def answer(self, request):
        url = urlsplit(request.path)
        if url.path == "/authorize":
            self.asked = dict(parse_qsl(url.query))
            query = urlencode({"code": "the-code", "state": self.asked["state"]})
            return 303, {}, {"Location": f"{self.asked['redirect_uri']}?{query}"}
        if url.path == "/token":
            form = dict(parse_qsl(request.body.decode()))
            challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            given = (form["code"], challenge.decode().rstrip("="), request.headers["Authorization"])
            if given != (
                "the-code",
                self.asked["code_challenge"],
                f"Basic {base64.b64encode(b'registry:s3').decode()}",
            ):
                return 400, {"error": "invalid_grant"}
            return 200, {"id_token": self.token(**{"aud": "registry", "nonce": self.asked["nonce"]} | self.claims)}
        status, body = super().answer(request)
        endpoints = {"authorization_endpoint": f"{self.issuer}/authorize", "token_endpoint": f"{self.issuer}/token"}
        return status, body | endpoints


@pytest.fixture
def provider():
    made = SignInProvider()
    with listening(made.answer) as made.issuer:
        yield made


@pytest.fixture
def federated(start, provider, tmp_path):
    (tmp_path / "secret").write_text("s3\r\n")
    return start(ALLOWED + UNLIMITED + OIDC.format(issuer=provider.issuer, secret=tmp_path / "secret"))


def test_a_link_survives_a_preview_and_works_once(registry):
    link, browser = registry.link("pat", "reader"), registry.client()
    assert browser.get(link).status_code == 200 and not browser.cookies
    form = {"link": link.partition("=")[2], "next": "/skills"}
    entered = browser.post("/signin", data=form)
    assert entered.headers["Location"] == "/skills"
    assert "httponly" in entered.headers["Set-Cookie"].lower()
    assert browser.ok("GET", "/v1/whoami")["name"] == "pat"
    assert registry.client().post("/signin", data=form).status_code == 401


def test_links_and_sessions_end(registry):
    link, staying, leaving = registry.link("late", "reader"), *(registry.browser("pat", "reader") for _ in "ab")
    copied = registry.client(cookies=dict(leaving.cookies))
    leaving.press("/signout")
    assert [one.get("/v1/whoami").status_code for one in (staying, copied)] == [200, 401]
    registry.skew = 3601
    assert registry.client().post("/signin", data={"link": link.partition("=")[2]}).status_code == 401
    registry.skew = 12 * 3600 + 1
    assert staying.get("/log?type=x").headers["Location"] == "/signin?next=/log%3Ftype%3Dx"


def test_one_kind_of_secret_is_not_another(registry):
    link = registry.link("pat", "reader").partition("=")[2]
    assert registry.client(f"Bearer {link}").get("/v1/whoami").status_code == 401
    assert registry.client().post("/signin", data={"link": registry.key("pat", "reader")}).status_code == 401


def test_a_sign_in_leads_to_no_other_site(registry):
    for target in ("https://example.com", "//example.com", "/\\example.com", "/\t/example.com"):
        form = {"link": registry.link("pat", "reader").partition("=")[2], "next": target}
        assert registry.client().post("/signin", data=form).headers["Location"] == "/"


def test_a_person_signs_in_with_oidc_and_has_the_roles_of_their_groups(federated, provider):
    browser = federated.client(follow_redirects=True)
    assert "/signin/provider?next=/queue" in browser.get("/queue").text
    assert browser.get("/signin/provider?next=/queue").url.path == "/queue"
    assert browser.ok("GET", "/v1/whoami") == {
        "name": "pat@example.com",
        "kind": "person",
        "roles": ["reader", "approver"],
    }
    provider.claims["groups"] = []
    federated.client(follow_redirects=True).get("/signin/provider")
    assert browser.ok("GET", "/v1/whoami")["roles"] == ["reader"]


def test_a_token_that_does_not_prove_this_person_is_refused(federated, provider):
    usual = provider.claims
    wrong = {"nonce": "other", "aud": "other", "azp": "other", "email_verified": False, "exp": int(time.time()) - 1}
    for name, value in (*wrong.items(), ("email", None), ("email", federated.workspace.actor), ("email", "node:1")):
        provider.claims, browser = usual | {name: value}, federated.client(follow_redirects=True)
        assert browser.get("/signin/provider").status_code in (400, 401, 403), name
        assert browser.get("/v1/whoami").status_code == 401


def test_a_sign_in_ends_only_in_the_browser_that_began_it(federated):
    began, other = federated.client(), federated.client()
    other.get("/signin/provider")
    callback = httpx2.get(began.get("/signin/provider").headers["Location"], verify=False).headers["Location"]
    assert [one.get(callback).status_code for one in (federated.client(), other, began)] == [401, 401, 303]


def test_ci_submits_with_its_own_oidc_token_and_cannot_approve(federated, provider):
    def job(signer=provider, **claims):
        usual = {"iss": provider.issuer, "aud": federated.url, "repository": "acme/app", "ref": "refs/heads/main"}
        return federated.client(f"Bearer {signer.token(**usual | claims)}")

    digest = job().send_json("/v1/submissions", ref=PDF)["skills"][0]["digest"]
    assert federated.events("discovered")[0]["data"]["actor"] == "service:ci:repo:acme/app:ref:refs/heads/main"
    assert "Only a person" in job(sub="another").refused("/v1/approvals", ref=PDF, digest=digest)["message"]
    wrong = [job(repository="other/app"), job(ref=None), job(aud="other"), job(exp=1), job(iss="x"), job(Provider())]
    assert [one.get("/v1/whoami").status_code for one in wrong] == [401] * 6
