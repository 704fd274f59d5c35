"""Commands that skip click, which takes longer to import than they take to run.

`cli/lean/<name>.py` has `try_main(arguments) -> int | None`. It gives None for anything out of the ordinary, such as
--help or a mistake, and click then parses the same arguments and calls the same function.
"""

import os
import sys
from collections.abc import Collection, Sequence

LEAN = ("hook", "load", "run", "search")


def run_and_exit(arguments: Sequence[str]) -> None:
    """Return only if click has to take over."""
    if not arguments or arguments[0] not in LEAN:
        return
    module = __import__(f"skillvisor.cli.lean.{arguments[0]}", fromlist=["try_main"])
    status = module.try_main(arguments[1:])
    if status is not None:
        # Everything is committed and flushed, and tearing down the interpreter would add a tenth to the time.
        sys.stderr.flush()
        os._exit(status)


def split(
    arguments: Sequence[str], flags: Collection[str], valued: Collection[str] = ()
) -> tuple[list[str], dict[str, list[str]], list[str]] | None:
    """The operands, the values of each option that is present, and what follows `--`; None on any other option."""
    operands: list[str] = []
    options: dict[str, list[str]] = {}
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            break
        if not argument.startswith("-"):
            operands.append(argument)
        elif argument in flags:
            options[argument] = []
        elif argument in valued and (value := next(remaining, None)) is not None:
            options.setdefault(argument, []).append(value)
        else:
            return None
    return operands, options, list(remaining)
