"""Trials with a known effect. Tasks differ in how hard they are, and in how much the candidate helps."""

from random import Random

import msgspec

from skillvisor.rollout.experiment.plan import Plan
from skillvisor.rollout.experiment.records import Result

PLAN = msgspec.convert(
    {
        "name": "simulated",
        "seed": 1,
        "tasks": "none",
        "skills": ["none"],
        "conditions": ["installed", "retrieval"],
        "model": [{"name": "m", "url": "none", "prices": [1, 1]}],
        "criteria": {"margin": 0.1, "cost_ratio": 1},
        "limits": {"spend": 0},
    },
    Plan,
)
BASELINE = 0.7


def simulate(seed, effect, cost=0.5, tasks=25, repeats=16):
    """The candidate succeeds `effect` more often than the baseline, and a trial of it costs `cost` times as much."""
    random, results = Random(seed), []
    for task in range(tasks):
        ease, help_ = random.uniform(BASELINE - 0.15, BASELINE + 0.15), effect + random.uniform(-0.05, 0.05)
        for repeat in range(repeats):
            luck = random.random()
            for condition, chance, price in (("installed", ease, 1), ("retrieval", ease + help_, cost)):
                passed = (luck if random.random() < 0.7 else random.random()) < chance
                names = {"id": f"{task}-{repeat}-{condition}", "block": f"{task}-{repeat}", "task": str(task)}
                facts = {"passed": passed, "model_cost": price * random.uniform(0.5, 1.5)}
                results.append(Result(**names, **facts, condition=condition, model="m", task_class="a", resident=10))
    return results


def in_pairs(results):
    return list(zip(results[1::2], results[::2], strict=True))
