"""The resident block: the skills that an agent is told about on every turn, within a token budget."""

from collections.abc import Iterator
from typing import NamedTuple

from skillvisor.audit.log import append
from skillvisor.delivery import copies, menu, pins, resolve
from skillvisor.delivery.clearance import Cleared, check_bytes, clear
from skillvisor.delivery.triggers import Cover, Triggers
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.skills import about_directory_line
from skillvisor.records import Failure
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.collection import check_size
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.text import estimate_tokens, one_line

HEADER = "Auto-triggered Skills (.atskills/.autotrigger):"


class ResidentSettings(NamedTuple):
    budget_tokens: int = 4000


class ResidentSkill(NamedTuple):
    id: str
    name: str
    description: str
    digest: str
    path: str
    line: str


class Resident(NamedTuple):
    prompt: str
    tokens: int
    budget: int
    skills: list[ResidentSkill]
    left_out: list[Failure]


def resident(workspace: Workspace) -> Resident:
    """Each row has passed every check of a load. Nothing is shortened: what does not fit is left out and named."""
    budget = workspace.config.section("resident", ResidentSettings).budget_tokens
    skills: list[ResidentSkill] = []
    left_out: list[Failure] = []
    text = HEADER
    for cleared, cover in enrolled(workspace, left_out):
        version = cleared.version
        try:
            check_can_be_resident(version)
            path = f"{check_bytes(workspace, cleared).path}/{SKILL_FILE}"
            longer = f"{text}\n" + one_line(f"- {version.name}: {version.description} ({path})")
            if estimate_tokens(longer) > budget:
                fix = "It still loads on demand. Uninstall another, or raise `budget_tokens` under [resident]."
                raise SkillvisorError("over_budget", f"It does not fit in the budget of {budget:,} tokens.", fix)
        except SkillvisorError as error:
            left_out.append(Failure(version.id, error.about(version.id, workspace.reference_to(version.id))))
            continue
        text = longer
        skill_id = version.overrides or version.id
        skills.append(ResidentSkill(skill_id, version.name, version.description, version.digest, path, cover.line))
    append(workspace.home, *(workspace.event("skill.resident", skill.id, skill.digest) for skill in skills))
    text = text if skills else ""
    return Resident(text, estimate_tokens(text), budget, skills, left_out)


def enrolled(workspace: Workspace, left_out: list[Failure]) -> Iterator[tuple[Cleared, Cover]]:
    """The skills that the project's lines turn on and that may load, then the home's; each once."""
    seen = set()
    for project in dict.fromkeys([workspace.project, None]):
        triggers = Triggers(workspace, project)
        left_out += [Failure(line, error.about(f"{triggers.path}: {line}")) for line, error in triggers.bad_lines]
        for skill_id, digest, cover in _turned_on(workspace, triggers, left_out):
            if (key := ids.key_of(skill_id)) in seen:
                continue
            try:
                cleared = clear(workspace, skill_id, digest)
                if cover.is_directory:
                    _check_enrolled(workspace, triggers, cleared.version, cover.line)
            except SkillvisorError as error:
                left_out.append(Failure(skill_id, error.about(skill_id, workspace.reference_to(skill_id))))
            else:
                seen.add(key)
                yield cleared, cover


def check_can_be_resident(version: Version) -> None:
    if not version.described:
        fix = "Give its frontmatter both, then add it again."
        raise SkillvisorError("invalid_skill", "A resident skill needs a name and a description.", fix)
    if version.manual_only:
        message = "It is marked disable-model-invocation, so it is not offered to a model."
        raise SkillvisorError("manual_only", message, "Load it by name when you want it.")


def _check_enrolled(workspace: Workspace, triggers: Triggers, version: Version, line: str) -> None:
    workspace.policy.require(about_directory_line(workspace.actor, line))
    pin = pins.find(workspace, version.id) if triggers.project else None
    if pin is None or pin.held:
        message = f"The line {line!r} covers it, but a directory line does not enrol a skill that came later."
        raise Refusal("not_enrolled", message, "Make it resident with `skillvisor install REF`.")


def _turned_on(workspace: Workspace, triggers: Triggers, left_out: list[Failure]) -> Iterator[tuple[str, str, Cover]]:
    """In the protocol's order: pattern matches, then @ lines that the project answers, then remote ones."""
    project = triggers.project
    if project and triggers.patterns:
        paths = copies.below(project, "", workspace.limits)
        covers = {path: cover for path in paths if (cover := triggers.cover_path(path))}
        yield from ((copies.id_at(project, path), "", cover) for path, cover in covers.items())
        left_out += [_idle(line, "matches no skill") for line in triggers.idle_patterns(paths)]
    lines = sorted(triggers.references.items(), key=lambda item: not triggers.is_held_here(item[1].id))
    for line, reference in lines:
        try:
            is_named = reference.is_bare or reference.is_identity
            skill_id = resolve.identify(workspace, line[1:]).id if is_named else reference.id
            below = [] if resolve.chosen(workspace, skill_id) else menu.members(workspace, skill_id)
            check_size(skill_id, below, workspace.limits, "install its skills one by one")
        except SkillvisorError as error:
            left_out.append(Failure(line, error.about(line)))
            continue
        if not below:
            yield skill_id, reference.digest, Cover(line, is_directory=False)
        elif triggers.is_directory(reference):
            yield from ((member, "", triggers.cover(member) or Cover(line, is_directory=True)) for member in below)
        else:
            left_out.append(_idle(line, "names a collection but does not end in /"))


def _idle(line: str, cause: str) -> Failure:
    return Failure(line, SkillvisorError("bad_line", f"The line {line!r} {cause}.", "Correct or remove it."))
