"""What needs the user's consent while a skill is loaded, and the consents that were given.

A consent names a digest, so it lapses when the skill changes. It holds in one project, or for a credential that the
user allowed with a single yes, in one session.
"""

import json
import os
from collections.abc import Iterable, Sequence
from shlex import join, quote
from typing import TYPE_CHECKING, NamedTuple

from skillvisor.agents.guard import places
from skillvisor.agents.guard.action import Action, Session
from skillvisor.agents.guard.findings import Need
from skillvisor.clock import timestamp
from skillvisor.delivery.sessions import Bound
from skillvisor.policy.capabilities import ANY, UNKNOWN, targets
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.delivery.workspace import Workspace

_DAY = 24 * 60 * 60


class Consent(NamedTuple):
    scope: str
    digest: str
    capability: str


def needed(session: Session, action: Action, bound: Sequence[Bound]) -> list[Need]:
    """What any loaded skill was admitted for is free. The rest needs consent for each of them."""
    admitted = [capability for skill in bound for capability in skill.capabilities]
    wanted = [("net.connect", host) for host in action.hosts if not _is_admitted_host(host, admitted)]
    wanted += [("secret.read", name) for name in _credentials(session, action, targets(admitted, "secret.read"))]
    needs = []
    for kind, target in dict.fromkeys(wanted):
        if lacking := [skill for skill in bound if not is_given(session, skill.digest, f"{kind}:{target}")]:
            names = ", ".join(dict.fromkeys(skill.name for skill in lacking))
            what = "a host that is not spelled out" if target == UNKNOWN else target
            why = f"This {'reaches' if kind == 'net.connect' else 'reads'} {what}, which was not admitted for {names}."
            needs.append(Need(kind, target, tuple(skill.digest for skill in lacking), why))
    return needs


def is_given(session: Session, digest: str, capability: str) -> bool:
    sql = "SELECT 1 FROM consents WHERE scope IN (?, ?) AND digest = ? AND capability = ?"
    return bool(session.home.db.query(sql, session.root, f"session:{session.id}", digest, capability))


def rows_for(session: Session, need: Need) -> list[Consent]:
    """What one yes is remembered as. Running a script unconfined is asked about every time."""
    if need.target == UNKNOWN or need.kind == "script.run" or not session.id:
        return []
    scope = f"session:{session.id}" if need.kind == "secret.read" else session.root
    return [Consent(scope, digest, str(need)) for digest in need.digests if digest]


def open_question(session: Session, call_id: str, needs: Sequence[Need]) -> str:
    """Note what a yes to this call will be remembered as, and give the sentence that tells the user so."""
    rows = [row for need in needs for row in rows_for(session, need)]
    if not (rows and call_id):
        return ""
    home = session.home
    with home.db.transaction():
        home.db.query("DELETE FROM open_questions WHERE asked_at < ?", timestamp(home.clock() - _DAY))
        sql = "INSERT INTO open_questions VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        home.db.query(sql, session.id, call_id, json.dumps(rows), home.now())
    is_lasting = any(row.scope == session.root for row in rows)
    return f" A yes is remembered for this {'project, until the skill changes' if is_lasting else 'session'}."


def answer_yes(session: Session, call_id: str) -> None:
    """The call has run. If it was put to the user, they agreed to it."""
    db, where = session.home.db, "FROM open_questions WHERE session = ? AND call_id = ?"
    if asked := db.value(f"SELECT consents {where}", session.id, call_id):
        with db.transaction():
            db.query(f"DELETE {where}", session.id, call_id)
            remember(session.workspace, [Consent(*row) for row in json.loads(asked)])


def remember(workspace: "Workspace", consents: Iterable[Consent]) -> None:
    home = workspace.home
    with home.db.transaction():
        for one in consents:
            if home.db.query(
                "INSERT INTO consents VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1", *one, home.now()
            ):
                workspace.record("consent.given", one.capability, one.digest, scope=one.scope)


def forget(workspace: "Workspace", consents: Iterable[Consent]) -> None:
    with workspace.home.db.transaction():
        for one in consents:
            workspace.home.db.query("DELETE FROM consents WHERE scope = ? AND digest = ? AND capability = ?", *one)
            workspace.record("consent.withdrawn", one.capability, one.digest, scope=one.scope)


def given(home: Home, scope: str) -> list[Consent]:
    sql = "SELECT scope, digest, capability FROM consents WHERE scope = ? ORDER BY 2, 3"
    return [Consent(*row) for row in home.db.query(sql, scope)]


def writable(workspace: "Workspace", digest: str) -> list[str]:
    """The paths that the user has let this skill's scripts change here."""
    scope = scope_of(workspace)
    held = [one.capability for one in given(workspace.home, scope) if one.digest == digest]
    return [os.path.join(scope, one.removeprefix("fs.write:")) for one in held if one.startswith("fs.write:")]


def scope_of(workspace: "Workspace") -> str:
    return workspace.project.root if workspace.project else workspace.cwd


def how_to_give(session: Session, needs: Sequence[Need]) -> str:
    if any(need.target == UNKNOWN for need in needs):
        return "Write the host out in the command."
    digests = dict.fromkeys(digest for need in needs for digest in need.digests)
    if "" in digests:
        return "The user can review the skill with `skillvisor adopt`."
    command = join(["skillvisor", "consent", *map(str, needs), *(f"--skill={digest}" for digest in digests)])
    adopt = ", or review the skill with `skillvisor adopt`" * any(need.kind == "skill.use" for need in needs)
    return f"Tell the user, who can run `cd {quote(session.root)} && {command}`{adopt}."


def _is_admitted_host(host: str, admitted: Sequence[str]) -> bool:
    rules = targets(admitted, "net.connect")
    if host == UNKNOWN or not rules:
        return ANY in rules
    from skillvisor.runtime.reach import Reach, of_capabilities

    hosts = [one for one in admitted if one.startswith("net.connect:")]
    wanted = of_capabilities([f"net.connect:{host}"], "", "")
    return wanted != Reach() and of_capabilities(hosts, "", "").covers(wanted)


def _credentials(session: Session, action: Action, admitted: Sequence[str]) -> list[str]:
    from skillvisor.admission.code.places import is_secret_name, place_of
    from skillvisor.sandbox.paths import is_credential

    if ANY in admitted:
        return []
    allowed = places.spellings(os.path.join(session.root, os.path.expanduser(one)) for one in admitted)
    # Any word may be taken for a path, so one that a program is merely given counts only if it exists.
    paths = places.spellings([*action.reads, *filter(os.path.lexists, action.named)])
    files = [
        path
        for path in paths
        if (is_credential(os.path.basename(path)) or place_of(path) == "credentials")
        and path not in (*allowed, "/etc/passwd")
        # A virtual environment may be called .env.
        and not (path.endswith(".env") and os.path.isdir(path))
    ]
    names = [name for name in action.variables if name.isupper() and is_secret_name(name)] + action.secrets
    return files + [name for name in names if name not in admitted]
