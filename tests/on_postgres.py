"""Run any tests with every home on PostgreSQL: `pytest -p tests.on_postgres tests/delivery`."""

import os
from contextlib import closing

import pytest

from skillvisor.state.home import DATABASE_FILE
from skillvisor.state.postgres import PostgreSQL
from tests.machines import Machine
from tests.postgres import postgres  # noqa: F401


@pytest.fixture(autouse=True)
def _homes_on_postgres(postgres, monkeypatch):  # noqa: F811
    make = Machine.__init__

    def make_with_database(machine, *arguments, **options):
        make(machine, *arguments, **options)
        if not (machine.home / DATABASE_FILE).exists():
            os.makedirs(machine.home, mode=0o700, exist_ok=True)
            (machine.home / DATABASE_FILE).write_text(postgres.create_database())

    def sql(machine, statement, *values):
        with closing(PostgreSQL((machine.home / DATABASE_FILE).read_text())) as database:
            return database.query(statement, *values)

    monkeypatch.setattr(Machine, "__init__", make_with_database)
    monkeypatch.setattr(Machine, "sql", sql)
