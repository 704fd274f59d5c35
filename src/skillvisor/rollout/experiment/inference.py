"""The statistics: bootstrap intervals over tasks, and the power of the test of non-inferiority.

Trials of one task resemble each other, so it is tasks that are resampled, each with all of its trials. A comparison
takes both conditions from the same resampled tasks, which keeps the pairs together.
"""

import warnings
from collections.abc import Callable, Sequence
from math import ceil, isfinite, sqrt
from typing import Any, NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.rollout.experiment.plan import Criteria, Expectation
from skillvisor.rollout.proportions import Estimate

try:
    import numpy as np
    from scipy import stats
except ImportError as missing:
    raise SkillvisorError(
        "missing_extra", "An experiment is analysed with SciPy.", "Run `pip install 'skillvisor[rollout]'`."
    ) from missing

_RESAMPLES = 2000
# With fewer, a bootstrap has too little to draw from for its interval to decide anything.
LEAST_TASKS = 8


class Power(NamedTuple):
    """For one model. `pairs_needed` is None where no number of repeats is enough and it takes more tasks."""

    tasks: int
    pairs: int
    power: float
    wanted: float
    pairs_needed: int | None


def interval(
    statistic: Callable[..., Any], by_task: Sequence[Sequence[float]], confidence: float, seed: int
) -> Estimate | None:
    """`statistic` is a function of the sums of the columns of `by_task`. None if it cannot be bounded."""
    count = len(by_task)
    if count < 2:
        return None
    columns = tuple(np.array(by_task, dtype=float).T)

    def of_sums(*samples: Any, axis: int) -> Any:
        return statistic(*(sample.sum(axis=axis) for sample in samples))

    # A percentile interval is too narrow for few tasks, by as much as a normal one is beside Student's.
    tail = stats.norm.cdf(sqrt(count / (count - 1)) * stats.t.ppf((1 - confidence) / 2, count - 1))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        value = of_sums(*columns, axis=0)
        options: dict[str, Any] = {"paired": True, "method": "percentile", "rng": np.random.default_rng(abs(seed))}
        drawn = stats.bootstrap(columns, of_sums, n_resamples=_RESAMPLES, **options).bootstrap_distribution
        low, high = np.nanquantile(drawn, [tail, 1 - tail], method="inverted_cdf")
    return Estimate(float(value), float(low), float(high)) if all(map(isfinite, (value, low, high))) else None


def allow_for_unseen(found: Estimate, count: int, confidence: float, least: float) -> Estimate:
    """A bootstrap of trials that never differ has no width, though a rare outcome may just not have shown yet."""
    unseen = float(stats.binomtest(0, count).proportion_ci(confidence).high)
    low, high = min(found.low, found.value - unseen), max(found.high, found.value + unseen)
    return Estimate(found.value, max(least, low), min(1.0, high))


def power(tasks: int, pairs: int, criteria: Criteria, expected: Expectation) -> Power:
    """The chance of showing non-inferiority if both conditions are in truth equally good."""
    if tasks < LEAST_TASKS:
        return Power(tasks, pairs, 0.0, expected.power, None)
    critical = stats.t.ppf((1 + criteria.confidence) / 2, tasks - 1)
    between = expected.discordance * expected.task_correlation / tasks
    within = expected.discordance * (1 - expected.task_correlation)
    chance = stats.t.cdf(criteria.margin / sqrt(between + within / pairs) - critical, tasks - 1)
    room = (criteria.margin / (critical + stats.t.ppf(expected.power, tasks - 1))) ** 2 - between
    return Power(tasks, pairs, float(chance), expected.power, ceil(within / room) if room > 0 else None)


def percentiles(values: Sequence[float]) -> dict[str, float]:
    return {f"p{rank}": float(np.percentile(values, rank)) for rank in (50, 95, 99)} if values else {}
