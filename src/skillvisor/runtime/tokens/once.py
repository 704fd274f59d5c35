"""Things that may be presented only once. The database remembers them, so every replica does."""

from skillvisor.skill.digest import hash_bytes
from skillvisor.state.home import Home


def is_first_use(home: Home, name: str, expires: float) -> bool:
    """`expires` is when the thing would be refused anyway, and can be forgotten."""
    with home.db.transaction():
        # The hour covers a replica whose clock is behind ours.
        home.db.query("DELETE FROM used_once WHERE expires < ?", int(home.clock()) - 3600)
        sql = "INSERT INTO used_once VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING 1"
        return bool(home.db.query(sql, hash_bytes(name.encode(errors="replace")), int(expires) + 1))
