"""The log, newest first."""

import json
from typing import NamedTuple

import msgspec
from starlette.responses import Response

from skillvisor.audit import reading
from skillvisor.delivery.impact import digests_of
from skillvisor.server.api.catalogue import Offset
from skillvisor.server.console.rendering import page
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router

router = Router(is_page=True)
_PAGE = 100
# One page looks this far back, so a rare type in a long log cannot hold the database for long.
_WINDOW = 200_000
_TELLING = ("reason", "code", "verdict", "resource", "method")


class Looking(msgspec.Struct):
    type: Text = ""
    ref: Text = ""
    before: Offset = 0


class Entry(NamedTuple):
    seq: int
    time: str
    type: str
    subject: str
    digest: str
    actor: str
    gist: str
    facts: str


@router.get("/log", "audit", cost=10, menu="Log")
def show(call: Call, given: Looking) -> Response:
    digests = digests_of(call.workspace, given.ref)[1] if given.ref.strip() else []
    before = given.before or (call.home.db.value("SELECT MAX(seq) FROM events") or 0) + 1
    start, kind = 0 if digests else max(before - _WINDOW, 0), given.type.strip().removeprefix("skillvisor.")
    rows = call.home.db.query(
        "SELECT seq, time, type, digest, content FROM events WHERE seq >= ? AND seq < ?"
        + f" AND digest IN ({', '.join('?' * len(digests))})" * bool(digests)
        + " AND (? IN ('', type) OR type LIKE ? OR type LIKE ?) ORDER BY seq DESC LIMIT ?",
        *(start, before, *digests, kind, f"%.{kind}", f"{kind}.%", _PAGE + 1),
    )
    entries = [_entry(*row) for row in rows[:_PAGE]]
    return page(call, "log", given=given, entries=entries, older=entries[-1].seq if len(rows) > _PAGE else start)


@router.post("/log/verify", "audit", cost=2500)
def verify(call: Call) -> Response:
    return page(call, "chain", faults=reading.find_faults(call.home))


def _entry(seq: int, time: str, kind: str, digest: str, text: str) -> Entry:
    content = json.loads(text)
    facts = content.get("data", {})
    gist = next((str(facts[name]) for name in _TELLING if facts.get(name)), "")
    actor, everything = str(facts.get("actor", "")), json.dumps(facts, indent=2, ensure_ascii=False)
    return Entry(seq, time, kind, content.get("subject", ""), digest, actor, gist, everything)
