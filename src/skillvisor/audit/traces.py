"""Prompts and tool arguments, for those who ask to keep them: redacted, and in a database apart from the log."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from skillvisor.audit.settings import LogSettings
from skillvisor.clock import parse_duration, timestamp
from skillvisor.state.config import Config
from skillvisor.state.database import Database, SQLite
from skillvisor.state.home import Home

_FILE = "traces.db"
_LONGEST = 20_000
# Broad on purpose: a trace that has lost a harmless word costs nothing.
_SENSITIVE = (
    r"-----BEGIN[A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END[A-Z ]*-----|\Z)",
    r"(?i:passw|passphrase|secret|token|api[_-]?key|authorization|cookie)[\w-]{0,30}\\?[\"']?(?:\s{0,3}[:=]| is\b)"
    r"\s{0,3}(?:(?i:bearer|basic) )?(?:\\?\"[^\"]*\"|'[^']*'|\S+)",
    r"--(?:passw|token|secret|api-key)\w{0,10} \S+|(?i:bearer) \S+",
    r"(?<=://)[^/\s@]{1,200}@",
    r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+",
    r"(?<![\w+=-])(?=[\w+=-]*\d)[\w+=-]{20,}",
    r"\bA[KS]IA[A-Z0-9]{16}\b",
    r"\+?\d(?:[ .-]?\d){8,}",
    r"(?:(?<=/home/)|(?<=/Users/))[^/\s]+",
)


class Trace(NamedTuple):
    time: str
    kind: str
    session: str
    actor: str
    content: str


def keep(home: Home, config: Config, kind: str, session: str, actor: str, content: str) -> None:
    settings = config.section("log", LogSettings)
    if settings.traces:
        with _opened(home) as db:
            db.query("INSERT INTO traces VALUES (?, ?, ?, ?, ?)", home.now(), kind, session, actor, redact(content))
            _expire(home, db, settings)


def redact(text: str) -> str:
    # Cut afterwards too, so that the first cut cannot leave half a secret that no pattern knows.
    kept = text[: 2 * _LONGEST].encode(errors="replace").decode()
    return re.sub("|".join(_SENSITIVE), "[redacted]", kept)[:_LONGEST]


def read(home: Home, session: str = "") -> list[Trace]:
    if not _exist(home):
        return []
    with _opened(home) as db:
        return [Trace(*row) for row in db.query("SELECT * FROM traces WHERE ? IN ('', session) ORDER BY time", session)]


def expire(home: Home, settings: LogSettings) -> int:
    if not _exist(home):
        return 0
    with _opened(home) as db:
        return _expire(home, db, settings)


def erase(home: Home, person: str) -> int:
    if not _exist(home):
        return 0
    with _opened(home) as db:
        erased = db.query("DELETE FROM traces WHERE LOWER(actor) = LOWER(?) RETURNING 1", person)
        db.compact()
    return len(erased)


def _expire(home: Home, db: Database, settings: LogSettings) -> int:
    oldest = timestamp(home.clock() - parse_duration(settings.keep_traces))
    return len(db.query("DELETE FROM traces WHERE time < ? RETURNING 1", oldest))


def _exist(home: Home) -> bool:
    return os.path.exists(os.path.join(home.path, _FILE))


@contextmanager
def _opened(home: Home) -> Iterator[Database]:
    with closing(SQLite(os.path.join(home.folder(), _FILE))) as db:
        db.query(
            "PRAGMA secure_delete=ON;"
            " CREATE TABLE IF NOT EXISTS traces (time TEXT, kind TEXT, session TEXT, actor TEXT, content TEXT);"
            " CREATE INDEX IF NOT EXISTS traces_by_time ON traces (time)"
        )
        yield db
