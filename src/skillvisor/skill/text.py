"""Showing a skill's text without letting it act."""

import re

# C0 and C1 controls but for tab and line ends, then what reorders or hides text: bidi controls and tag characters.
_UNSAFE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]|\r(?!\n)"
_PLAIN_ASCII = bytes([9, 10, *range(32, 127), *range(128, 256)])


def printable(text: str) -> str:
    """`text` with every character that could drive a terminal written as its escape."""
    # Most text needs nothing, and finding that out is cheaper than compiling the pattern.
    if text.isascii() and not text.encode().translate(None, _PLAIN_ASCII):
        return text
    return re.sub(_UNSAFE, lambda match: match.group().encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def estimate_tokens(text: str) -> int:
    """A quarter of the UTF-8 length, which unlike a character count does not undercount Chinese or Japanese."""
    return -(-len(text.encode(errors="replace")) // 4)
