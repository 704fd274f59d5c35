"""The id under which each skill is admitted: its upstream's only if upstream has these very bytes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from skillvisor.agents.adoption.plan import MOVE, Step, staying
from skillvisor.agents.native import read_folder
from skillvisor.agents.survey.skills_lock import as_installed
from skillvisor.delivery import intake
from skillvisor.delivery.clearance import clear
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.registry import catalogue
from skillvisor.skill import ids
from skillvisor.skill.bundle import Bundle
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.urn import LOCAL_PUBLISHER
from skillvisor.sources.session import Sources


class Identified(NamedTuple):
    """`doubt` says why a skill that has an upstream does not get its name."""

    step: Step
    fetched: Fetched
    doubt: str = ""

    @property
    def is_local(self) -> bool:
        return ids.is_local(self.fetched.id)


def identify(
    workspace: Workspace, sources: Sources, steps: Sequence[Step], offline: bool, failed: list[Failure]
) -> Iterator[Identified]:
    # A cloned project's lock must not make us contact a host of its choosing.
    askable = [
        step.upstream
        for step in steps
        if step.upstream and not offline and (not step.project or step.upstream.id.startswith("gh:"))
    ]
    asked = list(dict.fromkeys(askable))
    answers = dict(zip(asked, sources.fetch_each(asked), strict=True))
    for step in steps:
        try:
            bundle = unchanged(workspace, step)
        except SkillvisorError as error:
            failed.append(Failure(step.path, error.about(step.path)))
            continue
        answer = answers.get(step.upstream) if step.upstream else None
        if isinstance(answer, Fetched) and bundle.hashes in (answer.bundle.hashes, as_installed(answer.bundle)):
            yield Identified(step, answer)
        elif step.action == MOVE and (known := _known_upstream(workspace, step)):
            yield Identified(step, known)
        else:
            yield _as_local(step, bundle, _doubt(answer) if step.upstream else "")


def _as_local(step: Step, bundle: Bundle, doubt: str) -> Identified:
    if doubt and step.project and step.is_tracked:
        step = staying(step, f"teammates could not restore it, since {doubt}")
    skill_id = step.folder.replace(os.sep, "/")
    return Identified(step, Fetched(skill_id, LOCAL_PUBLISHER, os.path.basename(step.path), bundle), doubt)


def unchanged(workspace: Workspace, step: Step, folder: str = "") -> Bundle:
    bundle = read_folder(folder or step.real, workspace.limits)
    if bundle.digest != step.digest:
        raise SkillvisorError("changed", "It changed while it was being adopted.", "Run `skillvisor adopt` again.")
    return bundle


def _known_upstream(workspace: Workspace, step: Step) -> Fetched | None:
    """These bytes as they were fetched and approved before, if they are not somebody's working copy."""
    for version in catalogue.with_digest(workspace.home, step.digest) if step.real in step.entries else ():
        with suppress(SkillvisorError):
            if not ids.is_local(version.id) and clear(workspace, version.id).version.digest == step.digest:
                return intake.from_store(workspace, version).fetched
    return None


def _doubt(answer: Fetched | Failure | None) -> str:
    if answer is None:
        return "upstream was not asked"
    return "it differs from upstream" if isinstance(answer, Fetched) else f"upstream failed ({answer.error.code})"
