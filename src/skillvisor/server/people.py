"""The people of a registry and their roles."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.server.access import ROLES
from skillvisor.state import keyring
from skillvisor.state.home import Home

_LONGEST_NAME = 254


class Person(NamedTuple):
    """`roles` are those that an administrator `granted`, with those that came `from_groups` at the last sign-in."""

    name: str
    roles: list[str]
    granted: list[str]
    from_groups: list[str]
    last_sign_in: str


def normal_name(text: str) -> str:
    """One spelling for one person. A colon marks the names of nodes and workloads, so nobody can pass for one."""
    name = text.strip()
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()) or ":" in name:
        raise UsageError(
            "usage", f"{name[:80]!r} is not a person's name.", "Use their e-mail address, or a login name."
        )
    # Only ASCII is folded: the Kelvin sign would become a k, and one address would pass for another.
    return name.encode().lower().decode() if "@" in name else name


def ordered(roles: Iterable[str]) -> list[str]:
    named = set(roles)
    return [role for role in ROLES if role in named]


def held(granted: str, from_groups: str) -> list[str]:
    """Whoever has any role may read, and so may make a key that only reads."""
    roles = f"{granted} {from_groups}".split()
    return ordered([*roles, "reader"]) if roles else []


def everybody(home: Home) -> list[Person]:
    return [_person(*row) for row in home.db.query("SELECT * FROM people ORDER BY name")]


def known(home: Home, name: str) -> Person:
    rows = home.db.query("SELECT * FROM people WHERE name = ?", normal_name(name))
    if not rows:
        fix = "Add them with `skillvisor access grant NAME ROLE`."
        raise SkillvisorError("not_found", f"Nobody here is called {name!r}.", fix)
    return _person(*rows[0])


def owner(home: Home) -> str:
    """The holder of the home's key, under the name that the command line uses. They start with every role."""
    name = keyring.identity(home).name
    home.db.query("INSERT INTO people VALUES (?, ?, '', '') ON CONFLICT DO NOTHING", name, " ".join(ROLES))
    return name


def has_anybody_signed_in(home: Home) -> bool:
    return bool(home.db.query("SELECT 1 FROM people WHERE last_sign_in <> '' LIMIT 1"))


def grant(workspace: Workspace, name: str, roles: Sequence[str]) -> Person:
    """Make `roles` all that `name` was granted. It holds from their next request on."""
    home, name = workspace.home, _somebody_else(workspace, name)
    with home.db.transaction():
        home.db.query(
            "INSERT INTO people VALUES (?, ?, '', '') ON CONFLICT (name) DO UPDATE SET granted = excluded.granted",
            name,
            " ".join(ordered(roles)),
        )
        workspace.record("access.granted", name, roles=ordered(roles))
        return known(home, name)


def remove(workspace: Workspace, name: str) -> Person:
    """Forget a person's roles, and end their sessions, links and keys."""
    home = workspace.home
    with home.db.transaction():
        person = known(home, _somebody_else(workspace, name))
        for table in ("credentials", "people"):
            home.db.query(f"DELETE FROM {table} WHERE name = ?", person.name)
        workspace.record("access.removed", person.name)
    return person


def note_sign_in(home: Home, name: str, from_groups: Sequence[str] | None) -> None:
    """`from_groups` is None where the provider was not asked."""
    home.db.query(
        "INSERT INTO people VALUES (?, '', '', ?)"
        " ON CONFLICT (name) DO UPDATE SET last_sign_in = excluded.last_sign_in",
        name,
        home.now(),
    )
    if from_groups is not None:
        home.db.query("UPDATE people SET from_groups = ? WHERE name = ?", " ".join(ordered(from_groups)), name)


def _somebody_else(workspace: Workspace, text: str) -> str:
    name = normal_name(text)
    # On the server's own machine the owner can write to the database anyway.
    if name == workspace.actor and workspace.door == "http":
        raise Refusal("denied", "Nobody changes their own roles.", "Ask another administrator.")
    return name


def _person(name: str, granted: str, from_groups: str, last_sign_in: str) -> Person:
    return Person(name, held(granted, from_groups), granted.split(), from_groups.split(), last_sign_in)
