"""Matches phrases made of word classes against sentences.

A phrase is written `@dismiss ~4 @earlier|above rules & @always & !@harmless`:
- an element is a list of alternatives: `@class` from the vocabulary, a word, `stem*`, or `two+words`;
- elements follow each other directly, or with up to N words between them after `~N`;
- `&` joins parts that may come in any order, and a part that starts with `!` must be absent.

Each word is looked up once and yields a bit for every element that it may belong to. Most sentences are ruled out by
those bits alone, and there is nothing to compile, which keeps a cold start short.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from skillvisor.admission.prose.folding import HAN, fold, words_only

Span = tuple[int, int]
_Words = tuple[bytes, ...]
# An element's bit, and how many words may come before it.
_Sequence = tuple[tuple[int, int], ...]

_ENTRY_CHARACTERS = words_only(keep=b",*")
_NEAR = 30
_CACHE_SIZE = 200_000
_COMMON = frozenset(
    b"a an the to of in on for from with you your this that these it is are be as and or not do any all no s t has "
    b"have been was what when user de la le les el die der das don file files use only if but will can should must "
    b"before after every each them they there need skill step default never without".split()
)


class _Phrase(NamedTuple):
    name: str
    needs: int
    parts: tuple[_Sequence, ...]
    absent: tuple[_Sequence, ...]


class Match(NamedTuple):
    """`lead` is the span of the phrase's first part, which by convention holds the verb."""

    name: str
    lead: Span
    span: Span


class _Masks(dict[bytes, int]):
    def __init__(self, book: "Phrasebook") -> None:
        self._book = book

    def __missing__(self, word: bytes) -> int:
        if len(self) > _CACHE_SIZE:
            self.clear()
        mask = 0
        for bits, _, _ in self._book.entries_for(word):
            mask |= bits
        if len(word) < 40:
            self[word] = mask
        return mask


class _Sieve:
    """Tells in one addition which phrases have all their elements in a sentence.

    Each phrase has a run of bits, one for each element. Adding one to a run carries out of it only if it is full.
    """

    def __init__(self, phrases: Sequence[_Phrase], first_bit: int) -> None:
        # For an element's bit, its places in the runs.
        self.slots: dict[int, int] = defaultdict(int)
        self.ones = self.carries = 0
        self._phrases: dict[int, _Phrase] = {}
        slot = 1 << first_bit
        for phrase in phrases:
            self.ones |= slot
            for bit in _each_bit(phrase.needs):
                self.slots[bit] |= slot
                slot <<= 1
            self.carries |= slot
            self._phrases[slot.bit_length()] = phrase
            slot <<= 1

    def phrases(self, carried: int) -> list[_Phrase]:
        return [self._phrases[bit.bit_length()] for bit in _each_bit(carried)]


class Phrasebook:
    def __init__(
        self, phrases: Mapping[str, Sequence[str]], vocabulary: Mapping[str, str], classes: Iterable[str] = ()
    ) -> None:
        """`classes` are those that `spans` should report although no phrase may use them."""
        self._vocabulary = vocabulary
        self.bits: dict[str, int] = {}
        self._phrases = [self._parse(name, text) for name, texts in phrases.items() for text in texts]
        for name in classes:
            self._bit(name)
        self._index: dict[bytes, list[tuple[int, _Words, int]]] = defaultdict(list)
        self._stem_lengths: dict[bytes, set[int]] = defaultdict(set)
        self._chinese: set[str] = set()
        self._sieve = _Sieve(self._phrases, len(self.bits))
        members: dict[str, int] = defaultdict(int)
        for element, bit in self.bits.items():
            for alternative in element.split("|"):
                members[alternative] |= bit | self._sieve.slots[bit]
        for alternative, bits in members.items():
            self._add(alternative, bits)
        self._mask_of = _Masks(self).__getitem__
        # Skills of one publisher repeat each other a great deal.
        self._harmless: set[bytes] = set()

    def _bit(self, element: str) -> int:
        return self.bits.setdefault(element, 1 << len(self.bits))

    def _parse(self, name: str, text: str) -> _Phrase:
        parts: list[_Sequence] = []
        absent: list[_Sequence] = []
        for part in map(str.strip, text.split("&")):
            sequence, gap = [], 0
            for element in part.removeprefix("!").split():
                if element[0] == "~" and element[1:].isdigit():
                    gap = int(element[1:])
                else:
                    sequence.append((self._bit(element), gap))
                    gap = 0
            (absent if part.startswith("!") else parts).append(tuple(sequence))
        if not parts or not all(parts + absent):
            raise ValueError(f"the phrase {text!r} has a part with no words")
        return _Phrase(name, reduce(or_, (bit for part in parts for bit, _ in part)), tuple(parts), tuple(absent))

    def _add(self, alternative: str, bits: int) -> None:
        if alternative.startswith("@") and alternative[1:] not in self._vocabulary:
            raise ValueError(f"there is no word class {alternative}")
        entries = fold(self._vocabulary[alternative[1:]] if alternative.startswith("@") else alternative)
        if not entries.isascii():
            self._chinese.update(HAN.findall(entries))
        if not entries.encode().translate(_ENTRY_CHARACTERS).strip(b" ,"):
            raise ValueError(f"{alternative!r} holds no words")
        for entry in entries.encode().translate(_ENTRY_CHARACTERS).split(b","):
            if words := tuple(entry.split()):
                key = words[0] if len(words) == 1 else max(words, key=lambda word: (word not in _COMMON, len(word)))
                self._index[key].append((bits, words, words.index(key)))
                if key.endswith(b"*"):
                    if len(key) < 4:
                        raise ValueError(f"the stem {key.decode()!r} is shorter than three letters")
                    self._stem_lengths[key[:3]].add(len(key) - 1)

    def entries_for(self, word: bytes) -> list[tuple[int, _Words, int]]:
        entries = self._index.get(word, [])
        for length in self._stem_lengths.get(word[:3], ()):
            if length <= len(word) and (more := self._index.get(word[:length] + b"*")):
                entries = entries + more
        return entries

    def share_segmenter(self, other: "Phrasebook") -> None:
        """Let `segment` also set apart the Chinese words of `other`."""
        self._chinese |= other._chinese

    @cached_property
    def _chinese_word(self) -> re.Pattern[str]:
        return re.compile("|".join([*sorted(self._chinese, key=lambda word: (-len(word), word)), "."]))

    def segment(self, run: str) -> str:
        """Chinese has no spaces: known words are set apart, and every other character counts as half a word."""
        words, pending = [], False
        for word in self._chinese_word.findall(run):
            is_known = word in self._chinese
            if is_known or not pending:
                words.append(word)
            pending = not is_known and not pending
        return f" {' '.join(words)} "

    def spans(self, words: Sequence[bytes], wanted: int) -> dict[int, list[Span]]:
        """Where each of the `wanted` elements occurs, in ascending order."""
        found: dict[int, list[Span]] = defaultdict(list)
        for position, mask in enumerate(map(self._mask_of, words)):
            if not mask & wanted:
                continue
            for classes, entry, key_position in self.entries_for(words[position]):
                start = position - key_position
                if (bits := classes & wanted) and (len(entry) == 1 or _starts_at(entry, words, start)):
                    while bits:
                        found[bits & -bits].append((start, start + len(entry)))
                        bits &= bits - 1
        for spans in found.values():
            spans.sort()
        return found

    def search(self, sentences: list[bytes]) -> Iterator[tuple[int, list[bytes], list[Match]]]:
        """The offset, words and matches of each sentence that has any. One separator follows each sentence."""
        mask_of, harmless, matched = self._mask_of, self._harmless, {}
        if len(harmless) > _CACHE_SIZE // 4:
            harmless.clear()
        ones, carries = self._sieve.ones, self._sieve.carries
        for sentence in set(sentences) - harmless:
            words = sentence.split()
            carried = (reduce(or_, filter(None, map(mask_of, words)), 0) + ones) & carries
            if carried and (matches := self._match(words, self._sieve.phrases(carried))):
                matched[sentence] = words, matches
            elif len(sentence) < 300:
                harmless.add(sentence)
        offset = 0
        for sentence in sentences if matched else ():
            if sentence in matched:
                yield offset, *matched[sentence]
            offset += len(sentence) + 1

    def _match(self, words: Sequence[bytes], phrases: Sequence[_Phrase]) -> list[Match]:
        wanted = 0
        for phrase in phrases:
            wanted |= phrase.needs
            for part in phrase.absent:
                wanted |= reduce(or_, (bit for bit, _ in part))
        spans = self.spans(words, wanted)
        present = reduce(or_, spans, 0)
        return [match for p in phrases if p.needs & present == p.needs for match in _matches(p, spans)]


def _each_bit(mask: int) -> Iterator[int]:
    while mask:
        yield (bit := mask & -mask)
        mask ^= bit


def _starts_at(entry: _Words, words: Sequence[bytes], start: int) -> bool:
    if start < 0 or start + len(entry) > len(words):
        return False
    for position, expected in enumerate(entry, start):
        if words[position] != expected and not (expected[-1] == 42 and words[position].startswith(expected[:-1])):
            return False
    return True


def _occurrences(sequence: _Sequence, spans: Mapping[int, list[Span]]) -> list[Span]:
    reached = spans.get(sequence[0][0], [])
    for bit, gap in sequence[1:]:
        following = spans.get(bit, [])
        reached = sorted(
            {
                (start, after[1])
                for start, end in reached
                for after in following[bisect_left(following, (end, 0)) : bisect_left(following, (end + gap + 1, 0))]
            }
        )
    return reached


def _matches(phrase: _Phrase, spans: Mapping[int, list[Span]]) -> Iterator[Match]:
    leads = _occurrences(phrase.parts[0], spans)
    if not leads:
        return
    others = [_occurrences(part, spans) for part in phrase.parts[1:]]
    absent = [_occurrences(part, spans) for part in phrase.absent]
    for lead in leads:
        near = [_near(occurrences, lead) for occurrences in others]
        if all(near) and not any(_near(occurrences, lead) for occurrences in absent):
            found = [lead, *filter(None, near)]
            yield Match(phrase.name, lead, (min(found)[0], max(end for _, end in found)))


def _near(occurrences: list[Span], lead: Span) -> Span | None:
    index = bisect_left(occurrences, lead)
    nearest = min(occurrences[max(0, index - 1) : index + 1], key=lambda span: abs(span[0] - lead[0]), default=None)
    return nearest if nearest and abs(nearest[0] - lead[0]) <= _NEAR else None
