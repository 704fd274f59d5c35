"""What a resource server needs to accept the broker's tokens."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.runtime.tokens import dpop, issuing, jose, keys, oidc, once
from skillvisor.runtime.tokens.jose import Claims


class Verifier:
    """Checks signature, type, issuer, audience, time, proof of possession, replay, revocation and scopes.

    `check_active` raises a `Refusal` for the claims of a token that was revoked.
    """

    def __init__(
        self,
        issuer: str,
        audience: str,
        find_key: Callable[[Claims], Mapping[str, Any] | None],
        first_use: dpop.FirstUse,
        check_active: Callable[[str, Claims], None],
        clock: Callable[[], float] = time.time,
        media_type: str = issuing.ACCESS_TYPE,
    ) -> None:
        self._issuer, self._audience, self._find_key, self._media_type = issuer, audience, find_key, media_type
        self._first_use, self._check_active, self._clock = first_use, check_active, clock

    @classmethod
    def local(cls, workspace: Workspace, audience: str, media_type: str = issuing.ACCESS_TYPE) -> Self:
        """For a server that shares the broker's database. It hears of a revocation at once."""
        home = workspace.home
        return cls(
            issuing.issuer_of(workspace),
            audience,
            lambda header: jose.key_in(keys.jwks(home), header),
            partial(once.is_first_use, home),
            lambda _, claims: issuing.check_not_revoked(workspace, claims),
            home.clock,
            media_type,
        )

    @classmethod
    def remote(
        cls,
        issuer: str,
        audience: str,
        jwks_uri: str,
        *,
        is_active: Callable[[str], bool] | None = None,
        first_use: dpop.FirstUse | None = None,
    ) -> Self:
        """For a server elsewhere. Without `is_active`, which asks the issuer, a revoked token lasts until it expires.

        A server with several processes gives a `first_use` that they share.
        """

        def check_active(token: str, claims: Claims) -> None:
            if is_active and not is_active(token):
                raise jose.invalid("invalid_token", "it was revoked")

        return cls(issuer, audience, oidc.keys_of(issuer, jwks_uri), first_use or _Remembered(), check_active)

    def verify(self, method: str, url: str, authorization: str, proof: str, scopes: Sequence[str] = ()) -> Claims:
        """The token's claims, from a request's `Authorization` and `DPoP` headers. Raises a `Refusal` otherwise."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "dpop":
            raise jose.invalid("invalid_token", "it must be sent as `Authorization: DPoP <token>`")
        header, claims = jose.read(token, self._find_key, "invalid_token")
        now, confirmation = self._clock(), claims.get("cnf")
        if header.get("typ") != self._media_type or not (isinstance(confirmation, dict) and confirmation.get("jkt")):
            raise jose.invalid("invalid_token", f"it is not of the type {self._media_type}, bound to a key")
        jose.check_claims(claims, self._issuer, self._audience, now)
        dpop.check(proof, method, url, now, self._first_use, token, confirmation["jkt"])
        self._check_active(token, claims)
        if missing := set(scopes) - set(claims.get("scope", "").split()):
            raise Refusal("insufficient_scope", f"The token lacks the scope {min(missing)}.", "Ask for one with it.")
        return claims


def challenge(refusal: Refusal) -> tuple[int, str]:
    """The status and the `WWW-Authenticate` header with which to answer a request that `verify` refused."""
    status = 403 if refusal.code == "insufficient_scope" else 401
    return status, f'DPoP error="{refusal.code}", algs="{" ".join(jose.ALGORITHMS)}"'


class _Remembered:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: dict[str, float] = {}

    def __call__(self, name: str, expires: float) -> bool:
        with self._lock:
            while self._seen and self._seen[oldest := next(iter(self._seen))] < time.time():
                del self._seen[oldest]
            is_new = name not in self._seen
            self._seen.setdefault(name, expires)
            return is_new
