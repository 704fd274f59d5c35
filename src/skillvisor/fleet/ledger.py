"""What a registry keeps beside its catalogue: named values, and the files of its published tree."""

import json
from typing import Any, NamedTuple

from skillvisor.clock import timestamp
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.home import Home

# How long a replaced file stays, for a client that began its sync before.
_GRACE_SECONDS = 1800
_CURRENT = "SELECT name, path, version, length, sha256 FROM published_files WHERE retired_at = ''"


class Published(NamedTuple):
    name: str
    path: str
    version: int
    length: int
    sha256: str


def recall(home: Home, name: str, default: Any = None) -> Any:
    value = home.db.value("SELECT value FROM registry_state WHERE name = ?", name)
    return default if value is None else json.loads(value)


def remember(home: Home, name: str, value: object) -> None:
    sql = "INSERT INTO registry_state VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    home.db.query(sql, name, json.dumps(value))


def claim_turn(home: Home, chore: str, every_seconds: float) -> bool:
    """Whether a chore is due. Of several replicas that ask, one is told so."""

    def is_due() -> bool:
        return not 0 <= home.clock() - recall(home, f"turn:{chore}", 0) < every_seconds

    if not is_due():
        return False
    with home.db.transaction():
        if due := is_due():
            remember(home, f"turn:{chore}", home.clock())
    return due


def current(home: Home) -> dict[str, Published]:
    return {row[0]: Published(*row) for row in home.db.query(_CURRENT)}


def find(home: Home, name: str) -> Published | None:
    return next((Published(*row) for row in home.db.query(f"{_CURRENT} AND name = ?", name)), None)


def read(home: Home, path: str) -> bytes | None:
    content: bytes | None = home.db.value("SELECT content FROM published_files WHERE path = ?", path)
    return content


def put(home: Home, name: str, path: str, version: int, content: bytes) -> None:
    retire(home, name)
    home.db.query("DELETE FROM published_files WHERE path = ?", path)
    row = (path, name, version, len(content), hash_bytes(content), content)
    home.db.query("INSERT INTO published_files VALUES (?, ?, ?, ?, ?, '', ?)", *row)


def retire(home: Home, name: str) -> None:
    home.db.query("UPDATE published_files SET retired_at = ? WHERE retired_at = '' AND name = ?", home.now(), name)


def sweep(home: Home) -> None:
    """Drop the files that were replaced long enough ago. Every root stays: a node follows them one by one."""
    sql = "DELETE FROM published_files WHERE retired_at > '' AND retired_at < ? AND name <> 'root'"
    home.db.query(sql, timestamp(home.clock() - _GRACE_SECONDS))
