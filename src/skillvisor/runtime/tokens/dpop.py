"""Proof of possession (RFC 9449): a stolen token is useless without the key that it is bound to."""

import hashlib
import os
import time
from collections.abc import Callable

import httpx2
from joserfc import jwt
from joserfc.jwk import ECKey
from joserfc.util import urlsafe_b64encode

from skillvisor.runtime.tokens import jose

# How long after it was made a proof is accepted, in seconds.
WINDOW = 60
_TYPE = "dpop+jwt"
_CODE = "invalid_dpop_proof"

# Given a name and when it may be forgotten, says whether the name is new, and remembers it.
FirstUse = Callable[[str, float], bool]


class ProofKey:
    """A client's key. It lives in memory only."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._key, self._clock = ECKey.generate_key("P-256"), clock
        self.thumbprint = self._key.thumbprint()

    def prove(self, method: str, url: str, token: str = "") -> str:
        claims = {"jti": os.urandom(16).hex(), "htm": method, "htu": _target(url), "iat": int(self._clock())}
        header = {"typ": _TYPE, "alg": "ES256", "jwk": self._key.as_dict(private=False)}
        return jwt.encode(header, claims | ({"ath": _token_hash(token)} if token else {}), self._key)


def check(
    proof: str, method: str, url: str, now: float, first_use: FirstUse, token: str = "", bound_to: str = ""
) -> str:
    """The checks of the RFC's section 4.3. Gives the thumbprint of the key that made the proof."""
    header, claims = jose.read(proof, lambda header: header.get("jwk"), _CODE)
    thumbprint = jose.public_key(header["jwk"]).thumbprint()
    if header.get("typ") != _TYPE or not (isinstance(claims.get("jti"), str) and claims["jti"]):
        raise jose.invalid(_CODE, f"it is not of the type {_TYPE}, or has no id")
    if claims.get("htm") != method or not _target(url) or _target(claims.get("htu")) != _target(url):
        raise jose.invalid(_CODE, "it was made for another method or URL")
    if not (jose.is_time(claims.get("iat")) and now - WINDOW <= claims["iat"] <= now + jose.SKEW):
        raise jose.invalid(_CODE, "it was not made just now")
    if token and claims.get("ath") != _token_hash(token):
        raise jose.invalid(_CODE, "it was made for another token")
    if bound_to and thumbprint != bound_to:
        raise jose.invalid(_CODE, "the token is bound to another key")
    if not first_use(f"dpop {thumbprint} {claims['jti']}", claims["iat"] + WINDOW):
        raise jose.invalid(_CODE, "it has been used before")
    return thumbprint


def _target(url: object) -> str:
    """A URL in normal form without its query and fragment; empty if it is not one."""
    try:
        parsed = httpx2.URL(url) if isinstance(url, str) else None
    except (httpx2.InvalidURL, UnicodeError):
        return ""
    return f"{parsed.scheme}://{parsed.netloc.decode()}{parsed.raw_path.decode().partition('?')[0]}" if parsed else ""


def _token_hash(token: str) -> str:
    return urlsafe_b64encode(hashlib.sha256(token.encode()).digest()).decode()
