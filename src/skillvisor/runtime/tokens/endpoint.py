"""The token endpoint without its HTTP: token exchange (RFC 8693) for one resource (RFC 8707), always with DPoP."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.runtime import settings, workloads
from skillvisor.runtime.rights import fits
from skillvisor.runtime.settings import IdentityProvider
from skillvisor.runtime.tokens import dpop, issuing, jose, oidc, once
from skillvisor.runtime.tokens.jose import Claims
from skillvisor.runtime.tokens.verifier import Verifier
from skillvisor.runtime.workloads import Agent, Task, Workload

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
_TYPES = "urn:ietf:params:oauth:token-type:"
_OAUTH_CODES = ("invalid_dpop_proof", "invalid_scope", "invalid_target", "unsupported_grant_type")


def answer(workspace: Workspace, form: Mapping[str, str], proof: str, url: str) -> dict[str, Any]:
    """The JSON for a POST to `url`, with its form fields and its `DPoP` header.

    An outside OIDC token buys a workload's identity token. That, with `resource` and `scope`, buys an access token.
    """
    if form.get("grant_type") != EXCHANGE:
        raise UsageError("unsupported_grant_type", "Only token exchange is offered.", f"Send grant_type={EXCHANGE}.")
    if form.get("subject_token_type") not in (f"{_TYPES}jwt", f"{_TYPES}id_token") or "actor_token" in form:
        message = "The subject token must be a JWT, and there can be no actor token."
        raise UsageError("invalid_request", message, f"Send subject_token_type={_TYPES}jwt.")
    home, subject = workspace.home, form.get("subject_token", "")
    prove = partial(dpop.check, proof, "POST", url, home.clock(), partial(once.is_first_use, home))
    if jose.unverified_claims(subject).get("iss") == issuing.issuer_of(workspace):
        media_type, claims = issuing.read_own(workspace, subject)
        if media_type != issuing.IDENTITY_TYPE:
            raise jose.invalid("invalid_token", "an access token cannot be exchanged")
        thumbprint = prove(bound_to=claims["cnf"]["jkt"])
        issuing.check_not_revoked(workspace, claims)
        resource, scopes = form.get("resource", ""), form.get("scope", "").split()
        token = issuing.issue(workspace, claims["sub"], resource, scopes, thumbprint)
        more = {"issued_token_type": f"{_TYPES}access_token", "scope": " ".join(token.scopes)}
    else:
        if "resource" in form or "scope" in form:
            message = "An OIDC token buys a workload's identity, not access to a resource."
            raise UsageError("invalid_target", message, "Exchange it without `resource` and `scope` first.")
        thumbprint = prove()
        task = Task(id=form.get("task", ""), data_class=form.get("data_class", Task().data_class))
        agent = Agent(form.get("agent_type", Agent().type), form.get("agent_version", ""), form.get("node", "unknown"))
        workload = federate(workspace, subject, task, agent)
        token = issuing.identity_token(workspace, workload.id, thumbprint)
        more = {"issued_token_type": f"{_TYPES}jwt", "workload": workload.id}
    return {"access_token": token.value, "token_type": "DPoP", "expires_in": token.expires_in, **more}


def oauth_error(error: SkillvisorError) -> dict[str, str]:
    """The body of the 400 answer for what `answer` raised."""
    code = error.code if error.code in _OAUTH_CODES else "invalid_request"
    return {"error": code, "error_description": str(error).encode("ascii", "replace").decode().replace('"', "'")}


def authenticate(workspace: Workspace, method: str, url: str, authorization: str, proof: str) -> Workload:
    """The workload that sent a request with its identity token."""
    verifier = Verifier.local(workspace, issuing.issuer_of(workspace), issuing.IDENTITY_TYPE)
    return workloads.current(workspace.home, verifier.verify(method, url, authorization, proof)["sub"]).workload


def federate(workspace: Workspace, token: str, task: Task, agent: Agent) -> Workload:
    """A workload for the subject of an OIDC token, with the grant that its provider's entry names. Once per token."""
    home, issuer = workspace.home, jose.unverified_claims(token).get("iss")
    refusal = jose.invalid("invalid_token", "its issuer is not under [runtime.identity_providers]")
    for provider in (each for each in _providers(workspace) if each.issuer == issuer):
        where = {"jwks_uri": provider.jwks_uri, "jwks_file": provider.jwks_file}
        try:
            claims = oidc.verify(token, provider.issuer, provider.audience, home.clock(), **where)
            _check_admitted(provider, claims)
        except Refusal as error:
            refusal = error
            continue
        workload = workloads.draft(workspace, task, provider.grant, agent)
        with home.db.transaction():
            # Not the signature, of which a thief can make a second spelling.
            if not once.is_first_use(home, "oidc " + token.rpartition(".")[0], claims["exp"]):
                raise jose.invalid("invalid_token", "it has been exchanged before")
            owner = f"{provider.issuer}#{claims['sub']}"
            return workloads.enrol(
                workspace, workload._replace(owner=owner, subject=owner, assurance_state="federated")
            )
    raise refusal


def _providers(workspace: Workspace) -> list[IdentityProvider]:
    entries, found = settings.read(workspace.config).identity_providers, []
    for name in entries:
        found.append(provider := settings.entry(IdentityProvider, "identity_providers", name, entries))
        # A public CI service signs tokens for anybody's job.
        if not (provider.issuer and provider.audience and provider.subjects):
            raise settings.broken(
                f"runtime.identity_providers.{name}", "`issuer`, `audience` and `subjects` are needed"
            )
    return found


def _check_admitted(provider: IdentityProvider, claims: Claims) -> None:
    if not any(fits(claims["sub"], pattern) for pattern in provider.subjects):
        raise jose.invalid("invalid_token", "its subject is not among the provider's `subjects`")
    for name, wanted in provider.claims.items():
        given = claims.get(name)
        if not (fits(given, wanted) if isinstance(given, str) and isinstance(wanted, str) else given == wanted):
            raise jose.invalid("invalid_token", f"its claim {name} is not what the provider's `claims` ask for")
