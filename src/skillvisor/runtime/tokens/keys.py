"""The keys that sign tokens. Each replica keeps its own private key, and the database holds all public halves."""

import json
import os
from functools import lru_cache
from typing import Any

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import ECKey

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.runtime.settings import LONGEST_LIFE
from skillvisor.runtime.tokens.jose import Claims
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.home import Home

ALGORITHM = "ES256"
_SIGNS_FOR = 30 * 24 * 60 * 60


def sign(home: Home, media_type: str, claims: Claims) -> str:
    key = _current(home)
    return jwt.encode({"alg": ALGORITHM, "typ": media_type, "kid": key.thumbprint()}, claims, key)


def jwks(home: Home) -> dict[str, list[dict[str, Any]]]:
    """Every key that a token which is still valid can have been signed with."""
    sql = "SELECT jwk FROM token_keys WHERE signs_until > ? ORDER BY signs_until DESC, kid"
    return {"keys": [json.loads(key) for (key,) in home.db.query(sql, int(home.clock()) - LONGEST_LIFE)]}


def rotate(workspace: Workspace, *, compromised: bool = False) -> str:
    """Have every replica sign with a new key, and give this one's id. `compromised` also ends all earlier tokens."""
    home, now = workspace.home, int(workspace.home.clock())
    with home.db.transaction():
        home.db.query("UPDATE token_keys SET signs_until = ? WHERE signs_until > ?", now, now)
        if compromised:
            home.db.query("DELETE FROM token_keys")
        kid = _current(home).thumbprint()
        workspace.record("token_key.rotated", kid, compromised=compromised)
    return kid


def _current(home: Home) -> ECKey:
    path, now = os.path.join(home.path, "keys", "token.key"), int(home.clock())
    with home.db.transaction():
        key = _load(path, text) if (text := read_text(path)) else None
        # A key that the database does not list is never put back: it may have been withdrawn.
        if key and home.db.query("SELECT 1 FROM token_keys WHERE kid = ? AND signs_until > ?", key.thumbprint(), now):
            return key
        key = ECKey.generate_key("P-256")
        public = key.as_dict(private=False, kid=key.thumbprint(), use="sig", alg=ALGORITHM)
        home.db.query("INSERT INTO token_keys VALUES (?, ?, ?)", key.thumbprint(), json.dumps(public), now + _SIGNS_FOR)
        home.folder("keys")
        write_atomically(path, key.as_pem(private=True), 0o600)
    return key


@lru_cache(maxsize=8)
def _load(path: str, pem: str) -> ECKey:
    try:
        return ECKey.import_key(pem)
    except (ValueError, JoseError):
        raise SkillvisorError("bad_key", f"{path} does not hold a key.", "Delete it to get a new one.") from None
