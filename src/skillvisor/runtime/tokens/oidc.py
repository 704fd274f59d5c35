"""Verifying a token from an OpenID Connect provider, such as a CI job's or a person's."""

import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import lru_cache
from typing import Any

from skillvisor.errors import SkillvisorError
from skillvisor.runtime.tokens import jose
from skillvisor.runtime.tokens.jose import Claims, KeySet
from skillvisor.sources.web import Web
from skillvisor.state.files import read_text

_KEEP_SECONDS = 600
# A stranger's made-up key ids must not turn into as many requests to the provider.
_RETRY_SECONDS = 10
_LARGEST = 1024 * 1024


class PublishedKeys:
    """A JWKS, fetched again when it is old or when a token names a key that it lacks."""

    def __init__(self, fetch: Callable[[], KeySet], keep_seconds: float = _KEEP_SECONDS) -> None:
        self._fetch, self._keep_seconds = fetch, keep_seconds
        self._keys: KeySet = {"keys": []}
        self._fetched = self._tried = -float("inf")

    def __call__(self, header: Claims) -> Mapping[str, Any] | None:
        now = time.monotonic()
        if now - self._fetched >= self._keep_seconds:
            self._keys = {"keys": []}
        if not jose.key_in(self._keys, header) and now - self._tried >= min(_RETRY_SECONDS, self._keep_seconds):
            try:
                self._keys, self._fetched = self._fetch(), now
            finally:
                self._tried = now
        return jose.key_in(self._keys, header)


def verify(token: str, issuer: str, audience: str, now: float, *, jwks_uri: str = "", jwks_file: str = "") -> Claims:
    """The claims, if `issuer` signed the token for `audience` and it holds at `now`.

    Without `jwks_uri` or `jwks_file`, the keys are found through the issuer's discovery document.
    """
    _, claims = jose.read(token, keys_of(issuer, jwks_uri, jwks_file), "invalid_token")
    jose.check_claims(claims, issuer, audience, now)
    return claims


@lru_cache(maxsize=64)
def keys_of(issuer: str, jwks_uri: str = "", jwks_file: str = "") -> PublishedKeys:
    if jwks_file:
        path = os.path.expanduser(jwks_file)
        return PublishedKeys(lambda: _document(read_text(path), path, "keys"), keep_seconds=0)
    return PublishedKeys(lambda: _fetch(jwks_uri or str(discover(issuer)["jwks_uri"]), jwks_uri or issuer, "keys"))


def discover(issuer: str) -> dict[str, Any]:
    """The issuer's discovery document."""
    url = issuer.rstrip("/") + "/.well-known/openid-configuration"
    document = _fetch(url, issuer, "jwks_uri")
    if document.get("issuer") != issuer:
        raise _unusable(url, "it describes another issuer")
    return document


def _fetch(url: str, chosen: str, field: str) -> dict[str, Any]:
    def check_size(size: int) -> None:
        if size > _LARGEST:
            raise _unusable(url, f"it is larger than {_LARGEST:,} bytes")

    with closing(Web((), 10)) as web:
        return _document(web.get(url, chosen, check_size), url, field)


def _document(content: str | bytes | None, where: str, field: str) -> dict[str, Any]:
    try:
        document = json.loads(content or "")
    except (ValueError, RecursionError):
        raise _unusable(where, "it is missing or is not JSON") from None
    if not (isinstance(document, dict) and field in document):
        raise _unusable(where, f"it has no {field!r}")
    return document


def _unusable(where: str, cause: str) -> SkillvisorError:
    return SkillvisorError(
        "bad_provider", f"{where} cannot be used: {cause}.", "Check the identity provider's settings."
    )
