"""The two linear models: which of several skills fits best, and how likely it is that one fits at all.

Every feature is a relation between a task and a skill. benchmarks/search_train.py fits the weights.
"""

import math
from itertools import pairwise
from operator import mul
from typing import NamedTuple

from skillvisor.router.profile import Profile
from skillvisor.router.task import Task

_UNWEIGHTED_WORD = 0.1
# No larger catalogue was there to learn from.
_LARGEST = 3000


class Relevance(NamedTuple):
    """BM25; word pairs shared with the summary; how little of the name goes unsaid; the embeddings' cosine."""

    words: float
    phrases: float
    name: float
    meaning: float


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


def evidence(
    task: Task, features: Relevance, matched: set[str], held: int, leads: tuple[float, float], skills: int
) -> Evidence:
    """`matched` are the task's stems in the skill's summary; `leads` its score less the next best and its rival's."""
    mass = task.weight(matched)
    share = task.known * mass / (sum(task.summary_weights.values()) or 1)
    size = math.log(min(skills, _LARGEST)) / 4
    return Evidence(
        1,
        *features,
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
