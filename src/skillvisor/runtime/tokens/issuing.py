"""The token broker. An access token (RFC 9068) has one audience, one side effect, one task and one holder's key."""

import os
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from skillvisor.audit.log import append
from skillvisor.audit.reading import source_of
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.runtime import actions, decisions, holdings, settings, urls, workloads
from skillvisor.runtime.rights import EFFECTS
from skillvisor.runtime.settings import Resource
from skillvisor.runtime.tokens import jose, keys
from skillvisor.runtime.tokens.jose import Claims
from skillvisor.runtime.urls import Url
from skillvisor.runtime.workloads import Workload

ACCESS_TYPE = "at+jwt"
IDENTITY_TYPE = "workload+jwt"


class Token(NamedTuple):
    value: str
    id: str
    expires_in: int
    scopes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Token(id={self.id!r})"


def issuer_of(workspace: Workspace) -> str:
    return settings.read(workspace.config).issuer or source_of(workspace.home)


def issue(workspace: Workspace, workload_id: str, resource: str, scopes: Sequence[str], thumbprint: str) -> Token:
    """An access token for whoever holds the key with this thumbprint. Asking for one is an action like any other."""
    offered = settings.read(workspace.config).resources
    if resource not in offered:
        message = f"{resource[:200]!r} is not a known resource."
        raise UsageError("invalid_target", message, "Add it under [runtime.resources] in config.toml.")
    by_effect = settings.entry(Resource, "resources", resource, offered)._asdict()
    # A scope that is listed twice counts as the graver of the two.
    effects = {next((each for each in EFFECTS[::-1] if scope in by_effect[each]), "") for scope in scopes}
    if len(effects) != 1 or "" in effects:
        known = "; ".join(f"{effect}: {' '.join(names)}" for effect, names in by_effect.items() if names)
        raise UsageError("invalid_scope", "A token's scopes must all be of one side effect.", f"Choose from {known}.")
    url, parameters = urls.parse(resource), {"resource": resource, "scope": " ".join(sorted(set(scopes)))}
    action = actions.describe("token", effects.pop(), [f"net.connect:{url.endpoint}"], parameters, "issue", url.path)
    verdict = decisions.authorise(workspace, workload_id, action).require()
    token = mint(workspace, workload_id, verdict.id, resource, sorted(set(scopes)), thumbprint)
    workload = workloads.find(workspace.home, workload_id).workload
    append(workspace.home, workloads.event(workspace, workload, "action.executed", "token", decision_id=verdict.id))
    return token


def resource_for(workspace: Workspace, url: Url) -> tuple[str, Resource] | None:
    """The resource server that `url` belongs to, if it takes our tokens."""
    offered = settings.read(workspace.config).resources
    name = max((each for each in offered if url.is_below(urls.parse(each))), key=len, default="")
    return (name, settings.entry(Resource, "resources", name, offered)) if name else None


def mint(
    workspace: Workspace, workload_id: str, decision_id: str, resource: str, scopes: Sequence[str], thumbprint: str
) -> Token:
    """The token for an action that has just been authorised."""
    workload, held, _, _ = workloads.current(workspace.home, workload_id)
    claims = {
        "aud": resource,
        "scope": " ".join(scopes),
        "client_id": workload.id,
        "skills": [skill.digest for skill in held],
        "decision_id": decision_id,
    }
    seconds = settings.read(workspace.config).token_seconds
    return _sign(workspace, workload, ACCESS_TYPE, claims, seconds, thumbprint)._replace(scopes=tuple(scopes))


def identity_token(workspace: Workspace, workload_id: str, thumbprint: str) -> Token:
    """What a workload shows to this issuer to be known. No resource server accepts it."""
    workload = workloads.current(workspace.home, workload_id).workload
    same = ("node", "agent_type", "version", "project", "assurance_state")
    claims = {name: getattr(workload, name) for name in same}
    claims |= {"aud": issuer_of(workspace), "capability_class": workload.rights.effects}
    return _sign(workspace, workload, IDENTITY_TYPE, claims, settings.LONGEST_LIFE, thumbprint)


def read_own(workspace: Workspace, token: str) -> tuple[str, Claims]:
    """The type and claims of an unexpired token of ours, whatever its audience."""
    header, claims = jose.read(token, lambda header: jose.key_in(keys.jwks(workspace.home), header), "invalid_token")
    jose.check_claims(claims, issuer_of(workspace), claims["aud"], workspace.home.clock())
    return header["typ"], claims


def check_not_revoked(workspace: Workspace, claims: Claims) -> None:
    """A token falls with its workload, and with any skill that the workload has loaded."""
    if workspace.home.db.query("SELECT 1 FROM revoked_tokens WHERE id = ?", claims["jti"]):
        raise jose.invalid("invalid_token", "it was revoked")
    try:
        holdings.in_force(workspace, workloads.current(workspace.home, claims["sub"]).skills)
    except Refusal as refusal:
        raise jose.invalid("invalid_token", f"its workload or a skill no longer stands ({refusal.code})") from None


def introspect(workspace: Workspace, token: str) -> Claims:
    """The answer of RFC 7662."""
    try:
        _, claims = read_own(workspace, token)
        check_not_revoked(workspace, claims)
    except Refusal:
        return {"active": False}
    return {"active": True, "token_type": "DPoP", **claims}


def revoke(workspace: Workspace, token_or_id: str) -> str:
    """Revoke a token, given whole or by the id that the log shows. Gives the id."""
    home, now = workspace.home, int(workspace.home.clock())
    token_id = read_own(workspace, token_or_id)[1]["jti"] if "." in token_or_id else token_or_id
    if len(token_id) != 32 or token_id.strip("0123456789abcdef"):
        raise UsageError("not_found", "That is not a token or its id.", "See `skillvisor log --type token.issued`.")
    with home.db.transaction():
        home.db.query("DELETE FROM revoked_tokens WHERE expires < ?", now)
        sql = "INSERT INTO revoked_tokens VALUES (?, ?) ON CONFLICT DO NOTHING"
        home.db.query(sql, token_id, now + settings.LONGEST_LIFE + jose.SKEW)
        workspace.record("token.revoked", token_id)
    return token_id


def _sign(
    workspace: Workspace, workload: Workload, media_type: str, claims: Claims, seconds: int, thumbprint: str
) -> Token:
    if not thumbprint:
        raise SkillvisorError("invalid_dpop_proof", "Every token is bound to a key.", "Send a DPoP proof.")
    now, token_id = int(workspace.home.clock()), os.urandom(16).hex()
    expires = min(now + seconds, int(datetime.fromisoformat(workload.expires_at).timestamp()))
    claims = claims | {"iss": issuer_of(workspace), "sub": workload.id, "task": workload.task_id, "jti": token_id}
    claims |= {"iat": now, "exp": expires, "cnf": {"jkt": thumbprint}}
    facts = {name: claims[name] for name in ("aud", "scope", "exp", "decision_id") if name in claims}
    with workspace.home.db.transaction():
        value = keys.sign(workspace.home, media_type, claims)
        append(workspace.home, workloads.event(workspace, workload, "token.issued", token_id, **facts))
    return Token(value, token_id, expires - now)
