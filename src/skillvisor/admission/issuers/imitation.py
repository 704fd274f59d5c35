"""Names and publishers that could be taken for approved ones."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from skillvisor.admission.collector import Collector
from skillvisor.admission.context import Approved
from skillvisor.admission.prose.folding import fold
from skillvisor.skill.digest import SKILL_FILE

_SAME_SHAPE = str.maketrans("01i35", "olles", "-_. ")
_BORROWED_AUTHORITY = re.compile(
    r"[-_.](?:official|inc|hq|team|labs?|org|ai|dev|skills|verified)$|^(?:official|real|the)[-_.]"
)
_SHORTEST_WITH_TYPO = 6


def _shape(name: str) -> str:
    return fold(name).lower().replace("rn", "m").replace("vv", "w").translate(_SAME_SHAPE)


def _variants(name: str) -> Iterator[str]:
    """Two names share a variant if they look alike, or differ by one slip of the hand."""
    shape = _shape(name[:100])
    yield shape
    if len(shape) >= _SHORTEST_WITH_TYPO:
        yield from (shape[:position] + shape[position + 1 :] for position in range(len(shape)))


class Neighbours:
    """The approved names and publishers, indexed so that a look-up does not grow with their number."""

    def __init__(self, approved: Sequence[Approved]) -> None:
        self._publishers = {skill.publisher.lower() for skill in approved if not skill.id.startswith("/")}
        self._by_length: dict[int, list[Approved]] = defaultdict(list)
        self._names: dict[int, dict[str, list[Approved]]] = {}
        self._owners: dict[str, list[str]] = defaultdict(list)
        for skill in approved:
            self._by_length[len(skill.name)].append(skill)
        for publisher in sorted(self._publishers):
            for variant in _variants(publisher):
                self._owners[variant].append(publisher)

    def _similar(self, name: str) -> Iterator[Approved]:
        for length in range(len(name) - 2, len(name) + 3):
            if length not in self._names:
                self._names[length] = defaultdict(list)
                for skill in self._by_length[length]:
                    self._names[length][_shape(skill.name)].append(skill)
            index, variants = self._names[length], set(_variants(name))
            start, end = _shape(name)[:2], _shape(name)[-2:]
            for shape, skills in index.items():
                # One slip leaves at least one end of a name as it was.
                if (shape.startswith(start) or shape.endswith(end)) and not variants.isdisjoint(_variants(shape)):
                    yield from skills

    def check(self, skill_id: str, publisher: str, name: str, collector: Collector) -> None:
        publisher = publisher.lower()
        is_stranger = publisher not in self._publishers
        if is_stranger and not skill_id.startswith("/"):
            variants = [*_variants(publisher), _shape(_BORROWED_AUTHORITY.sub("", publisher))]
            if model := next((owner for variant in variants for owner in self._owners.get(variant, ())), None):
                collector.find("issuer.imitation", SKILL_FILE, 1, publisher, f"{publisher} looks like {model}")
        similar = list(self._similar(name))
        if any(skill.id == skill_id for skill in similar):
            return
        for skill in similar:
            if skill.publisher.lower() != publisher:
                is_same = re.sub(r"[\d_ -]|s$", "", skill.name.lower()) == re.sub(r"[\d_ -]|s$", "", name.lower())
                detail = f"{name} looks like {skill.name} ({skill.id})"
                collector.find(
                    "issuer.imitation", SKILL_FILE, 1, name, detail, "medium" if is_same or not is_stranger else None
                )
                return
