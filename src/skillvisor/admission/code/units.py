"""A piece of code, and where in the skill it stands."""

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
    # The text around it says not to run it.
    is_warning: bool = False
    # Nothing labels it as code, so only what is recognised in it counts.
    is_guess: bool = False
