"""Turning text into the words that are indexed and looked up."""

import re
import unicodedata
from functools import cache

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

FUNCTION_WORDS = frozenset(
    """a about above after again all also am an and any are as at be because been before being below between both but
    by can could d did do does doesn doing don down during each few for from further had has have having he help her
    here hers him his how i if in into is isn it its just let ll m me more most my need no nor not now of off on once
    only or other our out over own please re s same she should so some such t than that the their them then there these
    they this those through to too under until up us ve very want was we were what when where which while who whom why
    will with would you your""".split()  # noqa: SIM905
)
# Kana, Han and Hangul. Words there have no spaces between them, or carry their particles.
_CJK_RUN = "[\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3]+"
# The first bytes of those characters in UTF-8. Looking for them is far cheaper than running the pattern.
_CJK_LEAD_BYTES = range(0xE3, 0xEE)
# The symbol comes first in these patterns, because a scan for a literal is quick.
_SHARP = re.compile(r"#(?<=(?<![A-Za-z])[CcFf]#)")
_PLUS_PLUS = re.compile(r"\+\+(?<=(?<![A-Za-z])[Cc]\+\+)")


def _analyzer() -> TextAnalyzerBuilder:
    return (
        TextAnalyzerBuilder(Tokenizer.simple())
        .filter(Filter.remove_long(64))
        .filter(Filter.lowercase())
        .filter(Filter.custom_stopword(list(FUNCTION_WORDS)))
        .filter(Filter.ascii_fold())
    )


# Bodies are indexed as written: stemming them doubles the time to build the index and ranks no better.
PLAIN: TextAnalyzer = _analyzer().build()
_STEMMED = _analyzer().filter(Filter.stemmer("english")).build()
_ABBREVIATIONS = {
    "app": "application",
    "auth": "authentication",
    "config": "configuration",
    "db": "database",
    "doc": "documentation",
    "go": "golang",
    "js": "javascript",
    "k8s": "kubernetes",
    "perf": "performance",
    "postgres": "postgresql",
    "pr": "prs",
    "repo": "repository",
    "spec": "specification",
    "ts": "typescript",
}
_SAME_STEM = {_STEMMED.analyze(full)[0]: _STEMMED.analyze(short)[0] for short, full in _ABBREVIATIONS.items()}
_CAMEL_CASE = re.compile(r"\b[A-Za-z]{0,40}[a-z][A-Z]\w*")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PULL_REQUEST = re.compile(r"ull[ -][Rr]equests?")


def segmented(text: str) -> str:
    """`text` with CJK cut into overlapping pairs of characters, and names such as C# spelled out."""
    text = _SHARP.sub("sharp ", _PLUS_PLUS.sub("pp ", text) if "+" in text else text)
    if text.isascii():
        return text
    has_cjk = any(map(text.encode().__contains__, _CJK_LEAD_BYTES))
    return _cjk_runs().sub(_pairs, text) if has_cjk else text


def words(text: str) -> list[str]:
    return PLAIN.analyze(_prepared(text))


def stems(text: str) -> list[str]:
    """One stem for each of `words(text)`."""
    # The stemmer leaves the plural of an abbreviation, such as PDFs, alone.
    found = [stem.removesuffix("s") if len(stem) > 3 else stem for stem in _STEMMED.analyze(_prepared(text))]
    return list(map(_SAME_STEM.get, found, found))


def with_identifiers_split(text: str) -> str:
    """`text` with `RateLimiter` followed by `Rate Limiter`."""
    return _CAMEL_CASE.sub(lambda match: f"{match[0]} {_HUMP.sub(' ', match[0])}", text)


def ideographs(text: str) -> set[str]:
    """The Han characters in `text`, each of which can be a word alone."""
    return set() if text.isascii() else {character for character in text if "\u3400" <= character <= "\u9fff"}


def _prepared(text: str) -> str:
    return segmented(_PULL_REQUEST.sub(r"\g<0> PR", unicodedata.normalize("NFKC", text)))


@cache
def _cjk_runs() -> re.Pattern[str]:
    return re.compile(_CJK_RUN)


def _pairs(match: re.Match[str]) -> str:
    run = match.group()
    return f" {' '.join(map(str.__add__, run, run[1:])) or run} "
