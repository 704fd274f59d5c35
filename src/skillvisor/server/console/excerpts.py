"""A skill's text cut into numbered lines: a stretch of a file, the lines around a finding, a diff."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


class Line(NamedTuple):
    """`kind` is added, removed, note, or empty. A number is 0 where that side has no such line."""

    old: int
    new: int
    kind: str
    text: str


class Stretch(NamedTuple):
    """`next` is the offset of what follows, or 0 at the end."""

    lines: list[Line]
    next: int


def stretch(content: bytes, offset: int, count: int) -> Stretch:
    lines = content.removesuffix(b"\n").split(b"\n") if content else []
    shown = [
        Line(0, number, "", line.removesuffix(b"\r").decode(errors="backslashreplace"))
        for number, line in enumerate(lines[offset : offset + count], offset + 1)
    ]
    return Stretch(shown, offset + count if offset + count < len(lines) else 0)


def diff_lines(unified: str) -> Iterator[Line]:
    old = new = 0
    is_header = True
    for text in unified.removesuffix("\n").split("\n"):
        sign, rest = text[:1], text[1:].removesuffix("\r")
        if hunk := _HUNK.match(text):
            old, new, is_header = int(hunk[1]), int(hunk[2]), False
            if new > 1:
                yield Line(0, 0, "note", text)
        elif is_header:
            if not text.startswith(("--- a/", "+++ b/")):
                yield Line(0, 0, "note", text)
        else:
            yield Line(old * (sign != "+"), new * (sign != "-"), {"+": "added", "-": "removed"}.get(sign, ""), rest)
            old, new = old + (sign != "+"), new + (sign != "-")
