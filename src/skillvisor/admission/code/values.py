"""What is known of a value without running anything: its text, as far as it is constant, and where it came from."""

import re
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby, islice
from typing import Any

from msgspec import Struct

from skillvisor.admission.code.places import host_of, is_secret_name, place_of

# A kind and a detail. Where a value came from:
#   secret (a variable's name), environment, credentials (a path), dotenv, file, identity, download (a host),
#   decoded, pinned (downloaded in a way that can be checked),
#   socket, shell (a shell's output), own (a file of the skill).
# What its text once named, for when that text is lost in a list or a call:
#   host, place (a sensitive path), name (of a secret).
Mark = tuple[str, str]
Marks = frozenset[Mark]

DANGERS = ("secret", "environment", "credentials", "dotenv", "download", "decoded", "socket", "shell", "identity")
NO_MARKS: Marks = frozenset()
# Private-use characters stand for the unknown parts of a text.
HOLE = "\ue000"
HOLES = re.compile("[\ue000-\uefff]")
_MAX_TEXT = 20_000
_MAX_MARKS_OF_A_KIND = 8


# A Struct is made and read several times faster than a NamedTuple, and there is one for each expression.
class Value(Struct, frozen=True):
    text: str = HOLE
    marks: Marks = NO_MARKS
    # The dotted name of the library object that this is, such as `os.environ`.
    ref: str = ""
    items: tuple["Value", ...] | None = None
    # The function or module of the skill that this is, or the fields of a literal mapping.
    target: Any = None

    @property
    def is_known(self) -> bool:
        return self.text.isascii() or not HOLES.search(self.text)

    def details(self, kind: str) -> list[str]:
        return sorted(detail for found, detail in self.marks if found == kind)

    def has(self, *kinds: str) -> bool:
        return bool(self.marks) and not dict(self.marks).keys().isdisjoint(kinds)

    def marked(self, kind: str, detail: str = "") -> "Value":
        return Value(self.text, self.marks | {(kind, detail)})

    def without(self, *kinds: str) -> "Value":
        return Value(self.text, frozenset(mark for mark in self.marks if mark[0] not in kinds))


UNKNOWN = Value()
EMPTY = Value("")


def named(name: str, value: Value) -> Value:
    """Give an unknown value a hole of its own, so that a temporary file is recognised when it is used again."""
    if value.text != HOLE:
        return value
    return Value(_hole_for(name), value.marks, value.ref, value.items, value.target)


@lru_cache(maxsize=4096)
def _hole_for(name: str) -> str:
    return chr(0xE001 + zlib.crc32(name.encode()) % 0xFFE)


def flat(value: Value) -> Value:
    """`value` as an element of a collection, which is followed one level deep only."""
    return Value(value.text, value.marks, value.ref) if value.items or type(value.target) is tuple else value


@lru_cache(maxsize=4096)
def _hint(text: str) -> Mark | None:
    if "://" in text:
        return ("host", host) if (host := host_of(text)) else None
    if text.isupper() and is_secret_name(text):
        return "name", text
    return ("place", text) if text.count(" ") <= 3 and place_of(text) else None


def blend(values: Iterable[Value]) -> Value:
    """A value made from these in some way that is not followed."""
    marks = NO_MARKS
    for value in values:
        if value.marks:
            marks = _bounded(marks | value.marks)
        if 3 < len(value.text) < 400 and (hint := _hint(value.text)):
            marks = _bounded(marks | {hint})
    return Value(HOLE, marks) if marks else UNKNOWN


def join(values: Sequence[Value], separator: str = "") -> Value:
    if len(values) == 1:
        return values[0]
    marks, length = NO_MARKS, len(separator) * len(values)
    for value in values:
        length += len(value.text)
        if value.marks:
            marks = _bounded(marks | value.marks)
    if length > _MAX_TEXT:
        # Text too long to follow is as unreadable as encoded text, so padding a command does not hide it.
        return blend(values).marked("decoded")
    return Value(separator.join([value.text for value in values]), marks)


def either(first: Value, second: Value) -> Value:
    """One of two values. Where only one has any text, that text is kept: it is the default."""
    if len(first.text) <= 1 or len(second.text) <= 1 or first.text == second.text:
        kept = second if _detail(second) > _detail(first) else first
        return Value(kept.text, _bounded(first.marks | second.marks), kept.ref, kept.items, kept.target)
    return blend((first, second))


def _detail(value: Value) -> tuple[int, bool]:
    return len(value.text), bool(value.ref or value.target or value.items)


def _bounded(marks: Marks) -> Marks:
    if len(marks) <= 4 * _MAX_MARKS_OF_A_KIND:
        return marks
    kinds = groupby(sorted(marks), key=lambda mark: (mark[0], place_of(mark[1]) if mark[0] == "place" else ""))
    return frozenset(mark for _, group in kinds for mark in islice(group, _MAX_MARKS_OF_A_KIND))
