"""How far this node has got with its registry."""

from typing import NamedTuple

from skillvisor.state.home import Home


class Progress(NamedTuple):
    """`root`, `heartbeat` and `publication` are the versions of the TUF root, timestamp and snapshot taken in."""

    root: int = 0
    heartbeat: int = 0
    publication: int = 0
    # The publication up to which every withdrawal is in force. A push takes it past `publication`.
    enforced: int = 0
    # The last record of the log that the registry has, or that it is not meant to have.
    forwarded: int = 0
    news_at: str = ""
    clock_at: str = ""


def read(home: Home) -> Progress:
    rows = home.db.query(f"SELECT {', '.join(Progress._fields)} FROM mirror")
    return Progress(*rows[0]) if rows else Progress()


def update(home: Home, **changes: object) -> None:
    with home.db.transaction():
        home.db.query("INSERT INTO mirror VALUES (1, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *Progress())
        home.db.query(f"UPDATE mirror SET {', '.join(f'{name} = ?' for name in changes)}", *changes.values())
