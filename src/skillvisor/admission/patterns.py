"""Pattern rules: for languages that have no syntax tree here, and for an organisation's own checks.

They run on RE2, whose time is linear in the text whatever the pattern.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import re2

from skillvisor.admission.lines import Lines, line_around
from skillvisor.admission.rules import Rule


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    try:
        return re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        raise ValueError(f"the pattern {pattern!r} is not RE2 ({error.args[0].decode(errors='replace')})") from None


def search(pattern: str, text: str) -> Iterator[tuple[int, str, Any]]:
    """The number and text of the line on which each match starts, and the match."""
    content = text.encode(errors="replace")
    lines = None
    for match in compile_pattern(pattern).finditer(content):
        lines = lines or Lines(shown := content.decode("latin-1"))
        start, end = line_around(shown, match.start())
        yield lines.at(match.start()), content[start : max(end, match.end())].decode(errors="replace"), match


def match_rules(rules: Iterable[Rule], text: str) -> Iterator[tuple[str, int, str]]:
    for rule in rules:
        if rule.patterns:
            for line, content, _ in search("|".join(f"(?:{pattern})" for pattern in rule.patterns), text):
                yield rule.id, line, content
