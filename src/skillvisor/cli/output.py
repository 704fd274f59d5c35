"""Printing results and errors. Results go to stdout; everything that is said about them goes to stderr."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TextIO, TypeVar

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure, to_plain
from skillvisor.skill.text import one_line, printable
from skillvisor.state.home import Home

Result = TypeVar("Result")
_COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


@contextmanager
def open_workspace(*, is_global: bool = False) -> Iterator[Workspace]:
    with closing(Home()) as home:
        yield (workspace := Workspace(home, is_global=is_global, door="cli"))
        if workspace.has_changed:
            from skillvisor.agents.native import refresh

            refreshed = refresh(Workspace(home, door="cli"))
            for line in refreshed.news:
                say(line)
            report(refreshed.left_out, "not native", "yellow")


def write(text: str, stream: TextIO | None = None) -> None:
    """Write `text` as UTF-8, whatever the locale. The caller has made it printable."""
    stream = stream or sys.stdout
    stream.flush()
    stream.buffer.write(text.encode(errors="backslashreplace"))
    stream.buffer.flush()


def say(line: str, colour: str = "") -> None:
    write(paint(one_line(line), colour, sys.stderr) + "\n", sys.stderr)


def paint(text: str, colour: str, stream: TextIO | None = None) -> str:
    if not colour or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if (stream or sys.stdout).isatty() else text


def lines(texts: Iterable[str]) -> str:
    """Each text on a line of its own, which it cannot leave."""
    return "".join(printable(text.replace("\n", "\\n")) + "\n" for text in texts)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    head, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *cells])
    return "".join(line + "\n" for line in [paint(head, "bold"), *body]) if body else ""


def finish(result: Result, as_json: bool, render: Callable[[Result], str]) -> int:
    """Print a result with its `notes`, `left_out`, `failed` and `error`, where it has them. Gives the exit status."""
    error: SkillvisorError | None = getattr(result, "error", None)
    if as_json:
        fields = {name: value for name, value in to_plain(result).items() if name != "error"}
        print_json(fields | ({"error": error.as_json()} if error else {}))
    else:
        write(render(result))
        for note in getattr(result, "notes", ()):
            say(note)
        report(getattr(result, "left_out", ()), "left out", "yellow")
        report(getattr(result, "failed", ()), *(("error", "red") if error else ("warning", "yellow")))
    return error.exit_status if error else 0


def print_json(value: Any) -> None:
    write(json.dumps(value) + "\n")


def report(failures: Iterable[Failure], label: str, colour: str) -> None:
    for failure in failures:
        say(f"{label} ({failure.error.code}): {failure.error.message}", colour)
        write(f"  fix: {one_line(failure.error.fix)}\n", sys.stderr)


def fail(error: SkillvisorError, as_json: bool) -> int:
    if as_json:
        print_json({"error": error.as_json()})
    else:
        report([Failure("", error)], "error", "red")
    return error.exit_status


def guarded(action: Callable[[], int], as_json: bool) -> int:
    """Run a command, and turn whatever stops it into a message and an exit status."""
    try:
        return action()
    except SkillvisorError as error:
        return fail(error, as_json)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        fail(SkillvisorError("interrupted", "Interrupted.", "Nothing is half written; run it again."), as_json)
        return 130
    except OSError as error:
        return fail(SkillvisorError.from_os(error), as_json)
    except Exception as error:
        if os.environ.get("SKILLVISOR_DEBUG"):
            raise
        fix = "This is a bug. Please report it, with what SKILLVISOR_DEBUG=1 prints."
        return fail(SkillvisorError("internal_error", f"{type(error).__name__}: {error}", fix), as_json)
