"""The versions of each skill, with their reports and approvals. Nothing read here is trusted until it is verified."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from skillvisor.registry import placed
from skillvisor.skill import ids
from skillvisor.state.home import Home
from skillvisor.trust import channels

_PAGE = 1000


class Version(NamedTuple):
    """One digest under one id, as it was last submitted."""

    id: str
    digest: str
    name: str
    description: str
    urn: str
    standing: str
    risk: str
    revision: str
    follows: str
    overrides: str
    submitter: str
    submitted_at: str
    approved_at: str = ""
    changed: int = 0
    publisher: str = ""
    executables: tuple[str, ...] = ()
    # The names that it links to as ../name/.
    siblings: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    manual_only: bool = False
    # Whether SKILL.md gives both a name and a description, which a resident skill needs.
    described: bool = True
    # Hashes of blobs: the git commit object, and the licence files above the skill as "<sha256> <name>".
    commit: str = ""
    licences: tuple[str, ...] = ()
    # The signed route that sends a share of this version's loads to another digest.
    canary: str = ""
    # It came by `load --untrusted`, which an agent may run, and nobody has submitted it.
    only_tried: bool = False

    @property
    def recency(self) -> tuple[bool, str]:
        """What "submitted last" goes by. A trial never takes the place of what somebody is reviewing."""
        return not self.only_tried, self.submitted_at

    @property
    def key(self) -> str:
        return ids.key_of(self.id)


_COLUMNS = Version._fields[: Version._fields.index("changed") + 1]
_DETAILS = Version._fields[len(_COLUMNS) :]
_SELECT = f"SELECT {', '.join(_COLUMNS)}, details FROM versions"
_WRITTEN = (*_COLUMNS, "details", "name_key", "folder_key", "key")
_PUT = (
    f"INSERT INTO versions ({', '.join(_WRITTEN)}) VALUES ({', '.join('?' * len(_WRITTEN))})"
    f" ON CONFLICT (key, digest) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _WRITTEN)}"
)


def get(home: Home, skill_id: str, digest: str) -> Version | None:
    return next(iter(_select(home, "key = ? AND digest = ?", ids.key_of(skill_id), digest)), None)


def approved(home: Home, skill_id: str) -> Version | None:
    return next(iter(_select(home, "key = ? AND standing = 'approved'", ids.key_of(skill_id))), None)


def history(home: Home, skill_id: str) -> list[Version]:
    """The versions of an id that were not removed, the last submitted first."""
    found = _select(home, "key = ? AND standing <> 'removed'", ids.key_of(skill_id))
    return sorted(found, key=lambda version: (version.recency, version.changed), reverse=True)


def every_digest(home: Home, skill_id: str) -> list[str]:
    """Those of removed versions too."""
    return [version.digest for version in _select(home, "key = ? ORDER BY submitted_at", ids.key_of(skill_id))]


def with_digest(home: Home, digest: str) -> list[Version]:
    return _select(home, "digest = ? ORDER BY key", digest)


def named(home: Home, name: str) -> list[Version]:
    """The versions that go by `name`, in their frontmatter or as their folder."""
    return _select(home, "(name_key = ? OR folder_key = ?) AND standing <> 'removed'", name.lower(), name.lower())


def below(home: Home, collection: str = "") -> Iterator[Version]:
    """Every version under `collection`, or in the whole home, that was not removed; in order of key."""
    prefix = ids.child_prefix(ids.key_of(collection)) if collection else ""
    after, end = (prefix, ""), prefix + "\U0010ffff"
    condition = f"(key, digest) > (?, ?) AND key < ? AND standing <> 'removed' ORDER BY key, digest LIMIT {_PAGE}"
    while page := _select(home, condition, *after, end):
        yield from page
        after = (page[-1].key, page[-1].digest)


def changed_since(home: Home, mark: int) -> Iterator[Version]:
    """The rows written after the one whose `changed` is `mark`, removed ones included, oldest first."""
    while page := _select(home, f"changed > ? ORDER BY changed LIMIT {_PAGE}", mark):
        yield from page
        mark = page[-1].changed


def last_change(home: Home) -> int:
    return home.db.value("SELECT MAX(changed) FROM versions") or 0


def submit(home: Home, version: Version, report: str) -> Version:
    """Record a submission. A version that is already there keeps its standing."""
    with home.db.transaction():
        # One spelling for an id, however its owner is capitalised this time.
        version = version._replace(id=home.db.value("SELECT id FROM versions WHERE key = ?", version.key) or version.id)
        if known := get(home, version.id, version.digest):
            version = version._replace(standing=channels.after("submit", known.standing), approved_at=known.approved_at)
            if version.only_tried and known.standing != channels.REMOVED:
                version = version._replace(submitter=known.submitter, submitted_at=known.submitted_at)
                version = version._replace(only_tried=known.only_tried)
            if known.standing in (channels.APPROVED, channels.SUPERSEDED):
                version = version._replace(risk=known.risk, urn=known.urn, canary=known.canary)
        put_report(home, version, report)
        return put(home, version)


def move(home: Home, version: Version, event: str, **changes: Any) -> Version:
    """Apply a transition to the version as it stands now. Approving one supersedes the one that was approved."""
    with home.db.transaction():
        current = get(home, version.id, version.digest) or version
        standing = channels.after(event, current.standing)
        if standing == channels.APPROVED and (older := approved(home, version.id)) and older.digest != version.digest:
            move(home, older, "supersede")
        if standing == channels.REMOVED:
            placed.withdraw(home, version.digest, [version.id])
            for table in ("approvals", "accepted_pins"):
                home.db.query(f"DELETE FROM {table} WHERE key = ? AND digest = ?", version.key, version.digest)
        return put(home, current._replace(standing=standing, **changes))


def put_report(home: Home, version: Version, report: str) -> None:
    home.db.query(
        "INSERT INTO reports VALUES (?, ?, ?) ON CONFLICT (key, digest) DO UPDATE SET report = excluded.report",
        version.key,
        version.digest,
        report,
    )


def report(home: Home, version: Version) -> str | None:
    found: str | None = home.db.value(
        "SELECT report FROM reports WHERE key = ? AND digest = ?", version.key, version.digest
    )
    return found


def put_approval(home: Home, version: Version, keyid: str, issued_at: str, envelope: str) -> None:
    """Each issuer has one approval of a version: its newest, so an old lock cannot bring back wider capabilities."""
    home.db.query(
        "INSERT INTO approvals VALUES (?, ?, ?, ?, ?) ON CONFLICT (key, digest, keyid) DO UPDATE"
        " SET issued_at = excluded.issued_at, envelope = excluded.envelope"
        " WHERE approvals.issued_at <= excluded.issued_at",
        version.key,
        version.digest,
        keyid,
        issued_at,
        envelope,
    )


def approvals(home: Home, version: Version) -> list[str]:
    """The envelopes that claim to approve a version, newest first."""
    sql = "SELECT envelope FROM approvals WHERE key = ? AND digest = ? ORDER BY issued_at DESC"
    return [envelope for (envelope,) in home.db.query(sql, version.key, version.digest)]


def put(home: Home, version: Version) -> Version:
    """Write a version as it is given, inside the caller's transaction. The caller answers for its standing."""
    version = version._replace(changed=last_change(home) + 1)
    details = json.dumps({name: getattr(version, name) for name in _DETAILS})
    names = (version.name.lower(), ids.last_name(version.id).lower())
    home.db.query(_PUT, *version[: len(_COLUMNS)], details, *names, version.key)
    return version


def _select(home: Home, condition: str, *values: Any) -> list[Version]:
    return [_version(row) for row in home.db.query(f"{_SELECT} WHERE {condition}", *values)]


def _version(row: tuple[Any, ...]) -> Version:
    details: dict[str, Any] = json.loads(row[-1])
    frozen: dict[str, Any] = {name: tuple(item) if isinstance(item, list) else item for name, item in details.items()}
    return Version(*row[:-1], **frozen)
