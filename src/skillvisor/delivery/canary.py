"""Sending a share of a skill's loads to a second approved digest. `clear` then checks that one like any other.

The route is a signed statement on the approved version's own row. So it reaches a node with that row, costs nothing
where there is none, and ends when any other version is approved. Whatever is wrong with it gives the approved version.
"""

import json
from typing import NamedTuple

from skillvisor.delivery import clearance, copies, resolve
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import from_plain, to_plain
from skillvisor.registry import catalogue, stops, store
from skillvisor.registry.catalogue import Version
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.database import StorageError
from skillvisor.trust.channels import APPROVED, QUARANTINED, SUPERSEDED, Stop
from skillvisor.trust.envelope import seal, unseal
from skillvisor.trust.keys import Signer

CHANNEL = "canary"
NODES, TASKS = UNITS = ("nodes", "tasks")
CRITICAL = "critical"
# An event of one of these types with one of these codes is a critical failure. A registry logs a node's as `node.*`.
FAILURES = ("action.denied", "tool.failed", "run.failed", "skill.failed", "canary.failed")
_CRITICAL_CODES = {"skill.failed": ("tampered",), "canary.failed": (CRITICAL,)}
_PREDICATE_TYPE = "urn:skillvisor:canary:v1"


class Route(NamedTuple):
    id: str = ""
    digest: str = ""
    baseline: str = ""
    # Rolling back to the baseline later must not bring this route back.
    baseline_approved_at: str = ""
    share: float = 0.0
    unit: str = NODES
    started_at: str = ""
    expires_at: str = ""

    def takes(self, name: str) -> bool:
        """Whether this node or task is in the share. A larger share of the same digest keeps those that were."""
        return bool(name) and int(hash_bytes(f"{self.digest} {name}".encode())[:8], 16) < self.share * 16**8


def sign(signer: Signer, chosen: Route) -> str:
    return seal(signer, _PREDICATE_TYPE, chosen.id, chosen.digest, to_plain(chosen))


def route(workspace: Workspace, version: Version, digest: str, session: str) -> tuple[Version, str]:
    """The version to use in place of `version`, and its channel. `digest` is what was asked for, if any."""
    baseline = version if version.standing == APPROVED else catalogue.approved(workspace.home, version.id)
    if baseline is None or not baseline.canary or _is_fixed(workspace, version):
        return version, version.standing
    try:
        chosen, trial = in_force(workspace, baseline)
        # A task that was given the canary asks for it by digest from then on.
        is_taken = chosen.takes(workspace.actor) if chosen.unit == NODES else bool(digest) or chosen.takes(session)
        if not is_taken or digest not in ("", trial.digest):
            return version, version.standing
        if cause := _critical_failure(workspace, chosen):
            trip(workspace, chosen, cause)
            return version, version.standing
        _check_usable(workspace, trial)
    except StorageError:
        raise
    except SkillvisorError:
        return version, version.standing
    return trial, CHANNEL


def in_force(workspace: Workspace, baseline: Version) -> tuple[Route, Version]:
    """The route on this approved version and the version that it leads to. Raises with the reason if there is none."""
    home = workspace.home
    statement = unseal(baseline.canary, _PREDICATE_TYPE, workspace.find_issuer)
    try:
        chosen = from_plain(Route, statement.predicate)
    except ValueError:
        raise _ended("a newer Skillvisor wrote its route") from None
    trial = catalogue.get(home, baseline.id, chosen.digest)
    is_ours = (chosen.id, chosen.baseline, chosen.baseline_approved_at) == (*baseline[:2], baseline.approved_at)
    if not is_ours or trial is None or trial.standing != SUPERSEDED:
        raise _ended("another version has been approved since")
    if stop := stops.find(home, trial.id, trial.digest):
        raise _ended(f"its digest is {stop.channel}")
    if chosen.expires_at <= home.now():
        raise _ended(f"its term was over at {chosen.expires_at}")
    # Otherwise any trusted key could put somebody else's superseded version back in use.
    if clearance.signed_approval(workspace, trial).approval.issuer != statement.issuer.keyid:
        raise _ended("whoever signed its route did not approve its digest")
    return chosen, trial


def is_critical(kind: str, code: str) -> bool:
    return kind in FAILURES and code in _CRITICAL_CODES.get(kind, ("denied", "tampered"))


def trip(workspace: Workspace, chosen: Route, cause: str) -> None:
    """Quarantine the canary, which stops the tasks that hold it and sends every load to the baseline again."""
    home, reason = workspace.home, f"Its canary had a critical failure: {cause}."
    with home.db.transaction():
        if stops.put(home, chosen.digest, Stop(QUARANTINED, reason, workspace.actor, home.now()), ["*"]):
            workspace.record("skill.quarantined", chosen.id, chosen.digest, reason=reason, code=CRITICAL)
            workspace.has_changed = True


def _check_usable(workspace: Workspace, trial: Version) -> None:
    """A node whose policy forbids the canary, or that cannot fetch its bytes, goes on with what it has."""
    envelopes = catalogue.approvals(workspace.home, trial)
    approval = clearance.first_valid(workspace, trial.id, trial.digest, envelopes, for_use=True).approval
    clearance.authorise_load(workspace, trial, approval, CHANNEL, clearance.Trace())
    store.manifest(workspace.home, trial.digest)


def _is_fixed(workspace: Workspace, version: Version) -> bool:
    """A lock and a saved copy promise the same bytes everywhere, so a canary leaves them alone."""
    project = workspace.project
    return bool(project and (resolve.pinned_digest(workspace, version.id) or copies.find(project, version.id)))


def _critical_failure(workspace: Workspace, chosen: Route) -> str:
    sql = (
        f"SELECT type, content FROM events WHERE digest = ? AND time >= ? AND type IN (?{', ?' * (len(FAILURES) - 1)})"
    )
    for kind, content in workspace.home.db.query(sql, chosen.digest, chosen.started_at, *FAILURES):
        code = json.loads(content)["data"].get("code", "") if content.startswith("{") else ""
        if is_critical(kind, code):
            return f"{kind} ({code})"
    return ""


def _ended(cause: str) -> SkillvisorError:
    return SkillvisorError("not_found", f"The canary has ended: {cause}.", "Start another.")
