"""The skills that an action would load, invoke or run a script of."""

import os
from collections.abc import Sequence

from skillvisor.agents import native
from skillvisor.agents.guard import consents, places
from skillvisor.agents.guard.action import Action, Execution, Load, Session
from skillvisor.agents.guard.findings import Findings, Need
from skillvisor.delivery import resolve, sessions
from skillvisor.delivery.clearance import Cleared, Trace, clear
from skillvisor.delivery.load import UNTRUSTED_CHANNEL
from skillvisor.delivery.project import FOLDER
from skillvisor.delivery.sessions import Bound
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.sandbox import paths
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.state.database import StorageError

# A native skill that the user chose to use, although nobody has approved it. Nothing is admitted for it.
UNAPPROVED_STATUS = "UNAPPROVED_NATIVE_SKILL"


def examine(session: Session, action: Action, findings: Findings) -> None:
    """Refuse what no policy may permit, and add the rest to `findings`."""
    for load in action.loads:
        _load(session, load, findings)
    if action.native:
        _take_up(session, native.check(session.workspace, action.native, session.dialect.name), findings)
    for path in action.reads:
        if os.path.basename(path) == SKILL_FILE:
            _read(session, path, findings)
    scripts = [found for execution in action.executions if (found := _script_of(session, execution, findings))]
    if scripts or action.confined:
        from skillvisor.agents.guard import scripts as sandboxing

        sandboxing.check_interpreters(session, action.confined)
        sandboxing.confine(session, action, scripts, findings)


def bind(session: Session, skills: Sequence[Bound]) -> None:
    if not session.id:
        return
    with session.home.db.transaction():
        for skill in set(skills) - set(session.bound()):
            sessions.bind(session.workspace, session.id, skill)
            session.record("skill.bound", skill.id, skill.digest, status=skill.status)


def _binding(cleared: Cleared) -> Bound:
    version, approval = cleared.version, cleared.approval
    status = sessions.UNTRUSTED_STATUS if cleared.channel == UNTRUSTED_CHANNEL else sessions.APPROVED_STATUS
    return Bound(version.overrides or version.id, approval.digest, version.name, status, approval.capabilities)


def _load(session: Session, load: Load, findings: Findings) -> None:
    try:
        skill = _binding(_clear(session, load))
    except SkillvisorError as error:
        # An ordinary load will refuse this itself, and say why.
        if load.untrusted or load.widened or isinstance(error, StorageError) or error.code == "timeout":
            raise error.about(load.ref) from None
        return
    findings.to_bind.append(skill)
    for kind, asked in load.widened:
        target = paths.grant(asked, session.root) if kind == "fs.write" else asked
        if not consents.is_given(session, skill.digest, f"{kind}:{target}"):
            why = f"This lets {skill.name}, in the sandbox, {'change' if kind == 'fs.write' else 'reach'} {target}."
            findings.needs.append(Need(kind, target, (skill.digest,), why))


def _clear(session: Session, load: Load) -> Cleared:
    workspace = session.workspace_at(load.cwd, from_model=load.from_model)
    reference = resolve.identify(workspace, load.ref)
    try:
        return clear(workspace, reference.id, reference.digest)
    except Refusal as refusal:
        if refusal.code != "not_approved" or not load.untrusted:
            raise
    # The hook runs before the agent has asked the user anything, so it calls no host that the model chose.
    if not session.id or ids.locate(reference.id).kind in ("git", "web"):
        cause = "it is on another host than GitHub or the hub" if session.id else "the agent named no session"
        fix = "The user can review it with `skillvisor add REF`."
        raise Refusal("denied", f"This untrusted load cannot be bound to the session, because {cause}.", fix)
    from skillvisor.delivery.untrusted import clear_untrusted

    return clear_untrusted(workspace, reference, Trace())


def _read(session: Session, path: str, findings: Findings) -> None:
    """Reading SKILL.md is another way of loading it."""
    digest, inside = places.stored_digest(session, path)
    if digest:
        if inside == SKILL_FILE and all(skill.digest != digest for skill in findings.bound):
            findings.to_bind.append(_binding(_clear(session, Load(digest, session.cwd))))
        return
    standing = native.check_file(session.workspace, path)
    # An agent that has a tool for skills reads the file for other reasons, such as to edit it.
    if session.dialect.reads_skills or standing.status == native.REVOKED:
        _take_up(session, standing, findings)


def _take_up(session: Session, standing: native.Standing, findings: Findings) -> None:
    if standing.cleared:
        findings.to_bind.append(_binding(standing.cleared))
    elif standing.status == native.UNAPPROVED and standing.path not in findings.unapproved:
        name = os.path.basename(standing.path)
        findings.unapproved.append(standing.path)
        findings.to_bind.append(Bound(standing.path, standing.digest, name, UNAPPROVED_STATUS, ()))
        if not consents.is_given(session, standing.digest, f"skill.use:{name}"):
            why = f"Nobody has approved the skill {standing.path}; `skillvisor adopt` reviews it."
            findings.needs.append(Need("skill.use", name, (standing.digest,), why))
    elif standing.error and standing.status != native.UNAPPROVED:
        raise standing.error


def _script_of(session: Session, execution: Execution, findings: Findings) -> tuple[Execution, str, str] | None:
    """If the file belongs to an approved skill: that skill's digest, and the file's path in it."""
    digest, inside = places.stored_digest(session, execution.path)
    if digest:
        findings.to_bind.append(_binding(_clear(session, Load(digest, session.cwd))))
        return (execution, digest, inside) if os.path.isfile(execution.path) else None
    if not os.path.isfile(execution.path):
        return None
    standing = _standing_of(session, execution.path)
    _take_up(session, standing, findings)
    if not standing.cleared:
        return None
    return (
        execution,
        standing.digest,
        os.path.relpath(os.path.realpath(execution.path), os.path.realpath(standing.path)),
    )


def _standing_of(session: Session, path: str) -> native.Standing:
    """Of the skill that holds this file, in an agent's folder or in `.atskills/`."""
    folder = os.path.dirname(os.path.normpath(path))
    while f"{os.sep}{FOLDER}{os.sep}" in folder:
        if os.path.isfile(os.path.join(folder, SKILL_FILE)):
            return native.check_folder(session.workspace, folder)
        folder = os.path.dirname(folder)
    return native.check_file(session.workspace, path)
