"""Names and publishers that could be taken for approved ones."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from skillvisor.admission.collector import Collector
from skillvisor.admission.context import Approved
from skillvisor.admission.prose.folding import fold
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.urn import publisher_of

_SAME_SHAPE = str.maketrans("01i35", "olles", "-_. ")
_BORROWED_AUTHORITY = re.compile(
    r"[-_.](?:official|inc|hq|team|labs?|org|ai|dev|skills|verified)$|^(?:official|real|the)[-_.]"
)
_SHORTEST_WITH_TYPO = 6


def _shape(name: str) -> str:
    return fold(name[:100]).lower().translate(_SAME_SHAPE).replace("rn", "m").replace("vv", "w")


def _variants(name: str) -> Iterator[str]:
    """Two names share a variant if they look alike, or differ by one slip of the hand."""
    shape = _shape(name)
    yield shape
    if len(shape) >= _SHORTEST_WITH_TYPO:
        yield from (shape[:position] + shape[position + 1 :] for position in range(len(shape)))


def _is_or_copies(skill_id: str, other_id: str) -> bool:
    """A project's saved copy claims its original openly, and loads only if it is equal or approved as an override."""
    is_copy = skill_id.startswith("/") and skill_id.endswith(f"/.atskills/{other_id.replace(':', '/', 1)}")
    return is_copy or skill_id == other_id


class Neighbours:
    """The approved names and publishers. One `add` needs few of them, so each index is made when it is first used."""

    def __init__(self, approved: Sequence[Approved]) -> None:
        self._by_length: dict[int, list[Approved]] = defaultdict(list)
        self._names: dict[int, dict[str, list[Approved]]] = {}
        for skill in approved:
            self._by_length[len(skill[1])].append(skill)
        # The start of an id decides its publisher.
        remote = (skill_id for skill_id, _ in approved if skill_id[0] != "/")
        starts = {skill_id.partition("/" if skill_id[:3] == "gh:" else "#")[0] for skill_id in remote}
        self._publishers = {publisher_of(start).lower() for start in starts}

    @cached_property
    def _owners(self) -> dict[str, str]:
        return {variant: owner for owner in sorted(self._publishers, reverse=True) for variant in _variants(owner)}

    def _shapes_of(self, length: int) -> dict[str, list[Approved]]:
        if length not in self._names:
            shapes = self._names[length] = defaultdict(list)
            for skill in self._by_length[length]:
                shapes[_shape(skill[1])].append(skill)
        return self._names[length]

    def _similar(self, name: str) -> Iterator[Approved]:
        wanted, variants = _shape(name), set(_variants(name))
        # One slip leaves at least one end of a name as it was, and at least one third.
        start, end, third = wanted[:2], wanted[-2:], len(wanted) // 3
        first, middle, last = wanted[:third], wanted[third : 2 * third], wanted[2 * third :]
        for length in range(len(name) - 2, len(name) + 3):
            for shape, skills in self._shapes_of(length).items():
                if (
                    (first in shape or middle in shape or last in shape)
                    and (shape.startswith(start) or shape.endswith(end))
                    and not variants.isdisjoint(_variants(shape))
                ):
                    yield from skills

    def check(self, skill_id: str, publisher: str, name: str, collector: Collector) -> None:
        publisher = publisher.lower()
        is_stranger = publisher not in self._publishers
        if is_stranger and not skill_id.startswith("/"):
            variants = [*_variants(publisher), _shape(_BORROWED_AUTHORITY.sub("", publisher))]
            if model := next(filter(None, map(self._owners.get, variants)), None):
                collector.find("issuer.imitation", SKILL_FILE, 1, publisher, f"{publisher} looks like {model}")
        similar = list(self._similar(name))
        if any(_is_or_copies(skill_id, other_id) for other_id, _ in similar):
            return
        for other_id, other in similar:
            if publisher_of(other_id).lower() != publisher:
                is_same = re.sub(r"[\d_ -]|s$", "", other.lower()) == re.sub(r"[\d_ -]|s$", "", name.lower())
                detail = f"{name} looks like {other} ({other_id})"
                collector.find(
                    "issuer.imitation", SKILL_FILE, 1, name, detail, "medium" if is_same or not is_stranger else None
                )
                return
