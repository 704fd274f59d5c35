"""How real work has gone since the owners approved."""

from collections.abc import Iterable
from typing import NamedTuple

from skillvisor.delivery.canary import CRITICAL, FAILURES
from skillvisor.rollout.happenings import Happening

KINDS = ("skill.loaded", "task.stopped", "skill.quarantined", *FAILURES)


class Observed(NamedTuple):
    """A task is a session or a workload that loaded a skill. `failing` is the share in each half, oldest first."""

    tasks: int
    failing: tuple[float, float]
    critical: list[str]


def observe(events: Iterable[Happening]) -> Observed:
    """A refusal is the product at work, and only fails its task. Changed bytes or a critical outcome stop the count."""
    failed: dict[str, bool] = {}
    critical = []
    for event in events:
        if event.code in (CRITICAL, "tampered"):
            critical.append(f"{event.kind} ({event.code}) at {event.time}")
        if event.kind == "skill.loaded" and event.task:
            failed.setdefault(event.task, False)
        elif event.task in failed and event.data.get("stop_reason") != "done":
            failed[event.task] = True
    outcomes = list(failed.values())
    first, second = outcomes[: len(outcomes) // 2], outcomes[len(outcomes) // 2 :]
    return Observed(len(outcomes), (sum(first) / (len(first) or 1), sum(second) / (len(second) or 1)), critical)
