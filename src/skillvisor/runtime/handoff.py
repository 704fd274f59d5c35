"""Handing a task to another agent. The envelope is a claim: the receiver checks it and authorises all of it afresh."""

import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from skillvisor.audit.log import append
from skillvisor.clock import timestamp
from skillvisor.delivery.load import LoadedSkill
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.engine import Request
from skillvisor.records import to_plain
from skillvisor.runtime import holdings, rights, settings, workloads
from skillvisor.runtime.actions import check_plain, digest_of
from skillvisor.runtime.rights import Limit, Rights
from skillvisor.runtime.settings import Grant
from skillvisor.runtime.tokens import once
from skillvisor.runtime.tools import secrets
from skillvisor.runtime.workloads import Agent, Task, Workload
from skillvisor.skill.ids import as_reference, is_local
from skillvisor.state import keyring
from skillvisor.trust.envelope import seal, unseal

_TYPE = "urn:skillvisor:handoff:v1"
_SECONDS = 300


class _Handoff(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    delegator: dict[str, Any]
    # The receiver: its agent type, and the name of its home's key.
    to: str
    at: str
    objective: str
    # Each is (reference, digest).
    skills: list[tuple[str, str]]
    data: dict[str, Any]
    data_class: dict[str, Any]
    limits: list[tuple[str, list[str]]]
    effects: list[str]
    ask: list[str]
    deepest: int
    expires_at: str


class Received(NamedTuple):
    """Give it to `execute_with_skill` as the task. `objective` and `data` are another agent's words."""

    workload: Workload
    objective: str
    data: Mapping[str, Any]
    skills: list[LoadedSkill]


def delegate(
    workspace: Workspace, workload_id: str, task: Task, to: str, *, data: Mapping[str, Any] | None = None, at: str = ""
) -> str:
    """The signed envelope for an agent of the type `to`, here or at the home whose key has the name `at`.

    `task` narrows what the delegator may do. Its id and data class stay the delegator's.
    """
    home, data = workspace.home, dict(data or {})
    delegator, held, _, _ = workloads.current(home, workload_id)
    skills = holdings.in_force(workspace, held)
    own = holdings.effective(delegator.rights, skills)
    deepest = settings.read(workspace.config).handoff_depth
    check_plain(data)
    _check_depth(delegator, deepest)
    if any(skill.untrusted for skill in skills):
        raise Refusal("denied", "A workload that has read an unapproved skill cannot delegate.", "Approve the skill.")
    wanted = [each for each in map(rights.canonical, task.capabilities or ()) if own.lacking(each)]
    if wanted := wanted + [each for each in task.effects or () if each not in own.effects]:
        raise Refusal("denied", f"The delegator does not hold {wanted[0]}.", "Hand over only what it has.")
    if kind := secrets.Secrets(secrets.available(workspace, own)).find([task.objective, data]):
        raise Refusal("denied", f"The handoff holds {kind}.", "Leave it out; the receiver's broker adds credentials.")
    given, signer = workloads.narrow(own, "the handoff", task), keyring.identity(home)
    handoff = _Handoff(
        id=os.urandom(16).hex(),
        delegator=to_plain(delegator),
        to=to,
        at=at or signer.name,
        objective=task.objective,
        skills=[(workspace.spell(one.id) if is_local(one.id) else as_reference(one.id), one.digest) for one in skills],
        data=data,
        data_class=to_plain(settings.data_class(workspace.config, delegator.data_class)),
        limits=[(limit.source, list(limit.capabilities)) for limit in given.limits],
        effects=list(given.effects),
        ask=list(given.ask),
        deepest=deepest,
        expires_at=min(delegator.expires_at, timestamp(home.clock() + _SECONDS)),
    )
    digest = digest_of([task.objective, data])
    facts: dict[str, Any] = {"to": to, "at": handoff.at, "content_digest": digest, "capabilities": given.capabilities()}
    append(home, workloads.event(workspace, delegator, "handoff.issued", handoff.id, **facts))
    return seal(signer.signer, _TYPE, delegator.task_id, digest, msgspec.to_builtins(handoff))


def accept(workspace: Workspace, envelope: str, agent: Agent, grant: Grant | str = "default") -> Received:
    """Start a worker with what the envelope and the receiver's own grant both allow. An envelope works once."""
    try:
        return _accept(workspace, envelope, agent, grant)
    except Refusal as refusal:
        workspace.record("handoff.failed", agent.type, code=refusal.code)
        raise


def _accept(workspace: Workspace, envelope: str, agent: Agent, grant: Grant | str) -> Received:
    home = workspace.home
    handoff, delegator, offered = _open(workspace, envelope)
    if (handoff.to, handoff.at) != (agent.type, keyring.identity(home).name):
        raise Refusal("denied", f"The handoff is for {handoff.to} at {handoff.at}.", "Have one made for this agent.")
    if handoff.expires_at <= home.now():
        raise Refusal("expired", f"The handoff expired at {handoff.expires_at}.", "Have it made again.")
    _check_depth(delegator, min(handoff.deepest, settings.read(workspace.config).handoff_depth))
    if to_plain(settings.data_class(workspace.config, delegator.data_class)) != handoff.data_class:
        message = f"The data class {delegator.data_class} means something else here."
        raise Refusal("denied", message, "Define it alike on both sides, under [runtime.data_classes].")
    own = workloads.draft(workspace, Task(id=delegator.task_id, data_class=delegator.data_class), grant, agent)
    worker = own._replace(
        rights=own.rights.within(offered),
        assurance_state="delegated",
        owner=delegator.owner,
        subject=delegator.subject,
        parent=delegator.id,
        depth=delegator.depth + 1,
        calls=min(own.calls, delegator.calls),
        calls_per_minute=min(own.calls_per_minute, delegator.calls_per_minute),
        expires_at=min(own.expires_at, delegator.expires_at),
    )
    decision = workspace.policy.require(Request("actions", delegator.entity(), "acceptHandoff", worker.entity(), {}))
    with home.db.transaction():
        if delegator.id.startswith(workloads.PREFIX) and workloads.find(home, delegator.id).ended == "revoked":
            raise Refusal("revoked", f"The delegator {delegator.id} is revoked.", "Start the task again.")
        _use_up(workspace, handoff)
        workloads.enrol(workspace, worker)
        append(home, workloads.event(workspace, worker, "handoff.accepted", handoff.id, decision_id=decision.id))
    try:
        skills = [holdings.take(workspace, worker, _here(workspace, *each)) for each in handoff.skills]
    except SkillvisorError:
        workloads.finish(workspace, worker.id)
        raise
    return Received(worker, handoff.objective, handoff.data, skills)


def _open(workspace: Workspace, envelope: str) -> tuple[_Handoff, Workload, Rights]:
    fix = "Have it made again, by a home that is trusted here for every source (`skillvisor trust add`)."
    try:
        statement = unseal(envelope, _TYPE, workspace.find_issuer)
        handoff = msgspec.convert(statement.predicate, _Handoff)
        delegator = workloads.from_record(handoff.delegator)
        limits = tuple(Limit(source, rights.admitted(tuple(held))) for source, held in handoff.limits)
    except Refusal as refusal:
        raise Refusal(refusal.code, f"The handoff is refused. {refusal.message}", fix) from None
    except (msgspec.ValidationError, KeyError, TypeError):
        raise Refusal("tampered", "The handoff is malformed.", fix) from None
    issuer = statement.issuer
    if "*" not in issuer.scopes or not limits:
        raise Refusal("untrusted_issuer", f"{issuer.name} may not hand tasks to this home.", fix)
    if not keyring.own_public_key(workspace.home, issuer.keyid):
        # Another home's word must not pass for one of our own workloads or people.
        delegator = delegator._replace(id=f"{issuer.keyid}/{delegator.id}", owner=f"{issuer.name}/{delegator.owner}")
    return handoff, delegator, Rights(limits, tuple(handoff.effects), tuple(handoff.ask))


def _use_up(workspace: Workspace, handoff: _Handoff) -> None:
    expires = datetime.fromisoformat(handoff.expires_at).timestamp()
    if not once.is_first_use(workspace.home, f"handoff {handoff.id}", expires):
        raise Refusal("denied", "The handoff has been accepted before.", "Have a new one made.")


def _check_depth(delegator: Workload, deepest: int) -> None:
    if not 0 <= delegator.depth < deepest:
        message = f"A task may be handed on {deepest} time(s), and this one has been."
        raise Refusal("denied", message, "Do the work here, or raise `handoff_depth` under [runtime].")


def _here(workspace: Workspace, ref: str, digest: str) -> str:
    """A folder of the delegator's project stands for that folder in ours."""
    return f"{workspace.project.identify(ref) if workspace.project and ref.startswith('.') else ref}@{digest}"
