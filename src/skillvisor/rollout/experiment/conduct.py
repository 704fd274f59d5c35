"""Running an experiment: check all that can be checked, register the plan, run what is left, and sign the outcome."""

import hashlib
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from threading import Event
from typing import NamedTuple

import msgspec

from skillvisor.delivery.load import verify_skill
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure
from skillvisor.rollout import evidence
from skillvisor.rollout.experiment import analysis, design, inference, rating, report, trial
from skillvisor.rollout.experiment.analysis import ModelAnalysis
from skillvisor.rollout.experiment.design import Trial
from skillvisor.rollout.experiment.endpoint import Endpoint, Halted, Purse
from skillvisor.rollout.experiment.lab import Lab
from skillvisor.rollout.experiment.located import Place
from skillvisor.rollout.experiment.plan import WORKFLOW, Study, read
from skillvisor.rollout.experiment.records import Answered, Journal
from skillvisor.rollout.gates import EXPERIMENT, REGISTERED
from skillvisor.runtime import settings
from skillvisor.runtime.loop import may_send
from skillvisor.state import keyring
from skillvisor.state.files import write_atomically
from skillvisor.state.locks import exclusive

_CONCLUDED = "experiment.concluded"
# A wrong key or a dead endpoint should not fail every trial before anybody hears of it.
_MOST_ERRORS_IN_A_ROW = 10


class Options(NamedTuple):
    """`only_check` stops before the plan is registered. `ratings` are filled-in sheets."""

    results: str = ""
    only_check: bool = False
    ratings: Sequence[str] = ()


class Outcome(NamedTuple):
    """`finished` includes the trials that ended in an error. The next run tries those again."""

    name: str
    plan: str
    folder: str
    trials: int
    finished: int
    errors: int
    spent: float
    power: inference.Power
    models: list[ModelAnalysis]
    ratings: list[rating.Rated]
    left_out: list[Failure]
    notes: list[str]
    error: SkillvisorError | None = None


def conduct(workspace: Workspace, path: str, options: Options, progress: Callable[[int, int], None]) -> Outcome:
    study = read(path)
    trials = design.trials(study)
    _check_models(workspace, study, needs_keys=not options.only_check)
    root = os.path.abspath(options.results or os.path.splitext(study.plan_file.path)[0] + ".results")
    with exclusive(workspace.home, os.path.realpath(root), 0), closing(Lab(workspace, study, root)) as lab:
        _check_skills(study, lab)
        digest, power = _digest(workspace, study, lab), _power(study, trials)
        folder = os.path.join(root, digest[7:19])
        outcome = Outcome(study.plan.name, digest, folder, len(trials), 0, 0, 0.0, power, [], [], lab.left_out, [])
        if power.power < power.wanted:
            more = f"It takes {power.pairs_needed:,} pairs" if power.pairs_needed else "It takes more tasks"
            outcome.notes.append(f"The power is {power.power:.0%}, so an equal candidate may well not pass. {more}.")
        if options.only_check:
            return outcome
        os.makedirs(folder, exist_ok=True)
        if not _count(workspace, REGISTERED, digest):
            criteria = msgspec.to_builtins(study.plan.criteria)
            workspace.record(REGISTERED, study.plan.name, digest, criteria=criteria, trials=len(trials))
        return _Run(workspace, study, lab, outcome).to_its_end(trials, options, progress)


class _Run:
    def __init__(self, workspace: Workspace, study: Study, lab: Lab, outcome: Outcome) -> None:
        self._workspace, self._plan, self._lab, self._outcome = workspace, study.plan, lab, outcome
        self._journal = Journal(self._path("trajectories.jsonl"))
        self._purse = Purse(Journal(self._path("spending.jsonl")), study.plan.limits.spend)
        self._halt = Event()
        self._nearest: dict[str, list[str]] = {}
        self._before = self._results()

    def to_its_end(self, trials: list[Trial], options: Options, progress: Callable[[int, int], None]) -> Outcome:
        before = self._before
        waiting = [one for one in trials if one.id not in before or before[one.id].error]
        error = self._perform(waiting, lambda done: progress(len(trials) - len(waiting) + done, len(trials)))
        after = self._results()
        results = [after[one.id] for one in trials if one.id in after]
        secret = keyring.identity(self._lab.home).signer.sign(b"ratings")
        failures = Counter(one.error_message for one in results if one.error)
        outcome = self._outcome._replace(
            finished=len(results),
            errors=failures.total(),
            spent=round(self._purse.spent, 9),
            models=analysis.analyse(self._plan, results),
            ratings=rating.summarise(results, secret, options.ratings),
            error=error,
        )
        outcome.notes.extend(f"{count:,} trials ended in an error: {why}" for why, count in failures.most_common(3))
        write_atomically(self._path("report.html"), report.as_html(outcome, self._plan).encode())
        sheet = rating.sheet(results, secret).encode("utf-8-sig")
        if not error:
            # Somebody may have filled it in where it lies.
            write_atomically(self._path("ratings.csv"), sheet, replace=False)
            # Analysing old trials again must not make their evidence young again.
            if any(not after[one.id].error for one in waiting) or not _count(self._workspace, _CONCLUDED, outcome.plan):
                self._sign(outcome)
        return outcome

    def _perform(self, waiting: list[Trial], progress: Callable[[int], None]) -> SkillvisorError | None:
        plan, streaks, error = self._plan, Counter[str](), None
        endpoints = {model.name: Endpoint(model, plan.limits, self._purse, self._halt) for model in plan.model}
        pool = ThreadPoolExecutor(plan.limits.concurrency)
        try:
            futures = [pool.submit(self._one, one, endpoints[one.block.model]) for one in waiting]
            for done, future in enumerate(as_completed(futures), start=1):
                if (ended := future.result()) is None:
                    continue
                asked, complaint = ended
                streaks[asked] = streaks[asked] + 1 if complaint else 0
                if streaks[asked] >= _MOST_ERRORS_IN_A_ROW and not error:
                    message = f"{_MOST_ERRORS_IN_A_ROW} trials in a row ended in an error: {complaint}"
                    error = SkillvisorError("model_failed", message, "Put that right, and run it again to go on.")
                    self._halt.set()
                progress(done)
        finally:
            self._halt.set()
            pool.shutdown(cancel_futures=True)
            for endpoint in endpoints.values():
                endpoint.model.close()
        if self._purse.is_empty:
            message = f"Another request could pass the cap of {plan.limits.spend:g}; {self._purse.spent:.4g} is spent."
            return SkillvisorError(
                "budget_exceeded", message, "Raise `spend` under [limits], and run it again to go on."
            )
        return error

    def _one(self, one: Trial, endpoint: Endpoint) -> tuple[str, str] | None:
        """Gives what answered and its error, if the trial's ending says anything new about that."""
        if self._halt.is_set():
            return None
        request = one.block.request
        if request not in self._nearest:
            self._nearest[request] = self._lab.nearest_first(request)
        offered = design.catalogue(one.block, self._nearest[request], self._plan.seed)
        try:
            kept = trial.run(self._lab, self._plan, one, offered, endpoint)
        except Halted:
            self._halt.set()
            return None
        self._journal.append(kept)
        # On a later run only the trials that failed are left, such as those that are too long for the model.
        if kept.error and kept.id in self._before and any(other.input_tokens for other in self._before.values()):
            return None
        return WORKFLOW if one.condition == WORKFLOW else kept.model, kept.error and kept.error_message

    def _results(self) -> dict[str, Answered]:
        return {one.id: one for one in self._journal.read(Answered)}

    def _sign(self, outcome: Outcome) -> None:
        with open(self._journal.path, "rb") as file:
            trajectories = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        checks = [{"model": one.model, **check._asdict()} for one in outcome.models for check in one.checks]
        facts = {name: getattr(outcome, name) for name in ("name", "plan", "trials", "errors", "spent", "power")}
        facts["runs"] = _count(self._workspace, _CONCLUDED, outcome.plan) + 1
        with self._workspace.home.db.transaction():
            self._workspace.record(_CONCLUDED, outcome.name, outcome.plan)
            evidence.record(self._workspace, EXPERIMENT, facts | {"trajectories": trajectories, "checks": checks})

    def _path(self, name: str) -> str:
        return os.path.join(self._outcome.folder, name)


def _check_models(workspace: Workspace, study: Study, *, needs_keys: bool) -> None:
    plan, fault = study.plan, study.plan_file.fault
    with study.plan_file.blaming(("data_class",)):
        data_class = settings.data_class(workspace.config, plan.data_class)
    with study.plan_file.blaming(("grant",)):
        settings.grant(workspace.config, plan.grant or trial.GRANT)
    for number, model in enumerate(plan.model):
        if not may_send(data_class, model.url):
            message = fault(("model", number, "url"), f"{plan.data_class} data may not be sent there").message
            raise Refusal("denied", message, "Use a model that the data class allows.")
        if needs_keys and model.key_variable and not os.environ.get(model.key_variable, "").strip():
            raise fault(("model", number, "key_variable"), "that environment variable is not set")


def _check_skills(study: Study, lab: Lab) -> None:
    if (most := max(study.plan.factors.resident)) > len(lab.pool):
        cause = f"{most} skills cannot be resident, because `skills` gives only {len(lab.pool)} that can"
        raise study.plan_file.fault(("factors", "resident"), cause)
    wanted: dict[str, Place] = {}
    for number, task in study.tasks.items():
        steps = task.workflow if WORKFLOW in study.plan.conditions else []
        wanted |= {step.skill: ("task", number, "workflow") for step in steps if step.skill not in wanted}
        wanted |= {name: ("task", number, "skills") for name in task.skills if name not in wanted}
    with tempfile.TemporaryDirectory() as folder:
        workspace = lab.project(folder, [name for name in wanted if name in lab.skills], {})
        for name, place in wanted.items():
            if name not in (lab.pool if place[2] == "skills" else lab.skills):
                why = next((f": {one.error.message}" for one in lab.left_out if name in one.id), "").rstrip(".")
                raise study.task_file.fault(place, f"{name!r} is not among the plan's usable skills{why}")
            verify_skill(workspace, name)


def _digest(workspace: Workspace, study: Study, lab: Lab) -> str:
    """Of all that can change a result. Trials under another digest belong to another experiment."""
    plan = msgspec.to_builtins(study.plan) | {"limits": None}
    skills = {name: skill.digest for name, skill in lab.skills.items()}
    tasks = msgspec.to_builtins(list(study.tasks.values()))
    return evidence.digest_of([plan, tasks, skills, evidence.product(), evidence.policy_digest(workspace)])


def _power(study: Study, trials: list[Trial]) -> inference.Power:
    criteria, model = study.plan.criteria, study.plan.model[0].name
    compared = [one.block for one in trials if one.condition in (criteria.baseline, criteria.candidate)]
    counts = Counter((one.id, one.parts[0].id) for one in compared if one.model == model and one.cell.resident)
    tasks = [task for (_, task), count in counts.items() if count == 2]
    return inference.power(len(set(tasks)), len(tasks), criteria, study.plan.power)


def _count(workspace: Workspace, kind: str, digest: str) -> int:
    count: int = workspace.home.db.value("SELECT COUNT(*) FROM events WHERE digest = ? AND type = ?", digest, kind)
    return count
