"""A command line as the list of simple commands that it may run. `plain` and `grammar` both give this."""

from typing import NamedTuple

# Stands in a word for a part that is known only when the command runs.
HOLE = "\ufffd"


class Word(NamedTuple):
    """`text` is what the program receives. `start` and `end` count bytes of the command line."""

    text: str
    start: int = -1
    end: int = -1
    # It has a wildcard or a brace outside quotes.
    is_pattern: bool = False


class Command(NamedTuple):
    """A redirection is a command of its own, with no words."""

    words: tuple[Word, ...] = ()
    # The variables that it sets, as NAME=value where the value is given.
    assigned: tuple[str, ...] = ()
    inputs: tuple[Word, ...] = ()
    outputs: tuple[Word, ...] = ()
    # What a here-document feeds it.
    stdin: str | None = None
    # The subshells that it lies in, outermost first. A `cd` ends with its subshell.
    scope: tuple[int, ...] = ()


class Script(NamedTuple):
    commands: tuple[Command, ...]
    # The environment variables that it reads.
    variables: tuple[str, ...] = ()
    # False if a part could not be parsed, so that there may be more commands.
    is_complete: bool = True


def is_pattern(unquoted: str) -> bool:
    return any(character in unquoted for character in "*?[{")
