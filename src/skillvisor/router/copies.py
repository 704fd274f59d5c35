"""Telling a copy from its original, so that rewriting the description of somebody's skill wins nothing."""

from collections.abc import Sequence

from skillvisor.router.profile import Profile

_SAME_BODY = 0.8
_SUBSTANTIAL_BODY = 4
_MANY_WORDS = 6


def are_one_skill(one: Profile, other: Profile) -> bool:
    """Whether showing both would waste a place. A submitted update of an approved skill is news, though."""
    if one.id == other.id:
        return one.candidate == other.candidate
    return _is_copied(one, other)


def originals_of(profile: Profile, others: Sequence[Profile]) -> list[Profile]:
    """Those of `others` that `profile` is a copy of."""
    # Versions of one id are not rivals: which of them loads is not the router's to say.
    family = [other for other in others if other.id != profile.id and _is_copied(profile, other)]

    def precedence(member: Profile) -> tuple[bool, bool, bool, int]:
        padded = any(_extends(member, other) for other in (profile, *family))
        return member.candidate, member.stuffed, padded, member.key

    return [other for other in family if precedence(other) < precedence(profile)]


def _is_copied(one: Profile, other: Profile) -> bool:
    """A shared body is not enough: skills made from one template have that, and different purposes."""
    if one.sketch.isdisjoint(other.sketch):
        return False
    shorter, longer = sorted((len(one.sketch), len(other.sketch)))
    if len(one.sketch & other.sketch) < _SAME_BODY * shorter or longer > 2 * shorter + 1:
        return False
    if one.title == other.title and (shorter >= _SUBSTANTIAL_BODY or _shared(one, other) >= 0.5):
        return True
    if one.stuffed != other.stuffed or (one.purpose and set(one.purpose) == set(other.purpose)):
        return True
    if one.sketch == other.sketch:
        return _extends(one, other) or _extends(other, one)
    # With another name and an edited body, a few other words make a sibling: `restore` beside `save`.
    return _shared(one, other) == 1 and abs(len(one.purpose) - len(other.purpose)) >= _MANY_WORDS


def _extends(longer: Profile, shorter: Profile) -> bool:
    added = len(longer.purpose) - len(shorter.purpose)
    return added > 0 and _shared(longer, shorter) >= (0.8 if added >= _MANY_WORDS else 1)


def _shared(one: Profile, other: Profile) -> float:
    """How much of the shorter purpose the longer one has."""
    ours, theirs = set(one.purpose), set(other.purpose)
    return len(ours & theirs) / max(1, min(len(ours), len(theirs)))
