"""What an approval changes in a project: pins in the lock, saved copies and resident lines."""

from collections.abc import Sequence
from functools import cache

from skillvisor.delivery import canary, copies, lockfile, locking, origins, pins, saving
from skillvisor.delivery.approve import Admitted
from skillvisor.delivery.clearance import Cleared, Signed
from skillvisor.delivery.intake import Wanted
from skillvisor.delivery.load import UNTRUSTED_CHANNEL
from skillvisor.delivery.lockfile import Entry
from skillvisor.delivery.project import Project, at
from skillvisor.delivery.resident import check_can_be_resident
from skillvisor.delivery.review import about
from skillvisor.delivery.triggers import Triggers, lock_name
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.policy.skills import about_directory_line
from skillvisor.records import Failure
from skillvisor.skill import ids
from skillvisor.skill.reference import Reference
from skillvisor.sources.session import Sources
from skillvisor.state.locks import exclusive
from skillvisor.trust.channels import STANDINGS


def project_for_saving(workspace: Workspace) -> Project:
    """Saving makes the current folder a project if it is not in one."""
    if workspace.is_global:
        raise UsageError("usage", "A saved copy belongs to a project.", "Leave out --global or --save.")
    workspace.project = workspace.project or at(workspace.cwd)
    return workspace.project


def keep_approved(workspace: Workspace, reference: Reference, cleared: Sequence[Cleared]) -> list[str]:
    """Carry out `:save` and `:install` for skills that need no new approval."""
    if unfit := [one for one in cleared if one.channel not in STANDINGS]:
        states = {UNTRUSTED_CHANNEL: "not approved", canary.CHANNEL: "a canary on trial"}
        state = states.get(unfit[0].channel, "being edited under `dev`")
        raise Refusal("not_approved", f"It is {state}, so it was not kept.", "Review it with `skillvisor add REF`.")
    if reference.save:
        project_for_saving(workspace)
    admitted = [Admitted(one.version, Signed(one.approval, one.envelope)) for one in cleared]
    skills = [one.version.id for one in admitted]
    failed: list[Failure] = []
    with workspace.sources() as sources:
        for version, _ in admitted:
            pins.accept(workspace, version.id, version.digest)
        notes = place(workspace, sources, [Wanted(reference, skills, is_whole=True)], admitted, failed)
    if failed:
        raise failed[0].error
    return notes


def place(
    workspace: Workspace,
    sources: Sources,
    wanted: Sequence[Wanted],
    admitted: Sequence[Admitted],
    failed: list[Failure],
) -> list[str]:
    """Pin, save and install. Gives what the user should be told besides."""
    notes: list[str] = []
    workspace.has_changed |= bool(admitted)
    project = workspace.project
    if project:
        admitted = _apart_from_lock(workspace, project, wanted, admitted, notes, failed)
    groups = _group(project, wanted, admitted)
    installing = [(one, _installable(workspace, skills, failed)) for one, skills in groups if one.reference.install]
    if project and admitted:
        installed = {version.key for _, skills in installing for version, _ in skills}
        staged: list[saving.Staged] = []
        with exclusive(workspace.home, project.folder):
            try:
                saving.clean_up(project)
                staged = _stage_copies(workspace, sources, project, groups, admitted, notes, failed)
                entries = locking.read(project)
                pinned = _pin(workspace, project, entries, admitted, installed, notes)
                # In this order a kill may leave a pin without its copy, which loads, but never with the wrong one.
                for copy in staged:
                    copy.make_way()
                locking.write(workspace, project, entries, pinned)
            except (SkillvisorError, OSError):
                for copy in staged:
                    copy.put_back()
                saving.clean_up(project)
                raise
            for copy in staged:
                copy.move_in()
            saving.clean_up(project)
    if installing:
        with exclusive(workspace.home, lock_name(project)):
            triggers = Triggers(workspace, project)
            triggers.rewrite(add=[line for group in installing for line in _lines(workspace, triggers, *group)])
    return notes + origins.retire(workspace, [version for version, _ in admitted])


def _apart_from_lock(
    workspace: Workspace,
    project: Project,
    wanted: Sequence[Wanted],
    admitted: Sequence[Admitted],
    notes: list[str],
    failed: list[Failure],
) -> list[Admitted]:
    """A skill that holds the project's lock cannot be in it: each pin would change the digest that it pins."""
    holding = {version.id for version, _ in admitted if ids.is_within(project.root, version.id)}
    for skill_id in holding:
        cause = f"{skill_id} holds this project, so it is approved but not kept in .atskills/."
        if any(skill_id in one.skills and (one.reference.save or one.reference.install) for one in wanted):
            fix = "Save it from another project, or make it resident with `skillvisor install --global REF`."
            failed.append(about(workspace, skill_id, SkillvisorError("conflict", cause, fix)))
        else:
            notes.append(cause)
    return [one for one in admitted if one.version.id not in holding]


def _group(
    project: Project | None, wanted: Sequence[Wanted], admitted: Sequence[Admitted]
) -> list[tuple[Wanted, list[Admitted]]]:
    by_key = {one.version.key: one for one in admitted}

    def find(skill_id: str) -> Admitted | None:
        path = project and project.relative(skill_id)
        origin = copies.id_at(project, path) if project and path else skill_id
        return by_key.get(ids.key_of(skill_id)) or by_key.get(ids.key_of(origin))

    asking = (one for one in wanted if one.reference.save or one.reference.install)
    return [(one, found) for one in asking if (found := list(filter(None, map(find, one.skills))))]


def _installable(workspace: Workspace, skills: Sequence[Admitted], failed: list[Failure]) -> list[Admitted]:
    fit = []
    for one in skills:
        try:
            # A manual-only skill may be installed: it becomes a command, and stays out of the resident block.
            check_can_be_resident(one.version._replace(manual_only=False))
            fit.append(one)
        except SkillvisorError as error:
            failed.append(about(workspace, one.version.id, error))
    return fit


def _lines(workspace: Workspace, triggers: Triggers, wanted: Wanted, skills: Sequence[Admitted]) -> list[str]:
    """One directory line for a whole collection where that is allowed, else a line for each skill."""
    source, skill_ids = wanted.reference.id, [version.overrides or version.id for version, _ in skills]
    project = triggers.project
    is_whole = wanted.is_whole and len(skills) == len(wanted.skills) and 1 < len(skills) <= workspace.limits.menu
    if project and is_whole and (source.startswith("gh:") or project.relative(source)):
        line = triggers.line_for(source, is_collection=True)
        if workspace.policy.decide(about_directory_line(workspace.actor, line)).allowed:
            return [line]
    covers = ((skill_id, triggers.cover(skill_id)) for skill_id in skill_ids)
    return [triggers.line_for(skill_id) for skill_id, cover in covers if cover is None or cover.is_directory]


def _stage_copies(
    workspace: Workspace,
    sources: Sources,
    project: Project,
    groups: Sequence[tuple[Wanted, list[Admitted]]],
    admitted: Sequence[Admitted],
    notes: list[str],
    failed: list[Failure],
) -> list[saving.Staged]:
    """The copies that were asked for, and those that would otherwise shadow the version that was just approved."""
    asked = {
        target: [one for one in skills if ids.is_within(one.version.id, target)]
        for wanted, skills in groups
        if wanted.reference.save
        for target in saving.targets(project, wanted, [one.version.id for one in skills if not one.version.overrides])
    }
    outdated = {one.version.id: [one] for one in admitted if _copy_differs(workspace, project, one)}
    staged: list[saving.Staged] = []
    for target, skills in sorted((outdated | asked).items()):
        destination = f"{project.folder}/{copies.disk_path(project, target)}"
        if any(ids.is_within(target, other) for other in asked if other != target):
            continue
        try:
            if any(copy.destination == destination for copy in staged):
                raise saving.conflict(copies.disk_path(project, target), "another source was just saved there")
            replaced = saving.check_replaceable(workspace, sources, project, target)
            staged.append(saving.stage(workspace, project, target, skills, len(staged)))
        except SkillvisorError as error:
            if target in asked:
                failed.append(about(workspace, target, error))
            else:
                notes.append(f"{error.message} Until that is settled the copy shadows {target}. {error.fix}")
            continue
        instead = f", in place of the unedited {', '.join(replaced)}" if replaced else ""
        programs = [path for version, _ in skills for path in version.executables]
        carrying = f" It has executable files: {', '.join(programs)}." if programs else ""
        notes.append(f"Saved {target} to {project.spell(destination)}{instead}.{carrying}")
    return staged


def _copy_differs(workspace: Workspace, project: Project, admitted: Admitted) -> bool:
    version = admitted.version
    if project.relative(version.id) is not None or not (path := copies.find(project, version.id)):
        return False
    try:
        return copies.read(project, path, workspace.limits).digest != version.digest
    except SkillvisorError:
        return True


def _pin(
    workspace: Workspace,
    project: Project,
    entries: list[Entry],
    admitted: Sequence[Admitted],
    installed: set[str],
    notes: list[str],
) -> list[Entry]:
    """`entries` with the new pins in place of the old."""
    triggers = Triggers(workspace, project)
    before = {ids.key_of(project.identify(entry.ref)): entry for entry in entries if entry.kind == lockfile.PIN}

    @cache
    def is_in_use(line: str) -> bool:
        """A line that already covers pinned skills was written for those, and takes in no more by itself."""
        return triggers.reaches_any(line, (project.identify(entry.ref) for entry in before.values()))

    newest = {one.version.key: one for one in admitted}
    pinned = [
        entry for entry in entries if not _is_replaced(entry, newest.get(ids.key_of(project.identify(entry.ref))))
    ]
    for key, (version, (approval, envelope)) in newest.items():
        cover = triggers.cover(version.overrides or version.id, once_saved=True)
        earlier = before.get(key) or before.get(ids.key_of(version.overrides))
        is_late = bool(cover and cover.is_directory and is_in_use(cover.line))
        held = key not in installed and (earlier.held if earlier else is_late)
        if held and cover and not earlier:
            notes.append(f"The line {cover.line!r} does not enrol {version.id}; `skillvisor install` does.")
        ref = project.spell(version.id)
        pinned.append(Entry(lockfile.PIN, ref, version.digest, approval.revision, approval.risk, held=held))
        pinned.append(Entry(lockfile.APPROVAL, ref, version.digest, envelope=envelope))
    if outside := [one.version.id for one in newest.values() if ids.is_local(project.spell(one.version.id))]:
        notes.append(f"{outside[0]} lies outside the project, so a teammate can restore it only from a saved copy.")
    return pinned


def _is_replaced(entry: Entry, admitted: Admitted | None) -> bool:
    if admitted is None or entry.kind == lockfile.REVOCATION:
        return False
    return entry.kind != lockfile.SUBMISSION or entry.digest == admitted.version.digest
