"""The checks between an id and its bytes. Every way of using a skill comes through `clear` and `check_bytes`."""

from typing import NamedTuple

from skillvisor.delivery import copies, pins, resolve, sets
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.engine import Decision
from skillvisor.policy.skills import about_skill
from skillvisor.registry import catalogue, stops, store
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.trust import channels
from skillvisor.trust.envelope import forged
from skillvisor.trust.statements import Approval, check_current, verify

CHECKS = ("resolve", "revocation", "channel", "signature", "expiry", "copy", "policy", "bytes")


class Trace:
    """How far the checks got, for `why` and for the log of a refusal."""

    def __init__(self, session: str = "") -> None:
        self.session = session
        self.id = ""
        self.digest = ""
        self.passed: dict[str, str] = {}


class Signed(NamedTuple):
    approval: Approval
    envelope: str


class Cleared(NamedTuple):
    """A version that may be used here. Believe `approval`, which is signed, over `version`, which is not."""

    version: Version
    approval: Approval
    envelope: str
    channel: str
    decision: Decision


def clear(workspace: Workspace, skill_id: str, digest: str = "", trace: Trace | None = None) -> Cleared:
    """Every check but the hashing of the store: refuse, or give the version of `skill_id` that may be used here."""
    trace = trace or Trace()
    try:
        return _clear(workspace, skill_id, digest, trace)
    except Refusal as refusal:
        if refusal.code != "stale":
            raise
        from skillvisor.delivery.oversight import try_sync

        if not try_sync(workspace):
            raise
    trace.passed.clear()
    return _clear(workspace, skill_id, digest, trace)


def _clear(workspace: Workspace, skill_id: str, digest: str, trace: Trace) -> Cleared:
    trace.id, trace.digest = skill_id, digest
    if not digest and workspace.home.db.query("SELECT 1 FROM dev_sessions WHERE key = ?", skill_id):
        from skillvisor.delivery.dev import clear_edits

        if edited := clear_edits(workspace, skill_id, trace):
            return edited
    version, shadow = _select(workspace, skill_id, digest, trace)
    channel = version.standing
    if not shadow and (version.canary or channel == channels.SUPERSEDED):
        from skillvisor.delivery import canary

        version, channel = canary.route(workspace, version, digest, trace.session)
    trace.digest = version.digest
    trace.passed["resolve"] = f"{version.id} is {version.digest}"

    check_not_stopped(workspace, version)
    trace.passed["revocation"] = "neither revoked nor quarantined"

    accepted = channel == channels.SUPERSEDED and _is_pinned_by_choice(workspace, version)
    channels.check_loadable(version.standing, pin_accepted=accepted or channel != version.standing)
    trace.passed["channel"] = channel + (", and you accepted this project's pin on it" if accepted else "")

    envelopes = catalogue.approvals(workspace.home, version)
    approval, envelope = first_valid(workspace, version.id, version.digest, envelopes, trace, for_use=True)
    if shadow:
        raise shadow
    _check_override(workspace, version, approval)
    trace.passed["copy"] = f"an approved override of {approval.overrides}" if approval.overrides else "none differs"

    decision = authorise_load(workspace, version, approval, channel, trace)
    return Cleared(version, approval, envelope, channel, decision)


def check_bytes(workspace: Workspace, cleared: Cleared) -> store.Checked:
    return store.check(workspace.home, cleared.approval.digest, cleared.approval.executables)


def check_not_stopped(workspace: Workspace, version: Version) -> None:
    pins.catch_up(workspace)
    # An override is mostly its origin's bytes, so stopping that source stops it too.
    for skill_id in filter(None, (version.id, version.overrides)):
        channels.check_not_stopped(stops.find(workspace.home, skill_id, version.digest))


def authorise_load(workspace: Workspace, version: Version, approval: Approval, channel: str, trace: Trace) -> Decision:
    sets.check_member(workspace, version)
    # Policy sees the id that was verified: ./path would mean another folder in another project.
    subject = approval._replace(ref=workspace.spell(version.id))
    decision = workspace.policy.require(
        about_skill(workspace.actor, "load", version.name, subject, {"channel": channel})
    )
    trace.passed["policy"] = f"permitted by {', '.join(decision.policies)}"
    return decision


def signed_approval(workspace: Workspace, version: Version, trace: Trace | None = None) -> Signed:
    """The newest approval of this version that holds."""
    return first_valid(workspace, version.id, version.digest, catalogue.approvals(workspace.home, version), trace)


def first_valid(
    workspace: Workspace,
    skill_id: str,
    digest: str,
    envelopes: list[str],
    trace: Trace | None = None,
    *,
    for_use: bool = False,
) -> Signed:
    """The first of `envelopes` that a trusted issuer signed for this very skill and that has not expired.

    `for_use` adds what a registry asks of its machines: fresh news, and where they are pinned, its own issuers.
    """
    trace = trace or Trace()
    refusals, overseen = [], None
    if for_use and (workspace.config.membership or workspace.config.pinned_root):
        from skillvisor.delivery import oversight

        overseen = oversight.note_clock(workspace.home)
    for envelope in envelopes:
        try:
            approval, issuer = verify(Approval, envelope, skill_id, digest, workspace.find_issuer)
            trace.passed["signature"] = f"signed by {issuer.name}, who is trusted for {', '.join(issuer.scopes)}"
            check_current(approval, workspace.home.now())
            term = f"expires at {approval.expires_at}" if approval.expires_at else "does not expire"
            if overseen:
                term += oversight.check(workspace, approval, overseen)
            trace.passed["expiry"] = term
            return Signed(approval, envelope)
        except Refusal as refusal:
            refusals.append(refusal)
    raise max(
        refusals,
        key=lambda refusal: (refusal.code == "stale", refusal.code == "expired"),
        default=forged("it is missing"),
    )


def _select(workspace: Workspace, skill_id: str, digest: str, trace: Trace) -> tuple[Version, Refusal | None]:
    """The version that is meant, and the refusal that a differing copy earns once the other checks have passed."""
    version = resolve.chosen(workspace, skill_id, digest)
    project = workspace.project
    path = project and (copies.find(project, skill_id) or (version and copies.find(project, version.id)))
    shadow = None
    if project and path:
        try:
            copy = copies.read(project, path, workspace.limits)
        except SkillvisorError as error:
            shadow = _shadowed(workspace, path, error.message)
        else:
            in_use = [
                resolve.chosen(workspace, skill_id) if digest else version,
                resolve.override_of(workspace, skill_id),
            ]
            answering = next((one for one in in_use if one and one.digest == copy.digest), None)
            if answering and answering.overrides and answering.standing == channels.CANDIDATE and version:
                answering = None
            if answering and digest in ("", copy.digest):
                version = answering
            elif version and not answering and version.digest != copy.digest:
                changes = store.describe_changes(store.manifest(workspace.home, version.digest), copy.hashes)
                shadow = _shadowed(workspace, path, changes)
            trace.digest = trace.digest or copy.digest
    if version is None:
        trace.digest = digest or resolve.pinned_digest(workspace, skill_id) or trace.digest
        raise _unknown(workspace, skill_id, trace.digest, is_pinned=not digest and bool(pins.find(workspace, skill_id)))
    return version, shadow


def _is_pinned_by_choice(workspace: Workspace, version: Version) -> bool:
    is_pinned = resolve.pinned_digest(workspace, version.id) == version.digest
    return is_pinned and pins.is_accepted(workspace, version.id, version.digest)


def _check_override(workspace: Workspace, version: Version, approval: Approval) -> None:
    project = workspace.project
    path = project.relative(version.id) if project else None
    stands_for = copies.origin(project, path) if project and path else None
    if ids.key_of(workspace.spell(stands_for or "")) != ids.key_of(approval.overrides):
        message = "An override holds only in its own project, and only for the skill that it was approved to replace."
        raise Refusal("shadowed", message, "Review the copy in its project with `skillvisor add ./.atskills`.")


def _unknown(workspace: Workspace, skill_id: str, digest: str, *, is_pinned: bool) -> Refusal:
    channels.check_not_stopped(stops.find(workspace.home, skill_id, digest))
    if is_pinned:
        message = f"The lock pins it to {digest}, which has not been restored here."
        return Refusal("not_approved", message, "Run `skillvisor restore`.")
    unknown = resolve.unknown(f"{skill_id}@{digest}" if digest not in ("", skill_id) else skill_id)
    return resolve.with_sync_hint(workspace, unknown)


def _shadowed(workspace: Workspace, path: str, changes: str) -> Refusal:
    from shlex import quote

    assert workspace.project
    folder = f"{workspace.project.folder}/{path}"
    typed = workspace.spell(folder) if workspace.cwd == workspace.project.root else folder
    return Refusal(
        "shadowed",
        f"The copy in .atskills/{path} differs from what was approved ({changes.rstrip('.')}).",
        f"Review the edits with `skillvisor add {quote(typed)}`, or undo them.",
    )
