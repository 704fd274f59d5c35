"""An inventory as a spreadsheet, and as one page that needs nothing else."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from skillvisor.agents import folders
from skillvisor.agents.survey.entries import Entry
from skillvisor.agents.survey.inventory import Inventory
from skillvisor.policy.capabilities import KINDS, TIERS
from skillvisor.skill.text import one_line

if TYPE_CHECKING:
    import jinja2

_COLUMNS = (
    *("name", "path", "scope", "agents", "origin", "owner", "resident_tokens", "body_tokens", "files", "size", "uses"),
    *("risk", "verdict", "approval", "drift", "broken", "duplicates", "capabilities", "digest", "description"),
)
_LENGTHS = (250, 500, 1000, 2000, 4000)
# A browser slows down past this many rows of a table. The page says how many it left out.
_MOST_ROWS = 2000


class Bar(NamedTuple):
    label: str
    value: int
    percent: float


def as_csv(inventory: Inventory) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    writer.writerows([as_cell(getattr(entry, column)) for column in _COLUMNS] for entry in inventory.skills)
    return text.getvalue()


def environment(package: str) -> "jinja2.Environment":
    """For the templates of a package. They can include this one's style.html."""
    import jinja2

    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name, ".") for name in (package, "skillvisor.agents.survey")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
    )
    made.filters |= {"short": folders.shorten, "n": "{:,}".format, "percent": "{:.0%}".format, "agent": title}
    return made


def as_html(inventory: Inventory, made_at: str) -> str:
    skills = inventory.skills
    heaviest = sorted(skills, key=lambda entry: -entry.resident_tokens)[:10]
    capable = sorted((one for one in skills if one.capabilities), key=lambda one: one.risk, reverse=True)
    matrix = [(entry, _by_kind(entry)) for entry in capable]
    counts = Counter(kind for _, row in matrix for kind in row)
    template = environment(__package__).get_template("report.html")
    return template.render(
        **inventory._asdict(),
        made_at=made_at,
        most=_MOST_ROWS,
        heaviest=_bars((entry.name, entry.resident_tokens) for entry in heaviest if entry.resident_tokens),
        tiers=_bars((tier, inventory.statistics.tiers.get(tier, 0)) for tier in TIERS),
        lengths=_bars(_lengths(skills)),
        owners=_bars(Counter(entry.owner or "unknown" for entry in skills).most_common(10)),
        kinds={kind: counts[kind] for kind in KINDS if kind in counts},
        matrix=matrix,
    )


def title(agent: str) -> str:
    return folders.AGENTS[agent].title if agent else "All installed"


def as_cell(value: object) -> object:
    if value is None or isinstance(value, int):
        return value
    text = one_line("; ".join(value) if isinstance(value, list | dict) else str(value))
    # A spreadsheet would run it as a formula.
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text


def _by_kind(entry: Entry) -> dict[str, list[str]]:
    targets: dict[str, list[str]] = {}
    for capability in entry.capabilities:
        kind, _, target = capability.partition(":")
        targets.setdefault(kind, []).append(target)
    return targets


def _lengths(skills: Sequence[Entry]) -> list[tuple[str, int]]:
    labels = [f"under {edge:,}" for edge in _LENGTHS] + [f"{_LENGTHS[-1]:,} or more"]
    counts = Counter(sum(entry.words >= edge for edge in _LENGTHS) for entry in skills if entry.digest)
    return [(label, counts[number]) for number, label in enumerate(labels)]


def _bars(pairs: Iterable[tuple[str, int]]) -> list[Bar]:
    listed = list(pairs)
    longest = max((value for _, value in listed), default=0) or 1
    return [Bar(label, value, round(100 * value / longest, 1)) for label, value in listed]
