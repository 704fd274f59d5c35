"""Scoring the router on labelled queries."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.errors import SkillvisorError

_CONFIDENCE_BANDS = 5


class Labelled(NamedTuple):
    """`gold` names the skills that the query needs. Without any, the router should decline."""

    line: int
    query: str
    gold: list[str]


class Outcome(NamedTuple):
    """`places` has, for each labelled skill, its place in the results from 0, or None."""

    places: list[int | None]
    confidence: float
    confident: bool

    @property
    def is_right(self) -> bool:
        return 0 in self.places


class Scores(NamedTuple):
    """A share is None where there was nothing to take it of."""

    tasks: int
    off_topic: int
    hit_at_1: float | None
    recall_at_10: float | None
    answered: float | None
    right_when_confident: float | None
    declined: float | None
    calibration_error: float | None


def read_labelled(text: str, path: str) -> list[Labelled]:
    """One JSON object a line, with `query` and `gold`."""
    queries = [_labelled(line, number, path) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not queries:
        raise _invalid(path, "it has no queries")
    return queries


def score(outcomes: Sequence[Outcome]) -> Scores:
    tasks = [outcome for outcome in outcomes if outcome.places]
    off_topic = [outcome for outcome in outcomes if not outcome.places]
    recalls = [sum(place is not None and place < 10 for place in task.places) / len(task.places) for task in tasks]
    return Scores(
        tasks=len(tasks),
        off_topic=len(off_topic),
        hit_at_1=_mean([task.is_right for task in tasks]),
        recall_at_10=_mean(recalls),
        answered=_mean([task.confident for task in tasks]),
        right_when_confident=_mean([outcome.is_right for outcome in outcomes if outcome.confident]),
        declined=_mean([not outcome.confident for outcome in off_topic]),
        calibration_error=_calibration_error(outcomes),
    )


def _calibration_error(outcomes: Sequence[Outcome]) -> float | None:
    """How far the first result's confidence is from its share of right answers, averaged over bands of confidence."""
    gaps = [0.0] * _CONFIDENCE_BANDS
    for outcome in outcomes:
        band = min(int(outcome.confidence * _CONFIDENCE_BANDS), _CONFIDENCE_BANDS - 1)
        gaps[band] += outcome.confidence - outcome.is_right
    return sum(map(abs, gaps)) / len(outcomes) if outcomes else None


def _mean(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None


def _labelled(line: str, number: int, path: str) -> Labelled:
    where = f"{path}:{number}"
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise _invalid(where, f"this line is not JSON ({getattr(error, 'msg', error)})") from None
    if not isinstance(row, dict) or not isinstance(row.get("query"), str) or not row["query"].strip():
        raise _invalid(where, "`query` is missing or is not text")
    # A misspelt key must not turn a task into an off-topic query.
    gold = row.get("gold", False)
    names = [gold] if isinstance(gold, str) else [] if gold is None else gold
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise _invalid(where, "`gold` is missing or is not a list of skills")
    return Labelled(number, row["query"], list(dict.fromkeys(filter(None, map(str.strip, names)))))


def _invalid(where: str, cause: str) -> SkillvisorError:
    fix = 'Write one object a line: {"query": "fill in this form", "gold": ["pdf"]}, with [] if no skill fits.'
    return SkillvisorError("bad_file", f"{where}: {cause}.", fix)
