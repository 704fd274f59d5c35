"""How often one caller may ask. Each replica counts for itself."""

import math
import time

from skillvisor.errors import SkillvisorError

_BURST_SECONDS = 5
_MOST_KEYS = 200_000


class TooFrequent(SkillvisorError):
    retry_after = 1


class Rate:
    """A bucket for each key, kept as the time at which it will be full again."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._full_at: dict[str, float] = {}

    def charge(self, key: str, cost: int = 1) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(key, now), now) + min(cost / self._per_second, _BURST_SECONDS)
        if (wait := full_at - now - _BURST_SECONDS) > 1e-6:
            error = TooFrequent("too_frequent", "Too many requests.", f"Try again in {math.ceil(wait)} s.")
            error.retry_after = math.ceil(wait)
            raise error
        if len(self._full_at) >= _MOST_KEYS:
            self._full_at.clear()
        self._full_at[key] = full_at
