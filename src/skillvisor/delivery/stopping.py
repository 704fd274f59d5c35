"""Stopping a digest, releasing it, and going back to an earlier one."""

from contextlib import suppress
from typing import NamedTuple

from skillvisor.delivery import issuers, lockfile, locking, pins, resolve, team
from skillvisor.delivery.listing import Summary, summarise
from skillvisor.delivery.lockfile import Entry
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.registry import catalogue, stops
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.state import keyring
from skillvisor.trust import channels
from skillvisor.trust.channels import Stop
from skillvisor.trust.statements import Revocation, sign


class Stopped(NamedTuple):
    """`skills` lists each id under which the digest is known."""

    digest: str
    channel: str
    skills: list[Summary]
    notes: list[str]


def revoke(workspace: Workspace, text: str, reason: str) -> Stopped:
    """Stop a digest for good, under every name. In a project the signed revocation goes into the lock too."""
    _require_reason(reason)
    skill_id, digest = _target(workspace, text)
    revocation = Revocation(workspace.spell(skill_id), digest, reason, workspace.home.now())
    envelope = sign(keyring.identity(workspace.home).signer, revocation)
    _stop(workspace, skill_id, digest, "revoke", reason, envelope)
    notes = []
    if project := pins.catch_up(workspace):
        signers = project.read(team.SIGNERS)
        with locking.editing(workspace, project) as entries:
            if not any(_is_revocation_of(workspace, entry, digest) for entry in entries):
                entries.append(Entry(lockfile.REVOCATION, revocation.ref, digest, reason=reason, envelope=envelope))
        notes.append("The revocation is in .atskills/skillvisor.lock; commit it, so that it reaches your team.")
        if project.read(team.SIGNERS) != signers:
            notes.append(
                "Your key is new to this team, so they go on loading the skill until they trust the new fingerprint"
                " that `skillvisor trust team` prints."
            )
    others = [root for root in pins.projects_pinning(workspace, digest) if not project or root != project.root]
    notes += [f"{root} pins it too. Run this command there to tell that project's team." for root in others]
    return _outcome(workspace, digest, channels.REVOKED, notes)


def quarantine(workspace: Workspace, text: str, reason: str = "") -> Stopped:
    """Stop a digest on this machine until it is released."""
    skill_id, digest = _target(workspace, text)
    _stop(workspace, skill_id, digest, "quarantine", reason)
    return _outcome(workspace, digest, channels.QUARANTINED, [])


def release(workspace: Workspace, text: str) -> Stopped:
    skill_id, digest = _target(workspace, text)
    with workspace.home.db.transaction():
        channels.after("release", _channel(workspace, skill_id, digest))
        if not stops.release(workspace.home, digest):
            fix = "A registry's quarantine ends there, and that of a source with `skillvisor release --source SOURCE`."
            raise Refusal(channels.QUARANTINED, "This digest was not quarantined here on its own.", fix)
        workspace.has_changed = True
        workspace.record("skill.released", skill_id, digest)
    return _outcome(workspace, digest, _channel(workspace, skill_id, digest), [])


def stop_source(workspace: Workspace, source: str, event: str, reason: str = "") -> Stopped:
    """`revoke`, `quarantine` or `release` all that a source has and will have, such as gh:acme or gh:acme/skills."""
    home, (scope,) = workspace.home, issuers.scopes_of(workspace, [source])
    if event == "revoke":
        _require_reason(reason)
        if scope == "*":
            raise UsageError("usage", "That would end every skill for good.", "Quarantine `*`, or name a source.")
    scope, channel = ids.key_of(scope), "released" if event == "release" else channels.after(event, channels.APPROVED)
    with home.db.transaction():
        if event == "release" and not stops.release(home, stops.EVERY_DIGEST, scope):
            raise Refusal("denied", f"{scope} is not quarantined here as a source.", "`skillvisor why REF` shows why.")
        stop = Stop(channel, reason, workspace.actor, home.now())
        if event == "release" or stops.put(home, stops.EVERY_DIGEST, stop, [scope]):
            workspace.record(f"skill.{channel}", scope, reason=reason)
    workspace.has_changed = True
    versions = (version for version in catalogue.below(home) if ids.is_within(version.id, scope))
    return Stopped(f"every digest of {scope}", channel, [summarise(workspace, version) for version in versions], [])


def rollback_target(workspace: Workspace, text: str) -> Version:
    """The version to go back to: the one named by digest, else the last one approved before the one in use."""
    reference, version = resolve.identify(workspace, text), resolve.known(workspace, text)
    earlier = [
        one
        for one in catalogue.history(workspace.home, version.id)
        if one.standing == channels.SUPERSEDED
        and (one.digest == version.digest if reference.digest else one.approved_at < version.approved_at)
        and (reference.digest or not stops.find(workspace.home, one.id, one.digest))
    ]
    if not earlier:
        message = f"{version.id} has no earlier approved version to go back to."
        raise SkillvisorError("not_found", message, "Add an older commit with `skillvisor add REF --rev COMMIT`.")
    return max(earlier, key=lambda one: one.approved_at)


def _require_reason(reason: str) -> None:
    if not reason.strip():
        raise UsageError("usage", "A revocation is signed together with its reason.", "Add --reason TEXT.")


def _target(workspace: Workspace, text: str) -> tuple[str, str]:
    """A digest may be stopped before it has ever been seen here, and whatever state the project's lock is in."""
    reference = workspace.parse(text)
    if reference.digest:
        with suppress(SkillvisorError):
            reference = resolve.identify(workspace, text)
        return (reference.digest if reference.is_bare or reference.is_identity else reference.id), reference.digest
    skill_id = resolve.identify(workspace, text).id
    if not resolve.override_of(workspace, skill_id) and (pinned := resolve.pinned_digest(workspace, skill_id)):
        return skill_id, pinned
    version = resolve.known(workspace, text)
    return version.id, version.digest


def _channel(workspace: Workspace, skill_id: str, digest: str) -> str:
    stop, version = stops.find(workspace.home, skill_id, digest), catalogue.get(workspace.home, skill_id, digest)
    return stop.channel if stop else version.standing if version else channels.REMOVED


def _stop(workspace: Workspace, skill_id: str, digest: str, event: str, reason: str, envelope: str = "") -> None:
    home = workspace.home
    with home.db.transaction():
        channel = channels.after(event, _channel(workspace, skill_id, digest))
        if stops.put(home, digest, Stop(channel, reason, workspace.actor, home.now()), ["*"], envelope):
            workspace.record(f"skill.{channel}", skill_id, digest, reason=reason)


def _is_revocation_of(workspace: Workspace, entry: Entry, digest: str) -> bool:
    if workspace.project is None or (entry.kind, entry.digest) != (lockfile.REVOCATION, digest):
        return False
    try:
        locking.absorb_revocation(workspace, workspace.project, entry)
    except SkillvisorError:
        return False
    return True


def _outcome(workspace: Workspace, digest: str, channel: str, notes: list[str]) -> Stopped:
    versions = catalogue.with_digest(workspace.home, digest)
    return Stopped(digest, channel, [summarise(workspace, version) for version in versions], notes)
