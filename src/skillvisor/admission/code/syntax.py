"""Syntax trees, within a budget that keeps time and memory linear in the size of the code."""

import importlib
import re
import time
from functools import cache

from tree_sitter import Language, Node, Parser

_GRAMMARS = {
    "python": ("tree_sitter_python", "language"),
    "shell": ("tree_sitter_bash", "language"),
    "javascript": ("tree_sitter_javascript", "language"),
    "typescript": ("tree_sitter_typescript", "language_typescript"),
    "tsx": ("tree_sitter_typescript", "language_tsx"),
}
_CHUNK = 4096
_TRIVIAL_BYTES = 1024
# The parser reports progress every hundred steps. This many keep the tree under about 150 MB.
_MAX_REPORTS = 12_000
_MAX_STAGES = 500
_PLAIN_COMMENTS = re.compile(rb"^[ \t]*#[^\n'\"{}\\]*$", re.MULTILINE)


class TooComplex(Exception):
    """The code is past what can be analysed in linear time."""


@cache
def _language(name: str) -> Language:
    module, function = _GRAMMARS[name]
    return Language(getattr(importlib.import_module(module), function)())


def parse(language: str, code: str) -> tuple[Node, bytes]:
    """The root of the tree, and the bytes that its offsets refer to."""
    source = code.encode(errors="replace").replace(b"\0", b"")
    parser = Parser(_language(language))
    if len(source) <= _TRIVIAL_BYTES:
        return parser.parse(source).root_node, source
    if language == "shell" and source.count(b"|") > _MAX_STAGES:
        # Its time grows with the square of a pipeline's length, and none of the counts below notices.
        joined = re.sub(rb"(?<=[|\\])\s+", b"", source)
        if any(line.count(b"|") > _MAX_STAGES for line in joined.split(b"\n")):
            raise TooComplex
    if language == "python" and source.count(b"#") > 300:
        # Its scanner looks past every following comment at each comment.
        source = _PLAIN_COMMENTS.sub(b"", source)
    reads, reports = 4000 + 100 * len(source) // _CHUNK, _MAX_REPORTS
    # The counts give the same answer on every machine. The clock is only for a slow path in the grammar that they
    # miss, and leaves ordinary code a fiftyfold margin.
    deadline = time.thread_time() + 1 + len(source) / 200_000
    is_parsing = True

    def read(offset: int, _: object) -> bytes:
        nonlocal reads
        reads -= is_parsing
        return source[offset : offset + _CHUNK] if reads >= 0 else b""

    def is_spent(*_: object) -> bool:
        nonlocal reports
        reports -= 1
        # Reading the clock is a system call, which is too slow for every report.
        return reports < 0 or reads < 0 or (reports % 32 == 0 and time.thread_time() > deadline)

    try:
        tree = parser.parse(read, progress_callback=is_spent)
    except ValueError:
        raise TooComplex from None
    if reads < 0:
        raise TooComplex
    is_parsing = False
    return tree.root_node, source


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def first_error(node: Node) -> int:
    """The row, from zero, at which a tree with an error first goes wrong."""
    while broken := next((child for child in node.children if child.has_error), None):
        node = broken
    return node.start_point[0]
