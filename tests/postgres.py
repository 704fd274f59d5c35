"""A real PostgreSQL on loopback. Import both fixtures, and ask for `postgres_url`."""

import atexit
import functools
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import uuid

import pytest

from tests.support import need


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    """A cluster in a temporary folder. PostgreSQL refuses to run as root, so root runs it as `postgres`."""

    def __init__(self):
        packaged = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
        self._programs = os.path.dirname(os.path.realpath(packaged[-1] if packaged else need("initdb")))
        self._user = "postgres" if os.geteuid() == 0 else None
        self.folder = tempfile.mkdtemp(prefix="skillvisor-postgres-")
        self.port = free_port()
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-U", "skillvisor", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "-w", "-l", f"{self.folder}/log", "-o", options)

    def crash(self):
        """Stop without a checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def create_database(self):
        import psycopg

        name, address = f"test_{uuid.uuid4().hex}", f"postgresql://skillvisor@127.0.0.1:{self.port}"
        with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
            # A collation like a production database's, in which "a" sorts before "B".
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
        return f"{address}/{name}"

    def close(self):
        if os.path.exists(f"{self.folder}/data/postmaster.pid"):
            self.crash()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [f"{self._programs}/{program}", "-D", f"{self.folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


@functools.cache
def _shared():
    cluster = Postgres()
    atexit.register(cluster.close)
    return cluster


@pytest.fixture
def postgres():
    """One cluster for the whole run, however many modules import this."""
    return _shared()


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()
