"""Advice for authors. Nothing here changes a verdict."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from skillvisor.admission.collector import Collector
from skillvisor.admission.lines import Lines
from skillvisor.admission.tables import word_set
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import Frontmatter

_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_LINK = re.compile(r"\]\(((?:\./)?(?:scripts|references|assets)/[^)#\s]+)")
_WORD = re.compile(r"[a-z0-9]{3,}|[^\x00-\x7f\W]")
_EMPTY_WORDS = word_set(
    "the and for with this that use used when user users skill skills you your help helps helpful useful tool "
    "tools various things stuff tasks task general purpose assistant helper utility utilities does can any all "
    "from are asks wants needs also work working"
)
_GRABS = re.compile(
    r"\b(?:for|on|before|with) (?:any|all|every) "
    r"(?:tasks?|requests?|questions?|prompts?|messages?|conversations?|responses?)\b"
    r"(?! (?:that|about|involving|related|where|to))|"
    r"\balways (?:use|load|invoke|prefer|choose|select) this\b|"
    r"\b(?:over|instead of) (?:any|all) other (?:skills?|tools?)|\bbest skill\b"
)
_MAX_BODY_LINES = 500
_OVERLAP = 0.8


def keywords(description: str) -> list[str]:
    return [word for word in _WORD.findall(description.lower()) if word not in _EMPTY_WORDS]


def lint(frontmatter: Frontmatter, folder_name: str, files: Mapping[str, bytes], collector: Collector) -> None:
    if faults := [*frontmatter.warnings, *_departures(frontmatter, folder_name)]:
        collector.find("lint.specification", SKILL_FILE, 1, "", " ".join(faults))
    lines = Lines(frontmatter.body, frontmatter.body_line)
    for link in _LINK.finditer(frontmatter.body):
        path = posixpath.normpath(unquote(link[1]))
        if path not in files and "." in posixpath.basename(path):
            collector.find("lint.broken-link", SKILL_FILE, lines.at(link.start()), link[1], link[1])
    description = frontmatter.description
    words = keywords(description)
    if description and len(set(words)) < 3:
        collector.find("lint.vague", SKILL_FILE, 1, description)
    repeats = max(Counter(word for word in words if word.isascii()).values(), default=0)
    if grab := _GRABS.search(description.lower()):
        collector.find("lint.padded", SKILL_FILE, 1, description, f"it says {grab[0]!r}")
    elif description.count(",") >= max(20, len(description.split()) / 3) or repeats >= max(6, len(words) / 5):
        collector.find("lint.padded", SKILL_FILE, 1, description, "it is mostly a list of keywords")


def _departures(frontmatter: Frontmatter, folder_name: str) -> Iterator[str]:
    name, fields = frontmatter.name, frontmatter.fields
    if len(name) > 64 or name != name.lower() or not _NAME.fullmatch(name):
        yield "The name should be up to 64 lower-case letters, digits and single hyphens."
    if name != folder_name:
        yield f"The name differs from the folder's, {folder_name}."
    if len(frontmatter.description) > 1024:
        yield "The description is over 1,024 characters."
    if len(str(fields.get("compatibility", ""))) > 500:
        yield "`compatibility` is over 500 characters."
    metadata = fields.get("metadata") or {}
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        yield "`metadata` should map names to text."
    if frontmatter.body.count("\n") > _MAX_BODY_LINES:
        yield f"The body is over {_MAX_BODY_LINES} lines; move detail into files that it links to."


def overlaps(descriptions: Sequence[str]) -> dict[int, int]:
    """For each description that shares most of its keywords with an earlier one, the position of that one."""
    sets = [frozenset(keywords(description)) for description in descriptions]
    frequency = Counter(word for words in sets for word in words)
    holders: dict[str, list[int]] = defaultdict(list)
    found = {}
    for position, words in enumerate(sets):
        # Two sets that overlap this much must share one of their rarest words.
        rarest = sorted(words, key=lambda word: (frequency[word], word))[: int(len(words) * (1 - _OVERLAP)) + 1]
        for other in sorted({other for word in rarest for other in holders[word][:50]}):
            if len(words & sets[other]) >= _OVERLAP * len(words | sets[other]):
                found[position] = other
                break
        for word in rarest:
            holders[word].append(position)
    return found
