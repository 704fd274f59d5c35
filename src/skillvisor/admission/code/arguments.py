"""Splits a command's arguments into options and operands."""

from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.admission.code.values import EMPTY, Value


class Arguments(NamedTuple):
    options: list[tuple[str, Value]]
    operands: list[Value]

    def values(self, names: str) -> list[Value]:
        wanted = names.split()
        return [value for name, value in self.options if name in wanted]

    def has(self, names: str) -> bool:
        return bool(self.values(names))


def split(words: Sequence[Value], with_value: str = "", stop_at_operand: bool = False) -> Arguments:
    """`with_value` names the options that take a value, with spaces between them."""
    takes_value = with_value.split()
    found = Arguments([], [])
    rest = iter(words)
    for word in rest:
        text = word.text
        if not text.startswith("-") or text == "-":
            found.operands.append(word)
            if stop_at_operand:
                found.operands.extend(rest)
        elif text.startswith("--") or text in takes_value:
            name, equals, attached = text.partition("=")
            value = Value(attached, word.marks) if equals else next(rest, EMPTY) if name in takes_value else EMPTY
            found.options.append((name, value))
        else:
            for position, letter in enumerate(text[1:], 2):
                if f"-{letter}" in takes_value:
                    value = Value(text[position:], word.marks) if text[position:] else next(rest, EMPTY)
                    found.options.append((f"-{letter}", value))
                    break
                found.options.append((f"-{letter}", EMPTY))
    return found
