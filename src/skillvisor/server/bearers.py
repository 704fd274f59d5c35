"""Callers without a browser: a person's API key, a service's OIDC token, and a workload's identity token."""

from starlette.requests import Request

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.runtime.rights import fits
from skillvisor.runtime.tokens import endpoint, jose, oidc
from skillvisor.server import credentials
from skillvisor.server.access import Caller, Unauthenticated
from skillvisor.server.routing import Router
from skillvisor.server.settings import ServerSettings, ServiceSettings
from skillvisor.server.workspace import ServerWorkspace
from skillvisor.state.home import Home

router = Router()


@router.authenticator("Bearer")
def bearer(home: Home, token: str, request: Request) -> Caller:
    if token.count(".") == 2:
        try:
            return _service(home, request.app.settings, token)
        except Refusal as refusal:
            raise _unauthenticated(refusal) from None
    if caller := credentials.recognise(home, credentials.KEY, token):
        return caller
    fix = "Make a new one on the console's Account page."
    raise Unauthenticated("unauthenticated", "This key is unknown, was deleted or has expired.", fix)


@router.authenticator("DPoP")
def workload(home: Home, token: str, request: Request) -> Caller:
    url, proof = request.app.url + request.scope["path"], request.headers.get("dpop", "")
    try:
        known = endpoint.authenticate(ServerWorkspace(home, ""), request.method, url, f"DPoP {token}", proof)
    except Refusal as refusal:
        raise _unauthenticated(refusal) from None
    return Caller(known.id, "agent")


def _service(home: Home, settings: ServerSettings, token: str) -> Caller:
    """The first entry of [server.services] that the token fits. Only a configured issuer is ever asked for its keys."""
    issuer = jose.unverified_claims(token).get("iss")
    refusal = jose.invalid("invalid_token", "its issuer is not under [server.services]")
    for name, service in settings.federated.items():
        if service.issuer == issuer:
            try:
                claims = oidc.verify(token, service.issuer, service.audience or settings.address, home.clock())
                _check_claims(service, claims)
                return Caller(f"service:{name}:{claims['sub']}", "service", frozenset(service.roles))
            except Refusal as error:
                refusal = error
    raise refusal


def _check_claims(service: ServiceSettings, claims: jose.Claims) -> None:
    for name, pattern in service.claims.items():
        if not (isinstance(claims.get(name), str) and fits(claims[name], pattern)):
            raise jose.invalid("invalid_token", f"its claim {name} is not one that this registry accepts")


def _unauthenticated(error: SkillvisorError) -> Unauthenticated:
    return Unauthenticated(error.code, error.message, error.fix)
