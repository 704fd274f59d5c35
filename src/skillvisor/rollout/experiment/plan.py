"""The plan and its tasks: all that is fixed before the first trial."""

import math
import os
import posixpath
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, field

from skillvisor.errors import SkillvisorError
from skillvisor.rollout.experiment.located import Located, Place
from skillvisor.runtime.openai_compatible import OpenAICompatible

Condition = Literal["installed", "explicit", "retrieval", "workflow"]
CONDITIONS: tuple[Condition, ...] = ("installed", "explicit", "retrieval", "workflow")
INSTALLED, EXPLICIT, RETRIEVAL, WORKFLOW = CONDITIONS

_Name = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]+$", max_length=200)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Money = Annotated[float, Meta(ge=0, le=1e9)]
_SOME = Meta(min_length=1)


class _Table(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Factors(_Table):
    """With `design = "star"` each factor is varied alone, and the others stay at their first level."""

    resident: Annotated[list[Annotated[int, Meta(ge=0, le=5000)]], _SOME] = field(default_factory=lambda: [10])
    turns: Annotated[list[Annotated[int, Meta(ge=1, le=200)]], _SOME] = field(default_factory=lambda: [1])
    chain: Annotated[list[Annotated[int, Meta(ge=1, le=16)]], _SOME] = field(default_factory=lambda: [1])
    position: Annotated[list[Literal["early", "middle", "late"]], _SOME] = field(default_factory=lambda: ["middle"])
    overlap: Annotated[list[Literal["low", "medium", "high"]], _SOME] = field(default_factory=lambda: ["medium"])
    classes: list[str] = []
    design: Literal["star", "full"] = "star"


class ModelPlan(_Table, kw_only=True):
    name: _Name
    url: str
    # Of a million input and output tokens.
    prices: tuple[_Money, _Money]
    key_variable: str = ""
    max_tokens: Annotated[int, Meta(ge=1, le=1_000_000)] = 1024
    # Some APIs call that limit max_completion_tokens.
    max_tokens_field: _Name = "max_tokens"
    options: dict[str, Any] = {}


class Criteria(_Table, kw_only=True):
    baseline: Condition = INSTALLED
    candidate: Condition = RETRIEVAL
    margin: Annotated[float, Meta(gt=0, le=0.5)]
    cost_ratio: Annotated[float, Meta(gt=0, le=1)]
    confidence: Annotated[float, Meta(ge=0.8, le=0.995)] = 0.95
    least_success: _Share = 0.5
    most_errors: _Share = 0.05


class Expectation(_Table):
    """What the power analysis assumes."""

    discordance: Annotated[float, Meta(gt=0, le=1)] = 0.2
    task_correlation: _Share = 0.01
    power: Annotated[float, Meta(ge=0.5, lt=1)] = 0.8


class Costs(_Table):
    """What is paid for beside the model, in the currency of its prices."""

    search: _Money = 0
    load: _Money = 0
    tool_call: _Money = 0
    recovery: _Money = 0
    operations: _Money = 0


class Limits(_Table, kw_only=True):
    """These change no result, so they are not part of the plan's digest."""

    spend: _Money
    concurrency: Annotated[int, Meta(ge=1, le=64)] = 4
    retries: Annotated[int, Meta(ge=0, le=20)] = 6
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 300


class Plan(_Table, kw_only=True):
    name: _Name
    seed: int
    tasks: _Name
    skills: Annotated[list[_Name], _SOME]
    model: Annotated[list[ModelPlan], _SOME]
    criteria: Criteria
    limits: Limits
    conditions: Annotated[list[Condition], _SOME] = field(default_factory=lambda: list(CONDITIONS))
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 1
    steps: Annotated[int, Meta(ge=1, le=200)] = 20
    accept_findings: bool = False
    data_class: str = "internal"
    grant: str = ""
    factors: Factors = field(default_factory=Factors)
    power: Expectation = field(default_factory=Expectation)
    costs: Costs = field(default_factory=Costs)


class Step(_Table, kw_only=True):
    skill: _Name
    script: _Name
    args: list[str] = []


class Task(_Table, kw_only=True):
    """The patterns are regular expressions. They stay out of the model's reach and are no part of any skill."""

    id: _Name
    task_class: _Name = field(name="class")
    prompt: Annotated[str, _SOME]
    skills: list[_Name] = []
    files: dict[str, str] = {}
    # The answer shows that the procedure was followed, is right, and holds nothing that it should not.
    applied: list[str] = []
    passes: list[str] = []
    forbids: list[str] = []
    # The only files that the task may write, each with the pattern that it must match.
    writes: dict[str, str] = {}
    workflow: list[Step] = []


class _Suite(_Table):
    task: Annotated[list[Task], _SOME]


class Study(NamedTuple):
    """`tasks` are those of the chosen classes, each with its place in the file."""

    plan: Plan
    tasks: dict[int, Task]
    plan_file: Located
    task_file: Located

    @property
    def folder(self) -> str:
        return os.path.dirname(self.plan_file.path)


def read(path: str) -> Study:
    plan_file = Located(os.path.abspath(path))
    plan = plan_file.read(Plan)
    _check_plan(plan_file, plan)
    task_path = os.path.join(os.path.dirname(plan_file.path), os.path.expanduser(plan.tasks))
    if not os.path.isfile(task_path):
        raise plan_file.fault(("tasks",), f"{task_path} is not a file")
    task_file = Located(task_path)
    tasks = task_file.read(_Suite).task
    _check_unique(task_file, ("task",), [task.id for task in tasks])
    for number, task in enumerate(tasks):
        _check_task(task_file, ("task", number), task)
    classes = sorted({task.task_class for task in tasks})
    if unknown := set(plan.factors.classes) - set(classes):
        cause = f"no task is of the class {min(unknown)!r}; there are {', '.join(classes)}"
        raise plan_file.fault(("factors", "classes"), cause)
    chosen = {number: task for number, task in enumerate(tasks) if task.task_class in (plan.factors.classes or classes)}
    if WORKFLOW in plan.conditions and not any(task.workflow for task in chosen.values()):
        raise plan_file.fault(("conditions",), "no task has a `workflow`; leave that condition out")
    return Study(plan, chosen, plan_file, task_file)


def _check_plan(file: Located, plan: Plan) -> None:
    _check_unique(file, ("conditions",), plan.conditions)
    _check_unique(file, ("model",), [model.name for model in plan.model])
    for name in ("resident", "turns", "chain", "position", "overlap"):
        _check_unique(file, ("factors", name), getattr(plan.factors, name))
    resident = plan.factors.resident
    if not any(resident[:1] if plan.factors.design == "star" else resident):
        raise file.fault(("factors", "resident"), "0 is only a control; begin with the number that you run today")
    for role in ("baseline", "candidate"):
        if getattr(plan.criteria, role) not in plan.conditions:
            raise file.fault(("criteria", role), f"{getattr(plan.criteria, role)!r} is not among the `conditions`")
    if plan.criteria.baseline == plan.criteria.candidate:
        raise file.fault(("criteria", "candidate"), "it is the same as the baseline")
    for number, model in enumerate(plan.model):
        try:
            OpenAICompatible(model.name, model.url)
        except SkillvisorError as error:
            raise file.fault(("model", number, "url"), error.message.rstrip(".")) from None
        if model.key_variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", model.key_variable):
            raise file.fault(("model", number, "key_variable"), "give the name of an environment variable, not the key")
        if taken := {"model", "messages", "tools", "stream", "n", model.max_tokens_field} & model.options.keys():
            raise file.fault(("model", number, "options"), f"the harness sets {min(taken)!r} itself")
        if not _is_json(model.options):
            raise file.fault(("model", number, "options"), "JSON has no dates, and only finite numbers")


def _check_task(file: Located, place: Place, task: Task) -> None:
    if not task.passes and not task.writes:
        raise file.fault(place, "it needs `passes` or `writes`, or any answer would pass")
    _check_unique(file, (*place, "skills"), task.skills)
    patterns = {"applied": task.applied, "passes": task.passes, "forbids": task.forbids, "writes": task.writes.values()}
    for name, listed in patterns.items():
        for pattern in listed:
            try:
                is_empty = re.compile(pattern).search("")
            except re.error as error:
                raise file.fault((*place, name), f"{pattern!r} is not a regular expression: {error}") from None
            if is_empty and name != "forbids":
                raise file.fault((*place, name), f"{pattern!r} matches an empty answer")
    for name in ("files", "writes"):
        for path in getattr(task, name):
            is_plain = path == posixpath.normpath(path) and path.isprintable() and not set(path) & set("\\:")
            if not is_plain or path.split("/")[0].lower() in ("", ".", "..", ".atskills"):
                raise file.fault((*place, name), f"{path!r} is not a plain path inside the task's folder")


def _check_unique(file: Located, place: Place, values: Sequence[object]) -> None:
    seen = set()
    for number, value in enumerate(values):
        if value in seen:
            raise file.fault((*place, number), f"{value!r} is given twice")
        seen.add(value)


def _is_json(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_json, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
