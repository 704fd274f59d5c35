"""Skills for AI agents, on demand, only as bytes that somebody approved, signed and can revoke."""

from typing import TYPE_CHECKING

from skillvisor.errors import Refusal, SkillvisorError, UsageError

if TYPE_CHECKING:
    from skillvisor.api import Skillvisor
    from skillvisor.skill.reference import Reference, parse_reference

__all__ = ["Reference", "Refusal", "Skillvisor", "SkillvisorError", "UsageError", "parse_reference"]

# Every command imports this package, and a hook needs none of these.
_ON_FIRST_USE = {"Skillvisor": "api", "Reference": "skill.reference", "parse_reference": "skill.reference"}


def __getattr__(name: str) -> object:
    if name not in _ON_FIRST_USE:
        raise AttributeError(name)
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)
