"""The plan of an adoption, and its outcome, as a person reads them."""

from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.agents.adoption.adopt import Adopted
from skillvisor.agents.adoption.plan import MOVE, Step
from skillvisor.agents.folders import shorten
from skillvisor.cli import output
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure

_THEN = {"": "on demand", "command": "on demand, and a command", "resident": "resident"}


class Planned(NamedTuple):
    plan: list[Step]
    left_out: list[Failure]
    error: SkillvisorError | None


def render_plan(steps: Sequence[Step]) -> str:
    moving, staying = [one for one in steps if one.action == MOVE], [one for one in steps if one.action != MOVE]
    text = "" if steps else "There is nothing to adopt.\n"
    if moving:
        rows = ((shorten(one.path), _THEN[one.native], _source(one)) for one in moving)
        text += f"To move out of the agents' folders, if approved: {len(moving)}\n"
        text += output.table(["Skill", "Then", "Its source"], rows)
        if lost := sum(not one.native for one in moving):
            text += f"{lost} will load by search or as @skills:NAME, and no longer as /NAME; --commands keeps that.\n"
        text += "Every original is kept, and `skillvisor adopt --undo` puts it back.\n\n"
    if staying:
        text += f"To review, and leave in place: {len(staying)}\n"
        text += output.table(["Skill", "It stays because"], ((shorten(one.path), one.reason) for one in staying)) + "\n"
    return text


def render_adopted(adopted: Adopted) -> str:
    if not adopted.skills:
        return "Nothing was adopted.\n"
    moved = sum(one.action == MOVE for one in adopted.skills)
    lines = [f"{shorten(one.path)} is approved and stays: {one.reason}" for one in adopted.skills if one.action != MOVE]
    lines += [
        f"{one.name} counts as local, not as {one.upstream}: {one.reason}" for one in adopted.skills if one.upstream
    ]
    lines.append(
        f"Moved: {moved}. Approved in place: {len(adopted.skills) - moved}. Not approved: {len(adopted.failed)}."
    )
    if moved:
        lines.append(f"The originals are in {shorten(adopted.backup)}.")
        lines.append("After you edit a skill of your own, `skillvisor add -g NAME` shows the diff and approves it.")
    return output.lines(lines)


def _source(step: Step) -> str:
    return f"{step.upstream.id}, if that has the same bytes" if step.upstream else shorten(step.folder)
