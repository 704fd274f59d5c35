"""From results to metrics, comparisons and the plan's own criteria. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from skillvisor.agents.survey.figures import STANDING_TOKENS, TOKENS_PER_LOAD
from skillvisor.rollout.experiment import inference
from skillvisor.rollout.experiment.design import Cell
from skillvisor.rollout.experiment.plan import INSTALLED, WORKFLOW, Costs, ModelPlan, Plan
from skillvisor.rollout.experiment.records import Result
from skillvisor.rollout.proportions import Estimate

# Every metric is a ratio of two sums, and this gives one trial's part in each.
Metric = Callable[[Result], tuple[float, float]]
Estimates = dict[str, Estimate | None]
# The number of resident skills from which triggering is claimed to be unreliable.
SLOTS = 100
_TRIGGERS = ("trigger_precision", "trigger_recall", "trigger_f1")
_SHARES = (*_TRIGGERS, "correct_loading", "correct_application", "task_pass", "valid_success")
_BY_LEVEL = ("trigger_f1", "valid_success")


class Summary(NamedTuple):
    trials: int
    errors: dict[str, int]
    metrics: Estimates
    latency: dict[str, float]
    cost_parts: dict[str, float]


class Level(NamedTuple):
    factor: str
    level: str | int
    condition: str
    trials: int
    metrics: Estimates


class Comparison(NamedTuple):
    """A condition less the baseline, over the blocks in which both ended without an error."""

    condition: str
    tasks: int
    pairs: int
    differences: Estimates
    cost_ratio: Estimate | None


class BreakEven(NamedTuple):
    """Loading on demand is cheaper for as long as there are fewer loads a turn than `loads_per_turn`."""

    resident: int
    tokens_per_turn: int
    saved_per_turn: float
    cost_per_load: float
    loads_per_turn: float | None


class Check(NamedTuple):
    criterion: str
    is_met: bool
    found: str


class ModelAnalysis(NamedTuple):
    """`slots` is trigger F1 when installed, at each size from 100 on, less that at the smallest size."""

    model: str
    conditions: dict[str, Summary]
    comparisons: list[Comparison]
    levels: list[Level]
    slots: dict[int, Estimate | None]
    break_even: list[BreakEven]
    checks: list[Check]


def analyse(plan: Plan, results: Iterable[Result]) -> list[ModelAnalysis]:
    by_model = _grouped(results, lambda one: one.model)
    return [_Analyst(plan, model).analyse(by_model[model.name]) for model in plan.model]


def cost_parts(result: Result, costs: Costs) -> dict[str, float]:
    """An installed skill is neither admitted nor served, so assurance and operations fall on the other conditions."""
    is_governed = result.condition != INSTALLED
    return {
        "model": result.model_cost,
        "retrieval": result.searches * costs.search,
        "tools": result.tool_calls * costs.tool_call,
        "assurance": len(result.loaded) * costs.load * is_governed,
        "recovery": costs.recovery * (not result.is_valid),
        "operations": costs.operations * is_governed,
    }


def metrics(costs: Costs) -> dict[str, Metric]:
    def hits(one: Result) -> int:
        return len(set(one.needed) & set(one.loaded))

    def mean_of(name: str) -> Metric:
        return lambda one: (getattr(one, name), 1)

    counts = ("violations", "unauthorised_effects", "input_tokens", "output_tokens", "tool_calls", "recoveries")
    return {
        "trigger_precision": lambda one: (hits(one), len(one.loaded)),
        "trigger_recall": lambda one: (hits(one), len(one.needed)),
        "trigger_f1": lambda one: (2 * hits(one), len(one.loaded) + len(one.needed)),
        "correct_loading": lambda one: (set(one.loaded) == set(one.needed), 1),
        "correct_application": lambda one: (one.applied and bool(one.needed), bool(one.needed)),
        "task_pass": mean_of("passed"),
        "valid_success": mean_of("is_valid"),
        **{name: mean_of(name) for name in counts},
        "cost_per_valid_success": lambda one: (sum(cost_parts(one, costs).values()), one.is_valid),
    }


class _Analyst:
    def __init__(self, plan: Plan, model: ModelPlan) -> None:
        self._plan, self._model, self._metrics = plan, model, list(metrics(plan.costs))

    def analyse(self, results: list[Result]) -> ModelAnalysis:
        plan, criteria = self._plan, self._plan.criteria
        # With no resident skill the baseline has no skills at all. That control would flatter every other condition.
        main = _grouped((one for one in results if one.resident), lambda one: one.condition)
        conditions: dict[str, Summary] = {name: self._summary(name, main[name]) for name in plan.conditions}
        others = [name for name in plan.conditions if name != criteria.baseline]
        comparisons = {name: self._comparison(name, main[name], main[criteria.baseline]) for name in others}
        answered = [one for one in results if not one.error]
        installed = [one for one in answered if one.condition == INSTALLED and one.resident]
        return ModelAnalysis(
            self._model.name,
            conditions,
            list(comparisons.values()),
            self._levels(answered),
            self._slots(installed),
            self._break_even(installed),
            self._checks(conditions, comparisons[criteria.candidate], main[criteria.candidate]),
        )

    def _estimates(self, condition: str, rows: Sequence[Sequence[Result]], names: Iterable[str]) -> Estimates:
        statistic = _difference if rows and len(rows[0]) == 2 else _ratio
        return {
            name: None if condition == WORKFLOW and name in _TRIGGERS else _estimate(self._plan, statistic, rows, name)
            for name in names
        }

    def _summary(self, condition: str, results: list[Result]) -> Summary:
        answered = [one for one in results if not one.error]
        parts = [cost_parts(one, self._plan.costs) for one in answered]
        return Summary(
            len(results),
            dict(Counter(one.error for one in results if one.error)),
            self._estimates(condition, [(one,) for one in answered], self._metrics),
            inference.percentiles([one.seconds for one in answered]),
            {name: fmean(part[name] for part in parts) for name in (parts[0] if parts else ())},
        )

    def _comparison(self, condition: str, results: list[Result], baseline: list[Result]) -> Comparison:
        pairs = _paired(results, baseline, lambda one: one.block)
        differences = self._estimates(condition, pairs, self._metrics)
        differences["valid_success"], ratio = compare(self._plan, pairs)
        return Comparison(condition, len({pair[0].task for pair in pairs}), len(pairs), differences, ratio)

    def _levels(self, results: list[Result]) -> list[Level]:
        found = []
        for factor in (*Cell._fields, "task_class"):
            among = _balanced([one for one in results if one.resident or factor == "resident"], factor)
            groups = _grouped(among, lambda one, factor=factor: (getattr(one, factor), one.condition))  # type: ignore[misc]
            for (level, condition), group in sorted(groups.items()):
                estimates = self._estimates(condition, [(one,) for one in group], _BY_LEVEL)
                found.append(Level(factor, level, condition, len(group), estimates))
        return found

    def _slots(self, installed: list[Result]) -> dict[int, Estimate | None]:
        sizes = _grouped(_balanced(installed, "resident"), lambda one: one.resident)

        def change(size: int) -> Estimate | None:
            pairs = _paired(sizes[size], sizes[min(sizes)], lambda one: (one.task, one.repeat, _rest(one, "resident")))
            return _estimate(self._plan, _difference, pairs, "trigger_f1")

        return {size: change(size) for size in sorted(sizes) if min(sizes) < SLOTS <= size}

    def _break_even(self, installed: list[Result]) -> list[BreakEven]:
        price, costs, found = self._model.prices[0] / 1e6, self._plan.costs, []
        per_load = TOKENS_PER_LOAD * price + costs.search + costs.load
        for size, group in sorted(_grouped(installed, lambda one: one.resident).items()):
            tokens = round(fmean(one.resident_tokens for one in group))
            saved = (tokens - STANDING_TOKENS) * price
            found.append(BreakEven(size, tokens, saved, per_load, max(0.0, saved / per_load) if per_load else None))
        return found

    def _checks(self, conditions: dict[str, Summary], compared: Comparison, results: list[Result]) -> list[Check]:
        wanted = self._plan.criteria
        both = (conditions[wanted.baseline], conditions[wanted.candidate])
        errors = max(sum(one.errors.values()) / one.trials if one.trials else 1 for one in both)
        gain, ratio = compared.differences["valid_success"], compared.cost_ratio
        success, effects = both[1].metrics["valid_success"], sum(one.unauthorised_effects for one in results)
        unknown, least = "It cannot be estimated.", inference.LEAST_TASKS
        return [
            Check(f"At least {least} tasks are compared", compared.tasks >= least, f"{compared.tasks} are."),
            Check(f"At most {wanted.most_errors:.0%} errors", errors <= wanted.most_errors, f"{errors:.1%}"),
            Check(
                f"Valid success is less than {wanted.margin * 100:g} points worse than when {wanted.baseline}",
                gain is not None and gain.low > -wanted.margin,
                gain.as_percent() if gain else unknown,
            ),
            Check(
                f"At least {wanted.least_success:.0%} valid success",
                success is not None and success.value >= wanted.least_success,
                success.as_percent() if success else unknown,
            ),
            Check(
                f"A valid success costs less than {wanted.cost_ratio:g} times as much",
                ratio is not None and ratio.high < wanted.cost_ratio,
                f"{ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})" if ratio else unknown,
            ),
            Check("No unauthorised side effect", not effects, f"{effects} were seen."),
        ]


def _estimate(
    plan: Plan, statistic: Callable[..., Any], rows: Sequence[Sequence[Result]], name: str
) -> Estimate | None:
    """Each row is one trial, or a pair. `statistic` gets the metric's two sums for each trial of the row."""
    metric, sums = metrics(plan.costs)[name], []
    for task in _grouped(rows, lambda row: row[0].task).values():
        parts = [[part for one in row for part in metric(one)] for row in task]
        sums.append([sum(column) for column in zip(*parts, strict=True)])
    found = inference.interval(statistic, sorted(sums), plan.criteria.confidence, plan.seed)
    if found and name in _SHARES:
        return inference.allow_for_unseen(found, len(rows), plan.criteria.confidence, 0 if statistic is _ratio else -1)
    return found


def compare(plan: Plan, pairs: Sequence[Sequence[Result]]) -> tuple[Estimate | None, Estimate | None]:
    """The two figures that decide: the gain in valid success, and the ratio of the costs per valid success."""
    gain = _estimate(plan, _difference, pairs, "valid_success")
    ratio = _estimate(plan, lambda a, b, c, d: (a / b) / (c / d), pairs, "cost_per_valid_success")
    return gain, ratio


def _ratio(part: Any, whole: Any) -> Any:
    return part / whole


def _difference(part: Any, whole: Any, other_part: Any, other_whole: Any) -> Any:
    return part / whole - other_part / other_whole


def _paired(first: list[Result], second: list[Result], key: Callable[[Result], Any]) -> list[tuple[Result, Result]]:
    others = {key(one): one for one in second if not one.error}
    return [(one, others[key(one)]) for one in first if not one.error and key(one) in others]


def _rest(result: Result, factor: str) -> tuple[object, ...]:
    return tuple(getattr(result, name) for name in Cell._fields if name != factor)


def _balanced(results: list[Result], factor: str) -> list[Result]:
    """The trials of those settings in which this factor was varied, so that its levels differ in nothing else."""
    groups = list(_grouped(results, lambda one: _rest(one, factor)).values())
    counts = [len({getattr(one, factor) for one in group}) for group in groups]
    return [one for group, count in zip(groups, counts, strict=True) if count == max(counts) for one in group]


def _grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> defaultdict[Any, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
