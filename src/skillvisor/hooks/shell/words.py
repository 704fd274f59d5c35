"""What the shell makes of a word before the program sees it."""

import os
import re
from itertools import islice

from skillvisor.hooks.shell.script import Word

_MOST_WORDS = 256
_LONGEST_PATH = 4096


def expand_braces(word: Word) -> list[Word]:
    words: list[Word] = []
    pending = [word]
    while pending and len(words) + len(pending) < _MOST_WORDS:
        one = pending.pop()
        if one.is_pattern and "{" in one.text and (found := re.search(r"\{([^{},]*,[^{}]*)\}", one.text)):
            before, after = one.text[: found.start()], one.text[found.end() :]
            pending += [one._replace(text=before + choice + after) for choice in reversed(found[1].split(","))]
        else:
            words.append(one)
    return words + pending[::-1]


def paths_of(word: Word, cwd: str) -> list[str]:
    """The absolute paths that a word may name; always at least one."""
    path = absolute(word.text, cwd)
    if word.is_pattern and set(word.text) & set("*?["):
        from glob import iglob

        # Hidden files first, since those are the ones that are guarded and a large folder is cut short.
        matches = sorted(islice(iglob(path), 16 * _MOST_WORDS), key=lambda match: "/." not in match)
        return matches[:_MOST_WORDS] or [path]
    return [path]


def absolute(text: str, cwd: str) -> str:
    """`..` is left in, because what it means depends on the links before it."""
    text = text[:_LONGEST_PATH].encode(errors="replace").decode().replace("\0", "")
    path = os.path.join(cwd, os.path.expanduser(text))
    return path if ".." in text else os.path.normpath(path)
