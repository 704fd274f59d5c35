"""Named locks between processes. An empty SQLite file gives one that works on every system and ends with a kill."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

import apsw

from skillvisor.errors import SkillvisorError
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.home import Home


@contextmanager
def exclusive(home: Home, name: str, wait_seconds: float = 120) -> Iterator[None]:
    with closing(_connect(home, name)) as connection:
        connection.set_busy_timeout(int(wait_seconds * 1000))
        try:
            connection.execute("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE").fetchall()
        except apsw.BusyError:
            raise SkillvisorError("busy", f"Another process is using {name}.", "Wait for it, or end it.") from None
        yield


def is_held(home: Home, name: str) -> bool:
    # Only a read is tried, so two processes that ask at once do not take each other for the holder.
    with closing(_connect(home, name)) as connection:
        try:
            connection.execute("PRAGMA schema_version").fetchall()
        except apsw.BusyError:
            return True
        return False


def _connect(home: Home, name: str) -> apsw.Connection:
    path = os.path.join(home.folder("locks"), hash_bytes(name.encode())[:32])
    try:
        return apsw.Connection(path)
    except apsw.Error as error:
        raise OSError(f"cannot open {path}") from error
