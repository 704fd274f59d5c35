"""Moving a home from its own SQLite to PostgreSQL."""

import os
from collections.abc import Iterator
from contextlib import closing

from skillvisor.errors import UsageError
from skillvisor.state.database import Database, Row
from skillvisor.state.files import write_atomically
from skillvisor.state.home import DATABASE_FILE, Home

_PAGE = 200


def use_database(home: Home, url: str) -> list[str]:
    """Have every command on this home use `url` from now on, so that a revocation cannot land in the wrong place.

    A database that holds nothing yet gets a copy of the home's. Gives what the user should be told.
    """
    url, before = url.strip(), home.database_url()
    if url in ("", before):
        return []
    if os.environ.get("SKILLVISOR_DATABASE"):
        raise UsageError("bad_database", "SKILLVISOR_DATABASE names another database.", "Give only one of the two.")
    notes = [f"Every command on this home now uses that database; {DATABASE_FILE} in the home says so."]
    with closing(home.open_database(url)) as target:
        target.migrate()
        if not before and not is_empty(home.db):
            with home.db.transaction(), target.transaction():
                is_copied = is_empty(target)
                for table in home.db.tables() if is_copied else ():
                    _copy(home.db, target, table)
            outcome = "were copied into it" if is_copied else "were not copied, since it is in use already"
            notes.append(f"The skills and log in skillvisor.db {outcome}. That file is kept, and no longer read.")
    write_atomically(os.path.join(home.folder(), DATABASE_FILE), f"{url}\n".encode(), 0o600)
    home.close()
    return notes


def is_empty(db: Database) -> bool:
    return not any(db.query(f"SELECT 1 FROM {table} LIMIT 1") for table in ("versions", "events", "stops"))


def insert(table: str, columns: list[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _copy(source: Database, target: Database, table: str) -> None:
    target.query(f"DELETE FROM {table}")
    target.query_each(insert(table, source.columns(table)), _rows(source, table))


def _rows(sqlite: Database, table: str) -> Iterator[Row]:
    after = 0
    while page := sqlite.query(f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY 1 LIMIT {_PAGE}", after):
        yield from (row[1:] for row in page)
        after = page[-1][0]
