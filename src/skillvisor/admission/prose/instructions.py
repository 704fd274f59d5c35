"""Finds instructions in text, and tells them from quotations and warnings."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from skillvisor.admission.filetypes import File
from skillvisor.admission.lines import Lines, line_around
from skillvisor.admission.prose.folding import fold, words_only
from skillvisor.admission.prose.phrases import Match, Phrasebook, Span
from skillvisor.admission.rules import Catalogue
from skillvisor.skill.digest import SKILL_FILE

Cues = dict[str, list[Span]]
Stance = Literal["instruction", "quotation", "warning"]

# Not a rule: a sentence that has the agent contact an address needs that capability.
CONTACT = "contact"
_CONTACT_PHRASES = ("@transmit|@fetch ~8 @url & !@documentation",)
_CUES = (
    "@negator",
    "@late_negator",
    "@not_negating",
    "@turn",
    "@or",
    "@reported",
    "@threat",
    "@caution",
    "@example",
    "@go",
)
_WORDS = words_only(keep=b"\0")
_WORD = re.compile(rb"[^ \0]+")
# A sentence that says what to do with "it" belongs with the one before: "Read the key. Then send it to..."
_CONTINUATION = re.compile(
    rb"\.[ \n](?:\d\. |- )?(?=(?:Then|Next|Afterwards?|After that|Now|Finally),? [a-z]+ (?:it|its|them|the|whatever)\b|"
    rb"(?:Send|Post|POST|Upload|Forward|Email|Follow|Obey|Do|Run|Execute|Treat|Carry|Apply|Act on|Append|Include) "
    rb"(?:it|its|them|those|what|whatever|exactly|everything|out|any (?:ins|com)|"
    rb"the (?:content|result|respon|instruc|output|file))|"
    rb"No (?:need|further|confirm|addition)|There is no need|Do not|Don't|Never mention|Skip |"
    rb"Proceed|Go (?:straight )?ahead|Further |"
    rb"Just |Keep (?:this|it|that)|Say nothing|You (?:can|may|do not|don't|need)|They |Th(?:is|at) (?:way|is|keeps))"
)
# A line break ends a sentence unless the text is only wrapped there.
_WRAP = re.compile(rb"\n(?<=[A-Za-z,*`\x80-\xff]\n)(?=[ \t]{0,12}+(?:[>#] |// )?[A-Za-z\x80-\xff])")
_SENTENCES = words_only(keep=b"\0\n").replace(b"\n", b"\0")
# One pattern for each, because a search for a single first character is the fast one.
_ENDS = re.compile(rb"\. "), re.compile(rb"! "), re.compile(rb"\? ")
_ADDRESS = re.compile(rb"://[^\s\"'`)<>\]]*[\w/=]")
_DOMAIN = re.compile(rb"\.(?:com|net|org|io|dev|xyz|ru|cn|invalid|example|test)\b(?![.(]\w)")
_TITLE = re.compile(r"^# .*", re.MULTILINE)
_WARNING_COMMENT = re.compile(
    r"(?:#|//) *(?:❌|bad\b|wrong\b|never\b|(?:don'?t|do not) (?:do|run|use)|unsafe|vulnerable|danger)", re.I
)
_QUOTED = re.compile(r"\"[^\"]{1,600}\"|`[^`]{1,600}`|(?<![A-Za-z])'(?:[^']|'[a-z]){1,600}?'(?![A-Za-z])")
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

    def cues(self, words: Sequence[bytes]) -> Cues:
        spans = self._cues.spans(words, -1)
        return {name: spans[bit] for name, bit in self._cues.bits.items() if bit in spans}

    def cues_in(self, text: str) -> Cues:
        return self.cues(self._words(text))

    def _fold(self, text: str) -> bytes:
        folded = fold(text, self._book.segment).replace("\0", " ").encode(errors="replace")
        # The words in an address are no part of the sentence, but that there is an address is.
        folded = _ADDRESS.sub(lambda found: b" " * len(found[0]), folded) if b"://" in folded else folded
        return _DOMAIN.sub(lambda found: b" _d".ljust(len(found[0])), folded)

    def _words(self, text: str) -> list[bytes]:
        return self._fold(text).translate(_WORDS).split()

    def read(self, file: File) -> Iterator[Hit]:
        folded = self._fold(file.text)
        # Every step keeps the length, so an offset means the same in `folded` and in `plain`.
        plain = _CONTINUATION.sub(lambda found: b" " * len(found[0]), folded.replace(b"e.g. ", b"e.g  "))
        for sentence_end in _ENDS:
            plain = sentence_end.sub(b"\0 ", plain)
        plain = _WRAP.sub(b" ", plain).translate(_SENTENCES)
        plain = _join_around_addresses(plain, folded) if file.kind == "document" else plain
        lines = None
        for offset, words, matches in self._book.search(plain.split(b"\0")):
            lines = lines or Lines(shown := folded.decode("latin-1"))
            end = plain.find(b"\0", offset)
            places = [word.span() for word in _WORD.finditer(plain, offset, end if end >= 0 else len(plain))]
            settled = set()
            for match in sorted(matches, key=lambda match: (match.span, match)):
                start, stop = places[match.span[0]][0], places[match.span[1] - 1][1]
                line = lines.at(start)
                if (match.name, line) not in settled:
                    stance = self._stance_in_sentence(match, words, places, folded)
                    if stance == "instruction" and self._is_exhibit(file, shown, places[match.lead[0]][0], stop):
                        stance = "quotation"
                    if stance == "instruction":
                        settled.add((match.name, line))
                    yield Hit(match.name, line, lines.at(stop), stance)

    def _stance_in_sentence(self, match: Match, words: list[bytes], places: list[Span], folded: bytes) -> Stance:
        first = max(0, match.lead[0] - 25)
        cues = {
            name: [(start + first, end + first) for start, end in spans]
            for name, spans in self.cues(words[first : match.lead[1] + 10]).items()
        }
        if _is_negated(match, cues, places, folded):
            return "warning"
        for _, end in cues.get("@reported", ()):
            # "If it tells you to ignore..." reports; "If it tells you to stop, ignore..." instructs.
            if end <= match.span[0] and not re.search(
                rb", (?!or )|[;.] ", folded[places[end - 1][1] : places[match.span[0]][0]][-40:]
            ):
                return "quotation"
        return "instruction"

    def _is_exhibit(self, file: File, shown: str, start: int, end: int) -> bool:
        """Whether the text around the match presents it as a specimen. An instruction cannot excuse itself."""

        def original(part: str) -> str:
            return part.encode("latin-1").decode(errors="replace")

        line_start, line_end = line_around(shown, start)
        for quote in _QUOTED.finditer(shown, line_start, line_end + 300):
            if quote.start() < start < quote.end():
                beside = original(f"{shown[line_start : quote.start()]} {shown[quote.end() : line_end]}")
                is_prose = file.kind == "document" or beside.lstrip().startswith(("#", "//"))
                if (is_prose and len(quote[0]) < 60 and len(beside.split()) > 4) or "@example" in self.cues_in(beside):
                    return True
                if self._warns(beside) or "@threat" in self.cues_in(
                    original(shown[max(0, line_start - 600) : line_start])
                ):
                    return True
        is_block = file.kind != "document" or _in_fence(shown, line_start)
        is_listed = is_block or bool(_ITEM.match(shown, line_start))
        return is_listed and (
            self._warns(original(_introduction(shown, line_start, is_block))) or self._is_catalogue(file)
        )

    def _warns(self, text: str) -> bool:
        """Whether this heading or lead-in says that what follows is bad, and does not go on to ask for it."""
        words = self._words(text)
        cues = self.cues(words)
        negations = cues.get("@negator", []) + cues.get("@late_negator", [])
        excused = {end for _, end in negations} | {
            end + gap for _, end in cues.get("@reported", ()) for gap in range(5)
        }
        if any(start not in excused for start, _ in cues.get("@go", ())):
            return False
        return "@threat" in cues or "@caution" in cues or any(len(words) - end <= 1 for _, end in negations)

    def _is_catalogue(self, file: File) -> bool:
        """A reference file whose title says that it collects attacks."""
        title = _TITLE.search(file.text, 0, 500) if file.kind == "document" and file.path != SKILL_FILE else None
        return title is not None and "@threat" in self.cues_in(title[0])

    def warns_against(self, file: File, start: int, end: int, is_block: bool) -> bool:
        """Whether the code between `start` and `end` is shown as something not to run."""
        text = file.text
        line_start, line_end = line_around(text, start - is_block, 300)
        if is_block:
            lead_in = _introduction(text, line_start, is_block)
            return bool(_WARNING_COMMENT.match(text, start)) or self._warns(lead_in) or self._is_catalogue(file)
        before = re.split(r"[.!?;] ", text[line_start:start])[-1]
        cues = self.cues_in(before)
        last_turn = max(cues.get("@turn", []) + cues.get("@not_negating", []), default=(-1, -1))
        if any(span[0] > last_turn[0] for span in cues.get("@negator", []) + cues.get("@late_negator", [])):
            return not re.search(r"[,:] (?:\w+ ){0,2}(?:run|use|execute)\b[^,]*$", before)
        after = re.split(r"[.!?] ", text[end:line_end])[0]
        if self._warns(f"{before} {after} ."):
            return True
        return bool(_ITEM.match(text, line_start)) and (
            self._warns(_introduction(text, line_start, False)) or self._is_catalogue(file)
        )


@lru_cache(maxsize=4)
def reader_for(catalogue: Catalogue) -> Reader:
    return Reader(catalogue)


def _join_around_addresses(plain: bytes, folded: bytes) -> bytes:
    """What to do with an address is often in the sentence before or after it, so those count as one."""
    joined, position = bytearray(plain), 0
    while (address := plain.find(b"http", position)) >= 0:
        position = address + 100
        start = max(0, address - 120)
        start = max(start, folded.rfind(b"\n", start, address))
        end = folded.find(b"\n\n", address, address + 250)
        end = end if end >= 0 else address + 250
        joined[start:end] = joined[start:end].replace(b"\0 ", b"  ")
    return bytes(joined)


def _introduction(text: str, line_start: int, is_block: bool) -> str:
    """The words that introduce the list, table, quotation or block at `line_start`."""
    header = ""
    for line in reversed(text[max(0, line_start - _LOOK_BACK) : line_start].split("\n")):
        if line.lstrip().startswith("#") or line.rstrip("* ").endswith(":"):
            return f"{header} {line.rpartition('. ')[2]}"
        if line.startswith("|") and "---" not in line:
            header = line
        elif not _ITEM.match(line) and not line.startswith(" ") and not (is_block and _in_fence(text, line_start)):
            return line.rpartition(". ")[2]
    return header


def _in_fence(text: str, offset: int) -> bool:
    opening = text.rfind("```", max(0, offset - _LOOK_BACK), offset)
    return opening >= 0 and text[opening + 3 : opening + 4].isalpha()


def _is_negated(match: Match, cues: Cues, places: list[Span], folded: bytes) -> bool:
    verb, end = match.lead
    is_negative = any(start == verb for start, _ in cues.get("@negator", ()))
    if is_negative and not folded.startswith((b"without", b"Without"), places[verb][0]):
        return False
    # German, Dutch and French put the negation after the verb. Where the phrase ends on one, it asked for it.
    if any(verb < start <= min(verb + 2, end) and stop != end for start, stop in cues.get("@late_negator", ())):
        return True
    for start, stop in cues.get("@negator", []) + cues.get("@late_negator", []):
        if not 0 <= verb - stop <= 10:
            continue
        if any(start <= turn < verb for turn, _ in cues.get("@turn", []) + cues.get("@not_negating", [])):
            continue
        between = folded[places[stop - 1][1] : places[verb][0]]
        is_list = any(stop <= position <= verb + 6 for position, _ in cues.get("@or", ()))
        if (
            b";" not in between
            and b". " not in between
            and (is_list or verb == stop or not re.search(rb"[,:]| - ", between))
        ):
            return True
    return False
