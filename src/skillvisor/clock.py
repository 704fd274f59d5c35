"""Times as RFC 3339 text in UTC with milliseconds, which sorts in time order."""

import time

from skillvisor.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{int(seconds % 1 * 1000):03d}Z"


def parse_duration(text: str) -> int:
    """Seconds in `90d`, `12h` and the like."""
    amount, unit = text[:-1].strip(), text[-1:].lower()
    if not (amount.isdecimal() and unit in _SECONDS and 0 < int(amount) * _SECONDS[unit] <= 100 * _SECONDS["y"]):
        raise UsageError(
            "bad_duration", f"{text!r} is not a duration of up to 100 years.", "Write it like 30m, 12h, 90d or 1y."
        )
    return int(amount) * _SECONDS[unit]


def parse_since(text: str, now: float) -> str:
    """The timestamp that `2h` or `2027-01-31` means; empty stays empty. A time without a zone is UTC."""
    from datetime import UTC, datetime

    if not text:
        return ""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return timestamp(now - parse_duration(text))
    return timestamp(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
