"""The Python API. Like every door, it translates and never decides."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar

from skillvisor.delivery.load import Loaded, Unloaded, load, unload
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.agents.survey.inventory import Inventory
    from skillvisor.assurance.api import Artifacts
    from skillvisor.delivery.add import Added
    from skillvisor.delivery.diff import Diff
    from skillvisor.delivery.impact import Impact
    from skillvisor.delivery.listing import Explanation, Listed
    from skillvisor.delivery.removal import Removed
    from skillvisor.delivery.resident import Resident
    from skillvisor.delivery.search import Found
    from skillvisor.delivery.stopping import Stopped
    from skillvisor.delivery.update import Updates
    from skillvisor.delivery.verify import Verification
    from skillvisor.runtime.confinement import Ran
    from skillvisor.runtime.contract import OutputContract
    from skillvisor.runtime.handoff import Received
    from skillvisor.runtime.models import Model
    from skillvisor.runtime.workloads import Task

Ref = str | os.PathLike[str]
Result = TypeVar("Result", "Added", Loaded)


class Skillvisor:
    """One home, as seen from one folder. It may be shared between threads.

    A call about several skills raises `SkillvisorError` if none succeeded; otherwise its result lists the rest under
    `failed`. `consent` stands for the approver's options: `accept_findings`, `waive`, `reason`, `allow`, `deny`
    and `expires`.
    """

    def __init__(self, home: Ref | Home | None = None, cwd: Ref | None = None) -> None:
        self.home = home if isinstance(home, Home) else Home(home)
        self._cwd = os.path.abspath(cwd) if cwd else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.home.close()

    @property
    def artifacts(self) -> "Artifacts":
        """Review, assurance and publication of what agents write."""
        from skillvisor.assurance.api import Artifacts

        return Artifacts(self._call)

    def load(self, *refs: Ref | Sequence[Ref], untrusted: bool = False, session: str = "") -> Loaded:
        """The verified procedures, or the menu of a collection's approved skills."""
        with self._call() as workspace:
            return _unless_all_failed(load(workspace, _texts(refs), untrusted=untrusted, session=session))

    def search(self, text: str, limit: int = 10, candidates: bool = False) -> "Found":
        """The skills that fit a task, best first. `confident` is false when none clearly does."""
        from skillvisor.delivery.search import search

        with self._call() as workspace:
            return search(workspace, text, limit, candidates)

    def execute_with_skill(
        self, task: "str | Task | Received", skill: Ref | Sequence[Ref], model: "Model", **options: Any
    ) -> "OutputContract":
        """Have a model do a task under policy. `options` are those of `runtime.loop.execute_with_skill`."""
        from skillvisor.runtime.loop import execute_with_skill

        with self._call() as workspace:
            return execute_with_skill(workspace, task, _texts([skill]), model, **options)

    def workspace(self) -> Workspace:
        """For the functions of `skillvisor.runtime`, such as handoffs, approvals and the token verifier."""
        return Workspace(self.home, self._cwd)

    def run_script(self, ref: Ref, script: str, args: Sequence[str] = (), session: str = "") -> "Ran":
        """Run one of a skill's admitted scripts in the sandbox."""
        from skillvisor.runtime import scripts

        with self._call() as workspace:
            return scripts.run_script(workspace, _text(ref), script, args, scripts.Options(session=session))

    def unload(self, ref: Ref, session: str = "") -> Unloaded:
        with self._call() as workspace:
            return unload(workspace, _text(ref), session)

    def add(
        self,
        *refs: Ref | Sequence[Ref],
        yes: bool = False,
        all: bool = False,
        rev: str = "",
        save: bool = False,
        install: bool = False,
        is_global: bool = False,
        **consent: Any,
    ) -> "Added":
        """Fetch, analyse, approve and pin. Nobody can be asked, so nothing new is approved without `yes`."""
        from skillvisor.delivery.add import Selection, add
        from skillvisor.delivery.approve import Reviewer
        from skillvisor.delivery.terms import Consent

        selection = Selection(all, rev, save, install)
        with self._call(is_global) as workspace:
            return _unless_all_failed(add(workspace, _texts(refs), selection, Consent.of(yes, consent), Reviewer()))

    def submit(self, *refs: Ref | Sequence[Ref], all: bool = False, rev: str = "", is_global: bool = False) -> "Added":
        from skillvisor.delivery.add import Selection, submit
        from skillvisor.delivery.approve import Reviewer

        with self._call(is_global) as workspace:
            return _unless_all_failed(submit(workspace, _texts(refs), Selection(all, rev), Reviewer()))

    def approve(
        self, *refs: Ref | Sequence[Ref], yes: bool = False, all: bool = False, is_global: bool = False, **consent: Any
    ) -> "Added":
        from skillvisor.delivery.add import Selection, approve
        from skillvisor.delivery.approve import Reviewer
        from skillvisor.delivery.terms import Consent

        with self._call(is_global) as workspace:
            approved = approve(workspace, _texts(refs), Selection(all), Consent.of(yes, consent), Reviewer())
        return _unless_all_failed(approved)

    def rollback(self, ref: Ref, yes: bool = False, **consent: Any) -> "Added":
        from skillvisor.delivery.add import rollback
        from skillvisor.delivery.terms import Consent

        with self._call() as workspace:
            return _unless_all_failed(rollback(workspace, _text(ref), Consent.of(yes, consent)))

    def restore(self, yes: bool = False) -> "Added":
        from skillvisor.delivery.restore import restore

        with self._call() as workspace:
            return _unless_all_failed(restore(workspace, accept_older=yes))

    def update(self, *refs: Ref | Sequence[Ref]) -> "Updates":
        """Each skill's status is current, changed or unknown; why it is unknown is under `failed`."""
        from skillvisor.delivery.update import update

        with self._call() as workspace:
            return update(workspace, _texts(refs))[0]

    def diff(self, ref: Ref) -> "Diff":
        from skillvisor.delivery.diff import diff

        with self._call() as workspace:
            return diff(workspace, _text(ref))

    def verify(self, repair: bool = False) -> "Verification":
        """Raises on the first fault, so that there is no flag to overlook."""
        from skillvisor.delivery.verify import verify

        with self._call() as workspace:
            found = verify(workspace, repair=repair)
        if found.error:
            raise found.error
        return found

    def quarantine(self, ref: Ref, reason: str = "") -> "Stopped":
        from skillvisor.delivery.stopping import quarantine

        with self._call() as workspace:
            return quarantine(workspace, _text(ref), reason)

    def report_outcome(self, ref: Ref, session: str, outcome: str) -> None:
        """Tell a canary what a check outside the skill found of one task: valid, invalid or critical."""
        from skillvisor.rollout.canary import report

        with self._call() as workspace:
            report(workspace, _text(ref), session, outcome)

    def release(self, ref: Ref) -> "Stopped":
        from skillvisor.delivery.stopping import release

        with self._call() as workspace:
            return release(workspace, _text(ref))

    def revoke(self, ref: Ref, reason: str) -> "Stopped":
        from skillvisor.delivery.stopping import revoke

        with self._call() as workspace:
            return revoke(workspace, _text(ref), reason)

    def remove(self, ref: Ref, is_global: bool = False) -> "Removed":
        from skillvisor.delivery.removal import remove

        with self._call(is_global) as workspace:
            return remove(workspace, _text(ref))

    def impact(self, ref: Ref) -> "Impact":
        from skillvisor.delivery.impact import impact

        with self._call() as workspace:
            return impact(workspace, _text(ref))

    def why(self, ref: Ref) -> "Explanation":
        from skillvisor.delivery.listing import why

        with self._call() as workspace:
            return why(workspace, _text(ref))

    def prompt(self) -> "Resident":
        from skillvisor.delivery.resident import resident

        with self._call() as workspace:
            return resident(workspace)

    def inventory(self, *folders: Ref) -> "Inventory":
        """The skills in the agents' own folders, or in these. It changes nothing."""
        from skillvisor.agents.survey.inventory import inventory

        with self._call() as workspace:
            return inventory(workspace, [os.path.join(workspace.cwd, folder) for folder in folders])

    def list(self, collection: str = "", channel: str = "") -> "Listed":
        from skillvisor.delivery.listing import list_skills

        with self._call() as workspace:
            return list_skills(workspace, collection, channel)

    @contextmanager
    def _call(self, is_global: bool = False) -> Iterator[Workspace]:
        try:
            yield (workspace := Workspace(self.home, self._cwd, is_global=is_global))
            if workspace.has_changed:
                from skillvisor.agents.native import refresh

                refresh(Workspace(self.home, self._cwd))
        except OSError as error:
            raise SkillvisorError.from_os(error) from error


def _text(ref: Ref) -> str:
    """A path object is a path, even where its text would be a name."""
    return ref if isinstance(ref, str) else os.path.join(".", ref)


def _texts(refs: Sequence[Ref | Sequence[Ref]]) -> list[str]:
    return [_text(ref) for given in refs for ref in ([given] if isinstance(given, str | os.PathLike) else given)]


def _unless_all_failed(result: Result) -> Result:
    if result.error and not (result.skills or (isinstance(result, Loaded) and result.menu)):
        raise result.error
    return result
