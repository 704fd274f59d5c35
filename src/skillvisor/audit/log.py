"""Appending to the log. It holds digests and decisions, never prompts or secrets."""

import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from skillvisor.audit import chain
from skillvisor.errors import Refusal
from skillvisor.state import keyring
from skillvisor.state.database import StorageError
from skillvisor.state.home import Home
from skillvisor.trust.envelope import canonical

# The newest checkpoint replaces the one before it, but one is kept for each block of this many records.
_BLOCK = 1024


class Event(NamedTuple):
    """`type` is `<what>.<happened>`, such as `skill.loaded`. `digest` is the skill's, where there is one."""

    type: str
    subject: str
    digest: str
    data: Mapping[str, Any]


def append(home: Home, *events: Event) -> None:
    """Record `events` durably, inside the caller's transaction if there is one. What cannot be recorded is refused."""
    if not events:
        return
    try:
        with home.db.transaction():
            _append(home, events)
    except StorageError as error:
        raise Refusal("log_unwritable", f"The log cannot be written. {error.message}", error.fix) from error


def _append(home: Home, events: tuple[Event, ...]) -> None:
    db, now, signer = home.db, home.now(), keyring.identity(home).signer
    rows = db.query("SELECT * FROM checkpoints ORDER BY seq DESC LIMIT 1")
    head = chain.Checkpoint(*rows[0]) if rows else None
    # Continuing from the checkpoint, not from the last row, keeps an earlier cut or forgery in evidence.
    previous = head.hash if head else chain.GENESIS
    seq = max(head.seq if head else 0, db.value("SELECT MAX(seq) FROM events") or 0)
    records = []
    for event in events:
        # The random id also keeps the content from being guessed from its hash.
        content = canonical({"id": os.urandom(16).hex(), "subject": event.subject, "data": event.data})
        seq += 1
        record = chain.link(previous, seq, now, event.type, event.digest, content)
        records.append(record)
        previous = record.hash
    _insert(home, records)
    if head and head.seq // _BLOCK == seq // _BLOCK and _is_genuine(home, head):
        db.query("DELETE FROM checkpoints WHERE seq = ?", head.seq)
    newest = chain.checkpoint(signer, record)
    db.query("INSERT INTO checkpoints VALUES (?, ?, ?, ?)", *newest)
    _signed_here(home)[:] = [newest]


def _insert(home: Home, records: list[chain.Record]) -> None:
    """Many rows a statement, since each is a round trip to PostgreSQL; few sizes, so that all stay prepared."""
    while records:
        count = next(size for size in (64, 16, 4, 1) if size <= len(records))
        rows = ", ".join(["(?, ?, ?, ?, ?, ?, ?)"] * count)
        home.db.query(f"INSERT INTO events VALUES {rows}", *(value for record in records[:count] for value in record))
        del records[:count]


def _is_genuine(home: Home, head: chain.Checkpoint) -> bool:
    return head in _signed_here(home) or head.is_valid(keyring.own_public_key(home, head.keyid))


@lru_cache(maxsize=8)
def _signed_here(home: Home) -> list[chain.Checkpoint]:
    """The last checkpoint that this process signed, which it need not verify."""
    return []
