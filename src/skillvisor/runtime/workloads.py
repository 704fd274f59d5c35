"""Workload identity: each agent instance and each worker has its own, for one task and a limited time."""

import json
import os
import platform
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from skillvisor.audit.log import Event, append
from skillvisor.clock import timestamp
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.policy.engine import Entity
from skillvisor.records import to_plain
from skillvisor.runtime import rights, settings
from skillvisor.runtime.rights import Limit, Rights
from skillvisor.runtime.settings import Grant
from skillvisor.state.home import Home

PREFIX = "workload-"
# Set for the programs that a workload starts, so that a command of ours can tell who is calling.
VARIABLE = "SKILLVISOR_WORKLOAD"
_LONGEST_LABEL = 256


class Task(NamedTuple):
    """What is to be done. `capabilities` and `effects` narrow the grant; None leaves it whole.

    The objective goes to the model only. It is never stored or logged.
    """

    objective: str = ""
    id: str = ""
    capabilities: Sequence[str] | None = None
    effects: Sequence[str] | None = None
    ask: Sequence[str] = ()
    data_class: str = "internal"


class Agent(NamedTuple):
    type: str = "agent"
    version: str = ""
    # Empty stands for this machine's name.
    node: str = ""


class Workload(NamedTuple):
    id: str
    node: str
    agent_type: str
    version: str
    task_id: str
    project: str
    # local, federated or delegated.
    assurance_state: str
    # Its `effects` are the capability class.
    rights: Rights
    # The person or OIDC subject that it acts for.
    owner: str
    grant: str
    data_class: str
    calls_per_minute: int
    calls: int
    expires_at: str
    parent: str = ""
    depth: int = 0
    # `<issuer>#<sub>` of the OIDC token that it, or the workload that delegated to it, was exchanged for.
    subject: str = ""

    def entity(self) -> Entity:
        return _entity(self)


class Held(NamedTuple):
    """A skill that a workload has read. It limits the workload for good, as its text stays in the model's context."""

    id: str
    digest: str
    channel: str


class Standing(NamedTuple):
    workload: Workload
    skills: tuple[Held, ...]
    after_seq: int
    # Empty, "finished" or "revoked".
    ended: str


_AGENT = Agent()


def issue(workspace: Workspace, task: Task, grant: Grant | str = "default", agent: Agent = _AGENT) -> Workload:
    """A new identity that acts for the workspace's actor."""
    return enrol(workspace, draft(workspace, task, grant, agent))


def draft(workspace: Workspace, task: Task, grant: Grant | str, agent: Agent) -> Workload:
    """An identity that counts for nothing until it is enrolled."""
    for label in (task.id, *agent):
        if len(label) > _LONGEST_LABEL or not label.isprintable():
            message = "A task's id and an agent's type, version and node are short lines of text."
            raise UsageError("bad_workload", message, f"Use up to {_LONGEST_LABEL} printable characters.")
    name, granted = settings.grant(workspace.config, grant)
    settings.data_class(workspace.config, task.data_class)
    return Workload(
        id=PREFIX + os.urandom(12).hex(),
        node=agent.node or platform.node(),
        agent_type=agent.type,
        version=agent.version,
        task_id=task.id or f"task-{os.urandom(8).hex()}",
        project=workspace.project.root if workspace.project else "",
        assurance_state="local",
        rights=narrow(granted.rights(name), "the task", task),
        owner=workspace.actor,
        grant=name,
        data_class=task.data_class,
        calls_per_minute=granted.calls_per_minute,
        calls=granted.calls,
        expires_at=timestamp(workspace.home.clock() + settings.read(workspace.config).workload_seconds),
    )


def narrow(held: Rights, source: str, task: Task) -> Rights:
    capabilities = None if task.capabilities is None else map(rights.canonical, task.capabilities)
    effects = None if task.effects is None else rights.check_effects(task.effects)
    return held.narrowed(source, capabilities, effects, rights.check_effects(task.ask))


def enrol(workspace: Workspace, workload: Workload) -> Workload:
    db, record = workspace.home.db, to_plain(workload)
    with db.transaction():
        after_seq = db.value("SELECT MAX(seq) FROM events") or 0
        row = (workload.id, workload.parent, json.dumps(record), after_seq, workload.expires_at)
        db.query("INSERT INTO workloads VALUES (?, ?, ?, '[]', ?, ?, '')", *row)
        append(workspace.home, event(workspace, workload, "workload.issued", workload.id, identity=record))
    return workload


def find(home: Home, workload_id: str) -> Standing:
    """A workload, whether or not it may still act."""
    rows = home.db.query("SELECT record, skills, after_seq, ended FROM workloads WHERE id = ?", workload_id)
    if not rows:
        message = f"No workload {workload_id[:64]!r} was issued here."
        raise Refusal("unknown_workload", message, "`skillvisor workload list` shows those that were.")
    ((record, skills, after_seq, ended),) = rows
    return Standing(_parse(record), tuple(Held(*each) for each in json.loads(skills)), after_seq, ended)


def current(home: Home, workload_id: str) -> Standing:
    """A workload that may act now."""
    return check_active(home, find(home, workload_id))


def check_active(home: Home, standing: Standing) -> Standing:
    workload_id = standing.workload.id
    if standing.ended:
        code = "revoked" if standing.ended == "revoked" else "expired"
        raise Refusal(code, f"The workload {workload_id} is {standing.ended}.", "Start a new one.")
    if standing.workload.expires_at <= home.now():
        fix = "Start a new one. `workload_seconds` under [runtime] in config.toml sets how long one lasts."
        raise Refusal("expired", f"The workload {workload_id} expired at {standing.workload.expires_at}.", fix)
    return standing


def active(home: Home) -> list[Workload]:
    sql = "SELECT record FROM workloads WHERE expires_at > ? AND ended = '' ORDER BY after_seq"
    return [_parse(record) for (record,) in home.db.query(sql, home.now())]


def hold(home: Home, workload_id: str, skill: Held) -> None:
    with home.db.transaction():
        skills = dict.fromkeys((*current(home, workload_id).skills, skill))
        home.db.query("UPDATE workloads SET skills = ? WHERE id = ?", json.dumps(list(skills)), workload_id)


def finish(workspace: Workspace, workload_id: str) -> None:
    """Its tokens and pending approvals end with it. Workers that it started carry on."""
    _end(workspace, [workload_id], "finished")


def revoke(workspace: Workspace, workload_id: str) -> list[str]:
    """Stop a workload and all the workers below it. Gives their ids."""
    with workspace.home.db.transaction():
        stopped = family(workspace.home, find(workspace.home, workload_id).workload.id)
        _end(workspace, stopped, "revoked")
    return stopped


def family(home: Home, workload_id: str) -> list[str]:
    children = home.db.query("SELECT id FROM workloads WHERE parent = ? ORDER BY after_seq", workload_id)
    return [workload_id, *(member for (child,) in children for member in family(home, child))]


def event(workspace: Workspace, workload: Workload, kind: str, subject: str, digest: str = "", **data: Any) -> Event:
    return workspace.event(kind, subject, digest, workload=workload.id, task=workload.task_id, **data)


def from_record(record: dict[str, Any]) -> Workload:
    held = record["rights"]
    limits = tuple(Limit(limit["source"], tuple(limit["capabilities"])) for limit in held["limits"])
    return Workload(**record)._replace(rights=Rights(limits, tuple(held["effects"]), tuple(held["ask"])))


@lru_cache(maxsize=1024)
def _entity(workload: Workload) -> Entity:
    same = ("agent_type", "version", "node", "project", "assurance_state", "owner", "grant", "data_class", "depth")
    attributes = {name: getattr(workload, name) for name in same}
    return Entity("Workload", workload.id, attributes | {"task": workload.task_id, "effects": workload.rights.effects})


@lru_cache(maxsize=1024)
def _parse(record: str) -> Workload:
    return from_record(json.loads(record))


def _end(workspace: Workspace, workload_ids: Sequence[str], how: str) -> None:
    db = workspace.home.db
    with db.transaction():
        for one in workload_ids:
            sql = "UPDATE workloads SET ended = ? WHERE id = ? AND ended NOT IN (?, 'revoked') RETURNING record"
            for (record,) in db.query(sql, how, one, how):
                append(workspace.home, event(workspace, _parse(record), f"workload.{how}", one))
            lapse = "UPDATE action_approvals SET state = 'expired', parameters = '{}' WHERE workload = ?"
            db.query(lapse + " AND state IN ('pending', 'approved')", one)
