"""The token broker's OAuth endpoints."""

from typing import Annotated, Any

import msgspec
from starlette.responses import Response

from skillvisor.errors import SkillvisorError
from skillvisor.runtime.tokens import dpop, endpoint, issuing, keys, once
from skillvisor.server import answers
from skillvisor.server.api.decisions import Identified, own
from skillvisor.server.inputs import FORM, form_of
from skillvisor.server.routing import Call, Router

router = Router()


class Presented(msgspec.Struct):
    token: Annotated[str, msgspec.Meta(max_length=32 * 1024)]


@router.post("/v1/token", "public", accepts=FORM)
def exchange(call: Call) -> dict[str, Any] | Response:
    """Token exchange (RFC 8693) with a `DPoP` header. The `subject_token` is the credential, and errors are OAuth's.

    An OIDC token buys a workload's identity token. That, with `resource` and `scope`, buys an access token.
    """
    try:
        return endpoint.answer(call.workspace, dict(form_of(call.body)), _proof(call), _url(call))
    except SkillvisorError as error:
        if answers.status_of(error) >= 500:
            raise
        return answers.as_json(endpoint.oauth_error(error), 400)


@router.get("/v1/token/keys", "public")
def public_keys(call: Call) -> dict[str, Any]:
    """The JWKS with which a resource server signs workloads in."""
    return keys.jwks(call.home)


@router.post("/v1/workloads/{id}/token", "start", cost=5)
def identity(call: Call, given: Identified) -> dict[str, Any]:
    """An identity token for one's own workload, bound to the key of the `DPoP` header: the agent needs no API key."""
    home, workload = call.home, own(call, given.id)
    thumbprint = dpop.check(_proof(call), "POST", _url(call), home.clock(), lambda *use: once.is_first_use(home, *use))
    token = issuing.identity_token(call.workspace, workload.id, thumbprint)
    return {"access_token": token.value, "token_type": "DPoP", "expires_in": token.expires_in}


@router.post("/v1/token/introspection", "read", accepts=FORM)
def introspect(call: Call, given: Presented) -> dict[str, Any]:
    """Whether a token still holds (RFC 7662). It does not once its workload or one of its skills is revoked."""
    return issuing.introspect(call.workspace, given.token)


@router.post("/v1/token/revocation", "stop", accepts=FORM)
def revoke(call: Call, given: Presented) -> dict[str, str]:
    """Revoke a token, given whole or by the id that the log shows."""
    return {"id": issuing.revoke(call.workspace, given.token)}


def _proof(call: Call) -> str:
    return call.request.headers.get("dpop", "")


def _url(call: Call) -> str:
    return f"{call.server.url}{call.request.scope['path']}"
