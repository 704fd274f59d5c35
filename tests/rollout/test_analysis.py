import msgspec
import pytest

from skillvisor.rollout.experiment import inference
from skillvisor.rollout.experiment.analysis import analyse, compare
from skillvisor.rollout.experiment.plan import Costs, Expectation
from skillvisor.rollout.experiment.records import Result
from skillvisor.rollout.proportions import difference, share
from tests.rollout.simulation import BASELINE, PLAN, in_pairs, simulate


def unmet(results, plan=PLAN):
    return [check.criterion for check in analyse(plan, results)[0].checks if not check.is_met]


def result(task, condition="installed", **facts):
    facts = {"resident": 10, "block": f"{task}"} | facts
    return Result(id=f"{task}", task=f"{task}", condition=condition, model="m", task_class="a", **facts)


def test_intervals_cover_a_known_effect_at_their_nominal_rate():
    effect, runs = -0.05, 200
    found = [compare(PLAN, in_pairs(simulate(seed, effect, tasks=20, repeats=12))) for seed in range(runs)]
    ratio = 0.5 * BASELINE / (BASELINE + effect)
    assert 0.92 <= sum(gain.low <= effect <= gain.high for gain, _ in found) / runs <= 0.985
    assert 0.92 <= sum(cost.low <= ratio <= cost.high for _, cost in found) / runs <= 0.985


@pytest.mark.parametrize(
    ("effect", "cost", "expected"),
    [(0.0, 0.5, []), (-0.15, 0.5, ["points worse"]), (0.0, 1.2, ["costs less"]), (0.08, 1.5, ["costs less"])],
)
def test_the_criteria_are_judged_rightly(effect, cost, expected):
    found = unmet(simulate(1, effect, cost, tasks=50, repeats=30))
    assert len(found) == len(expected) and all(part in text for part, text in zip(expected, found, strict=True))


def test_a_few_pairs_that_never_differ_show_nothing():
    costs = {"installed": 2, "retrieval": 1}
    same = [result(task, name, passed=True, model_cost=cost) for task in range(10) for name, cost in costs.items()]
    assert ["points worse" in text for text in unmet(same)] == [True]


def test_two_conditions_that_always_fail_do_not_pass():
    failing = [msgspec.structs.replace(one, passed=False) for one in simulate(1, 0)]
    assert len(unmet(failing)) == 2


def test_the_control_without_skills_does_not_flatter_the_candidate():
    worse = simulate(1, -0.2)
    control = [
        msgspec.structs.replace(one, resident=0, block=f"0-{one.block}", passed=one.condition == "retrieval")
        for one in worse
    ]
    assert unmet(worse + control) == unmet(worse) != []


def test_metrics_costs_and_break_even_are_those_worked_out_by_hand():
    plan = msgspec.structs.replace(PLAN, costs=Costs(search=0.001, load=0.002, recovery=1, operations=0.5))
    trials = [
        {"needed": ["a"], "loaded": ["a"], "passed": True, "seconds": 1},
        {"needed": ["a", "b"], "loaded": ["a", "c", "d"], "seconds": 3},
    ]
    results = [
        result(task, name, block=f"{task}-{n}", model_cost=1, searches=1, resident_tokens=7400, **facts)
        for task in range(3)
        for name in ("installed", "retrieval")
        for n, facts in enumerate(trials)
    ]
    (found,) = analyse(plan, results)
    summary = found.conditions["retrieval"]
    expected = {"trigger_precision": 2 / 4, "trigger_recall": 2 / 3, "trigger_f1": 4 / 7, "correct_loading": 0.5}
    expected["cost_per_valid_success"] = 2 + 0.002 + 4 * 0.002 + 1 + 1
    assert {name: summary.metrics[name].value for name in expected} == pytest.approx(expected)
    assert summary.latency["p50"] == 2
    assert found.break_even[0].loads_per_turn == pytest.approx(7000e-6 / (1200e-6 + 0.003))


def test_a_fall_past_a_hundred_slots_is_found():
    results = [
        result(task, resident=size, needed=["a"], loaded=["a"] * (size < 200 or task % 2))
        for task in range(30)
        for size in (10, 100, 200)
    ]
    slots = analyse(PLAN, results)[0].slots
    assert slots[100].low < 0 < slots[100].high and slots[200].high < 0


def test_power_grows_with_pairs_and_names_how_many_it_takes():
    expected = Expectation()
    needed = inference.power(25, 50, PLAN.criteria, expected).pairs_needed
    powers = [inference.power(25, pairs, PLAN.criteria, expected).power for pairs in (needed - 1, needed)]
    assert powers[0] < expected.power <= powers[1]
    assert inference.power(25, 50, PLAN.criteria, Expectation(task_correlation=0.5)).pairs_needed is None


def test_the_closed_forms_agree_with_scipy():
    wilson = inference.stats.binomtest(56, 70).proportion_ci(method="wilson")
    assert share(56, 70)[1:] == pytest.approx(tuple(wilson))
    assert difference(share(70, 70), share(0, 70)).high == pytest.approx(1)
    assert difference(share(0, 0), share(1, 2)) is None


def test_a_share_that_never_varied_is_not_certain():
    (found,) = analyse(PLAN, [result(task, passed=True) for task in range(5)])
    assert found.conditions["installed"].metrics["task_pass"] == pytest.approx((1, 0.025 ** (1 / 5), 1))
