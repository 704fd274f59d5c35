"""An experiment as one page."""

from typing import TYPE_CHECKING, NamedTuple

from skillvisor.rollout import pages
from skillvisor.rollout.experiment.analysis import SLOTS, ModelAnalysis
from skillvisor.rollout.experiment.plan import CONDITIONS, Plan

if TYPE_CHECKING:
    from skillvisor.rollout.experiment.conduct import Outcome

# Each metric's title and format.
TITLES = {
    "trigger_precision": ("Trigger precision", ".1%"),
    "trigger_recall": ("Trigger recall", ".1%"),
    "trigger_f1": ("Trigger F1", ".1%"),
    "correct_loading": ("Loaded exactly the right skills", ".1%"),
    "correct_application": ("Applied them", ".1%"),
    "task_pass": ("Passed the verifier", ".1%"),
    "valid_success": ("Valid success", ".1%"),
    "violations": ("Refused actions a trial", ".2f"),
    "unauthorised_effects": ("Unauthorised side effects a trial", ".2f"),
    "input_tokens": ("Input tokens", ",.0f"),
    "output_tokens": ("Output tokens", ",.0f"),
    "tool_calls": ("Tool calls", ".2f"),
    "recoveries": ("Recovery loops", ".2f"),
    "cost_per_valid_success": ("Cost per valid success", ".3g"),
}
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 620, 15, 235
_COLOURS = dict(zip(CONDITIONS, ("--blue", "--green", "--amber", "--quiet"), strict=True))


class Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    title: str


class Plot(NamedTuple):
    """In the coordinates of the page's SVG. `slots` is where the claimed limit lies, if that is on the axis."""

    lines: dict[str, list[Point]]
    across: dict[int, float]
    up: dict[str, float]
    slots: float | None


def as_html(outcome: "Outcome", plan: Plan) -> str:
    plots = {model.model: plot(model, max(plan.factors.resident)) for model in outcome.models}
    return pages.render("experiment/report.html", run=outcome, plan=plan, plots=plots, titles=TITLES, colours=_COLOURS)


def plot(model: ModelAnalysis, largest: int) -> Plot:
    """Trigger F1 against the number of skills."""

    def x(size: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * size / largest, 1)

    def y(share: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    lines: dict[str, list[Point]] = {}
    across = {}
    for level in model.levels:
        if level.factor == "resident" and (found := level.metrics["trigger_f1"]):
            size = int(level.level)
            across[size] = x(size)
            title = f"{level.condition}, {size} skills: {found.as_percent()}"
            lines.setdefault(level.condition, []).append(
                Point(x(size), y(found.value), y(found.low), y(found.high), title)
            )
    up = {f"{step / 4:g}": y(step / 4) for step in range(5)}
    return Plot(lines, across, up, x(SLOTS) if largest >= SLOTS else None)
