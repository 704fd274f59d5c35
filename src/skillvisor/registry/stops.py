"""Quarantines and revocations. They are kept by digest, so the same bytes stay stopped under another name."""

from collections.abc import Sequence

from skillvisor.registry import placed, store
from skillvisor.skill.ids import is_within
from skillvisor.state.home import Home
from skillvisor.trust.channels import QUARANTINED, Stop


def find(home: Home, skill_id: str, digest: str) -> Stop | None:
    """What stops this digest under this id; a revocation before a quarantine."""
    sql = "SELECT scope, channel, reason, issuer, issued_at FROM stops WHERE digest = ? ORDER BY channel DESC"
    return next((Stop(*row[1:]) for row in home.db.query(sql, digest) if is_within(skill_id, row[0])), None)


def put(home: Home, digest: str, stop: Stop, scopes: Sequence[str], envelope: str = "") -> bool:
    """Stop `digest` for the sources in `scopes`, and say whether that is news. It outlasts the issuer's trust."""
    sql = "INSERT INTO stops VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    with home.db.transaction():
        added = [home.db.query(sql, digest, stop.channel, scope, *stop[1:], envelope) for scope in scopes]
    if any(added):
        store.withdraw(home, digest)
        placed.withdraw(home, digest, scopes)
    return any(added)


def release(home: Home, digest: str) -> None:
    home.db.query("DELETE FROM stops WHERE digest = ? AND channel = ?", digest, QUARANTINED)
