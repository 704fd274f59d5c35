"""The life of a digest under one id.

A version has a standing: candidate, approved, superseded or removed. At most one version of an id is approved.
A stop, quarantined or revoked, belongs to the digest under every id and hides the standing while it lasts. So releasing
a quarantine uncovers what was there and promotes nothing, and nothing leads out of revoked.
"""

from typing import NamedTuple

from skillvisor.errors import Refusal

CANDIDATE, APPROVED, SUPERSEDED, REMOVED = STANDINGS = ("candidate", "approved", "superseded", "removed")
QUARANTINED, REVOKED = "quarantined", "revoked"
_UNCOVERED = "uncovered"

TRANSITIONS: dict[str, dict[str, str]] = {
    "submit": {CANDIDATE: CANDIDATE, APPROVED: APPROVED, SUPERSEDED: SUPERSEDED, REMOVED: CANDIDATE},
    "approve": {CANDIDATE: APPROVED, APPROVED: APPROVED, SUPERSEDED: APPROVED},
    "supersede": {CANDIDATE: SUPERSEDED, APPROVED: SUPERSEDED, SUPERSEDED: SUPERSEDED},
    "remove": dict.fromkeys(STANDINGS, REMOVED),
    "quarantine": dict.fromkeys((*STANDINGS, QUARANTINED), QUARANTINED),
    "release": {QUARANTINED: _UNCOVERED},
    "revoke": dict.fromkeys((*STANDINGS, QUARANTINED, REVOKED), REVOKED),
}


class Stop(NamedTuple):
    channel: str
    reason: str
    issuer: str
    issued_at: str


def after(event: str, channel: str) -> str:
    """The channel that `event` leads to."""
    if channel not in TRANSITIONS[event]:
        code = channel if channel in (QUARANTINED, REVOKED) else "denied"
        raise Refusal(
            code, f"Cannot {event} a digest that is {channel}.", "`skillvisor why REF` shows where it stands."
        )
    return TRANSITIONS[event][channel]


def check_not_stopped(stop: Stop | None) -> None:
    if stop is None:
        return
    way_back = "`skillvisor release REF` ends the quarantine" if stop.channel == QUARANTINED else "This is final"
    raise Refusal(
        stop.channel,
        f"It was {stop.channel} by {stop.issuer} at {stop.issued_at}" + (f": {stop.reason}" if stop.reason else "."),
        f"{way_back}; `skillvisor rollback REF` or `skillvisor update REF` gives you another version.",
    )


def check_loadable(standing: str, *, pin_accepted: bool) -> None:
    if standing == APPROVED or (standing == SUPERSEDED and pin_accepted):
        return
    if standing == SUPERSEDED:
        raise Refusal(
            "not_approved",
            "A newer approval has superseded this digest, and you have not accepted a pin on it here.",
            "Accept the lock's pin with `skillvisor restore --yes`, or take the newer one with `skillvisor add REF`.",
        )
    command = "approve" if standing == CANDIDATE else "add"
    raise Refusal("not_approved", "Nobody has approved it.", f"Review it with `skillvisor {command} REF`.")
