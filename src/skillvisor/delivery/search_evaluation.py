"""Scoring search, as it answers here, on an organisation's own labelled queries."""

from typing import NamedTuple

from skillvisor.delivery import resolve
from skillvisor.delivery.search import Result, search
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.router.evaluation import Labelled, Outcome, Scores, read_labelled, score
from skillvisor.skill import ids
from skillvisor.state.files import read_text

_MAX_BYTES = 32 * 1024 * 1024


class Miss(NamedTuple):
    """A task whose first result is not a labelled skill, or an off-topic query that was answered with confidence."""

    line: int
    query: str
    gold: list[str]
    first: str
    confident: bool


class Evaluation(NamedTuple):
    scores: Scores
    misses: list[Miss]


def evaluate(workspace: Workspace, path: str, candidates: bool = False) -> Evaluation:
    text = read_text(path, _MAX_BYTES)
    if text is None:
        raise SkillvisorError("bad_file", f"{path} does not exist.", "Name a file of labelled queries.")
    queries = read_labelled(text, path)
    # A label that names no skill would pass for a fault of the router, so all are looked up first.
    wanted = [[_labelled_key(workspace, label, path, query) for label in query.gold] for query in queries]
    outcomes, misses = [], []
    for query, keys in zip(queries, wanted, strict=True):
        try:
            results, confident, _ = search(workspace, query.query, candidates=candidates)
        except SkillvisorError as error:
            raise error.about(f"{path}:{query.line}") from None
        places = [_place(key, results) for key in dict.fromkeys(keys)]
        outcome = Outcome(places, results[0].confidence if results else 0, confident)
        outcomes.append(outcome)
        if not outcome.is_right and (keys or confident):
            misses.append(Miss(*query, results[0].id if results else "", confident))
    return Evaluation(score(outcomes), misses)


def _labelled_key(workspace: Workspace, label: str, path: str, query: Labelled) -> str:
    refusals = []
    # owner/repo/path is how public sets of queries name a skill on GitHub.
    for spelling in (label, f"gh:{label}"):
        try:
            version = resolve.known(workspace, spelling)
            return ids.key_of(version.overrides or version.id)
        except SkillvisorError as error:
            refusals.append(error)
    raise SkillvisorError("bad_file", f"{path}:{query.line}: {refusals[0].message}", refusals[0].fix)


def _place(key: str, results: list[Result]) -> int | None:
    return next((place for place, result in enumerate(results) if ids.key_of(result.id) == key), None)
