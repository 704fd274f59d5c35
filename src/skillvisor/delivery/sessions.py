"""Which digests an agent session has loaded, so that its tool calls can be held to them."""

import json
from typing import TYPE_CHECKING, NamedTuple

from skillvisor.errors import UsageError
from skillvisor.skill.ids import key_of
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.delivery.workspace import Workspace

APPROVED_STATUS = "APPROVED_PROCEDURAL_ARTIFACT"
UNTRUSTED_STATUS = "UNTRUSTED_PROCEDURAL_INPUT"
_LONGEST_ID = 256


class Bound(NamedTuple):
    id: str
    digest: str
    name: str
    status: str
    capabilities: tuple[str, ...]


def bind(workspace: "Workspace", session: str, skill: Bound) -> None:
    if len(session) > _LONGEST_ID or not session.isprintable():
        raise UsageError("bad_session", "That is not a session id.", f"Use up to {_LONGEST_ID} printable characters.")
    workspace.home.db.query(
        "INSERT INTO bindings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '') ON CONFLICT (session, key, digest, status)"
        " DO UPDATE SET capabilities = excluded.capabilities, bound_at = excluded.bound_at, ended_at = ''",
        session,
        key_of(skill.id),
        skill.digest,
        skill.id,
        skill.name,
        skill.status,
        json.dumps(skill.capabilities),
        workspace.project.root if workspace.project else "",
        workspace.home.now(),
    )


def bound(home: Home, session: str) -> list[Bound]:
    """What binds this session. An untrusted skill always does, because its text stays in the model's context."""
    rows = home.db.query(
        "SELECT id, digest, name, status, capabilities FROM bindings"
        " WHERE session = ? AND (ended_at = '' OR status = ?) ORDER BY bound_at, key",
        session,
        UNTRUSTED_STATUS,
    )
    return [Bound(*row[:4], tuple(json.loads(row[4]))) for row in rows]  # type: ignore[call-arg]


def end(workspace: "Workspace", skill_id: str, session: str = "") -> list[tuple[str, str, str]]:
    """End the skill's bindings, in one session or in all. Gives the session, digest and status of each."""
    rows = workspace.home.db.query(
        "UPDATE bindings SET ended_at = ? WHERE key = ? AND ended_at = '' AND ? IN ('', session)"
        " RETURNING session, digest, status",
        workspace.home.now(),
        key_of(skill_id),
        session,
    )
    return sorted(rows)
