"""Which words of a task to look for, and how much each one counts."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable
from itertools import pairwise
from typing import NamedTuple

from skillvisor.router.words import stems, with_identifiers_split, words

# A long task is cut down twice: to the words worth counting in the index, then to those worth searching for.
_MAX_COUNTED = 512
_MAX_COUNTED_IF_LARGE = 128
# Beyond this many skills the index takes most of the time that a search has, and refinements are left out.
LARGE_CATALOGUE = 10_000
_MAX_TERMS = 32
_SMALLEST_REMAINDER = 0.25
# Rarity is reckoned as if this many unrelated skills were there too, or it would mean nothing among three.
_IMAGINED_SKILLS = 30


class Term(NamedTuple):
    """A word of the task, and how many skills have it in their body and in their summary."""

    word: str
    stem: str
    in_bodies: int
    in_summaries: int
    emphasis: float
    body_weight: float
    summary_weight: float


class Task(NamedTuple):
    """`known` is the share of the task's weight that some skill has a word for."""

    terms: list[Term]
    summary_weights: dict[str, float]
    stems: set[str]
    phrases: set[tuple[str, str]]
    length: int
    known: float
    norm: float
    is_remainder: bool = False

    @property
    def leading(self) -> list[Term]:
        """The heaviest terms: as many as a score, which is a 32-bit float, has exact bits to report on."""
        return self.terms[:24]

    def weight(self, summary_stems: Iterable[str]) -> float:
        return math.fsum(map(self.summary_weights.__getitem__, summary_stems))

    def bits(self, summary_stems: Container[str]) -> int:
        return sum(1 << bit for bit, term in enumerate(self.leading) if term.stem in summary_stems)

    def coverage(self, held: int) -> float:
        """The share of the task's weight that lies in the leading terms whose bits are set in `held`."""
        weights = [term.body_weight for term in self.leading]
        return self.known * sum(weight for bit, weight in enumerate(weights) if held >> bit & 1) / (sum(weights) or 1)


def read_task(text: str, skills: int, count: Callable[[str, str], tuple[int, int]]) -> Task:
    """`count(word, stem)` says in how many of the `skills` bodies and summaries it occurs."""
    text = with_identifiers_split(text)
    task_words, task_stems = words(text), stems(text)
    repeats = Counter(task_stems)
    first_seen: dict[str, tuple[int, str]] = {}
    for position, (word, stem) in enumerate(zip(task_words, task_stems, strict=True)):
        first_seen.setdefault(word, (position, stem))
    # People say what they want first or ask for it, and quote code only as its setting.
    asked, spoken = set(words(_questions(text))), set(words(_prose(text)))
    stress = {
        word: (1 + position / 10) ** -0.2 * (1.2 if word in asked else 1) * (1 if word in spoken else 0.85)
        for word, (position, _) in first_seen.items()
    }
    terms = []
    counted = _MAX_COUNTED_IF_LARGE if skills > LARGE_CATALOGUE else _MAX_COUNTED
    for word in heapq.nlargest(counted, stress, key=lambda word: stress[word] * repeats[first_seen[word][1]]):
        stem = first_seen[word][1]
        in_bodies, in_summaries = count(word, stem)
        # A word that authors put in their descriptions names a subject; one found only in bodies is incidental.
        emphasis = stress[word] * min(1, (in_summaries + 0.5) / (in_bodies + 3)) ** 0.15
        weights = emphasis * _rarity(in_bodies, skills), emphasis * _rarity(in_summaries, skills)
        terms.append(Term(word, stem, in_bodies, in_summaries, emphasis, *weights))
    found = [term for term in terms if term.in_bodies or term.in_summaries]
    known = sum(term.body_weight for term in found) / (sum(term.body_weight for term in terms) or 1)
    chosen = heapq.nlargest(_MAX_TERMS, found, key=lambda term: term.body_weight)
    return _narrowed(Task([], {}, set(task_stems), set(pairwise(task_stems)), len(terms), known, 0), chosen)


def remainder(task: Task, held: int) -> Task | None:
    """What is left for a second skill when the first has the terms in `held`, if that is enough to search for."""
    left = [term for bit, term in enumerate(task.leading) if not held >> bit & 1]
    share = task.coverage(~held)
    if not left or share < _SMALLEST_REMAINDER:
        return None
    return _narrowed(task._replace(known=share, is_remainder=True), left)


def _narrowed(task: Task, terms: list[Term]) -> Task:
    summary_weights = {term.stem: term.summary_weight for term in terms}
    return task._replace(terms=terms, summary_weights=summary_weights, norm=math.hypot(*(t.emphasis for t in terms)))


def _questions(text: str) -> str:
    lines = (part.replace(". ", "\n").rpartition("\n")[2] for part in text.split("?")[:-1])
    return " ".join(lines)


def _prose(text: str) -> str:
    """What stands outside backticks. A fence is an odd number of them too."""
    return " ".join(text.split("`")[::2])


def _rarity(holders: int, skills: int) -> float:
    """From 0 for a word that every skill has to 1 for a word that none has, at any size of catalogue."""
    total = skills + _IMAGINED_SKILLS
    return math.log(total / (holders + 0.5)) / math.log(total / 0.5)
