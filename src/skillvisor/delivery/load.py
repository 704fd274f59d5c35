"""Handing an agent a skill: resolve, verify, ask policy, record, and only then give the bytes that were hashed."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.delivery import resolve, sessions
from skillvisor.delivery.clearance import Cleared, Trace, check_bytes, clear
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure, worst
from skillvisor.registry import catalogue
from skillvisor.registry.store import Checked
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.reference import Reference

UNTRUSTED_CHANNEL = "upstream"


class Binding(NamedTuple):
    logical_ref: str
    resolved_id: str
    digest: str
    issuer: str
    upstream_revision: str
    trust_tier: str
    policy_channel: str
    admission_decision_id: str


class LoadedSkill(NamedTuple):
    """`body` is the whole of SKILL.md. `path` is its folder in the store, and `files` are relative to that."""

    id: str
    name: str
    status: str
    body: str
    path: str
    files: list[str]
    binding: Binding
    capabilities: tuple[str, ...]
    notes: list[str]


class MenuEntry(NamedTuple):
    id: str
    name: str
    description: str


class Loaded(NamedTuple):
    skills: list[LoadedSkill]
    menu: list[MenuEntry]
    failed: list[Failure]
    # What a menu does not offer, and why.
    left_out: list[Failure]

    @property
    def error(self) -> SkillvisorError | None:
        return worst(self.failed)


class Unloaded(NamedTuple):
    id: str
    sessions: list[str]
    notes: list[str]


class Verified(NamedTuple):
    cleared: Cleared
    checked: Checked


def load(workspace: Workspace, refs: Sequence[str], *, untrusted: bool = False, session: str = "") -> Loaded:
    """Load each reference in order; one that fails leaves the others alone. `:save` and `:install` come last."""
    result = Loaded([], [], [], [])
    keep: list[tuple[Reference, list[Cleared]]] = []
    for text in dict.fromkeys(refs):
        trace = Trace(session)
        try:
            reference = resolve.identify(workspace, text)
            cleared = _load_one(workspace, reference, result, trace, untrusted, session)
            if reference.save or reference.install:
                keep.append((reference, cleared))
        except SkillvisorError as error:
            result.failed.append(Failure(trace.id or text, refuse(workspace, text, trace, error, session)))
    for reference, cleared in keep:
        from skillvisor.delivery.placement import keep_approved

        try:
            keep_approved(workspace, reference, cleared)
        except SkillvisorError as error:
            result.failed.append(Failure(reference.id, error.about(reference.id)))
    return result


def verify_skill(workspace: Workspace, text: str, session: str = "") -> Verified:
    """All of a load's checks, for a flow that uses the skill in another way and logs that itself. Logs a refusal."""
    trace = Trace(session)
    try:
        reference = resolve.identify(workspace, text)
        cleared = clear(workspace, reference.id, reference.digest, trace)
        return Verified(cleared, check_bytes(workspace, cleared))
    except SkillvisorError as error:
        raise refuse(workspace, text, trace, error, session) from None


def refuse(workspace: Workspace, text: str, trace: Trace, error: SkillvisorError, session: str = "") -> SkillvisorError:
    """Log that a skill was not handed out, and give the error to report."""
    if trace.id:
        error = error.about(trace.id, workspace.reference_to(trace.id))
    if error.code not in ("log_unwritable", "storage_failed"):
        # What did not resolve may be any text from a prompt, so it stays out of the log.
        subject = trace.id or (text if error.code == "not_approved" and not workspace.from_model else "")
        try:
            workspace.record("skill.failed", subject, trace.digest, session=session, **error.facts)
        except SkillvisorError as unlogged:
            error = type(error)(error.code, f"{error.message} {unlogged.message}", error.fix)
    return error


def unload(workspace: Workspace, text: str, session: str = "") -> Unloaded:
    """End a skill's binding to one agent session, or to all."""
    skill_id = resolve.identify(workspace, text).id
    with workspace.home.db.transaction():
        ended = sessions.end(workspace, skill_id, session)
        for name, digest, _ in ended:
            workspace.record("skill.unloaded", skill_id, digest, session=name)
    tainted = sorted({name for name, _, status in ended if status == sessions.UNTRUSTED_STATUS})
    notes = [f"The session {name} has read it unapproved, so it stays read-only and offline." for name in tainted]
    return Unloaded(skill_id, [name for name, _, _ in ended], notes)


def deliver(workspace: Workspace, cleared: Cleared, session: str = "") -> LoadedSkill:
    """Hash the bytes, record the load and bind it to the session."""
    version, approval = cleared.version, cleared.approval
    checked = check_bytes(workspace, cleared)
    skill_id = version.overrides or version.id
    status = sessions.UNTRUSTED_STATUS if cleared.channel == UNTRUSTED_CHANNEL else sessions.APPROVED_STATUS
    with workspace.home.db.transaction():
        if session:
            bound = sessions.Bound(skill_id, approval.digest, version.name, status, approval.capabilities)
            sessions.bind(workspace, session, bound)
        facts = {"status": status, "channel": cleared.channel, "decision_id": cleared.decision.id, "session": session}
        workspace.record("skill.loaded", skill_id, approval.digest, **facts)
    binding = binding_of(cleared)
    body, files, notes = checked.skill_md.decode(), sorted(checked.hashes), _notes(workspace, cleared, checked)
    return LoadedSkill(skill_id, version.name, status, body, checked.path, files, binding, approval.capabilities, notes)


def binding_of(cleared: Cleared) -> Binding:
    approval = cleared.approval
    return Binding(
        logical_ref=approval.overrides or approval.ref,
        resolved_id=approval.urn,
        digest=approval.digest,
        issuer=approval.issuer,
        upstream_revision=approval.revision,
        trust_tier=approval.risk,
        policy_channel=cleared.channel,
        admission_decision_id=approval.decision_id,
    )


def model_reference(workspace: Workspace, version: catalogue.Version) -> str:
    """A reference to this version that every door accepts, MCP included."""
    reference = workspace.reference_to(version.overrides or version.id)
    if reference.startswith(("gh:", "hub:")) or (Reference(reference).is_bare and not reference.startswith(".")):
        return reference
    return version.urn


def _load_one(
    workspace: Workspace, reference: Reference, result: Loaded, trace: Trace, untrusted: bool, session: str
) -> list[Cleared]:
    try:
        cleared = clear(workspace, reference.id, reference.digest, trace)
    except Refusal as refusal:
        if refusal.code != "not_approved":
            raise
        from skillvisor.delivery.menu import offer

        if not trace.digest and (members := offer(workspace, reference.id, result)):
            return members
        if not untrusted:
            raise
        from skillvisor.delivery.untrusted import clear_untrusted

        cleared = clear_untrusted(workspace, reference, trace)
    if all(one.binding.resolved_id != cleared.approval.urn for one in result.skills):
        result.skills.append(deliver(workspace, cleared, session))
    return [cleared]


def _notes(workspace: Workspace, cleared: Cleared, checked: Checked) -> list[str]:
    version, notes = cleared.version, []
    for name in version.siblings:
        if sibling_id := ids.sibling(version.overrides or version.id, name):
            try:
                reference = model_reference(workspace, clear(workspace, sibling_id).version)
                notes.append(f"../{name}/ is another skill, not a folder here. Load it: skillvisor load {reference}")
            except SkillvisorError:
                notes.append(f"../{name}/ is not part of this skill and is not approved, so it is not available.")
    is_own_disk = not workspace.door.startswith("http")
    if is_own_disk and ids.locate(version.id).kind == "folder" and _has_moved_on(version.id, checked.skill_md):
        notes.append(f"{version.id} has been edited since; this is the approved version. `skillvisor add` takes edits.")
    return notes


def _has_moved_on(folder: str, approved: bytes) -> bool:
    path = f"{folder}/{SKILL_FILE}"
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(len(approved) + 1) != approved
