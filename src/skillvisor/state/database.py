"""The database. All SQL in the product takes `?` parameters and runs on both SQLite and PostgreSQL."""

import os
import time
from _thread import RLock
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apsw

from skillvisor.errors import SkillvisorError

Row = tuple[Any, ...]
_MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")
_BUSY_SECONDS = 60


class StorageError(SkillvisorError):
    """The database or the disk under it failed."""


class Database:
    """One connection, shared between threads. Writers take turns, across processes too."""

    def __init__(self) -> None:
        self._turn = RLock()
        self._in_transaction = False

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        """Run one statement and return its rows."""
        with self._turn:
            return self._run(sql, parameters)

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None

    def query_each(self, sql: str, parameter_rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction():
            for parameters in parameter_rows:
                self._run(sql, parameters)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Be the only writer, and commit durably or not at all. A nested transaction is part of the outer one."""
        with self._turn:
            if self._in_transaction:
                yield
                return
            self._begin()
            self._in_transaction = True
            try:
                yield
                self._run("COMMIT", ())
            except BaseException:
                self._roll_back()
                raise
            finally:
                self._in_transaction = False

    def migrate(self) -> None:
        """Apply the migrations that this database lacks. Its version is the list of those that it has."""
        known = sorted(os.listdir(_MIGRATIONS))
        if self._applied() == known:
            return
        with self.transaction():
            self.query("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)")
            applied = self._applied()
            if newer := set(applied) - set(known):
                raise SkillvisorError(
                    "newer_format",
                    f"A newer Skillvisor wrote this database (it has the migration {min(newer)}).",
                    "Upgrade Skillvisor, or point SKILLVISOR_HOME at another folder.",
                )
            for name in known:
                if name not in applied:
                    with open(os.path.join(_MIGRATIONS, name), encoding="utf-8") as script:
                        self._run_script(script.read())
                    self.query("INSERT INTO migrations VALUES (?)", name)

    def tables(self) -> list[str]:
        raise NotImplementedError

    def columns(self, table: str) -> list[str]:
        raise NotImplementedError

    def compact(self) -> None:
        """Have the database let go of the old contents of rows."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def _applied(self) -> list[str]:
        if not self._has_table("migrations"):
            return []
        return sorted(name for (name,) in self.query("SELECT name FROM migrations"))

    def _run(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        raise NotImplementedError

    def _run_script(self, sql: str) -> None:
        self._run(sql, ())

    def _has_table(self, name: str) -> bool:
        raise NotImplementedError

    def _begin(self) -> None:
        raise NotImplementedError

    def _roll_back(self) -> None:
        raise NotImplementedError


class SQLite(Database):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path
        try:
            # Not opened if it exists: closing any descriptor of the file drops this process's locks on it.
            if not os.path.exists(path):
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connection = apsw.Connection(path)
            self._connection.set_busy_handler(_wait_for_turn)
            self._use_write_ahead_log()
        except (apsw.Error, OSError) as error:
            raise self._failure(error) from error
        self.query("PRAGMA synchronous=FULL")

    def tables(self) -> list[str]:
        return [name for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1")]

    def columns(self, table: str) -> list[str]:
        return [name for (name,) in self.query("SELECT name FROM pragma_table_info(?) ORDER BY cid", table)]

    def compact(self) -> None:
        self.query("VACUUM")
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    def _use_write_ahead_log(self) -> None:
        # Switching the journal ignores the busy handler, and several processes may be making this home at once.
        attempts = 0
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode=WAL").fetchall()
                return
            except apsw.BusyError:
                attempts += 1
                if not _wait_for_turn(attempts):
                    raise

    def _run(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        try:
            return self._connection.execute(sql, tuple(parameters)).fetchall()
        except apsw.Error as error:
            raise self._failure(error) from error

    def _has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def _begin(self) -> None:
        self._run("BEGIN IMMEDIATE", ())

    def _roll_back(self) -> None:
        # SQLite has already rolled back after a full disk.
        if self._connection.in_transaction:
            self._run("ROLLBACK", ())

    def _failure(self, error: Exception) -> StorageError:
        return StorageError(
            "storage_failed",
            f"The database {self._path} cannot be used: {error}.",
            "Check that the disk has room and that you may write to that folder.",
        )


def _wait_for_turn(attempts: int) -> bool:
    """Poll often: SQLite's own back-off lets a load starve between the batches of a long add."""
    time.sleep(0.002)
    return attempts < _BUSY_SECONDS * 500
