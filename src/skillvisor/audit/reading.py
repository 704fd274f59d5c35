"""Reading the log: as CloudEvents, and to check its chain."""

import json
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from skillvisor.audit import chain
from skillvisor.state import keyring
from skillvisor.state.home import Home

_PAGE = 2000
_POLL_SECONDS = 0.2
_MOST_FAULTS = 20


class Filter(NamedTuple):
    """Empty fields match everything. A type matches in full (`skill.loaded`) or by its last word (`loaded`)."""

    types: Sequence[str] = ()
    digests: Sequence[str] = ()
    since: str = ""


def records(home: Home, wanted: Filter, after: int = 0) -> Iterator[chain.Record]:
    """The matching records after number `after`, a page in memory at a time."""
    condition, values = _condition(wanted)
    sql = f"SELECT * FROM events WHERE seq > ? AND {condition} ORDER BY seq LIMIT {_PAGE}"
    while page := home.db.query(sql, after, *values):
        yield from map(chain.Record._make, page)
        after = page[-1][0]


def start_of_last(home: Home, wanted: Filter, count: int) -> int:
    """The `after` that gives only the last `count` matching records."""
    condition, values = _condition(wanted)
    sql = f"SELECT seq FROM events WHERE {condition} ORDER BY seq DESC LIMIT 1 OFFSET ?"
    return home.db.value(sql, *values, count) or 0


def follow(home: Home, wanted: Filter, after: int = 0) -> Iterator[chain.Record]:
    while True:
        newest = home.db.value("SELECT MAX(seq) FROM events") or 0
        for record in records(home, wanted, after):
            yield record
            newest = max(newest, record.seq)
        after = max(after, newest)
        time.sleep(_POLL_SECONDS)


def cloud_event(record: chain.Record, source: str) -> dict[str, Any]:
    content = json.loads(record.content)
    return {
        "specversion": "1.0",
        "id": content["id"] or record.hash[:32],
        "source": source,
        "type": f"skillvisor.{record.type}",
        "time": record.time,
        **({"subject": content["subject"]} if content["subject"] else {}),
        "datacontenttype": "application/json",
        "sequence": f"{record.seq:020d}",
        "chainhash": record.hash,
        "data": ({"digest": record.digest} if record.digest else {}) | content["data"],
    }


def source_of(home: Home) -> str:
    return f"urn:skillvisor:home:{keyring.identity(home).name}"


def find_faults(home: Home) -> list[str]:
    # Both are read in one turn, so that records appended meanwhile are not taken for unsigned ones.
    with home.db.transaction():
        checkpoints = [chain.Checkpoint(*row) for row in home.db.query("SELECT * FROM checkpoints ORDER BY seq")]
        last = home.db.value("SELECT MAX(seq) FROM events") or 0
        if not last and home.db.query("SELECT 1 FROM versions LIMIT 1"):
            return ["every record was removed"]
    present = (record for record in records(home, Filter()) if record.seq <= last)
    return list(islice(chain.find_faults(present, checkpoints, partial(keyring.own_public_key, home)), _MOST_FAULTS))


def _condition(wanted: Filter) -> tuple[str, list[str]]:
    conditions, values = ["time >= ?"], [wanted.since]
    if wanted.types:
        conditions.append("(" + " OR ".join(["type = ? OR type LIKE ?"] * len(wanted.types)) + ")")
        values += [form for kind in wanted.types for form in (kind.removeprefix("skillvisor."), f"%.{kind}")]
    if wanted.digests:
        conditions.append(f"digest IN ({', '.join('?' * len(wanted.digests))})")
        values += wanted.digests
    return " AND ".join(conditions), values
