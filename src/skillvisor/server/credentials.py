"""Sessions, one-time links and API keys. The database holds only their hashes, so every replica knows them all."""

import os
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.clock import parse_duration, timestamp
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.server import people
from skillvisor.server.access import ROLES, Caller, Unauthenticated
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.home import Home

SESSION, LINK, KEY = "session", "link", "key"
LINK_TERM, KEY_TERM, _LONGEST_KEY_TERM = "1h", "90d", "1y"
_ID_LENGTH = 12
_ADDRESS_FILE = "served-at"


class Key(NamedTuple):
    id: str
    name: str
    label: str
    roles: list[str]
    created_at: str
    expires_at: str


class NewKey(NamedTuple):
    """`key` is shown this once."""

    id: str
    key: str
    roles: list[str]


def recognise(home: Home, kind: str, secret: str) -> Caller | None:
    """The holder, with those of the credential's roles that they still have."""
    rows = home.db.query(
        "SELECT people.name, roles, granted, from_groups FROM credentials JOIN people ON people.name = credentials.name"
        " WHERE hash = ? AND kind = ? AND expires_at > ?",
        _hash(secret),
        kind,
        home.now(),
    )
    if not rows:
        return None
    name, most, granted, from_groups = rows[0]
    roles = frozenset(most.split()).intersection(people.held(granted, from_groups))
    return Caller(name, "person", roles, browser=kind == SESSION)


def make_link(workspace: Workspace, name: str, address: str) -> str:
    """An address at which `name` can sign in, once."""
    with workspace.home.db.transaction():
        person = people.known(workspace.home, name)
        workspace.record("access.link_made", person.name)
        return f"{address}/signin?link={_issue(workspace.home, LINK, person.name, LINK_TERM)}"


def first_link(home: Home, address: str) -> str:
    """Note where the server is, and give its owner a link unless somebody has signed in before."""
    write_atomically(os.path.join(home.folder(), _ADDRESS_FILE), address.encode(), 0o600)
    if people.has_anybody_signed_in(home):
        return ""
    return make_link(Workspace(home, is_global=True, door="cli"), people.owner(home), address)


def last_address(home: Home) -> str:
    """Where this home was last served, which an option may have decided."""
    return read_text(os.path.join(home.path, _ADDRESS_FILE)) or ""


def spend_link(home: Home, secret: str) -> str:
    """Whose link it is. It ends, with every other link of theirs."""
    with home.db.transaction():
        if (caller := recognise(home, LINK, secret)) is None:
            fix = "Run `skillvisor access link` on the server's machine for a new one."
            raise Unauthenticated("unauthenticated", "This link was used already, or has expired.", fix)
        home.db.query("DELETE FROM credentials WHERE name = ? AND kind = ?", caller.name, LINK)
    return caller.name


def start_session(workspace: Workspace, term: str, method: str, from_groups: Sequence[str] | None = None) -> str:
    with workspace.home.db.transaction():
        people.note_sign_in(workspace.home, workspace.actor, from_groups)
        workspace.record("access.signed_in", workspace.actor, method=method)
        return _issue(workspace.home, SESSION, workspace.actor, term)


def end_session(workspace: Workspace, secret: str) -> None:
    with workspace.home.db.transaction():
        workspace.home.db.query("DELETE FROM credentials WHERE hash = ?", _hash(secret))
        workspace.record("access.signed_out", workspace.actor)


def make_key(workspace: Workspace, name: str, label: str, roles: Sequence[str], term: str = KEY_TERM) -> NewKey:
    """A key that acts as `name`, in no more than `roles`."""
    home, roles = workspace.home, people.ordered(roles or ["reader"])
    if parse_duration(term) > parse_duration(_LONGEST_KEY_TERM):
        raise UsageError("usage", f"A key lasts at most {_LONGEST_KEY_TERM}.", f"Choose a term such as {KEY_TERM}.")
    with home.db.transaction():
        person = people.known(home, name)
        if missing := set(roles).difference(person.roles):
            raise Refusal("denied", f"{person.name} is no {min(missing)}.", "Ask an administrator for the role.")
        secret = _issue(home, KEY, person.name, term, label, roles)
        made = NewKey(_hash(secret)[:_ID_LENGTH], secret, roles)
        workspace.record("access.key_made", person.name, key=made.id, roles=roles, term=term)
    return made


def list_keys(home: Home, name: str = "") -> list[Key]:
    """The keys that have not expired: one person's, or everybody's."""
    rows = home.db.query(
        "SELECT hash, name, label, roles, created_at, expires_at FROM credentials"
        " WHERE kind = ? AND expires_at > ? AND ? IN ('', name) ORDER BY name, created_at",
        KEY,
        home.now(),
        name,
    )
    return [Key(row[0][:_ID_LENGTH], row[1], row[2], row[3].split(), row[4], row[5]) for row in rows]


def delete_key(workspace: Workspace, key_id: str, name: str = "") -> None:
    with workspace.home.db.transaction():
        holder = workspace.home.db.value(
            f"DELETE FROM credentials WHERE kind = ? AND substr(hash, 1, {_ID_LENGTH}) = ? AND ? IN ('', name)"
            " RETURNING name",
            KEY,
            key_id,
            name,
        )
        if holder is None:
            raise SkillvisorError("not_found", f"There is no key {key_id!r}.", "`skillvisor access` lists them.")
        workspace.record("access.key_deleted", holder, key=key_id)


def derive(secret: str, purpose: str) -> str:
    """A value that only the holder of `secret` can know, and that does not give the secret away."""
    return _hash(f"{purpose} {secret}")


def _issue(home: Home, kind: str, name: str, term: str, label: str = "", roles: Sequence[str] = ROLES) -> str:
    secret, now = f"sv_{kind}_{secrets.token_urlsafe(32)}", home.now()
    ends = timestamp(home.clock() + parse_duration(term))
    home.db.query("DELETE FROM credentials WHERE expires_at <= ?", now)
    row = (_hash(secret), kind, name, label, " ".join(roles), now, ends)
    home.db.query("INSERT INTO credentials VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
    return secret


def _hash(secret: str) -> str:
    return hash_bytes(secret.encode(errors="replace"))
