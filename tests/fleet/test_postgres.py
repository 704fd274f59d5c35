from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from skillvisor.audit import reading
from skillvisor.audit.log import Event, append
from skillvisor.errors import SkillvisorError
from skillvisor.state.database import StorageError
from skillvisor.state.home import Home
from skillvisor.state.postgres import PostgreSQL


@pytest.fixture
def db(postgres_url):
    with closing(PostgreSQL(postgres_url)) as database:
        database.migrate()
        yield database


def test_values_come_back_as_they_do_from_sqlite(db):
    db.query_each("INSERT INTO locks VALUES (?, '?')", [("a",), ("B",), ("é\0",)])
    assert db.query("SELECT project, stamp FROM locks WHERE project > ? ORDER BY 1", "") == [
        ("B", "?"),
        ("a", "?"),
        ("é\ufffd", "?"),
    ]
    db.query("INSERT INTO pins VALUES ('p', 'k', 'd', ?)", True)
    assert type(db.value("SELECT SUM(held) FROM pins")) is int


def test_a_transaction_with_a_swallowed_error_does_not_pass_for_committed(db):
    with pytest.raises(StorageError), db.transaction():
        db.query("INSERT INTO locks VALUES ('a', '')")
        with suppress(StorageError):
            db.query("INSERT INTO locks VALUES ('a', '')")
    assert db.query("SELECT * FROM locks") == []


def test_a_restart_keeps_what_was_committed_and_fails_what_was_under_way(db, postgres):
    db.query("INSERT INTO locks VALUES ('kept', '')")
    with pytest.raises(StorageError), db.transaction():
        db.query("INSERT INTO locks VALUES ('first half', '')")
        postgres.crash()
        postgres.start()
        db.query("INSERT INTO locks VALUES ('second half', '')")
    assert db.query("SELECT project FROM locks") == [("kept",)]


def test_replicas_that_start_and_write_at_once_keep_one_chain(tmp_path, postgres_url):
    homes = [Home(tmp_path / name, connect=lambda: PostgreSQL(postgres_url)) for name in "abc"]

    def write(home):
        for _ in range(30):
            append(home, Event("skill.loaded", "", "", {}))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, homes))
    assert reading.find_faults(homes[0]) == []
    assert homes[0].db.value("SELECT COUNT(*) FROM events") == 90


@pytest.mark.parametrize("url", ["postgres:/secret", "postgresql://me:secret@127.0.0.1:{port}/absent"])
def test_an_error_does_not_repeat_the_password(url, postgres):
    with pytest.raises(SkillvisorError) as failure:
        PostgreSQL(url.format(port=postgres.port))
    assert "secret" not in str(failure.value)
