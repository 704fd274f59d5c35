"""Erasing the content of records. Their number, time, type, digest and hashes stay, so the chain can be verified."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from skillvisor.audit import chain, traces
from skillvisor.audit.log import Event, append
from skillvisor.audit.settings import LogSettings
from skillvisor.clock import parse_duration, timestamp
from skillvisor.errors import SkillvisorError
from skillvisor.state.home import Home

_BATCH = 2000


class Pruned(NamedTuple):
    records: int
    traces: int


def prune(home: Home) -> Pruned:
    """Erase what has outlived the term of its type."""
    settings, now = home.config().section("log", LogSettings), home.clock()
    terms, erased = dict(_terms(settings.retention)), 0
    for (kind,) in home.db.query("SELECT DISTINCT type FROM events") if terms else ():
        names = (kind, kind.removeprefix("node."), kind.rpartition(".")[2], "*")
        if term := next((terms[name] for name in names if name in terms), 0):
            sql = "SELECT seq FROM events WHERE type = ? AND time < ? AND content <> ? ORDER BY seq"
            expired = home.db.query(sql, kind, timestamp(now - term), chain.ERASED)
            erased += erase(home, [seq for (seq,) in expired], "retention")
    return Pruned(erased, traces.expire(home, settings))


def erase(home: Home, numbers: Sequence[int], ground: str) -> int:
    """Blank these records, and own up to it in the same transaction. Gives how many had content."""
    sql = "UPDATE events SET content = ? WHERE seq = ? AND type <> ? AND content <> ? RETURNING 1"
    total = 0
    for start in range(0, len(numbers), _BATCH):
        with home.db.transaction():
            batch = numbers[start : start + _BATCH]
            if done := [seq for seq in batch if home.db.query(sql, chain.ERASED, seq, chain.ERASURE, chain.ERASED)]:
                append(home, Event(chain.ERASURE, "", "", {"records": _ranges(done), "ground": ground}))
        total += len(done)
    return total


def naming(home: Home, name: str) -> list[int]:
    """The records in which `name` is a whole value, in any case."""
    needle = json.dumps(name).lower().replace("!", "!!").replace("%", "!%").replace("_", "!_")
    sql = "SELECT seq, content FROM events WHERE LOWER(content) LIKE ? ESCAPE '!' ORDER BY seq"
    return [seq for seq, content in home.db.query(sql, f"%{needle}%") if _holds(json.loads(content), name.lower())]


def _holds(value: Any, name: str) -> bool:
    if isinstance(value, dict | list):
        return any(_holds(item, name) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and value.lower() == name


def _ranges(numbers: Sequence[int]) -> list[list[int]]:
    runs = ([seq for _, seq in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [[run[0], run[-1]] for run in runs]


def _terms(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, int]]:
    """TOML reads `skill.loaded = "90d"` without quotes as a table in a table. `forever` is 0."""
    for name, term in table.items():
        if isinstance(term, dict):
            yield from _terms(term, f"{prefix}{name}.")
            continue
        try:
            yield (prefix + name).removeprefix("skillvisor."), 0 if term == "forever" else parse_duration(str(term))
        except SkillvisorError as error:
            raise SkillvisorError("bad_config", f"Under [log.retention], {error.message}", error.fix) from None
