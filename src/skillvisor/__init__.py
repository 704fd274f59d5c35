"""Skills for AI agents, on demand, only as bytes that somebody approved, signed and can revoke."""

from skillvisor.errors import Refusal, SkillvisorError, UsageError

__all__ = ["Refusal", "SkillvisorError", "UsageError"]
