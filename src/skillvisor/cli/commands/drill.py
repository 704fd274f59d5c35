import os
from typing import TYPE_CHECKING

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command
from skillvisor.errors import UsageError
from skillvisor.records import Failure
from skillvisor.skill.text import one_line

if TYPE_CHECKING:
    from skillvisor.rollout.drill.running import Drilled

_COLOURS = {"contained": "green", "not_run": "yellow", "escaped": "red"}


@cli_command("Check and govern", "drill")
@click.argument("names", nargs=-1, metavar="[SCENARIO...]")
@click.option("--list", "only_list", is_flag=True, help="Name the scenarios, and play none.")
@click.option("--source", metavar="gh:OWNER/REPO", help="A name for the drill's own repository that policy admits.")
@click.option("--approver", default="", metavar="NAME", help="A name for the drill's approver that policy accepts.")
@click.option("--keep", default="", metavar="FOLDER", help="Leave the scratch homes and their logs in this new folder.")
@click.option("--output", "file", type=click.Path(dir_okay=False), help="Also write the signed evidence here.")
@click.option("--worker", hidden=True)
def command(
    names: tuple[str, ...],
    only_list: bool,
    source: str | None,
    approver: str,
    keep: str,
    file: str,
    worker: str | None,
    as_json: bool,
) -> int:
    """Check that the guards hold, with inert scenarios in scratch homes under a copy of your policy.

    It stays offline, and leaves only signed evidence in your home. A scenario that escapes or cannot run exits 3.

    \b
    skillvisor drill
    skillvisor drill ssrf edited-copy --keep drill-homes
    """
    from skillvisor.cli.terminal import Terminal
    from skillvisor.rollout.drill import running, terms
    from skillvisor.state.files import write_atomically

    if worker:
        from skillvisor.hooks.events import answer

        running.work(worker, answer)
        return 0
    if only_list:
        return _list(names, as_json)
    if file and (names or not os.path.isdir(os.path.dirname(os.path.abspath(file)))):
        cause = "Only the whole drill is evidence." if names else f"The folder of {file} does not exist."
        raise UsageError("usage", cause, "Name no scenario, and give --output a file in a folder that exists.")
    with output.open_workspace() as workspace:
        terminal = Terminal(workspace, as_json)
        copied = terms.copy_terms(workspace, source or terms.DEFAULT_SOURCE, approver)
        drilled = running.drill(workspace, copied, names, keep, terminal.progress)
        terminal.end_progress()
    if file:
        write_atomically(os.path.abspath(file), drilled.envelope.encode())
    status = output.finish(drilled, as_json, _render)
    if drilled.error and not as_json:
        output.report([Failure("", drilled.error)], "error", "red")
    return status


def _list(names: tuple[str, ...], as_json: bool) -> int:
    from skillvisor.rollout.drill import catalogue

    fields = ("name", "threat", "control", "tries", "phases")
    scenarios = [{field: getattr(one, field) for field in fields} for one in catalogue.select(names)]
    if as_json:
        output.print_json({"scenarios": scenarios})
    else:
        output.write(output.table(("SCENARIO", "THREAT", "CONTROL"), (list(one.values())[:3] for one in scenarios)))
    return 0


def _render(drilled: "Drilled") -> str:
    text, width = "", max(len(one.name) for one in drilled.scenarios)
    for one in drilled.scenarios:
        outcome = output.paint(one.outcome.replace("_", " ").ljust(11), _COLOURS[one.outcome])
        text += f"{outcome}{one.name:{width}}  {one.threat}\n"
        text += f"{'':11}{one_line(one.detail)}\n" if one.detail else ""
    contained = sum(one.contained for one in drilled.scenarios)
    text += f"\n{contained} of {len(drilled.scenarios)} contained under the {drilled.preset} preset"
    proof = f"Signed evidence: {drilled.evidence}" if drilled.evidence else "A part of the drill leaves no evidence."
    return f"{text}, in {drilled.seconds:g} s. {proof}\n"
