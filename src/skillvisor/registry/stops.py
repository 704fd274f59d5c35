"""Quarantines and revocations. They are kept by digest, so the same bytes stay stopped under another name."""

from collections.abc import Sequence

from skillvisor.registry import placed, store
from skillvisor.skill.ids import is_within
from skillvisor.state.home import Home
from skillvisor.trust.channels import QUARANTINED, Stop

# In place of a digest: all that the source in the stop's scope has, or will have.
EVERY_DIGEST = "*"
_FIND = (
    "SELECT scope, channel, reason, issuer, issued_at FROM stops WHERE digest IN (?, '*') UNION ALL"
    " SELECT scope, channel, reason, issuer, issued_at FROM received_stops WHERE target IN (?, '*') ORDER BY 2 DESC"
)


def find(home: Home, skill_id: str, digest: str) -> Stop | None:
    """What stops this digest under this id; a revocation before a quarantine."""
    return next((Stop(*row[1:]) for row in home.db.query(_FIND, digest, digest) if is_within(skill_id, row[0])), None)


def put(home: Home, digest: str, stop: Stop, scopes: Sequence[str], envelope: str = "") -> bool:
    """Stop `digest` for the sources in `scopes`, and say whether that is news. It outlasts the issuer's trust."""
    sql = "INSERT INTO stops VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    with home.db.transaction():
        added = [home.db.query(sql, digest, stop.channel, scope, *stop[1:], envelope) for scope in scopes]
    if any(added):
        take_folders_away(home, digest, scopes)
    return any(added)


def take_folders_away(home: Home, digest: str, scopes: Sequence[str]) -> None:
    """From the store and from the agents."""
    digests = {digest}
    if digest == EVERY_DIGEST:
        held = home.db.query("SELECT id, digest FROM versions JOIN manifests USING (digest)")
        digests = {one for skill_id, one in held if any(is_within(skill_id, scope) for scope in scopes)}
    for one in digests:
        store.withdraw(home, one)
        placed.withdraw(home, one, scopes)


def release(home: Home, digest: str, scope: str = "") -> bool:
    """End this home's own quarantine, and say whether there was one. A registry's is the registry's to end."""
    sql = "DELETE FROM stops WHERE digest = ? AND channel = ? AND ? IN ('', scope) RETURNING 1"
    return bool(home.db.query(sql, digest, QUARANTINED, scope))
