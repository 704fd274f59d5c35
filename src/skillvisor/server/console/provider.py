"""Signing in through an OpenID Connect provider: the authorization code flow with PKCE.

The state, the nonce and the verifier all derive from one secret in a cookie, so any replica can finish a sign-in.
"""

import secrets
from base64 import urlsafe_b64encode
from hashlib import sha256
from typing import Any
from urllib.parse import quote, unquote

import httpx2
import msgspec
from starlette.responses import RedirectResponse, Response

from skillvisor.errors import SkillvisorError
from skillvisor.policy.addresses import is_loopback
from skillvisor.runtime.tokens import oidc
from skillvisor.server import people
from skillvisor.server.access import Unauthenticated
from skillvisor.server.console.signin import Arrival, enter
from skillvisor.server.credentials import derive
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router
from skillvisor.server.settings import SignInSettings
from skillvisor.state import keyring
from skillvisor.state.files import read_text

router = Router(is_page=True)
_COOKIE, _SECONDS = "signin", 600
_CALLBACK = "/signin/callback"


class Answer(msgspec.Struct):
    state: Text = ""
    code: str = ""
    error: Text = ""


@router.get("/signin/provider", "public", cost=5)
def begin(call: Call, given: Arrival) -> Response:
    settings, secret = _settings(call), secrets.token_urlsafe(32)
    challenge = urlsafe_b64encode(sha256(derive(secret, "verifier").encode()).digest()).rstrip(b"=")
    query = {
        "response_type": "code",
        "client_id": settings.client_id,
        "redirect_uri": call.server.url + _CALLBACK,
        "scope": " ".join(dict.fromkeys(("openid", *settings.scopes))),
        "state": derive(secret, "state"),
        "nonce": derive(secret, "nonce"),
        "code_challenge": challenge.decode(),
        "code_challenge_method": "S256",
    }
    response = RedirectResponse(str(_endpoint(settings, "authorization_endpoint").copy_merge_params(query)), 303)
    call.server.site.set_cookie(response, _COOKIE, f"{secret}.{quote(given.next, safe='')}", _SECONDS)
    return response


@router.get(_CALLBACK, "public", cost=5)
def finish(call: Call, given: Answer) -> Response:
    settings = _settings(call)
    secret, _, target = call.server.site.cookie(call.request, _COOKIE).partition(".")
    if not secret or not secrets.compare_digest(given.state.encode(), derive(secret, "state").encode()):
        raise _refused("This sign-in did not start in this browser, or took too long.")
    if given.error or not given.code:
        raise _refused(f"The provider did not sign you in ({given.error[:80] or 'it sent no code'}).")
    token = _redeem(settings, given.code, call.server.url + _CALLBACK, derive(secret, "verifier"))
    claims = oidc.verify(token, settings.issuer, settings.client_id, call.home.clock())
    if claims.get("nonce") != derive(secret, "nonce") or claims.get("azp", settings.client_id) != settings.client_id:
        raise _refused("The provider's token was made for another sign-in.")
    response = enter(call, _name(call, settings, claims), "oidc", unquote(target), _roles(settings, claims))
    call.server.site.set_cookie(response, _COOKIE, "", 0)
    return response


def _redeem(settings: SignInSettings, code: str, redirect_uri: str, verifier: str) -> str:
    form = {"grant_type": "authorization_code", "code": code, "redirect_uri": redirect_uri, "code_verifier": verifier}
    secret = (read_text(settings.client_secret_file) or "").strip() if settings.client_secret_file else ""
    auth = (quote(settings.client_id, safe=""), quote(secret, safe="")) if secret else None
    try:
        url = _endpoint(settings, "token_endpoint")
        answer = httpx2.post(url, data=form | {"client_id": settings.client_id}, auth=auth, timeout=10)
        body = msgspec.json.decode(answer.content, type=dict[str, Any])
    except (httpx2.HTTPError, msgspec.MsgspecError) as error:
        raise _refused(f"The provider could not be asked: {error}.") from None
    if not isinstance(token := body.get("id_token"), str):
        raise _refused(f"The provider gave no ID token ({str(body.get('error', answer.status_code))[:80]}).")
    return token


def _name(call: Call, settings: SignInSettings, claims: dict[str, Any]) -> str:
    name, fix = claims.get(settings.name_claim), "Ask an administrator to check `name_claim` under [server.oidc]."
    if not isinstance(name, str):
        raise _refused(f"The provider's token has no claim {settings.name_claim!r}.", fix)
    # Many providers let anybody type in any address.
    if settings.name_claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise _refused("The provider has not verified your e-mail address.", f"Verify it there. Or: {fix}")
    if people.normal_name(name) == keyring.identity(call.home).name:
        raise _refused("That name is the server's owner's.", fix)
    return people.normal_name(name)


def _roles(settings: SignInSettings, claims: dict[str, Any]) -> list[str]:
    claimed = claims.get(settings.groups_claim)
    groups = ["*", *(claimed if isinstance(claimed, list) else [claimed])]
    return [role for role, holders in settings.roles.items() if any(group in groups for group in holders)]


def _endpoint(settings: SignInSettings, name: str) -> httpx2.URL:
    url = httpx2.URL(str(oidc.discover(settings.issuer).get(name, "")))
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.host)):
        raise _refused(f"The provider's {name} is not an https:// address.", "Check `issuer` under [server.oidc].")
    return url


def _settings(call: Call) -> SignInSettings:
    if settings := call.server.settings.sign_in:
        return settings
    raise SkillvisorError("not_found", "This registry has no identity provider.", "Sign in with a one-time link.")


def _refused(message: str, fix: str = "Sign in again.") -> Unauthenticated:
    return Unauthenticated("unauthenticated", message, fix)
