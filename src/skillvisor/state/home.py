"""Where one user's state lives. Nothing is created until it is first needed."""

import os
import sys
import time
from _thread import RLock
from collections.abc import Callable

from skillvisor.clock import timestamp
from skillvisor.state.config import Config
from skillvisor.state.database import Database, SQLite, StorageError
from skillvisor.state.files import read_text

DATABASE_FILE = "database.url"
# Deliberately not taken from the environment, which the user controls.
SYSTEM_FOLDER = r"C:\ProgramData\skillvisor" if os.name == "nt" else "/etc/skillvisor"


class Home:
    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        clock: Callable[[], float] = time.time,
        system_folder: str = SYSTEM_FOLDER,
        database: str = "",
        connect: Callable[[], Database] | None = None,
    ) -> None:
        self.path = os.path.abspath(os.path.expanduser(path or os.environ.get("SKILLVISOR_HOME") or _default_path()))
        self.clock = clock
        self.system_folder = system_folder
        self._connect = connect or (lambda: self.open_database(database or self.database_url()))
        self._db: Database | None = None
        self._opening = RLock()

    @property
    def db(self) -> Database:
        with self._opening:
            if self._db is None:
                self.folder()
                database = self._connect()
                database.migrate()
                self._db = database
            return self._db

    def database_url(self) -> str:
        """The PostgreSQL database that this home uses; empty for its own SQLite."""
        return (
            os.environ.get("SKILLVISOR_DATABASE") or read_text(os.path.join(self.path, DATABASE_FILE)) or ""
        ).strip()

    def open_database(self, url: str) -> Database:
        if not url:
            return SQLite(os.path.join(self.path, "skillvisor.db"))
        from skillvisor.state.postgres import PostgreSQL

        return PostgreSQL(url)

    def folder(self, *names: str) -> str:
        """A folder of this home, made if need be, that only the user can enter."""
        path = os.path.join(self.path, *names)
        if not os.path.isdir(path):
            if names:
                self.folder(*names[:-1])
            try:
                os.makedirs(path, mode=0o700, exist_ok=True)
            except OSError as error:
                fix = "Make it writable, or point SKILLVISOR_HOME at another folder."
                raise StorageError("storage_failed", f"Cannot create {path}: {error.strerror}.", fix) from error
        return path

    def config(self, project_folder: str | None = None) -> Config:
        """Read afresh, so that a running server sees an edit."""
        return Config(self.system_folder, self.path, project_folder)

    def now(self) -> str:
        return timestamp(self.clock())

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None


def _default_path() -> str:
    if sys.platform == "win32":
        return os.path.join(os.environ.get("LOCALAPPDATA") or "~", "skillvisor")
    if sys.platform == "darwin":
        return "~/Library/Application Support/skillvisor"
    return os.path.join(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "skillvisor")
