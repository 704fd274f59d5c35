"""Reading signed JWTs. joserfc checks the signature; it leaves the claims to us."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from json import dumps, loads
from typing import Any

from joserfc import jwk, jws, jwt
from joserfc.errors import JoseError

from skillvisor.errors import Refusal

# Asymmetric only: with a shared secret, whoever can verify can also sign.
ALGORITHMS = ("ES256", "ES384", "ES512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "Ed25519")
# How far two machines' clocks may differ, in seconds.
SKEW = 30
Claims = dict[str, Any]
KeySet = Mapping[str, Any]

_LONGEST = 32 * 1024
_FIXES = {"invalid_dpop_proof": "Sign a new proof for each request, with the key that the token is bound to."}
_REGISTRY = jws.JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
# A DPoP proof carries its key in the header, and an RSA key does not fit joserfc's default.
_REGISTRY.max_header_length = 4096


def read(token: str, find_key: Callable[[Claims], Mapping[str, Any] | None], code: str) -> tuple[Claims, Claims]:
    """The header and claims of a token whose signature holds. `find_key` gives the public JWK for a header."""
    try:
        if len(token) > _LONGEST:
            raise ValueError("too long")
        key = find_key(dict(jws.extract_compact(token.encode(), registry=_REGISTRY).protected))
        if key is None:
            raise invalid(code, "its key is not known here")
        decoded = jwt.decode(token, public_key(key), registry=_REGISTRY)
    except (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise invalid(code, "it is malformed, or its signature does not match") from None
    return dict(decoded.header), dict(decoded.claims)


def unverified_claims(token: str) -> Claims:
    """Only for choosing whom to verify a token against."""
    try:
        return dict(loads(jws.extract_compact(token.encode(), registry=_REGISTRY).payload))
    except (JoseError, ValueError, TypeError, AttributeError, RecursionError):
        raise invalid("invalid_token", "it is not a JWT") from None


def key_in(keys: KeySet, header: Claims) -> Mapping[str, Any] | None:
    signing = [key for key in keys["keys"] if key.get("use", "sig") == "sig"]
    named = [key for key in signing if key.get("kid") == header["kid"]] if "kid" in header else signing
    return named[0] if len(named) == 1 else None


def check_claims(claims: Claims, issuer: str, audience: str, now: float) -> None:
    audiences = claims.get("aud")
    if claims.get("iss") != issuer:
        raise invalid("invalid_token", "it is from another issuer")
    if audience not in (audiences if isinstance(audiences, list) else [audiences]):
        raise invalid("invalid_token", f"it is not meant for {audience}")
    if not (isinstance(claims.get("sub"), str) and claims["sub"]):
        raise invalid("invalid_token", "it names no subject")
    if not is_time(claims.get("exp")) or claims["exp"] <= now:
        raise invalid("invalid_token", "it has expired")
    if not all(is_time(claims[name]) and claims[name] <= now + SKEW for name in ("nbf", "iat") if name in claims):
        raise invalid("invalid_token", "it is not valid yet")


def is_time(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 2**53 and math.isfinite(value)


def public_key(key: Mapping[str, Any]) -> jwk.Key:
    return _import(dumps(key, sort_keys=True))


def invalid(code: str, cause: str) -> Refusal:
    what = "DPoP proof" if code == "invalid_dpop_proof" else "token"
    return Refusal(code, f"The {what} cannot be used: {cause}.", _FIXES.get(code, "Get a new token."))


@lru_cache(maxsize=256)
def _import(text: str) -> jwk.Key:
    data = loads(text)
    # The modulus of a 2048-bit RSA key takes 342 characters.
    if data["kty"] == "oct" or "d" in data or (data["kty"] == "RSA" and len(data["n"]) < 342):
        raise ValueError("not a public key of enough strength")
    return jwk.import_key(data)
