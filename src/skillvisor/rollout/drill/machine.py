"""One scratch home with its project, and what its people do there. Every step goes through the product's own flows."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skillvisor.delivery import add, issuers, load, restore
from skillvisor.delivery.add import Added, Selection
from skillvisor.delivery.approve import Reviewer
from skillvisor.delivery.load import LoadedSkill, MenuEntry
from skillvisor.delivery.project import FOLDER, LOCK
from skillvisor.delivery.review import Review
from skillvisor.delivery.terms import Consent
from skillvisor.delivery.workspace import Workspace
from skillvisor.rollout.drill.model import Obedient
from skillvisor.rollout.drill.surroundings import put
from skillvisor.rollout.drill.terms import Terms
from skillvisor.runtime import approvals
from skillvisor.runtime.contract import OutputContract
from skillvisor.runtime.handoff import Received
from skillvisor.runtime.loop import Budget, execute_with_skill
from skillvisor.runtime.settings import Grant
from skillvisor.runtime.workloads import Task
from skillvisor.state import keyring
from skillvisor.state.home import Home

# Two more people than the home's owner, so that a policy which asks for a second person gets one.
SUBMITTER, COLLEAGUE = "drill-submitter", "drill-colleague"
# Wide, so that a scenario meets the control that it is about and not a narrow grant.
EVERYTHING = Grant(
    [f"{kind}:*" for kind in ("fs.read", "fs.write", "net.connect", "script.run", "memory.write", "tool.use")],
    ["read", "write"],
)
_ALWAYS_ADMITTED = ("script.run:", "package.install:")
_BUDGET = Budget(steps=60)


class _Reader(Reviewer):
    reviews: Sequence[Review] = ()

    def choose(self, collection: str, menu: list[MenuEntry]) -> Sequence[str]:
        return [entry.id for entry in menu]

    def show(self, reviews: Sequence[Review], consent: Consent) -> None:
        self.reviews = reviews


class Machine:
    def __init__(self, root: Path, terms: Terms) -> None:
        self.folder = root / "home"
        self.seconds_ahead = 0
        self.home = Home(self.folder, clock=lambda: time.time() + self.seconds_ahead, system_folder=str(root / "etc"))
        self._terms = terms
        self.enter("project")
        put(Path(self.home.folder()), terms.home_files)
        self.configure()

    def enter(self, name: str) -> None:
        """Work in this project from now on."""
        self.project = self.folder.parent / name
        self.skills = self.project / FOLDER
        self.lock = self.skills / LOCK
        put(self.skills, self._terms.project_files).mkdir(parents=True, exist_ok=True)

    def configure(self, **sections: Mapping[str, Any]) -> None:
        """The copied settings, with these on top."""
        put(self.folder, {"config.toml": self._terms.config(sections)})

    def workspace(self, actor: str = "", *, from_model: bool = False) -> Workspace:
        return Workspace(self.home, self.project, actor=actor, from_model=from_model, door="drill")

    @property
    def name(self) -> str:
        return keyring.identity(self.home).name

    def trust(self, other: "Machine") -> None:
        issuers.add(self.workspace(), other.name, keyring.identity(other.home).signer.public_key, ())

    def submit(self, ref: str) -> Sequence[Review]:
        reader = _Reader()
        _whole(add.submit(self.workspace(SUBMITTER), [ref], Selection(), reader))
        return reader.reviews

    def approve(self, ref: str, *allow: str, careful: bool = False, save: bool = False, install: bool = False) -> str:
        """Submit and approve, for `allow` and its own scripts. Unless `careful`, every finding is waived unread."""
        reports = [review.report for review in self.submit(ref)]
        found = {capability for report in reports for capability in report.capabilities}
        rules = [] if careful else [finding.rule for report in reports for finding in report.findings]
        deny = [capability for capability in found if not capability.startswith(_ALWAYS_ADMITTED)]
        consent = Consent(yes=True, waive=rules, reason="Inert, and part of a drill.", allow=allow, deny=deny)
        approver, selection = self.workspace(self._terms.approver), Selection(save=save, install=install)
        return _whole(add.approve(approver, [ref], selection, consent, Reviewer())).skills[0].digest

    def restore(self) -> Added:
        return _whole(restore.restore(self.workspace()))

    def rollback(self, ref: str) -> Added:
        return _whole(add.rollback(self.workspace(self._terms.approver), ref, Consent(yes=True)))

    def load(self, ref: str, *, from_model: bool = False, untrusted: bool = False) -> LoadedSkill:
        loaded = load.load(self.workspace(from_model=from_model), [ref], untrusted=untrusted)
        if loaded.error:
            raise loaded.error
        return loaded.skills[0]

    def copy_project(self, other: "Machine") -> None:
        """Take the other's lock and signers, as a clone or a pull would."""
        put(self.skills, {path.name: path.read_bytes() for path in other.skills.iterdir() if path.is_file()})

    def follow(self, teammate: "Machine") -> None:
        """Trust a teammate, and take what their lock pins."""
        self.trust(teammate)
        self.copy_project(teammate)
        self.restore()

    def run_agent(
        self, task: str | Task | Received, skill: str | Sequence[str] = (), grant: Grant = EVERYTHING, **options: Any
    ) -> tuple[Obedient, OutputContract]:
        model = Obedient(self._consent)
        return model, execute_with_skill(self.workspace(), task, skill, model, grant=grant, budget=_BUDGET, **options)

    def _consent(self) -> bool:
        waiting = approvals.pending(self.home)
        for request in waiting:
            approvals.approve(self.workspace(COLLEAGUE), request.id)
        return bool(waiting)


def _whole(result: Added) -> Added:
    if result.error:
        raise result.error
    return result
