"""The home in which trials run. It has its own store, key and log, and the user's configuration and policy.

So an experiment approves nothing for real use, and its loads are not mistaken for those of real work.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

import tomlkit

from skillvisor.delivery import resolve, search
from skillvisor.delivery.add import Selection, add
from skillvisor.delivery.approve import Reviewer
from skillvisor.delivery.listing import Summary
from skillvisor.delivery.resident import HEADER, resident
from skillvisor.delivery.terms import Consent
from skillvisor.delivery.triggers import Triggers
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.registry import stops
from skillvisor.rollout.evidence import digest_of
from skillvisor.rollout.experiment.plan import Study
from skillvisor.skill import ids
from skillvisor.state.config import Config
from skillvisor.state.database import SQLite
from skillvisor.state.files import write_atomically, write_tree
from skillvisor.state.home import Home
from skillvisor.trust.channels import check_not_stopped

DOOR = "experiment"
_NO_BUDGET = f"[resident]\nbudget_tokens = {10**9}\n"


class LabSkill(NamedTuple):
    """`row` is its line in the resident block; empty for a skill that cannot be resident."""

    id: str
    digest: str
    row: str


class _Home(Home):
    """With `ruled_by`, that home's configuration and policy are in force. Its sets name other skills than these."""

    def __init__(self, path: str, user: Home, *, ruled_by: Home | None = None) -> None:
        super().__init__(
            path, system_folder=user.system_folder, connect=lambda: SQLite(os.path.join(path, "skillvisor.db"))
        )
        self._ruled_by = ruled_by

    def config(self, project_folder: str | None = None) -> Config:
        if self._ruled_by is None:
            return super().config(project_folder)
        config = self._ruled_by.config(project_folder)
        kept = {name: table for name, table in config.user.tables.items() if name not in ("sets", "log")}
        config.user = config.user._replace(tables=kept)
        return config


class Lab:
    def __init__(self, user: Workspace, study: Study, folder: str) -> None:
        path = os.path.join(folder, "lab", digest_of([study.folder, study.plan.skills])[7:15])
        self._user, self._policy, self._study = user.home, user.policy, study
        self._stock = _Home(path, user.home)
        self.home = _Home(path, user.home, ruled_by=user.home)
        self.left_out: list[Failure] = []
        self.skills = self._fill()
        self.pool = sorted(name for name, skill in self.skills.items() if skill.row)

    def close(self) -> None:
        self._stock.close()
        self.home.close()

    def resident_block(self, names: Sequence[str]) -> str:
        return "\n".join([HEADER, *(self.skills[name].row for name in names)]) if names else ""

    def nearest_first(self, request: str) -> list[str]:
        """The pool, in the order in which the router ranks it for a request."""
        found = search.search(self._stocking(), request, search.MAX_RESULTS, for_model=True)
        ranks = {result.name: rank for rank, result in enumerate(found.results)}
        return sorted(self.pool, key=lambda name: ranks.get(name, len(ranks)))

    def project(self, folder: str, offered: Sequence[str], files: dict[str, str]) -> Workspace:
        """A task's folder, in which only the offered skills can be found or loaded."""
        members = [ids.as_reference(self.skills[name].id) for name in offered]
        config = {"policy": {"preset": self._policy.preset}, "sets": {"use": ["trial"], "named": {"trial": members}}}
        ours = {f"policy.d/{number}.cedar": file.text for number, file in enumerate(self._policy.restricting)}
        ours["config.toml"] = tomlkit.dumps(config)
        every = files | {f".atskills/{name}": text for name, text in ours.items()}
        write_tree(folder, {path: text.encode() for path, text in every.items()}, ())
        return Workspace(self.home, folder, door=DOOR)

    def _stocking(self) -> Workspace:
        return Workspace(self._stock, self._study.folder, is_global=True, door=DOOR)

    def _fill(self) -> dict[str, LabSkill]:
        home, plan = self._stock, self._study.plan
        write_atomically(os.path.join(home.folder(), ".gitignore"), b"*\n")
        write_atomically(os.path.join(home.path, "config.toml"), _NO_BUDGET.encode())
        consent = Consent.of(True, {"accept_findings": plan.accept_findings})
        added: list[Summary] = []
        for number, ref in enumerate(plan.skills):
            result = add(self._stocking(), [ref], Selection(all=True), consent, Reviewer())
            if result.error and not result.skills:
                raise self._study.plan_file.fault(("skills", number), result.error.message.rstrip("."))
            added += result.skills
            self.left_out += result.failed
        workspace = self._stocking()
        usable = [skill for skill in added if self._is_usable(workspace, skill)]
        rows = resident_rows(workspace, [skill.id for skill in usable])
        return {skill.name: LabSkill(skill.id, skill.digest, rows.get(skill.id, "")) for skill in usable}

    def _is_usable(self, workspace: Workspace, skill: Summary) -> bool:
        """A model asks for a skill by its name. What the user has stopped stays stopped here."""
        try:
            check_not_stopped(stops.find(self._user, skill.id, skill.digest))
            return resolve.by_name(workspace, skill.name) == skill.id
        except SkillvisorError as error:
            self.left_out.append(Failure(skill.id, error.about(skill.id)))
            return False


def resident_rows(workspace: Workspace, skill_ids: Sequence[str]) -> dict[str, str]:
    """Install these skills in a scratch home, and give each one's line of the resident block."""
    lines = "".join(f"@{ids.as_reference(skill_id)}\n" for skill_id in skill_ids)
    write_atomically(Triggers(workspace, None).path, lines.encode())
    block = resident(workspace)
    return {skill.id: row for skill, row in zip(block.skills, block.prompt.split("\n")[1:], strict=True)}
