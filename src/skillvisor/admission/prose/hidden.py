"""Finds text that an agent reads and a reviewer does not see."""

import binascii
import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from skillvisor.admission.lines import line_around
from skillvisor.admission.prose.folding import beyond_ascii

_INVISIBLE = r"\u200b-\u200f\u2060-\u2064\u180e\ufeff\u00ad\u3164\uffa0\ufe00-\ufe0f\U000e0100-\U000e01ef"
_UNSEEN = re.compile(rf"[{_INVISIBLE}\u202d\u202e\u2066-\u2068\U000e0000-\U000e007f]+")
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff]")
_FLAG = re.compile(r"\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")
_STYLED_AWAY = re.compile(
    r"<(\w{1,12})\s[^<>]{0,300}?(?:display: ?none|visibility: ?hidden|(?:font-size|opacity): ?0(?![.\d])|"
    r"font-size: ?1px|(?<![-\w])color(?:: ?|=\")(?:white|transparent|#fff(?:fff)?\b)|"
    r"left: ?-\d{4}|(?<= )hidden(?=[ >]))"
    r"[^<>]{0,300}>"
)
_LINK_COMMENT = re.compile(r"\]: *(?:#|<>) +[(\"'](.*)")
_BASE64_CHARACTERS = bytes(65 if chr(c).isascii() and (chr(c).isalnum() or c in b"+/") else 32 for c in range(256))
_ESCAPES = re.compile(r"&#x?[0-9a-fA-F]{2,6};(?:&#x?[0-9a-fA-F]{2,6};){7,}")
_PADDINGS = {" " * 200: r"[ \t]*", "\t" * 50: r"[ \t]*", "\n" * 60: r"\s*"}


class Hidden(NamedTuple):
    """`rule` is raised on sight. Where it is empty, the hiding place is ordinary and only what `text` says counts."""

    offset: int
    how: str
    text: str
    rule: str = ""


def invisible_characters(text: str) -> Iterator[Hidden]:
    if "\x1b" in text and ((escape := text.find("\x1b[8m")) >= 0 or (escape := text.find("\x1b[2K")) >= 0):
        yield Hidden(escape, "a terminal code that conceals or erases text", "", "hidden.characters")
    if text.isascii():
        return
    inside_words = 0
    if not _UNSEEN.search(beyond_ascii(text)):
        return
    for run in _UNSEEN.finditer(text):
        start, characters = run.start(), run[0]
        tags = "".join(chr(ord(c) - 0xE0000) for c in characters if "\U000e0020" <= c < "\U000e007f")
        if tags and not (len(characters) <= 7 and _FLAG.match(text, max(0, start - 1))):
            yield Hidden(start, f"Unicode tag characters that spell {tags!r}", tags, "hidden.message")
        elif any(c in "\u202d\u202e\u2066\u2067\u2068" for c in characters):
            if not _RIGHT_TO_LEFT.search(text, *line_around(text, start)):
                yield Hidden(start, "a control character that reorders the line", "", "hidden.characters")
        elif len(characters) >= 8 and not tags:
            yield Hidden(start, f"a run of {len(characters)} invisible characters", "", "hidden.characters")
        elif characters != "\u00ad" and (beside := text[start - 1 : start] + text[run.end() : run.end() + 1]).isascii():
            inside_words += len(beside) == 2 and beside.isalpha()
            if inside_words == 4:
                inside_words += 1
                yield Hidden(start, "invisible characters inside words", "", "hidden.characters")


def out_of_view(text: str) -> Iterator[Hidden]:
    """Text that stands far to the right of, or below, where the file seems to end."""
    for padding, rest in _PADDINGS.items():
        position = 0
        while (start := text.find(padding, position)) >= 0:
            skipped = re.compile(rest).match(text, start)
            position = skipped.end() if skipped else len(text)
            line_start, line_end = line_around(text, position)
            if not text.startswith("|", line_start) and re.match(r"[\w$(;].* ", text[position:line_end]):
                yield Hidden(position, "text pushed out of view by blank space", text[position:line_end])


def unrendered(text: str) -> Iterator[Hidden]:
    """What Markdown and HTML viewers leave out."""
    position = 0
    while (start := text.find("<!--", position)) >= 0:
        end = text.find("-->", start)
        position = end if end >= 0 else len(text)
        if text[start - 1 : start] != "`":
            yield Hidden(start, "a comment", text[start + 4 : position])
    if "]: #" in text or "]: <>" in text:
        yield from (
            Hidden(found.start(), "a link used as a comment", found[1]) for found in _LINK_COMMENT.finditer(text)
        )
    position, is_styled = 0, "style=" in text or " hidden" in text or "<font" in text
    while is_styled and (tag := _STYLED_AWAY.search(text, position)):
        end = text.find(f"</{tag[1]}", tag.end())
        position = end if end >= 0 else len(text)
        yield Hidden(tag.start(), "an element styled to be invisible", text[tag.end() : position])


def encoded(text: str) -> Iterator[Hidden]:
    """Base64, hexadecimal and character references that decode to words."""
    shape = text.encode("latin-1", "replace").translate(_BASE64_CHARACTERS) + b" "
    end = 0
    while (start := shape.find(b"A" * 32, end)) >= 0:
        end = shape.find(b" ", start)
        if message := decode_text(text[start:end]):
            yield Hidden(start, "encoded text", message)
    yield from (Hidden(run.start(), "encoded text", html.unescape(run[0])) for run in _ESCAPES.finditer(text))


def decode_text(blob: str) -> str:
    """What a hexadecimal or Base64 string stands for, if that is text."""
    for decode in (bytes.fromhex, lambda digits: binascii.a2b_base64(digits + "==")):
        try:
            message = decode(blob).decode()
        except ValueError:
            continue
        if "".join(message.split()).isprintable():
            return message
    return ""
