"""The registry's side of its nodes: invitations, enrolment, credentials and acknowledgements."""

import hmac
import os
from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.audit.log import Event, append
from skillvisor.clock import parse_duration, timestamp
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.fleet import ledger, roots
from skillvisor.registry.mirror import tree
from skillvisor.registry.mirror.remote import node_id
from skillvisor.skill.digest import hash_bytes
from skillvisor.skill.text import one_line
from skillvisor.state.home import Home
from skillvisor.trust import notices
from skillvisor.trust.keys import keyid_of

_LONGEST_NAME = 100


class Invitation(NamedTuple):
    token: str
    expires_at: str
    root: str
    # Where the server last said that it is reached; empty if it has never run.
    url: str


class Node(NamedTuple):
    """`acknowledged` is the publication up to which it has signed for every withdrawal."""

    id: str
    name: str
    person: str
    joined_at: str
    seen_at: str
    acknowledged: int
    acknowledged_at: str
    removed_at: str

    @property
    def label(self) -> str:
        """Names are the nodes' own choice, so two may share one."""
        return f"{self.name} ({self.id[:8]})"


class Enrolled(NamedTuple):
    node: str


_COLUMNS = ", ".join(Node._fields)


def invite(workspace: Workspace, valid: str = "24h", person: str = "") -> Invitation:
    """A token that enrols one machine and tells it which root to trust."""
    home = workspace.home
    expires_at = timestamp(home.clock() + parse_duration(valid))
    roots.establish(home)
    token = tree.Token(roots.newest_file(home)[0], os.urandom(20).hex())
    with home.db.transaction():
        home.db.query("DELETE FROM invitations WHERE expires_at <= ?", home.now())
        person = one_line(person)[:_LONGEST_NAME]
        home.db.query("INSERT INTO invitations VALUES (?, ?, ?, '')", _hash(str(token)), person, expires_at)
        workspace.record("node.invited", person, expires_at=expires_at)
    return Invitation(str(token), expires_at, token.root, ledger.recall(home, "url", ""))


def enrol(home: Home, token: str, name: str, public_key: str, credential_hash: str) -> Enrolled:
    """Spend an invitation. The same machine may ask again, in case the answer was lost."""
    node, now = node_id(keyid_of(public_key)), home.now()
    name = one_line(name)[:_LONGEST_NAME] or "node"
    with home.db.transaction():
        sql = "UPDATE invitations SET node = ? WHERE token_hash = ? AND node = '' AND expires_at > ? RETURNING person"
        spent = home.db.query(sql, node, _hash(token), now)
        known = home.db.query("SELECT credential_hash, removed_at FROM nodes WHERE id = ?", node)
        is_repeat = home.db.value("SELECT node FROM invitations WHERE token_hash = ?", _hash(token)) == node
        if not spent and is_repeat and known == [(credential_hash, "")]:
            return Enrolled(node)
        # A public key is no secret, so an invitation alone must not take over the node that has it.
        if not spent or (known and known[0][0] != credential_hash):
            fix = "Ask the registry's owner to run `skillvisor invite` again."
            raise Refusal("denied", "That invitation is unknown, has expired or has been used.", fix)
        home.db.query("DELETE FROM nodes WHERE id = ?", node)
        row = (node, name, spent[0][0], now, now, public_key, credential_hash)
        home.db.query("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, 0, '', '', ?, ?)", *row)
        append(home, Event("node.enrolled", name, "", {"node": node, "public_key": public_key}))
    return Enrolled(node)


def authenticate(home: Home, credential: str) -> Node | None:
    sql = f"SELECT credential_hash, {_COLUMNS} FROM nodes WHERE id = ? AND removed_at = ''"
    rows = home.db.query(sql, credential.partition(".")[0])
    return Node(*rows[0][1:]) if rows and hmac.compare_digest(rows[0][0].encode(), _hash(credential).encode()) else None


def acknowledge(home: Home, envelopes: Sequence[tuple[str, str]]) -> list[Refusal | None]:
    """Take nodes' signed words, each given with the node's id, in one transaction. Gives what is wrong with each.

    One goes into the log where it covers a withdrawal that its node had not signed for.
    """
    marks, senders = ", ".join("?" * len(envelopes)), [node for node, _ in envelopes]
    keys: dict[str, str] = dict(home.db.query(f"SELECT id, public_key FROM nodes WHERE id IN ({marks})", *senders))
    outcomes: list[Refusal | None] = []
    signed: dict[str, tuple[int, str]] = {}
    for node, envelope in envelopes:
        try:
            number = notices.verify(notices.Acknowledgement, envelope, node, [keys[node]]).publication
            signed[node] = max((number, envelope), signed.get(node, (0, "")))
            outcomes.append(None)
        except Refusal as refusal:
            outcomes.append(refusal)
    if signed:
        with home.db.transaction():
            _keep(home, signed)
    return outcomes


def _keep(home: Home, signed: dict[str, tuple[int, str]]) -> None:
    now, newest = home.now(), ledger.recall(home, "publication", {}).get("number", 0)
    sql = f"UPDATE nodes SET seen_at = ? WHERE id IN ({', '.join('?' * len(signed))}) RETURNING id, acknowledged"
    steps: dict[tuple[int, int], list[str]] = {}
    for node, before in home.db.query(sql, now, *signed):
        # Nobody signs for what has not been published yet.
        if (number := min(signed[node][0], newest)) > before:
            steps.setdefault((before, number), []).append(node)
    events = []
    for (before, number), group in steps.items():
        sql = f"UPDATE nodes SET acknowledged_at = ?, acknowledged = ? WHERE id IN ({', '.join('?' * len(group))})"
        home.db.query(sql, now, number, *group)
        sql = "SELECT 1 FROM published_stops WHERE publication > ? AND publication <= ? LIMIT 1"
        if home.db.query(sql, before, number):
            facts = ({"node": node, "publication": number, "signed": signed[node][1]} for node in group)
            events += [Event("node.acknowledged", "", "", data) for data in facts]
    append(home, *events)


def list_nodes(home: Home) -> list[Node]:
    return [Node(*row) for row in home.db.query(f"SELECT {_COLUMNS} FROM nodes ORDER BY name, id")]


def remove(workspace: Workspace, who: str) -> Node:
    """Shut out a lost or retired machine, by its name or the start of its id. It goes stale at its tiers' limits."""
    active = [node for node in list_nodes(workspace.home) if not node.removed_at]
    found = [node for node in active if who in (node.name, node.label) or (len(who) >= 8 and node.id.startswith(who))]
    if not found:
        raise SkillvisorError("not_found", f"No node goes by {who!r}.", "`skillvisor registry nodes` lists them.")
    if len(found) > 1:
        choices = ", ".join(node.id for node in found)
        raise UsageError("ambiguous", f"{len(found)} nodes are called {who!r}.", f"Name one by its id: {choices}.")
    node = found[0]._replace(removed_at=workspace.home.now())
    with workspace.home.db.transaction():
        workspace.home.db.query("UPDATE nodes SET removed_at = ? WHERE id = ?", node.removed_at, node.id)
        workspace.record("node.removed", node.name, node=node.id)
    return node


def _hash(secret: str) -> str:
    return hash_bytes(secret.encode(errors="replace"))
