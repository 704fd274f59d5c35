"""PostgreSQL, made to behave as SQLite does: one writer at a time, and text that sorts by its bytes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.state.database import Database, Row, StorageError

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import TransactionStatus
except ImportError:
    raise SkillvisorError(
        "not_installed", "PostgreSQL support is not installed.", "Install Skillvisor with its `server` extra."
    ) from None

_BEGIN = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({int.from_bytes(b'skillvis')})"
# A replica that freezes in its turn is cut off, so that the others can go on.
_SESSION = "SET lock_timeout = '90s'; SET idle_in_transaction_session_timeout = '60s'"
_LITERAL_OR_MARK = re.compile(r"'[^']*'|\?")


class PostgreSQL(Database):
    """A lost connection is made anew for the next read or transaction, never in the middle of one."""

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            self._options: dict[str, Any] = {"connect_timeout": 5, **conninfo_to_dict(url)}
        except psycopg.Error:
            # The address is not repeated: it may hold a password.
            fix = "Write it like postgresql://user@host/database."
            raise UsageError("bad_database", "That is not the address of a PostgreSQL database.", fix) from None
        self._connection = self._connect()

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        if sql.lstrip()[:6].upper() == "SELECT":
            return super().query(sql, *parameters)
        with self.transaction():
            return self._run(sql, parameters)

    def tables(self) -> list[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1"
        return [name for (name,) in self.query(sql)]

    def columns(self, table: str) -> list[str]:
        sql = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped"
        return [name for (name,) in self.query(sql + " ORDER BY attnum", table)]

    def compact(self) -> None:
        with self._turn:
            self._run("VACUUM events", ())

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> "psycopg.Connection[Row]":
        try:
            connection = psycopg.connect(**self._options, autocommit=True, cursor_factory=psycopg.RawCursor)
            connection.execute(_SESSION)
            if connection.execute("SHOW synchronous_commit").fetchall() == [("off",)]:
                connection.execute("SET synchronous_commit = on")
        except psycopg.Error as error:
            raise self._failure(error) from error
        connection.adapters.register_loader("numeric", _Number)
        return connection

    def _run(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        try:
            try:
                return self._execute(sql, parameters)
            except psycopg.OperationalError:
                if self._in_transaction or not self._connection.broken:
                    raise
                self._connection = self._connect()
                return self._execute(sql, parameters)
        except psycopg.Error as error:
            raise self._failure(error) from error

    def _execute(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        # PostgreSQL answers the COMMIT of a failed transaction with a rollback and no error.
        if sql == "COMMIT" and self._connection.info.transaction_status == TransactionStatus.INERROR:
            raise psycopg.errors.InFailedSqlTransaction("a statement of this transaction failed")
        if parameters:
            cursor = self._connection.execute(_numbered(sql), [_storable(value) for value in parameters])
        else:
            cursor = self._connection.execute(sql, prepare=False)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def _run_script(self, sql: str) -> None:
        self._run(re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', sql), ())

    def _has_table(self, name: str) -> bool:
        return name in self.tables()

    def _begin(self) -> None:
        try:
            self._run(_BEGIN, ())
        except StorageError:
            self._roll_back()
            raise

    def _roll_back(self) -> None:
        # The server has rolled back for a connection that is gone.
        with suppress(psycopg.Error):
            self._connection.rollback()

    def _failure(self, error: Exception) -> StorageError:
        place = f"{self._options.get('dbname', '')} on {self._options.get('host', 'this machine')}"
        cause = " ".join(str(error).split())
        fix = "Check that PostgreSQL is running, and that this user may create tables in that database."
        return StorageError("storage_failed", f"The database {place} cannot be used: {cause}.", fix)


class _Number(psycopg.adapt.Loader):
    """What SUM and AVG give, as the int or float that SQLite gives."""

    def load(self, data: Any) -> int | float:
        text = bytes(data)
        return float(text) if b"." in text else int(text)


@lru_cache(maxsize=512)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return _LITERAL_OR_MARK.sub(lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql)


def _storable(value: Any) -> Any:
    if isinstance(value, bool):
        return int(value)
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
