"""The log as the phases read it: this home's events and its nodes' alike, each with the task that it belongs to."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from skillvisor.audit import chain, reading
from skillvisor.state.home import Home


class Happening(NamedTuple):
    """`task` is the node and the session or workload. It is empty for a call that named none."""

    kind: str
    time: str
    subject: str
    digest: str
    task: str
    data: dict[str, Any]

    @property
    def code(self) -> str:
        return str(self.data.get("code", ""))


def happenings(home: Home, kinds: Sequence[str], after: int = 0) -> Iterator[Happening]:
    for record in reading.records(home, reading.Filter(kinds), after):
        if record.content != chain.ERASED:
            content = json.loads(record.content)
            data = content["data"]
            session = data.get("session") or data.get("workload")
            task = f"{data.get('node', '')} {session}" if session else ""
            kind, time = record.type.removeprefix("node."), data.get("occurred_at", record.time)
            yield Happening(kind, time, content["subject"], record.digest, task, data)


def last_of(home: Home, *kinds: str) -> int:
    """The number of the last event of these types, or 0."""
    sql = f"SELECT MAX(seq) FROM events WHERE type IN (?{', ?' * (len(kinds) - 1)})"
    return home.db.value(sql, *kinds) or 0
