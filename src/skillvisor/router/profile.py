"""What the router keeps of a skill besides the words of its body."""

import re
from hashlib import blake2b
from typing import NamedTuple
from zlib import crc32

from skillvisor.router.words import FUNCTION_WORDS, stems

# The specification's limits. Text past them earns nothing.
MAX_NAME = 64
MAX_DESCRIPTION = 1024
MAX_TEXT = 24_000

_SKETCH_SIZE = 16
_SHORTEST_SENTENCE = 16
# 0x82 ends the ideographic full stop in UTF-8.
_FOLD_SENTENCES = bytes.maketrans(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZ#\x82",
    b"abcdefghijklmnopqrstuvwxyz..",
)
# Where a description says what the skill is not for, or points to another skill.
_DISCLAIMER = (
    r"(?:\b(?:[Dd]o (?:not|NOT)|DO NOT|[Dd]on't|[Nn]ever) (?i:use|trigger)|\b(?:[Nn]ot|NOT) (?i:for)\b"
    r"|(?<=\. )For [^.]*?, (?:see|use) ).*?(?:\.\s|$)"
)


class Skill(NamedTuple):
    """One version of a skill, with all of its SKILL.md as `text`. Of two versions, the older has the lower `key`."""

    key: int
    id: str
    digest: str
    name: str
    description: str
    text: str
    candidate: bool = False
    manual_only: bool = False


class Removal(NamedTuple):
    id: str
    digest: str


class Profile(NamedTuple):
    """`name` and `purpose` are stems, and `title` is the name as written. `sketch` samples the body's sentences.

    `body_print` is equal for skills with the same body, and `twin_print` if the purpose is the same as well. Both
    usually survive a small edit of the body.
    """

    key: int
    id: str
    digest: str
    name: list[str]
    purpose: list[str]
    sketch: set[int]
    body_print: int
    twin_print: int
    candidate: bool
    stuffed: bool
    title: str


def profile_of(skill: Skill) -> Profile:
    description = skill.description[:MAX_DESCRIPTION]
    purpose = stems(re.sub(_DISCLAIMER, " ", description))
    stuffed = _is_keyword_list(description, purpose)
    name = stems(skill.name[:MAX_NAME])
    sketch = _sketch(_body(skill.text))
    prints = _fingerprint(sketch[:8]), _fingerprint([*sketch[:3], crc32(" ".join(purpose or name).encode())])
    identity, title = (skill.key, skill.id, skill.digest), skill.name[:MAX_NAME].lower()
    return Profile(*identity, name, purpose, set(sketch), *prints, skill.candidate, stuffed, title)


def _fingerprint(checksums: list[int]) -> int:
    return int.from_bytes(blake2b(repr(checksums).encode(), digest_size=7).digest())


def _body(text: str) -> str:
    """Roughly what follows the frontmatter. Parsing YAML would double the time to build the index."""
    return text.partition("---")[2].partition("\n---")[2] if text[:64].lstrip().startswith("---") else text


def _sketch(body: str) -> list[int]:
    """The lowest checksums of the body's sentences, whatever their case, spacing and line breaks."""
    folded = body[: 8 * MAX_TEXT].encode().translate(_FOLD_SENTENCES, b" \t\r\n*_`-")
    sentences = [sentence for sentence in folded.split(b".") if len(sentence) >= _SHORTEST_SENTENCE]
    return sorted(set(map(crc32, sentences or [folded])))[:_SKETCH_SIZE]


def _is_keyword_list(description: str, purpose: list[str]) -> bool:
    """Whether it repeats itself, or runs on without the small words that sentences have."""
    if len(set(purpose)) < 0.55 * len(purpose):
        return True
    typed = description.lower().split()
    return len(typed) >= 12 and description.isascii() and sum(map(FUNCTION_WORDS.__contains__, typed)) < len(typed) / 14
