"""The `[rollout]` section of the configuration. It lies here because the prompt hook reads it too."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.state.config import Config


class RolloutSettings(NamedTuple):
    shadow: bool = False
    evidence_term: str = "90d"
    shadow_choices: int = 50
    shadow_precision: float = 0.7
    shadow_recall: float = 0.5
    canary_tasks: int = 50
    canary_margin: float = 0.1
    observed_tasks: int = 200
    observed_failures: float = 0.05
    # The public key of each owner, by role.
    owners: Mapping[str, Any] = MappingProxyType({})


def read(config: Config) -> RolloutSettings:
    settings = config.section("rollout", RolloutSettings)
    for name, default in RolloutSettings._field_defaults.items():
        value = getattr(settings, name)
        if type(default) is float and not 0 <= value <= 1:
            raise broken(f"{name!r} is a share, from 0 to 1")
        if type(default) is int and value < 1:
            raise broken(f"{name!r} must be at least 1")
    return settings


def broken(cause: str) -> SkillvisorError:
    return SkillvisorError("bad_config", f"config.toml: under [rollout], {cause}.", "Correct it; see docs/rollout.md.")
