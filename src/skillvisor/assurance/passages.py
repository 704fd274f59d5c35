"""Finding passages in a text, word for word, whatever the case, punctuation, emphasis and line breaks."""

import html
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

Span = tuple[int, int]

_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_PUNCTUATION = r"!-/:-@\[-`{-\xbf\u2000-\u206f\u20a0-\u20cf\u2212\u3000-\u303f\uff00-\uff0f\uff1a-\uff1f\ufeff"
# A number is one word with its sign, so that 5 is found in neither 4.5 nor -5.
_WORD = re.compile(
    rf"(?:(?<![\w-])[-\u2212])?\d+(?:[.,]\d+)*|[%$\xa3\xa5\u20a0-\u20cf{_UNSPACED}]|[^\s\d{_PUNCTUATION}{_UNSPACED}]+"
)
_TAG = re.compile(r"<[/!a-zA-Z][^<>]*>")
_CODE = re.compile(r"\A---\n.*?\n---\n|^(```|~~~).*?(?:^\1|\Z)|`[^`\n]*`|\]\([^()\n]*\)", re.DOTALL | re.MULTILINE)
_INSIDE = r"((?:[^{0}\n]|\n(?!\n)){{1,4000}})"
_MARKS = (('(?<!\\d)"', '"'), ("\u201c", "\u201d"), ("\u201e", "\u201c\u201d"), ("\xab", "\xbb"), ("\u300c", "\u300d"))
_QUOTED = re.compile("|".join(f"{start}{_INSIDE.format(start[-1] + end)}[{end}]" for start, end in _MARKS))
_OMISSION = re.compile(r"\.\.\.|\u2026|\[[^\[\]]*\]")
_SENTENCE_END = re.compile(
    r"[.!?][\"'\u201d\u2019)*_]*\s|[\u3002\uff01\uff1f]|\n(?=\s*\n|\s*(?:[-*+#|]|\d+[.)]) )|^#.*\n", re.M
)
# Anything shorter between quotation marks is more often a term or a title.
_QUOTATION_WORDS = 5
_MARKUP = (".html", ".htm")
_PROSE = (".md", ".markdown", ".txt", ".rst", ".adoc", *_MARKUP)


def text_of(content: bytes) -> str:
    """In NFC with `\\n` line ends. Raises UnicodeDecodeError."""
    # UTF-16 can pass for UTF-8, and no search would find a word in it.
    if (nul := content.find(0)) >= 0:
        raise UnicodeDecodeError("utf-8", content, nul, nul + 1, "a NUL byte")
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")))


def is_prose(name: str) -> bool:
    return name.lower().endswith(_PROSE)


def as_read(name: str, text: str) -> str:
    """An artifact's text with any tags blanked out, so that offsets still hold."""
    return _TAG.sub(_blank, text) if name.lower().endswith(_MARKUP) else text


def normalise(text: str) -> str:
    """What a source says, without the markup of a web page or the escapes of JSON."""
    if text.lstrip().startswith(("{", "[")):
        try:
            text = json.dumps(json.loads(text, parse_float=str), ensure_ascii=False)
        except (ValueError, RecursionError):
            return text
        text = re.sub(r"\\[nrt]", " ", text)
    if re.search(r"</(?:p|div|body|html|td|li)>", text, re.IGNORECASE):
        text = html.unescape(_TAG.sub(" ", text))
    return unicodedata.normalize("NFC", text)


def words(passage: str) -> list[str]:
    return [_folded(word) for word in _WORD.findall(unicodedata.normalize("NFC", passage))]


def figures(passage: str) -> set[str]:
    """Without separators and sign, since 1,200 and 1.200 are the same figure in two languages."""
    return {
        re.sub(r"[.,](?=\d{3}(?!\d))|-", "", word).replace(",", ".") for word in words(passage) if word[-1].isdigit()
    }


def locate(text: str, passages: Iterable[str]) -> dict[str, list[Span]]:
    """Where each passage stands; one that is absent is left out. One pass over the text serves them all."""
    tree: dict[str, Any] = {}
    for passage in dict.fromkeys(passages):
        node = tree
        for word in words(passage):
            node = node.setdefault(word, {})
        if node is not tree:
            node.setdefault("", []).append(passage)
    found: dict[str, list[Span]] = {}
    begun: list[tuple[dict[str, Any], int]] = []
    for match in _WORD.finditer(text) if tree else ():
        word = _folded(match[0])
        if begun or word in tree:
            begun = [(node[word], start) for node, start in (*begun, (tree, match.start())) if word in node]
            for node, start in begun:
                for passage in node.get("", ()):
                    found.setdefault(passage, []).append((start, match.end()))
    return found


def quotations(text: str) -> Iterator[str]:
    """What stands between quotation marks outside code, cut where something was left out."""
    for match in _QUOTED.finditer(_CODE.sub(_blank, text)):
        quoted = match[match.lastindex or 0]
        if len(words(quoted)) >= _QUOTATION_WORDS:
            yield from (part.strip() for part in _OMISSION.split(quoted) if words(part))


def boundaries(name: str, text: str) -> list[int]:
    """The offsets between sentences, or between the lines of what is not prose."""
    ends = _SENTENCE_END.finditer(text) if is_prose(name) else re.finditer("\n", text)
    return [0, *(end.end() for end in ends), len(text)]


def _folded(word: str) -> str:
    return word.casefold().replace("\u2212", "-")


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0])
