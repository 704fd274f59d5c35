import os

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command
from skillvisor.errors import UsageError

_FILE = click.Path(dir_okay=False, allow_dash=True)


@cli_command("Agents", "inventory")
@click.argument("paths", nargs=-1, metavar="[FOLDER]...")
@click.option("--html", type=_FILE, metavar="FILE", is_flag=False, flag_value="-", help="Write a report with charts.")
@click.option("--csv", type=_FILE, metavar="FILE", is_flag=False, flag_value="-", help="Write a row for each skill.")
@click.option("--all", "show_all", is_flag=True, help="List every row, not only the first of each table.")
@click.option("--turns", default=20, type=click.IntRange(1), show_default=True, help="Turns in a session.")
@click.option("--loads", default=2, type=click.IntRange(0), show_default=True, help="Skills that a session uses.")
def command(
    paths: tuple[str, ...], html: str | None, csv: str | None, show_all: bool, turns: int, loads: int, as_json: bool
) -> int:
    """See what your agents' skills cost, and which are risky. It changes nothing.

    Given folders, it measures the skills below them instead. Without a FILE, a report goes to standard output.

    \b
    skillvisor inventory
    skillvisor inventory --html skills.html
    skillvisor inventory ~/src/skills --csv > skills.csv
    """
    from skillvisor.agents.survey import report
    from skillvisor.agents.survey.inventory import inventory
    from skillvisor.cli.inventory_screen import render
    from skillvisor.cli.terminal import Terminal
    from skillvisor.state.files import write_atomically

    on_stdout = [html, csv].count("-")
    if on_stdout + as_json > 1:
        raise UsageError("usage", "Only one form fits on standard output.", "Give --html and --csv a FILE.")
    for path in (html, csv):
        if path and not os.path.isdir(folder := os.path.dirname(os.path.abspath(path))):
            raise UsageError("not_found", f"There is no folder {folder} to write to.", "Make it, or name another.")
    with output.open_workspace() as workspace:
        terminal = Terminal(workspace, as_json)
        taken = inventory(workspace, paths, turns, loads, terminal.progress)
        terminal.end_progress()
        page = report.as_html(taken, workspace.home.now()) if html else ""
    # Without the mark, Excel takes a file for the local code page.
    for path, text, encoding in ((html, page, "utf-8"), (csv, report.as_csv(taken) if csv else "", "utf-8-sig")):
        if path == "-":
            output.write(text)
        elif path:
            write_atomically(os.path.abspath(path), text.encode(encoding))
            output.say(f"Wrote {path}")
    return output.finish(taken, as_json, lambda _: "" if on_stdout else render(taken, None if show_all else 15))
