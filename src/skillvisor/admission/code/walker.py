"""What the walkers of all languages share: the budget, the current place, and how often a function is revisited."""

import re
from collections import Counter
from collections.abc import Sequence

from tree_sitter import Node

from skillvisor.admission.code.effects import Effects, Site
from skillvisor.admission.code.syntax import TooComplex
from skillvisor.admission.code.values import DANGERS, HOLE, Value, blend

_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|([0-7]{3})|(.))", re.DOTALL)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\n", "\n": "", "\\": "\\", "'": "'", '"': '"', "/": "/"}
_VISITS_WITH_TEXT = 5
_VISITS_WITH_DETAIL = 10
_KEPT = frozenset({*DANGERS, "place"})


class Budget:
    """Steps left for one piece of code, with all that it calls and evaluates."""

    def __init__(self) -> None:
        self.steps = 0
        # Code in a string has no lines of its own: its findings stand where the string is run.
        self.strings = 0

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise TooComplex


class Walker:
    def __init__(self, effects: Effects, budget: Budget) -> None:
        self.effects = effects
        self.budget = budget
        self.source = b""
        self._visits: Counter[Node] = Counter()
        self._pure: set[Node] = set()

    def text(self, node: Node | None) -> str:
        # Slicing is several times quicker than asking the node.
        return self.source[node.start_byte : node.end_byte].decode(errors="replace") if node else ""

    def stand_at(self, node: Node) -> None:
        if not self.budget.strings:
            self.effects.site = Site(self.effects.site.unit, node)

    def context_for(self, body: Node, arguments: Sequence[Value]) -> tuple[Value, ...]:
        """The arguments to walk a function with. They grow coarser with each visit, but never lose a danger."""
        visits = self._visits[body]
        if visits < _VISITS_WITH_TEXT and body not in self._pure:
            return tuple(arguments)
        blended = [blend((value,)) for value in arguments]
        if visits < _VISITS_WITH_DETAIL and body not in self._pure:
            return tuple(blended)
        return tuple(Value(HOLE, frozenset(mark for mark in value.marks if mark[0] in _KEPT)) for value in blended)

    def note_visit(self, body: Node) -> None:
        self._visits[body] += 1

    def note_call(self, body: Node, effects_before: int) -> None:
        if self.effects.count == effects_before and self._visits[body] > 1:
            self._pure.add(body)


def unescape(text: str) -> Value:
    """A string literal's value. Letters that are spelled as escapes have been hidden from the reader."""
    if "\\" not in text:
        return Value(text)
    disguised = 0

    def replace(escape: re.Match[str]) -> str:
        nonlocal disguised
        if escape[4]:
            return _CONTROLS.get(escape[4], escape[0])
        character = chr(int(escape[3], 8) if escape[3] else int(escape[1] or escape[2], 16))
        disguised += character.isascii() and character.isalpha()
        return character if not "\ud800" <= character <= "\udfff" else "?"

    value = Value(_ESCAPE.sub(replace, text))
    return value.marked("decoded") if disguised >= 4 else value
