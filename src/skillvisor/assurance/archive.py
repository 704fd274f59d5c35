"""Where artifacts are kept. A history is rebuilt from its signed steps each time, and checked against the log."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from skillvisor.assurance import steps
from skillvisor.assurance.history import POSSIBLE_IN, STATES, History
from skillvisor.assurance.steps import Actor, Body, Step
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.skill.digest import digest_bytes, is_digest, short
from skillvisor.state import keyring
from skillvisor.state.home import Home
from skillvisor.trust.keys import Issuer

_STEP_EVENTS = [f"artifact.{steps.name_of(kind)}" for kind in POSSIBLE_IN]
_PUT_BLOB = "INSERT INTO artifact_blobs VALUES (?, ?) ON CONFLICT (digest) DO UPDATE SET content = excluded.content"


class Entry(NamedTuple):
    """An artifact as it stood after its last step."""

    id: str
    name: str
    artifact_status: str
    assurance_state: str
    updated_at: str
    replaced_by: str
    published_to: str


def put_blob(home: Home, content: bytes) -> str:
    home.db.query(_PUT_BLOB, digest := digest_bytes(content), content)
    return digest


def read_blob(home: Home, digest: str) -> bytes:
    content = home.db.value("SELECT content FROM artifact_blobs WHERE digest = ?", digest)
    if not isinstance(content, bytes) or digest_bytes(content) != digest:
        message = f"The stored bytes of {short(digest)} are missing or were changed."
        raise Refusal("tampered", message, "Restore the database from a backup, or propose the file again.")
    return content


def expand(home: Home, text: str) -> str:
    """The id that begins with `text`."""
    digest = "sha256:" + text.strip().lower().removeprefix("sha256:")
    if is_digest(digest):
        return digest
    is_prefix = re.fullmatch(r"sha256:[0-9a-f]{6,63}", digest)
    found = home.db.query("SELECT id FROM artifacts WHERE id LIKE ? LIMIT 2", f"{digest}%") if is_prefix else []
    if not found:
        raise SkillvisorError(
            "not_found", f"There is no artifact {text[:80]!r}.", "`skillvisor artifact list` shows them."
        )
    if len(found) > 1:
        raise UsageError("ambiguous", f"More than one artifact begins with {text}.", "Give more of its id.")
    return str(found[0][0])


def load(home: Home, text: str) -> History:
    """Bytes that nobody proposed have an empty history, and are conversational."""

    @cache
    def own_issuer(keyid: str) -> Issuer | None:
        # A teammate who is trusted for skills cannot sign evidence.
        return keyring.find_issuer(home, keyid) if keyring.own_public_key(home, keyid) else None

    history = History(expand(home, text))
    # Counted first, so that a step taken meanwhile is not missed.
    marks = ", ".join("?" * len(_STEP_EVENTS))
    logged = home.db.value(
        f"SELECT COUNT(*) FROM events WHERE digest = ? AND type IN ({marks})", history.id, *_STEP_EVENTS
    )
    rows = home.db.query("SELECT envelope FROM artifact_steps WHERE artifact = ? ORDER BY number", history.id)
    for number, (envelope,) in enumerate(rows, start=1):
        step = steps.verify(envelope, history.id, number, history.head, own_issuer)
        try:
            history.take(step, envelope)
        except Refusal as refusal:
            raise steps.unusable("forged_evidence", history.id, number, refusal.message) from None
    if logged > len(rows):
        raise steps.unusable("missing_evidence", history.id, len(rows) + 1, "The log has it, and it is gone.")
    return history


def append(workspace: Workspace, history: History, actor: Actor, decision_id: str, body: Body) -> None:
    """Sign a step and add it, unless somebody else has added one since `history` was read."""
    home = workspace.home
    step = Step(len(history.steps) + 1, history.head, actor, home.now(), decision_id, body)
    envelope = steps.sign(keyring.identity(home).signer, history.id, step)
    with home.db.transaction():
        sql = "INSERT INTO artifact_steps VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
        if not home.db.query(sql, history.id, step.number, envelope):
            message = f"Somebody else took a step on {history.ref} meanwhile."
            raise Refusal("out_of_order", message, f"Look at `skillvisor artifact show {history.ref}`, and try again.")
        history.take(step, envelope)
        skills = sorted({skill.digest for run in history.runs for skill in run.skills})
        rows = [(skill, history.id) for skill in skills]
        home.db.query_each("INSERT INTO artifact_skills VALUES (?, ?) ON CONFLICT DO NOTHING", rows)
        facts = {"by": actor.id, "decision_id": decision_id, "step": history.head, "status": history.status}
        kind = f"artifact.{steps.name_of(type(body))}"
        workspace.record(kind, history.proposal.name, history.id, artifact=history.id, skills=skills, **facts)


def index(home: Home, history: History, assurance_state: str) -> None:
    state = (history.status, assurance_state, history.steps[-1].at, history.replaced_by, ", ".join(history.locations))
    with home.db.transaction():
        home.db.query("DELETE FROM artifacts WHERE id = ?", history.id)
        home.db.query("INSERT INTO artifacts VALUES (?, ?, ?, ?, ?, ?, ?)", history.id, history.proposal.name, *state)


def entries(home: Home, status: str = "", limit: int = 200) -> list[Entry]:
    """The newest first, without those that a repair replaced."""
    sql = "SELECT * FROM artifacts WHERE replaced_by = '' AND ? IN ('', artifact_status) ORDER BY updated_at DESC, id"
    return list(map(Entry._make, home.db.query(f"{sql} LIMIT ?", status, limit)))


def was_published(home: Home, digest: str) -> bool:
    return bool(home.db.query("SELECT 1 FROM artifacts WHERE id = ? AND published_to <> ''", digest))


def touched_by(home: Home, digests: Sequence[str]) -> list[Entry]:
    """The artifacts that were written, repaired or reviewed with any of these skills, those furthest along first."""
    sql = "SELECT artifacts.* FROM artifact_skills JOIN artifacts ON id = artifact WHERE skill = ?"
    found = {Entry._make(row) for digest in digests for row in home.db.query(sql, digest)}
    return sorted(found, key=lambda entry: (-STATES.index(entry.artifact_status), entry.updated_at, entry.id))
