"""How long a registry's approval holds without news from it."""

from collections.abc import Mapping

from skillvisor.clock import parse_duration, timestamp
from skillvisor.errors import Refusal, SkillvisorError

DEFAULT_LIMITS = {"L0": 30 * 86400, "L1": 7 * 86400, "L2": 86400, "L3": 3600}
# Clocks are corrected by small steps all the time.
_SLACK_SECONDS = 300
_FIX = "Reach the registry and run `skillvisor sync`; `skillvisor sync --watch` keeps a machine fresh."


def parse_limits(table: Mapping[str, object]) -> dict[str, int]:
    """Seconds by tier, from `[registry.offline]`."""
    try:
        if unknown := [tier for tier in table if tier.upper() not in DEFAULT_LIMITS]:
            raise SkillvisorError("bad_config", f"{unknown[0]!r} is not one of L0, L1, L2 and L3.", "")
        return {tier.upper(): parse_duration(str(term).strip()) for tier, term in table.items()}
    except SkillvisorError as error:
        fix = 'Write a line like L3 = "1h" in config.toml.'
        raise SkillvisorError("bad_config", f"Under [registry.offline], {error.message}", fix) from None


def tighten(limits: Mapping[str, int], own: Mapping[str, int]) -> dict[str, int]:
    return {tier: min(limit, own.get(tier, limit)) for tier, limit in (DEFAULT_LIMITS | dict(limits)).items()}


def check_fresh(risk: str, limits: Mapping[str, int], news_at: str, clock_at: str, now: float) -> None:
    """`clock_at` is the latest time that this machine's clock is known to have shown."""
    limit = limits.get(risk, limits["L3"])
    if not news_at:
        raise Refusal("stale", "This machine has not finished a sync with its registry.", _FIX)
    if timestamp(now + _SLACK_SECONDS) < clock_at:
        cause = f"The clock was set back from {clock_at}, so the age of the registry's news is unknown."
        raise Refusal("stale", cause, "Correct the clock, then run `skillvisor sync`.")
    if timestamp(now - limit) > news_at:
        cause = f"The registry's last news is from {news_at}, and an {risk} skill loads for {in_words(limit)} without."
        raise Refusal("stale", cause, _FIX)


def in_words(seconds: int) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    amount, unit = next((seconds // size, unit) for unit, size in units if seconds % size == 0)
    return f"{amount} {unit}{'s' * (amount != 1)}"
