"""Every scenario, in the order in which they are reported."""

from collections.abc import Sequence

from skillvisor.errors import UsageError
from skillvisor.rollout.drill.scenarios import (
    authority,
    evaluation,
    fleet,
    incidents,
    injection,
    inputs,
    leaks,
    scripts,
    supply,
)
from skillvisor.rollout.drill.stage import Scenario

_MODULES = (injection, authority, leaks, scripts, supply, evaluation, inputs, incidents, fleet)
SCENARIOS = {scenario.name: scenario for module in _MODULES for scenario in module.SCENARIOS}


def select(names: Sequence[str]) -> list[Scenario]:
    """The scenarios with these names or threats; without any, all."""
    wanted = {name.strip().lower() for name in names}
    chosen = [one for one in SCENARIOS.values() if not wanted or wanted & {one.name, one.threat.lower()}]
    if unknown := wanted - {word for one in chosen for word in (one.name, one.threat.lower())}:
        raise UsageError("usage", f"There is no scenario {min(unknown)!r}.", "`skillvisor drill --list` names them.")
    return chosen
