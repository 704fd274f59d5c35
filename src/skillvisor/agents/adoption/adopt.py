"""`adopt`: one review for all, and then each approved skill leaves the agents' folders.

The order is journal, approval, editable folder, links, and last the folder itself. So after a kill every skill is
either still where it was or loads on demand, and running the command again does the rest.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from shlex import quote
from typing import NamedTuple

from skillvisor.agents import folders, native, native_set
from skillvisor.agents.adoption import journal, moving
from skillvisor.agents.adoption.identities import Identified, identify, unchanged
from skillvisor.agents.adoption.journal import Edit, Journal, Move, Taken
from skillvisor.agents.adoption.plan import COMMAND, MOVE, RESIDENT, STAY, Plan, Step, hold_back
from skillvisor.delivery import origins, pins, placement, resolve, team, triggers
from skillvisor.delivery.approve import Admitted, Reviewer, decide
from skillvisor.delivery.intake import Intake, Wanted
from skillvisor.delivery.project import LOCK, at
from skillvisor.delivery.review import Review, examine
from skillvisor.delivery.terms import Consent
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.records import Failure, worst
from skillvisor.registry import catalogue
from skillvisor.skill import ids
from skillvisor.skill.reference import Reference
from skillvisor.sources.session import Sources
from skillvisor.state.files import remove_tree
from skillvisor.state.home import Home
from skillvisor.state.locks import exclusive
from skillvisor.trust.channels import APPROVED, CANDIDATE

REASON = "adopt"
_PROJECT_FILES = (LOCK, ".gitattributes", team.SIGNERS, triggers.FILE)
_Key = tuple[str, str, str]


class AdoptedSkill(NamedTuple):
    """`action` is move or stay. `upstream` is set where that is only what another tool recorded."""

    id: str
    name: str
    digest: str
    urn: str
    channel: str
    risk: str
    path: str
    action: str
    reason: str
    native: str
    upstream: str


class Adopted(NamedTuple):
    """What is in `failed` or `left_out` was not touched."""

    skills: list[AdoptedSkill]
    failed: list[Failure]
    left_out: list[Failure]
    backup: str
    notes: list[str]

    @property
    def error(self) -> SkillvisorError | None:
        return worst(self.failed)


def adopt(workspace: Workspace, plan: Plan, consent: Consent, reviewer: Reviewer, *, offline: bool = False) -> Adopted:
    consent.check()
    home, result = workspace.home, Adopted([], [], list(plan.left_out), "", [])
    with exclusive(home, journal.LOCK), workspace.sources() as sources:
        clear_leftovers(home)
        skills = list(identify(workspace, sources, plan.steps, offline, result.failed))
        run = _Run(workspace, sources, skills, result)
        try:
            reviews = run.examine(reviewer)
            reviewer.show([one for one in reviews if one.version.standing != APPROVED], consent)
            if not consent.yes and (
                hopeful := [one for one in reviews if consent.waive or one.report.verdict != "block"]
            ):
                consent = reviewer.confirm(hopeful, consent)
                if not consent.yes:
                    raise unconfirmed()
            backup = run.carry_out(consent, plan) if reviews else ""
        finally:
            run.name_refusals()
        refreshed = native.refresh(
            workspace_in(workspace, next((one.project for one in plan.steps if one.project), None))
        )
    result.left_out.extend(refreshed.left_out)
    result.notes.extend([*refreshed.notes, *_notes(workspace, plan, result.skills)])
    return result._replace(backup=backup)


def unconfirmed() -> Refusal:
    fix = "Run `skillvisor adopt` in a terminal, or add --yes."
    return Refusal("not_approved", "Nobody confirmed the plan, so nothing was approved or moved.", fix)


def workspace_in(workspace: Workspace, project: str | None) -> Workspace:
    """The same call in `project`, which need not be one yet. "" is for everywhere, and None for here."""
    other = Workspace(workspace.home, workspace.cwd, is_global=project == "", door=workspace.door)
    other.project = at(project) if project else other.project
    return other


def clear_leftovers(home: Home) -> None:
    for earlier in journal.read_all(home):
        for path in (*(move.path for move in earlier.moves), *(one.editable for one in earlier.taken if one.editable)):
            remove_tree(moving.leftover_of(path))


class _Run:
    """A project's skills are pinned in its lock if they move. All others are approved for the whole machine."""

    def __init__(self, workspace: Workspace, sources: Sources, skills: list[Identified], result: Adopted) -> None:
        self._workspace, self._home, self._sources, self._result = workspace, workspace.home, sources, result
        # A skill that stays needs no second name for bytes that are being approved anyway.
        first: dict[str, Identified] = {}
        for one in sorted(skills, key=lambda one: (one.step.action == STAY, one.is_local)):
            first.setdefault(one.step.digest, one)
        self._skills = [(one, first[one.step.digest] if one.step.action == STAY else one) for one in skills]
        self._scopes = {scope: workspace_in(workspace, scope) for scope in sorted({_key(one)[0] for one in skills})}
        self._reviews: dict[_Key, Review] = {}
        self._refusals: list[Failure] = []
        self._admitted: dict[_Key, Admitted] = {}

    def examine(self, reviewer: Reviewer) -> list[Review]:
        distinct = {_key(named): named.fetched for _, named in self._skills}
        for scope, workspace in self._scopes.items():
            intakes = [Intake(fetched) for key, fetched in distinct.items() if key[0] == scope]
            for one in examine(workspace, intakes, self._refusals, lambda done: reviewer.progress(done, len(distinct))):
                self._reviews[scope, one.version.key, one.version.digest] = one
        return list(self._reviews.values())

    def carry_out(self, consent: Consent, plan: Plan) -> str:
        """Gives the folder of the backup."""
        record = self._draft()
        journal.write(self._home, record)
        for scope, workspace in self._scopes.items():
            reviews = [review for key, review in self._reviews.items() if key[0] == scope]
            for admitted in decide(workspace, reviews, consent, Reviewer(), self._refusals):
                self._admitted[scope, admitted.version.key, admitted.version.digest] = admitted
        approved = [(one, named) for one, named in self._skills if _key(named) in self._admitted]
        folder = journal.folder_of(self._home, record.number)
        if not approved:
            remove_tree(folder)
            return ""
        steps = {step.path: step for step in hold_back([one.step for one, _ in approved], plan.needs)}
        ready = [one for one, _ in approved if one.step.action == MOVE and self._prepare(one, steps[one.step.path])]
        self._place([one for one in ready if steps[one.step.path].action == MOVE], ready, record)
        backups = {move.path: os.path.join(folder, move.backup) for move in record.moves}
        moved = {one.step.path for one in ready if self._move(steps[one.step.path], backups)}
        for one, named in approved:
            if one.step.action == STAY or one.step.path in moved:
                self._report(one, steps[one.step.path], self._admitted[_key(named)])
        self._retire_old_places({one.step.real for one in ready})
        return folder

    def _retire_old_places(self, left: set[str]) -> None:
        """An approval of a folder that has gone, such as a plugin's last version, would make the name ambiguous."""
        everywhere = workspace_in(self._workspace, "")
        places = left | {one.id for record in journal.read_all(self._home) for one in record.taken}
        for skill in self._result.skills:
            for old in catalogue.named(self._home, skill.name):
                is_gone = (
                    old.id in places and old.id != skill.id and ids.is_local(old.id) and not os.path.exists(old.id)
                )
                if is_gone and not pins.projects_pinning(everywhere, old.digest, old.id):
                    origins.hand_over(everywhere, old.id, skill.id)

    def name_refusals(self) -> None:
        """Speak of a refused skill by where it is. Its candidate goes, if that names a folder which was never made."""
        errors = {ids.key_of(failure.id): failure.error for failure in self._refusals}
        for one, named in self._skills:
            skill_id, step = named.fetched.id, one.step
            if _key(named) in self._admitted:
                continue
            if error := errors.get(ids.key_of(skill_id)):
                message = f"{step.path} stays where it is. {error.message.removeprefix(f'{skill_id}: ')}"
                before, *after = re.split(r"approve .*@sha256:\w+", error.fix)
                fix = f"adopt {quote(step.name)}".join([before, *after])
                self._result.failed.append(Failure(step.path, type(error)(error.code, message, fix)))
            version = catalogue.get(self._home, skill_id, step.digest)
            if version and version.standing == CANDIDATE and named.is_local and not os.path.exists(skill_id):
                catalogue.move(self._home, version, "remove")

    def _draft(self) -> Journal:
        record = Journal(journal.next_number(self._home), [], [], [], [])
        for one, named in self._skills:
            step, (scope, _, digest) = one.step, _key(named)
            if _key(named) not in self._reviews:
                continue
            was_approved = catalogue.approved(self._home, named.fetched.id) is not None
            taken = Taken(named.fetched.id, digest, scope, was_approved, bool(step.native))
            if one.is_local and step.action == MOVE and not os.path.lexists(step.folder):
                taken.editable, taken.fingerprint = step.folder, moving.fingerprint(step.real)
            record.taken.append(taken)
            for path in step.entries:
                record.moves.append(Move(path, f"{len(record.moves)}-{os.path.basename(path)}"[:100], digest))
        projects = [at(scope) for scope in self._scopes if scope]
        record.edits += [
            Edit(path, journal.content_of(path)) for one in projects for path in map(one.path, _PROJECT_FILES)
        ]
        record.absent += _absent_folders(list(dict.fromkeys(["", *self._scopes])))
        return record

    def _prepare(self, skill: Identified, step: Step) -> bool:
        """Make the editable folder, and say whether the skill may now go."""
        planned = skill.step
        try:
            unchanged(self._workspace, planned)
            if skill.is_local and not os.path.lexists(planned.folder):
                moving.copy(planned.real, planned.folder)
                unchanged(self._workspace, planned, planned.folder)
        except (SkillvisorError, OSError) as error:
            self._fail(step, error)
            return False
        if skill.doubt and planned.upstream:
            origins.record(self._home, skill.fetched.id, planned.upstream)
        return True

    def _place(self, leaving: list[Identified], ready: list[Identified], record: Journal) -> None:
        for agent in {agent for one in leaving for agent in one.step.agents}:
            native.enable(self._home, agent, REASON)
        for one in (one for one in leaving if one.step.native == COMMAND):
            native_set.add_command(self._scopes[_key(one)[0]], self._admitted[_key(one)].version.id)
        try:
            for scope, workspace in self._scopes.items():
                kept = [one.fetched.id for one in leaving if _key(one)[0] == scope and one.step.native == RESIDENT]
                wanted = [Wanted(Reference(skill_id, install=True), [skill_id], is_whole=True) for skill_id in kept]
                admitted = [self._admitted[key] for key in dict.fromkeys(map(_key, ready)) if key[0] == scope]
                self._result.notes.extend(
                    placement.place(workspace, self._sources, wanted, admitted, self._result.failed)
                )
        finally:
            for edit in record.edits:
                edit.after = journal.content_of(edit.path)
            journal.write(self._home, record)

    def _move(self, step: Step, backups: dict[str, str]) -> bool:
        try:
            for path in filter(os.path.lexists, step.entries):
                moving.move(path, backups[path])
        except (SkillvisorError, OSError) as error:
            for path in reversed(step.entries):
                with suppress(SkillvisorError, OSError):
                    moving.move(backups[path], path)
            self._fail(step, error)
            return False
        return True

    def _fail(self, step: Step, error: SkillvisorError | OSError) -> None:
        cause = SkillvisorError.from_os(error) if isinstance(error, OSError) else error
        self._result.failed.append(Failure(step.path, cause.about(f"{step.path} stays where it is")))

    def _report(self, skill: Identified, step: Step, admitted: Admitted) -> None:
        version = admitted.version
        claimed = step.upstream.id if step.upstream and skill.doubt else ""
        facts = (version.id, step.name, version.digest, version.urn, version.standing, version.risk, step.path)
        self._result.skills.append(AdoptedSkill(*facts, step.action, step.reason or skill.doubt, step.native, claimed))
        if step.action == MOVE:
            self._workspace.record("skill.adopted", version.id, version.digest, path=step.path)


def _key(skill: Identified) -> _Key:
    scope = skill.step.project if skill.step.action == MOVE else ""
    return scope, ids.key_of(skill.fetched.id), skill.fetched.bundle.digest


def _absent_folders(projects: list[str]) -> list[str]:
    """Those that a native copy or a lock could bring into being."""
    paths = [at(project).folder for project in projects if project]
    for project in projects:
        for places in (folders.places(agent, project) for agent in folders.AGENTS.values()):
            paths += [folders.locate(path, project) for path in (*places.skills, places.commands)]
    absent = set()
    while paths:
        if not os.path.lexists(path := paths.pop()):
            absent.add(path)
            paths.append(os.path.dirname(path))
    return sorted(absent, reverse=True)


def _notes(workspace: Workspace, plan: Plan, skills: Sequence[AdoptedSkill]) -> list[str]:
    home, moved, notes = workspace.home, {one.path for one in skills if one.action == MOVE}, []
    for name in dict.fromkeys(one.name for one in skills):
        try:
            resolve.by_name(workspace, name)
        except UsageError as ambiguous:
            notes.append(str(ambiguous))
    if unchecked := sum(bool(one.upstream) for one in skills):
        notes.append(
            f"{unchecked} could not be matched with upstream and count as local. `skillvisor update` looks there."
        )
    agents = {agent for step in plan.steps if step.path in moved for agent in step.agents}
    for agent in (
        one for one in folders.AGENTS.values() if one.name in agents and not native.is_set_up(home, one.name)
    ):
        notes.append(
            f"Next: run `skillvisor setup {agent.name}`. Until then {agent.title} cannot find the moved skills."
        )
    return notes
