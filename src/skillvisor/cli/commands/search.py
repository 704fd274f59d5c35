from typing import TYPE_CHECKING

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command
from skillvisor.errors import UsageError

if TYPE_CHECKING:
    from skillvisor.delivery.search_evaluation import Evaluation


@cli_command("Use skills", "search")
@click.argument("words", nargs=-1, metavar="TEXT")
@click.option("--candidates", is_flag=True, help="Also show skills that were submitted and not approved.")
@click.option("--limit", type=int, default=10, show_default=True, metavar="N", help="The most results to show.")
@click.option("--evaluate", "labelled", metavar="FILE", help="Score the search on labelled queries.")
@click.option("--rebuild", is_flag=True, help="Build the index again from the registry.")
def command(
    words: tuple[str, ...], candidates: bool, limit: int, labelled: str | None, rebuild: bool, as_json: bool
) -> int:
    """Find the skills that fit a task, or learn that none does.

    \b
    skillvisor search fill in a PDF form
    skillvisor search - < task.md
    skillvisor search --evaluate queries.jsonl
    """
    if bool(words) + (labelled is not None) + rebuild != 1:
        raise UsageError("usage", "Give a task, or --evaluate FILE, or --rebuild.", "See `skillvisor search --help`.")
    if words:
        from skillvisor.cli.lean.search import main

        return main(words, limit, candidates, as_json)
    from skillvisor.delivery import search_index
    from skillvisor.delivery.search_evaluation import evaluate

    with output.open_workspace() as workspace:
        if labelled is not None:
            return output.finish(evaluate(workspace, labelled, candidates), as_json, _render)
        size = search_index.rebuild(workspace.home).size
    return output.finish({"indexed": size}, as_json, lambda _: f"Indexed {size:,} versions of skills.\n")


def _render(evaluation: "Evaluation") -> str:
    scores = evaluation.scores
    shares = {
        "First result is right": scores.hit_at_1,
        "Labelled skills in the first 10": scores.recall_at_10,
        "Tasks answered with confidence": scores.answered,
        "Right when confident": scores.right_when_confident,
        "Off-topic queries declined": scores.declined,
        "Calibration error": scores.calibration_error,
    }
    misses = (
        (
            miss.line,
            ", ".join(miss.gold) or "none",
            miss.first or "none",
            "yes" if miss.confident else "no",
            miss.query[:60],
        )
        for miss in evaluation.misses
    )
    parts = (
        output.table(("LINE", "LABELLED", "FIRST RESULT", "CONFIDENT", "QUERY"), misses),
        output.table(
            ("MEASURE", "SHARE"), ((name, f"{share:.1%}") for name, share in shares.items() if share is not None)
        ),
        f"Tasks: {scores.tasks:,}. Off-topic queries: {scores.off_topic:,}.\n",
    )
    return "\n".join(filter(None, parts))
