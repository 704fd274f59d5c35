"""A node's security events, on their way to the registry's log: sent until it has them, and stored once."""

import json
import re
from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any

import msgspec

from skillvisor.audit import chain, reading
from skillvisor.audit.log import Event, append
from skillvisor.registry.mirror import progress
from skillvisor.registry.mirror.remote import Remote
from skillvisor.skill import ids
from skillvisor.skill.digest import is_digest
from skillvisor.skill.text import one_line
from skillvisor.state.home import Home

PATH = "/v1/node/events"
BATCH = 200
# What leaves a node. Paths, commands, hosts, reasons and anything else that a person or a model wrote stay there.
FIELDS = (
    *("actor", "door", "session", "task", "artifact", "run"),
    *("code", "status", "channel", "risk", "action", "tool", "decision_id"),
)
_OUTCOMES = (
    *("admitted", "loaded", "resident", "proposed", "authorised", "denied", "executed", "failed", "published"),
    *("quarantined", "released", "revoked", "trusted", "distrusted"),
)
_LONGEST = 256
_ORDERED = '"actor":"registry","door":"sync"'
_TYPE = r"^[A-Za-z_-]{1,30}(\.[A-Za-z_-]{1,30}){1,3}(?!\n)$"

_Text = Annotated[str, msgspec.Meta(max_length=_LONGEST)]


class Forwarded(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}$", max_length=32)]
    type: Annotated[str, msgspec.Meta(pattern=_TYPE)]
    time: _Text
    subject: _Text
    digest: Annotated[str, msgspec.Meta(pattern=r"^(sha256:[0-9a-f]{64})?(?!\n)$")]
    data: dict[str, _Text]


def send(home: Home, remote: Remote) -> int:
    """Send what the registry lacks, and give how many that was. The mark moves only once it has committed them."""
    sent, after = 0, progress.read(home).forwarded
    pending = reading.records(home, reading.Filter(), after)
    while records := list(islice(pending, BATCH)):
        if batch := [_outgoing(home, record) for record in records if _is_wanted(record)]:
            remote.post(PATH, {"events": msgspec.to_builtins(batch)})
        progress.update(home, forwarded=records[-1].seq)
        sent += len(batch)
    return sent


def receive(home: Home, node: str, events: Sequence[Forwarded]) -> int:
    """Log those that are new, as `node.<type>`, so that a node's word is never taken for the registry's own."""
    sql = "INSERT INTO forwarded VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    with home.db.transaction():
        new = [one for one in events if home.db.query(sql, node, one.id)]
        append(home, *(Event(f"node.{one.type}", one.subject, one.digest, _incoming(node, one)) for one in new))
    return len(new)


def _is_wanted(record: chain.Record) -> bool:
    # What the registry itself ordered is no news to it; the acknowledgement speaks for that.
    is_own = not record.type.startswith("node.") and record.content != chain.ERASED and _ORDERED not in record.content
    # One event that the registry would refuse must not hold up all that follow it.
    return is_own and record.type.rpartition(".")[2] in _OUTCOMES and bool(re.match(_TYPE, record.type))


def _outgoing(home: Home, record: chain.Record) -> Forwarded:
    content = json.loads(record.content)
    # The name of a skill that the registry does not have is the user's own affair; its digest is enough.
    is_shared = home.db.query("SELECT 1 FROM mirrored_skills WHERE key = ?", ids.key_of(content["subject"]))
    data = {name: one_line(str(value))[:_LONGEST] for name in FIELDS if (value := content["data"].get(name))}
    subject = content["subject"][:_LONGEST] if is_shared else ""
    return Forwarded(content["id"], record.type, record.time, subject, record.digest * is_digest(record.digest), data)


def _incoming(node: str, event: Forwarded) -> dict[str, Any]:
    data = {name: event.data[name] for name in FIELDS if name in event.data}
    return data | {"node": node, "occurred_at": event.time, "node_event": event.id}
