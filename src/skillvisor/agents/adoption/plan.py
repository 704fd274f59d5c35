"""What `adopt` would do with each skill. Making the plan writes nothing and asks no upstream."""

import os
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from skillvisor.agents import native
from skillvisor.agents.adoption import moving
from skillvisor.agents.adoption.ties import Needs, Ties, needs_of
from skillvisor.agents.native_set import command_name
from skillvisor.agents.survey.entries import has_state
from skillvisor.agents.survey.scene import OFF, Opened, Scene, open_skill
from skillvisor.agents.survey.sightings import PROJECT, SYSTEM, Found
from skillvisor.delivery.project import at
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.records import Failure
from skillvisor.registry import placed
from skillvisor.skill import ids
from skillvisor.skill.reference import Reference

MOVE, STAY = "move", "stay"
RESIDENT, COMMAND = "resident", "command"


class Wishes(NamedTuple):
    """`names` limits the adoption to those skills, and `keep` are to stay resident."""

    names: Sequence[str] = ()
    keep: Sequence[str] = ()
    commands: bool = False
    tracked: bool = False
    plugins: bool = False
    offline: bool = False


class Step(NamedTuple):
    """A skill that stays is approved where it is. One that moves is edited in `folder` from then on, unless its
    bytes prove to be those of `upstream`."""

    name: str
    path: str
    digest: str
    action: str
    reason: str
    folder: str
    # What is taken out of the agents' folders.
    entries: list[str]
    upstream: Reference | None
    project: str
    agents: list[str]
    # resident, command, or empty for on demand only.
    native: str
    real: str
    is_tracked: bool


class Plan(NamedTuple):
    steps: list[Step]
    left_out: list[Failure]
    # By each skill's path.
    needs: dict[str, Needs]


def make_plan(workspace: Workspace, wishes: Wishes) -> Plan:
    scene = Scene(workspace)
    ties = Ties(workspace, scene, tracked=wishes.tracked, plugins=wishes.plugins)
    plan, known = Plan([], scene.failed, {}), set[str]()
    for found in scene.found:
        path, names = found.first.path, {os.path.basename(found.first.path).lower()}
        try:
            skill = open_skill(found, workspace.limits)
            names.add(skill.frontmatter.name.lower())
            if not found.real.isprintable():
                raise SkillvisorError("bad_reference", "Its path is not printable text.", "Rename the folder.")
            plan.needs[path] = needs_of(skill)
            if _is_wanted(names, wishes) and (step := _step(workspace, scene, ties, found, skill, wishes)):
                plan.steps.append(step)
        except SkillvisorError as error:
            plan.left_out.extend([Failure(path, error.about(path))] if _is_wanted(names, wishes) else [])
        known |= names
    if unknown := [name for name in (*wishes.names, *wishes.keep) if name.lower() not in known]:
        message = f"No agent's folder has a skill called {unknown[0]!r}."
        raise UsageError("not_found", message, "`skillvisor inventory` lists them.")
    steps = _with_folders(workspace, hold_back(plan.steps, plan.needs))
    return plan._replace(steps=sorted(steps, key=lambda step: (step.action, step.name.lower())))


def hold_back(steps: list[Step], needs: dict[str, Needs]) -> list[Step]:
    """A skill stays if another names its path, or if one that stays reads it as a neighbour."""
    by_path = {step.path: step for step in steps}
    moving_by_name: dict[str, list[Step]] = {}
    for step in (one for one in steps if one.action == MOVE):
        for name in {os.path.basename(path) for path in step.entries}:
            moving_by_name.setdefault(name, []).append(step)
    pending = [(path, one.by_path) for path, one in needs.items()]
    pending += [
        (path, one.beside) for path, one in needs.items() if path not in by_path or by_path[path].action == STAY
    ]
    while pending:
        path, names = pending.pop()
        for step in (one for name in sorted(names) for one in moving_by_name.pop(name, ())):
            by_path[step.path] = staying(step, f"{os.path.basename(path)} reads its files where they are")
            pending.append((step.path, needs[step.path].beside))
    return list(by_path.values())


def staying(step: Step, reason: str) -> Step:
    return step._replace(action=STAY, reason=reason, folder=step.real, entries=[], upstream=None, native="")


def _is_wanted(names: set[str], wishes: Wishes) -> bool:
    return not wishes.names or any(name.lower() in names for name in wishes.names)


def _step(workspace: Workspace, scene: Scene, ties: Ties, found: Found, skill: Opened, wishes: Wishes) -> Step | None:
    """None for a skill that needs nothing."""
    path, name, is_known = found.first.path, skill.frontmatter.name, has_state(workspace)
    standing = native.check_folder(workspace, path, skill.bundle) if is_known else native.Standing(native.UNAPPROVED)
    if is_known and placed.at(workspace.home, found.real):
        if standing.error:
            raise standing.error
        return None
    if found.scope == SYSTEM:
        return None
    if OFF in scene.modes(found, skill).values() and found.first.root.plugin:
        return None
    if set(scene.modes(found, skill).values()) == {OFF}:
        raise SkillvisorError("disabled", "It is switched off in your agent.", "Switch it on to adopt it.")
    names = {name.lower(), os.path.basename(path).lower()}
    is_command = wishes.commands or skill.frontmatter.manual_only or bool(scene.uses(found, name))
    step = Step(
        name=name,
        path=path,
        digest=skill.bundle.digest,
        action=MOVE,
        reason="",
        folder="",
        entries=found.entries,
        # A folder that is only linked to is somebody's working copy, and stays the source.
        upstream=scene.upstream(found) if found.real in found.entries else None,
        project=found.project if found.scope == PROJECT else "",
        agents=scene.readers(found),
        native=RESIDENT if names & {one.lower() for one in wishes.keep} else COMMAND if is_command else "",
        real=found.real,
        is_tracked=False,
    )
    if not (reason := ties.reason_to_stay(found, skill)):
        return step._replace(is_tracked=any(map(scene.repositories.is_tracked, step.entries)))
    return None if standing.status == native.APPROVED else staying(step, reason)


def _with_folders(workspace: Workspace, steps: list[Step]) -> list[Step]:
    """Give each skill that moves a folder of its own. Exact copies share one."""
    chosen: dict[str, str] = {}
    by_digest: dict[tuple[str, str], str] = {}
    library = os.path.join(os.path.realpath(workspace.home.path), "skills")

    def folder_for(step: Step) -> str:
        if step.real not in step.entries:
            return step.real
        parent = at(step.project).folder if step.project and not step.upstream else library
        name = command_name(os.path.basename(step.path), step.name).lower()
        # Such a name would be taken for an archive, or for the place of saved copies.
        name += "-skill" * (name.endswith(ids.ARCHIVE_SUFFIXES) or name in ("gh", "hub"))
        candidates = (f"{parent}/{name}" + f"-{number}" * (number > 1) for number in count(1))
        folder = by_digest.get((parent, step.digest)) or next(one for one in candidates if is_free(one, step))
        by_digest[parent, step.digest] = folder
        chosen.setdefault(folder, step.real)
        return folder

    def is_free(folder: str, step: Step) -> bool:
        holder = chosen.get(folder) or (folder if os.path.lexists(folder) else None)
        return holder is None or moving.is_same(holder, step.real)

    return [step._replace(folder=folder_for(step)) if step.action == MOVE else step for step in steps]
