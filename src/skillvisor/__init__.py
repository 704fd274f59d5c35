"""Skills for AI agents, on demand, only as bytes that somebody approved, signed and can revoke."""

from typing import TYPE_CHECKING

from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.skill.reference import Reference, parse_reference

if TYPE_CHECKING:
    from skillvisor.api import Skillvisor

__all__ = ["Reference", "Refusal", "Skillvisor", "SkillvisorError", "UsageError", "parse_reference"]


def __getattr__(name: str) -> object:
    """Every command imports this package, and most do not need the API."""
    if name == "Skillvisor":
        from skillvisor.api import Skillvisor

        return Skillvisor
    raise AttributeError(name)
