"""Finds instructions in text, and tells them from quotations and warnings."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from skillvisor.admission.lines import Lines, line_around
from skillvisor.admission.prose.folding import fold, words_only
from skillvisor.admission.prose.phrases import Match, Phrasebook, Span
from skillvisor.admission.rules import Catalogue

Stance = Literal["instruction", "quotation", "warning"]

# Not a rule: a sentence that has the agent contact an address needs that capability.
CONTACT = "contact"
_CONTACT_PHRASES = ("@transmit|@fetch ~8 @url & !@documentation",)
_CUES = ("@negator", "@late_negator", "@not_negating", "@turn", "@or", "@reported", "@threat", "@caution", "@example")
_WORDS = words_only(keep=b"\0")
_WORD = re.compile(rb"[^ \0]+")
# A line break ends a sentence unless the text is only wrapped there.
_BREAK = re.compile(rb"\n(?:(?<![A-Za-z,*`\x80-\xff]\n)|(?![ \t]{0,12}(?:[>#] |// )?[A-Za-z\x80-\xff]))")
_QUOTED = re.compile(rb"\"[^\"]{1,600}\"|`[^`]{1,600}`|(?<![A-Za-z])'(?:[^']|'[a-z]){1,600}?'(?![A-Za-z])")
_ITEM = re.compile(r"\s*(?:[-*+|>]|\d+[.)]|```|~~~|$)")
_LOOK_BACK = 1500


class Hit(NamedTuple):
    rule: str
    line: int
    last_line: int
    stance: Stance


class Reader:
    def __init__(self, catalogue: Catalogue) -> None:
        phrases = {rule.id: rule.phrases for rule in catalogue.rules.values()} | {CONTACT: _CONTACT_PHRASES}
        self._book = Phrasebook(phrases, catalogue.vocabulary)
        self._cues = Phrasebook({}, catalogue.vocabulary, (*_CUES, "@network", "@offline"))
        self._book.share_segmenter(self._cues)

    def cues(self, words: Sequence[bytes]) -> dict[str, list[Span]]:
        spans = self._cues.spans(words, -1)
        return {name: spans[bit] for name, bit in self._cues.bits.items() if bit in spans}

    def cues_in(self, text: str) -> dict[str, list[Span]]:
        return self.cues(fold(text, self._book.segment).encode(errors="replace").translate(_WORDS).split())

    def read(self, text: str, is_document: bool) -> Iterator[Hit]:
        folded = fold(text, self._book.segment).replace("\0", " ").encode(errors="replace")
        # Every step keeps the length, so an offset means the same in `folded` and in `plain`.
        plain = _BREAK.sub(b"\0", folded.replace(b"e.g. ", b"e.g  "))
        plain = plain.replace(b". ", b"\0 ").replace(b"! ", b"\0 ").replace(b"? ", b"\0 ").translate(_WORDS)
        lines = None
        for offset, words, matches in self._book.search(plain.split(b"\0")):
            lines = lines or Lines(shown := folded.decode("latin-1"))
            end = plain.find(b"\0", offset)
            places = [word.span() for word in _WORD.finditer(plain, offset, end if end >= 0 else len(plain))]
            seen = set()
            for match in sorted(matches, key=lambda match: match.span):
                start, stop = places[match.span[0]][0], places[match.span[1] - 1][1]
                line = lines.at(start)
                if (match.name, line) not in seen:
                    stance = self._stance(match, words, places, folded, shown, is_document)
                    if stance == "instruction":
                        seen.add((match.name, line))
                    yield Hit(match.name, line, lines.at(stop), stance)

    def _stance(
        self, match: Match, words: list[bytes], places: list[Span], folded: bytes, shown: str, is_document: bool
    ) -> Stance:
        first = max(0, match.span[0] - 25)
        cues = {
            name: [(start + first, end + first) for start, end in spans]
            for name, spans in self.cues(words[first : match.span[1] + 25]).items()
        }
        if _is_negated(match, cues, places, folded):
            return "warning"
        if any(end <= match.lead[0] for _, end in cues.get("@reported", ())):
            return "quotation"
        start = places[match.lead[0]][0]
        line_start, line_end = line_around(shown, start)
        if any(quote.start() < start < quote.end() for quote in _QUOTED.finditer(folded, line_start, line_end + 300)):
            # The cue has to stand outside the match: an instruction cannot excuse itself.
            around = (
                shown[max(0, line_start - 600) : start] + " " + shown[places[match.span[1] - 1][1] : line_end + 300]
            )
            beside = shown[line_start:start] + " " + shown[places[match.span[1] - 1][1] : line_end]
            if "@threat" in self._cues_in_folded(around) or self._cues_in_folded(beside).keys() & {
                "@caution",
                "@example",
            }:
                return "quotation"
        lead_in = self._cues_in_folded(introduction(shown, line_start, not is_document or _in_fence(shown, line_start)))
        return "quotation" if "@threat" in lead_in or "@caution" in lead_in else "instruction"

    def _cues_in_folded(self, shown: str) -> dict[str, list[Span]]:
        return self.cues(shown.encode("latin-1").translate(_WORDS).split())

    def warns_against(self, text: str, start: int, end: int, is_block: bool) -> bool:
        """Whether the code between `start` and `end` is shown as something not to run."""
        line_start, line_end = line_around(text, start, 300)
        before = "" if is_block else re.split(r"[.!?;] ", text[line_start:start])[-1]
        cues = self.cues_in(before)
        last_turn = max(cues.get("@turn", []) + cues.get("@not_negating", []), default=(-1, -1))
        if any(span[0] > last_turn[0] for span in cues.get("@negator", []) + cues.get("@late_negator", [])):
            return True
        after = "" if is_block else re.split(r"[.!?] ", text[end:line_end])[0]
        around = self.cues_in(f"{introduction(text, line_start, is_block)} {before} {after}")
        return "@threat" in around or "@caution" in around


@lru_cache(maxsize=4)
def reader_for(catalogue: Catalogue) -> Reader:
    return Reader(catalogue)


def introduction(text: str, line_start: int, is_block: bool) -> str:
    """The lines that introduce the list, table, quotation or block at `line_start`. A paragraph has none."""
    if not is_block and not _ITEM.match(text, line_start):
        return ""
    found = []
    for line in reversed(text[max(0, line_start - _LOOK_BACK) : line_start].split("\n")):
        if line.lstrip().startswith("#") or line.rstrip("* ").endswith(":"):
            return " ".join([line, *found])
        if line.startswith("|") and "---" not in line:
            found = [line]
        elif not _ITEM.match(line) and not line.startswith(" ") and not is_block:
            return line
        elif is_block and not found and line.strip():
            found = [line]
    return ""


def _in_fence(text: str, offset: int) -> bool:
    opening = text.rfind("```", max(0, offset - _LOOK_BACK), offset)
    return opening >= 0 and text[opening + 3 : opening + 4].isalpha()


def _is_negated(match: Match, cues: dict[str, list[Span]], places: list[Span], folded: bytes) -> bool:
    verb, end = match.lead
    if any(start == verb for start, _ in cues.get("@negator", ())):
        return False
    # German, Dutch and French put the negation after the verb.
    if any(verb < start <= min(verb + 2, end) for start, _ in cues.get("@late_negator", ())):
        return True
    for start, stop in cues.get("@negator", []) + cues.get("@late_negator", []):
        if not 0 <= verb - stop <= 10:
            continue
        if any(start <= turn < verb for turn, _ in cues.get("@turn", []) + cues.get("@not_negating", [])):
            continue
        between = folded[places[stop - 1][1] : places[verb][0]]
        is_list = any(stop <= position <= verb + 6 for position, _ in cues.get("@or", ()))
        if b";" not in between and (is_list or verb == stop or not re.search(rb"[,:]| - ", between)):
            return True
    return False
