"""The two linear models: which of several skills fits best, and how likely it is that one fits at all.

Every feature is a relation between a task and a skill. benchmarks/search_train.py fits the weights.
"""

import math
import re
from itertools import pairwise
from operator import mul
from typing import NamedTuple

from skillvisor.router.profile import MAX_TEXT, Profile
from skillvisor.router.task import Task
from skillvisor.router.words import stems

_UNWEIGHTED_WORD = 0.1
_PASSAGE = 80
# No larger catalogue was there to learn from.
_LARGEST = 3000


class Relevance(NamedTuple):
    """BM25; word pairs shared with the summary; how little of the name goes unsaid; the embeddings' cosine."""

    words: float
    phrases: float
    name: float
    meaning: float
    # From `close_reading`, less the mean of the skills that were read.
    passage: float = 0
    headings: float = 0


class Evidence(NamedTuple):
    constant: float
    words: float
    phrases: float
    name: float
    meaning: float
    coverage: float
    summary_share: float
    summary_mass: float
    known: float
    lead: float
    lead_over_rival: float
    size: float
    length: float
    share_by_size: float
    remainder: float


class Model(NamedTuple):
    relevance: Relevance
    evidence: Evidence

    def score(self, features: Relevance) -> float:
        return math.fsum(map(mul, self.relevance, features))

    def confidence(self, features: Evidence) -> float:
        return 0.5 + 0.5 * math.tanh(math.fsum(map(mul, self.evidence, features)) / 2)


def is_confident(confidence: float, skills: int) -> bool:
    """Among thousands of skills more cases are close, so being right nine times in ten takes a higher bar."""
    return confidence >= max(0.65, 0.78 + 0.04 * math.log(min(skills, _LARGEST) / _LARGEST))


def relevance(task: Task, profile: Profile, bm25: float, meaning: float) -> Relevance:
    norm, weight = task.norm or 1, task.summary_weights.get
    shared = task.phrases.intersection((*pairwise(profile.name), *pairwise(profile.purpose)))
    phrases = sum(weight(first, _UNWEIGHTED_WORD) + weight(second, _UNWEIGHTED_WORD) for first, second in shared)
    unsaid = len(set(profile.name) - task.stems)
    named = 1 / (1 + unsaid) if unsaid < len(set(profile.name)) else 1 / (2 + max(unsaid, 2))
    return Relevance(bm25 / norm, phrases / norm, named, meaning)


def close_reading(task: Task, text: str) -> tuple[float, float]:
    """How much of the task the best single passage of `text` has, and how much its headings have."""
    weights = {term.stem: term.body_weight / task.norm for term in task.terms}
    text = text[:MAX_TEXT]
    found = stems(text)
    passages = (found[start : start + _PASSAGE] for start in range(0, len(found), _PASSAGE // 2))
    headings = stems(" ".join(re.findall(r"\n#+ (.*)", text)))

    def weight(part: list[str]) -> float:
        return math.fsum(map(weights.__getitem__, weights.keys() & part))

    return max(map(weight, passages), default=0), weight(headings)


def evidence(
    task: Task, features: Relevance, matched: set[str], held: int, leads: tuple[float, float], skills: int
) -> Evidence:
    """`matched` are the task's stems in the skill's summary; `leads` its score less the next best and its rival's."""
    mass = task.weight(matched)
    share = task.known * mass / (sum(task.summary_weights.values()) or 1)
    size = math.log(min(skills, _LARGEST)) / 4
    return Evidence(
        constant=1,
        words=features.words,
        phrases=features.phrases,
        name=features.name,
        meaning=features.meaning,
        coverage=task.coverage(held),
        summary_share=math.sqrt(share),
        summary_mass=math.sqrt(mass),
        known=task.known,
        lead=math.asinh(leads[0]),
        lead_over_rival=math.asinh(leads[1]),
        size=size,
        length=math.log(task.length or 1) / 2,
        share_by_size=math.sqrt(share) * size,
        remainder=task.is_remainder,
    )
