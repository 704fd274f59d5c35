"""From a task to a short list: retrieve, score, drop copies and what may not be offered, then judge the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from skillvisor.router import copies
from skillvisor.router.index import Hit, Index, Scope
from skillvisor.router.model import Evidence, Model, Relevance, close_reading, evidence, is_confident, relevance
from skillvisor.router.profile import Profile
from skillvisor.router.task import LARGE_CATALOGUE, Task, remainder
from skillvisor.router.weights import LEXICAL

_WIDEST = Scope()
_POOL = 24
_REMAINDER_POOL = 4
# Embeddings can find a skill that shares no word with the task, if the catalogue is small enough to compare them all.
_WHOLE_CATALOGUE = 256
# Confidence rests on the lead over other results, and must not depend on how many were asked for.
_JUDGED_AGAINST = 4
# When the best scores lie this close together, the skills' text is read again to settle it.
_CLOSE_CALL = 3.0
_MOST_READ = 5

Offer = Callable[[Profile], bool]
# The closeness in meaning of the task to each skill.
Meaning = Callable[[Sequence[Profile]], Sequence[float]]


class Match(NamedTuple):
    profile: Profile
    confidence: float
    relevance: Relevance
    evidence: Evidence


class Ranking(NamedTuple):
    matches: list[Match]
    confident: bool


class _Scored(NamedTuple):
    """`twins` have the same body and purpose, and stand in if `profile` may not be offered."""

    profile: Profile
    twins: list[Hit]
    features: Relevance
    score: float
    matched: set[str]


class Router:
    """`offer` is asked only about skills that would be shown. One that it refuses takes no place in the result."""

    def __init__(
        self,
        index: Index,
        scope: Scope = _WIDEST,
        offer: Offer = lambda _: True,
        model: Model = LEXICAL,
        meaning: Meaning | None = None,
        text_of: Callable[[Profile], str] | None = None,
    ) -> None:
        self.index = index
        self.scope = scope
        self.offer = offer
        self.model = model
        self.meaning = meaning
        self.text_of = text_of if index.size <= LARGE_CATALOGUE else None
        self._skills = max(1, index.size if scope.ids is None else len(scope.ids))

    def rank(self, text: str, limit: int) -> Ranking:
        task = self.index.read_task(text)
        hits, pool = self.index.best(task, self.scope, _POOL), _POOL
        if self.meaning and self._skills <= _WHOLE_CATALOGUE:
            hits, pool = chain(hits, self.index.everything(self.scope)), _WHOLE_CATALOGUE
        found = list(islice(self._offered(task, hits, pool), max(limit, _JUDGED_AGAINST)))
        if not found:
            return Ranking([], confident=False)
        held = self._held(task, found)
        matches = self._judged(task, found, held)
        if limit > 1 and (rest := remainder(task, held[found[0].profile.key])):
            matches = self._with_second_skill(rest, matches)
        return Ranking(matches[:limit], is_confident(matches[0].confidence, self._skills))

    def _with_second_skill(self, rest: Task, matches: list[Match]) -> list[Match]:
        """A task may need several skills. The best for what the first leaves open goes where its confidence puts it."""
        hits = self.index.best(rest, self.scope, _REMAINDER_POOL)
        found = list(islice(self._offered(rest, hits, _REMAINDER_POOL), 2))
        if not found:
            return matches
        second = self._judged(rest, found, self._held(rest, found))[0]
        second = second._replace(confidence=min(second.confidence, matches[0].confidence))
        same = [match for match in matches if copies.are_one_skill(match.profile, second.profile)]
        if same and same[0].confidence >= second.confidence:
            return matches
        others = [match for match in matches if match not in same]
        return sorted([*others, second], key=lambda match: -match.confidence)

    def _held(self, task: Task, found: list[_Scored]) -> dict[int, int]:
        """For each skill, the bits of the task's leading terms that it has, as written or as a stem of its summary."""
        written = self.index.terms_held(task, [item.profile.key for item in found])
        return {item.profile.key: written[item.profile.key] | task.bits(item.matched) for item in found}

    def _judged(self, task: Task, found: list[_Scored], held: dict[int, int]) -> list[Match]:
        matches: list[Match] = []
        for item in found:
            others = [other for other in found[:_JUDGED_AGAINST] if other is not item]
            # A rival was found for the same reason, so it is an alternative and not a second skill for the task.
            rivals = [
                other for other in others if task.weight(other.matched - item.matched) <= task.weight(other.matched) / 2
            ]
            leads = item.score - _best_score(others), item.score - _best_score(rivals or others[-1:])
            facts = evidence(task, item.features, item.matched, held[item.profile.key], leads, self._skills)
            # The order stands, so no result claims more than the one above it.
            confidence = min(self.model.confidence(facts), matches[-1].confidence if matches else 1)
            matches.append(Match(item.profile, confidence, item.features, facts))
        return matches

    def _offered(self, task: Task, hits: Iterator[Hit], size: int) -> Iterator[_Scored]:
        shown: list[Profile] = []
        for groups in _twin_groups(hits, size):
            pool = self._scored(task, groups)
            profiles = [item.profile for item in pool]
            # An original that lacks its copy's keywords is not among the hits.
            relatives = profiles + [self.index.profile(hit) for hit in self.index.same_body(profiles, self.scope)]
            pool = _best_first(pool)
            for item in pool if shown or task.is_remainder else self._read_closely(task, pool):
                if self._is_redundant(item.profile, shown, relatives):
                    continue
                profile = next(filter(self.offer, chain([item.profile], map(self.index.profile, item.twins))), None)
                if profile and (profile is item.profile or not self._is_redundant(profile, shown, [])):
                    shown.append(profile)
                    yield item._replace(profile=profile)

    def _read_closely(self, task: Task, pool: list[_Scored]) -> list[_Scored]:
        close = [item for item in pool[:_MOST_READ] if item.score > pool[0].score - _CLOSE_CALL]
        if self.text_of is None or len(close) < 2:
            return pool
        readings = [close_reading(task, self.text_of(item.profile)) for item in close]
        mean_passage, mean_headings = (sum(column) / len(close) for column in zip(*readings, strict=True))
        settled = []
        for item, (passage, headings) in zip(close, readings, strict=True):
            features = item.features._replace(passage=passage - mean_passage, headings=headings - mean_headings)
            settled.append(item._replace(features=features, score=self.model.score(features)))
        return _best_first(settled + pool[len(close) :])

    def _is_redundant(self, profile: Profile, shown: list[Profile], relatives: list[Profile]) -> bool:
        if any(copies.are_one_skill(profile, other) for other in shown):
            return True
        return any(map(self.offer, copies.originals_of(profile, relatives)))

    def _scored(self, task: Task, groups: Iterable[list[Hit]]) -> list[_Scored]:
        ordered = [_oldest_first(group) for group in groups]
        profiles = [self.index.profile(group[0]) for group in ordered]
        meanings = self.meaning(profiles) if self.meaning else [0.0] * len(profiles)
        scored = []
        for (hit, *twins), profile, meaning in zip(ordered, profiles, meanings, strict=True):
            features = relevance(task, profile, hit.score, meaning)
            matched = task.summary_weights.keys() & {*profile.name, *profile.purpose}
            scored.append(_Scored(profile, twins, features, self.model.score(features), matched))
        return scored


def _twin_groups(hits: Iterator[Hit], size: int) -> Iterator[Iterable[list[Hit]]]:
    """The hits in batches of `size` distinct skills, each with its exact duplicates."""
    groups: dict[tuple[int, bool], list[Hit]] = {}
    seen = set()
    for hit in hits:
        if hit.key in seen:
            continue
        group = hit.twin_print, hit.candidate
        if len(groups) == size and group not in groups:
            yield groups.values()
            groups = {}
        seen.add(hit.key)
        groups.setdefault(group, []).append(hit)
    if groups:
        yield groups.values()


def _oldest_first(twins: list[Hit]) -> list[Hit]:
    """Twins differ only in name. The oldest stands for them, unless the task names another."""
    close = 0.9 * twins[0].score
    return sorted(twins, key=lambda hit: (hit.score < close, hit.key))


def _best_first(items: list[_Scored]) -> list[_Scored]:
    return sorted(items, key=lambda item: -item.score)


def _best_score(items: list[_Scored]) -> float:
    return max((item.score for item in items), default=0)
