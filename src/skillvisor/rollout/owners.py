"""The four owners' approvals. Each signs the `basis`, a digest of the evidence and the terms, with their own key."""

from typing import NamedTuple

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.rollout import evidence
from skillvisor.rollout.evidence import Evidence
from skillvisor.skill.digest import is_digest
from skillvisor.state import rollout
from skillvisor.trust.envelope import FindIssuer
from skillvisor.trust.keys import Issuer, keyid_of

ROLES = ("security", "privacy", "architecture", "product")


class Approval(NamedTuple):
    role: str
    basis: str
    envelope: str


def sign(workspace: Workspace, role: str, basis: str) -> Approval:
    """It can be signed on any machine, and counts once it is taken in where the evidence is."""
    if not is_digest(basis):
        raise UsageError("usage", "That is not a basis.", "Copy the sha256:... that `skillvisor rollout status` shows.")
    return Approval(role, basis, evidence.sign(workspace, _kind(role), {"basis": basis}))


def take(workspace: Workspace, role: str, envelope: str, basis: str) -> Approval:
    try:
        found = evidence.verify(envelope.strip(), _kind(role), _owner(workspace, role))
    except Refusal as refusal:
        fix = f"Have the holder of the key under [rollout.owners] run `skillvisor rollout approve {role}`."
        raise Refusal(refusal.code, f"That is not an approval by the {role} owner.", fix) from None
    if found.facts.get("basis") != basis:
        message = "It approves other evidence or other terms than those that are here now."
        raise Refusal("stale", message, f"Have it signed again, with --basis {basis}.")
    evidence.keep(workspace, found)
    return Approval(role, basis, found.envelope)


def latest(workspace: Workspace, role: str) -> Evidence | None:
    return evidence.latest(workspace, _kind(role), _owner(workspace, role))


def _kind(role: str) -> str:
    return f"owner.{role}"


def _owner(workspace: Workspace, role: str) -> FindIssuer:
    """An owner's key is trusted for this alone, so naming it lets nobody approve a skill."""
    owners = rollout.read(workspace.config).owners
    if unknown := owners.keys() - set(ROLES):
        raise rollout.broken(f"{min(unknown)!r} is not one of the owners, who are {', '.join(ROLES)}")
    keyids = {name: keyid_of(str(key).strip()) for name, key in owners.items()}
    if len(set(keyids.values())) < len(keyids):
        raise rollout.broken("two owners have the same key")
    if role not in owners:
        fix = f'Put {role} = "ed25519:..." under [rollout.owners]; its holder prints it with `skillvisor trust key`.'
        raise SkillvisorError("not_configured", f"Nobody is named as the {role} owner.", fix)
    is_distrusted = workspace.home.db.query("SELECT 1 FROM distrusted WHERE keyid = ?", keyids[role])
    owner = Issuer(keyids[role], f"the {role} owner", str(owners[role]).strip(), ())
    return lambda keyid: owner if keyid == owner.keyid and not is_distrusted else None
