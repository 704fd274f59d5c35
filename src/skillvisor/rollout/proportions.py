"""Intervals for counts. They are closed forms, so a node or a server needs no statistics library to show them."""

from math import hypot, sqrt
from statistics import NormalDist
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def as_percent(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


def share(count: int, total: int) -> Estimate | None:
    """With Wilson's 95% interval."""
    if not total:
        return None
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return Estimate(count / total, max(0.0, centre - reach), min(1.0, centre + reach))


def difference(first: Estimate | None, second: Estimate | None) -> Estimate | None:
    """Of two independent shares, by Newcombe's method."""
    if first is None or second is None:
        return None
    value = first.value - second.value
    below = hypot(first.value - first.low, second.high - second.value)
    above = hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above)
