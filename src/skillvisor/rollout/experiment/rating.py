"""Blind rating. The sheet shows a request and an answer, and nothing that tells the condition or the model."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from skillvisor.agents.survey.report import as_cell
from skillvisor.errors import UsageError
from skillvisor.rollout.evidence import digest_of
from skillvisor.rollout.experiment.plan import WORKFLOW
from skillvisor.rollout.experiment.records import Answered
from skillvisor.state.files import read_text

SCALE = ("1", "2", "3", "4", "5")
_COLUMNS = ("code", "request", "answer", "rating")
_MOST_BYTES = 256 * 1024 * 1024


class Rated(NamedTuple):
    model: str
    condition: str
    ratings: int
    mean: float


def sheet(results: Iterable[Answered], secret: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for code, one in sorted(_coded(results, secret).items()):
        writer.writerow([code, as_cell(one.request), as_cell(one.answer), ""])
    return text.getvalue()


def summarise(results: Iterable[Answered], secret: str, paths: Iterable[str]) -> list[Rated]:
    coded, given = _coded(results, secret), defaultdict(list)
    csv.field_size_limit(_MOST_BYTES)
    for path in paths:
        text = read_text(path, _MOST_BYTES) or ""
        header = text.partition("\n")[0]
        # A spreadsheet saves with the separator of its locale.
        rows = csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=header.count))
        rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        if not {"code", "rating"} <= set(rows.fieldnames):
            raise _bad(path, 1, "it lacks the columns `code` and `rating`")
        seen = set()
        for row in rows:
            code, rating = (row["code"] or "").strip(), (row["rating"] or "").strip().removesuffix(".0")
            if not rating:
                continue
            if code not in coded or code in seen:
                raise _bad(path, rows.line_num, f"the code {code[:40]!r} is not of this experiment, or is there twice")
            if rating not in SCALE:
                raise _bad(path, rows.line_num, f"{rating[:40]!r} is not a whole number from 1 to 5")
            seen.add(code)
            given[coded[code].model, coded[code].condition].append(int(rating))
    return [Rated(*group, len(ratings), fmean(ratings)) for group, ratings in sorted(given.items())]


def _coded(results: Iterable[Answered], secret: str) -> dict[str, Answered]:
    """A workflow's bare output would give itself away. The letter keeps a spreadsheet from reading a number."""
    rateable = (one for one in results if not one.error and one.condition != WORKFLOW)
    return {f"r{digest_of([secret, one.id])[7:23]}": one for one in rateable}


def _bad(path: str, line: int, cause: str) -> UsageError:
    return UsageError("bad_file", f"{path}, line {line}: {cause}.", "Fill in the `rating` column of ratings.csv only.")
