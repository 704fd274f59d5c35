"""The log summed by day, so that a dashboard costs the same however long the log is."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from skillvisor.errors import Refusal
from skillvisor.registry import store
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.text import estimate_tokens
from skillvisor.state.home import Home

LOADS, TOKENS, DENIALS, DRIFT, STALE = "loads", "tokens", "denials", "drift", "stale"
_MEASURE_OF_CODE = {"tampered": DRIFT, "shadowed": DRIFT, "stale": STALE}
_COUNTED = ("loaded", "failed", "denied")
_STEP = 5000
_LONGEST_SUBJECT = 200


def catch_up(home: Home) -> bool:
    """Count some more of the log, and say whether any is left. The mark moves in the same transaction as the sums."""
    db = home.db
    newest = db.value("SELECT MAX(seq) FROM events") or 0
    if db.value("SELECT MAX(seq) FROM tallied") >= newest:
        return False
    with db.transaction():
        start = db.value("SELECT MAX(seq) FROM tallied")
        end = max(start, min(start + _STEP, newest))
        kinds = " OR ".join(f"type LIKE '%.{kind}'" for kind in _COUNTED)
        sql = f"SELECT time, type, digest, content FROM events WHERE seq > ? AND seq <= ? AND ({kinds})"
        sums: Counter[tuple[str, str, str]] = Counter()
        for time, kind, digest, content in db.query(sql, start, end):
            for measure, subject, amount in _amounts(home, kind, digest, json.loads(content)):
                sums[time[:10], measure, str(subject)[:_LONGEST_SUBJECT]] += amount
        db.query_each(
            "INSERT INTO tallies VALUES (?, ?, ?, ?)"
            " ON CONFLICT (day, measure, subject) DO UPDATE SET amount = tallies.amount + excluded.amount",
            [(*key, amount) for key, amount in sums.items()],
        )
        db.query("UPDATE tallied SET seq = ?", end)
    return bool(end < newest)


def by_day(home: Home, measure: str, since: str) -> dict[str, int]:
    sql = "SELECT day, SUM(amount) FROM tallies WHERE day >= ? AND measure = ? GROUP BY day"
    return dict(home.db.query(sql, since, measure))


def leaders(home: Home, measure: str, since: str, count: int) -> list[tuple[str, int]]:
    sql = "SELECT subject, SUM(amount) FROM tallies WHERE day >= ? AND measure = ? GROUP BY subject"
    return home.db.query(f"{sql} ORDER BY 2 DESC, subject LIMIT ?", since, measure, count)


def _amounts(home: Home, kind: str, digest: str, content: dict[str, Any]) -> Iterator[tuple[str, object, int]]:
    subject, code = content.get("subject") or "(unnamed)", str(content.get("data", {}).get("code") or "denied")
    if kind.endswith("skill.loaded"):
        yield LOADS, subject, 1
        with suppress(Refusal):
            yield TOKENS, subject, _tokens(home, digest)
    elif code in _MEASURE_OF_CODE:
        yield _MEASURE_OF_CODE[code], subject, 1
    elif kind.endswith((".denied", "skill.failed")) and code != "approval_required":
        yield DENIALS, f"{subject} ({code})", 1


@lru_cache(maxsize=65536)
def _tokens(home: Home, digest: str) -> int:
    return estimate_tokens(store.read_files(home, digest, [SKILL_FILE])[SKILL_FILE].decode())
