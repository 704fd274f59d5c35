"""Counting and paging through the catalogue by channel, in the database, so that its size does not matter."""

from skillvisor.registry import catalogue
from skillvisor.registry.catalogue import Version
from skillvisor.state.home import Home
from skillvisor.trust.channels import APPROVED, CANDIDATE, QUARANTINED, REVOKED, STANDINGS, SUPERSEDED

CHANNELS = (APPROVED, CANDIDATE, SUPERSEDED, QUARANTINED, REVOKED)
# A stop hides the standing, and a revocation hides a quarantine.
_STOP = (
    "(SELECT MAX(channel) FROM stops WHERE stops.digest IN (versions.digest, '*')"
    " AND (scope IN ('*', versions.key) OR substr(versions.key, 1, length(scope) + 1) IN (scope || '/', scope || '#'))"
    ")"
)


def count(home: Home, channel: str) -> int:
    found: int = home.db.value(f"SELECT COUNT(*) FROM versions WHERE {_in(channel)}")
    return found


def count_by_channel(home: Home) -> dict[str, int]:
    return {channel: count(home, channel) for channel in CHANNELS}


def keys(home: Home, channel: str) -> set[str]:
    return {key for (key,) in home.db.query(f"SELECT key FROM versions WHERE {_in(channel)}")}


def page(home: Home, channel: str, offset: int, limit: int, risk: str = "") -> list[Version]:
    """Candidates come in the order in which they have waited, the others by name."""
    order = "submitted_at" if channel == CANDIDATE else "name_key"
    rows = home.db.query(
        f"SELECT key, digest FROM versions WHERE {_in(channel)} AND ? IN ('', risk)"
        f" ORDER BY {order}, key, digest LIMIT ? OFFSET ?",
        risk,
        limit,
        offset,
    )
    return [version for key, digest in rows if (version := catalogue.get(home, key, digest))]


def _in(channel: str) -> str:
    assert channel in CHANNELS
    if channel in STANDINGS:
        return f"standing = '{channel}' AND {_STOP} IS NULL"
    may_be = "(digest IN (SELECT digest FROM stops) OR '*' IN (SELECT digest FROM stops))"
    return f"{may_be} AND standing <> 'removed' AND {_STOP} = '{channel}'"
