"""This home's signing key, and the public keys that it trusts."""

import json
import os
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.state.config import MEMBERSHIP_FILE
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.home import Home
from skillvisor.trust.keys import Issuer, Signer, new_seed

SELF, USER, REGISTRY = "self", "user", "registry"
# With a key's id, the target of a registry's withdrawal of that issuer.
WITHDRAWN_KEY = "key:"


class Identity(NamedTuple):
    """`name` stays the same when the key is rotated, so a new key is not a second person."""

    name: str
    signer: Signer


class TrustedKey(NamedTuple):
    keyid: str
    name: str
    public_key: str
    scopes: tuple[str, ...]
    origin: str
    trusted: bool


def identity(home: Home) -> Identity:
    """Who signs here. The key is made on first use."""
    path = os.path.join(home.path, "keys", "signing.key")
    if (seed := read_text(path)) is None:
        home.folder("keys")
        write_atomically(path, new_seed().hex().encode(), 0o600, replace=False)
        return identity(home)
    try:
        signer = _signer(seed)
    except ValueError:
        fix = "Restore it from a backup, or delete it to get a new key; earlier approvals stay valid."
        raise SkillvisorError("bad_key", f"{path} does not hold a key.", fix) from None
    name = home.db.value("SELECT name FROM issuers WHERE keyid = ? AND origin = ?", signer.keyid, SELF)
    return Identity(name or _enrol(home, signer), signer)


def rotate(home: Home) -> Identity:
    """Sign with a new key from now on. The old private key is destroyed; what it signed still counts."""
    identity(home)
    seed = new_seed()
    _enrol(home, Signer(seed))
    write_atomically(os.path.join(home.folder("keys"), "signing.key"), seed.hex().encode(), 0o600)
    return identity(home)


def find_issuer(home: Home, keyid: str) -> Issuer | None:
    rows = home.db.query(
        "SELECT name, public_key, scopes, origin FROM issuers WHERE keyid = ?"
        " AND NOT EXISTS (SELECT 1 FROM distrusted WHERE keyid = ?)"
        " AND NOT EXISTS (SELECT 1 FROM received_stops WHERE target = ?) ORDER BY origin",
        keyid,
        keyid,
        WITHDRAWN_KEY + keyid,
    )
    # Without that file there is nothing to hold the registry's keys to their offline limits.
    rows = [row for row in rows if row[3] != REGISTRY or os.path.exists(os.path.join(home.path, MEMBERSHIP_FILE))]
    if not rows:
        return None
    return Issuer(keyid, rows[0][0], rows[0][1], tuple(scope for row in rows for scope in json.loads(row[2])))


def own_public_key(home: Home, keyid: str) -> str | None:
    """A key that this home signs or once signed with."""
    key: str | None = home.db.value("SELECT public_key FROM issuers WHERE keyid = ? AND origin = ?", keyid, SELF)
    return key


def list_keys(home: Home) -> list[TrustedKey]:
    rows = home.db.query(
        "SELECT issuers.keyid, name, public_key, scopes, origin, since FROM issuers"
        " LEFT JOIN distrusted ON distrusted.keyid = issuers.keyid ORDER BY origin, name, issuers.keyid"
    )
    return [TrustedKey(*row[:3], tuple(json.loads(row[3])), row[4], row[5] is None) for row in rows]  # type: ignore[call-arg]


def put_issuers(home: Home, origin: str, issuers: Sequence[Issuer], *, replace: bool = False) -> None:
    """Trust `issuers` on the word of `origin`; with `replace`, that origin vouches for no others."""
    with home.db.transaction():
        if replace:
            home.db.query("DELETE FROM issuers WHERE origin = ?", origin)
        home.db.query_each(
            "INSERT INTO issuers VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (keyid, origin) DO UPDATE SET name = excluded.name, scopes = excluded.scopes",
            [(one.keyid, origin, one.name, one.public_key, json.dumps(one.scopes)) for one in issuers],
        )
        # Revocations in a lock that were passed over may count now.
        home.db.query("DELETE FROM locks")


def set_distrusted(home: Home, keyid: str, distrusted: bool) -> None:
    """A distrusted key stays so whoever vouches for it."""
    if distrusted:
        home.db.query("INSERT INTO distrusted VALUES (?, ?) ON CONFLICT DO NOTHING", keyid, home.now())
    else:
        home.db.query("DELETE FROM distrusted WHERE keyid = ?", keyid)


@lru_cache(maxsize=8)
def _signer(seed: str) -> Signer:
    return Signer(bytes.fromhex(seed))


def _enrol(home: Home, signer: Signer) -> str:
    user = "".join(filter(str.isalnum, os.environ.get("USER") or os.environ.get("USERNAME") or "")) or "user"
    with home.db.transaction():
        name: str = home.db.value("SELECT name FROM issuers WHERE origin = ?", SELF) or f"{user}-{signer.keyid[:8]}"
        put_issuers(home, SELF, [Issuer(signer.keyid, name, signer.public_key, ("*",))])
    return name
