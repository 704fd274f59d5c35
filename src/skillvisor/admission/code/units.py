"""A piece of code, and where in the skill it stands."""

from collections.abc import Callable
from typing import Literal, NamedTuple

# script: a file. fence, inline: shown in a document. automatic: the agent runs it unasked, as a hook is.
Origin = Literal["script", "fence", "inline", "automatic"]


class Unit(NamedTuple):
    """`line` is that of its first line."""

    file: str
    line: int
    language: str
    code: str
    origin: Origin
    # Whether the text around it says not to run it.
    is_warning: Callable[[], bool] = bool
    # Nothing labels it as code, so only what is recognised in it counts.
    is_guess: bool = False

    @property
    def is_mention(self) -> bool:
        """A command that a sentence warns against needs no capability."""
        return self.origin == "inline" and self.is_warning()
