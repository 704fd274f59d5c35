"""Reduces text to plain lower-case words, so that accents, look-alike letters and invisible padding change nothing."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

# Cyrillic and Greek letters that pass for Latin ones. The vocabulary is folded too, so Russian still matches itself.
_LOOK_ALIKES = str.maketrans("авекмнорстухіјѕԁһԛԝαβεικνορτυχıɡɑł", "abekmhopctyxijsdhqwabeikvoptuxigal")
_PUNCTUATION = {
    **dict.fromkeys("“”„«»「」『』", '"'),
    **dict.fromkeys("\u2018\u2019\u02bc", "'"),
    **dict.fromkeys("。\uff01\uff1f", ". "),
    **dict.fromkeys("\u2013\u2014", " - "),
    "、": " or ",
}
_ASCII = bytes(range(128))
_WORTH_A_PASS_EACH = 60
_NOT_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")
HAN = re.compile(r"[\u3400-\u9fff]+")


def words_only(keep: bytes = b"") -> bytes:
    """A table for `bytes.translate` that lowers ASCII letters and turns punctuation, but for `keep`, into spaces."""
    return bytes(c if c > 127 or chr(c).isalnum() or c in b"_" + keep else 32 for c in range(256)).lower()


def fold(text: str, segment: Callable[[str], str] | None = None) -> str:
    """Line breaks and ASCII stay as they are. `segment` puts spaces between Chinese words."""
    if text.isascii():
        return text
    others = set(beyond_ascii(text))
    if len(others) > _WORTH_A_PASS_EACH:
        text = _NOT_ASCII.sub(lambda run: "".join(map(_fold_character, run[0])), text)
    else:
        for character in sorted(others):
            text = text.replace(character, _fold_character(character))
    if segment and HAN.search("".join(map(_fold_character, others))):
        return HAN.sub(lambda run: segment(run[0]), text)
    return text


def beyond_ascii(text: str) -> str:
    return text.encode(errors="replace").translate(None, _ASCII).decode()


@lru_cache(maxsize=20_000)
def _fold_character(character: str) -> str:
    if character in _PUNCTUATION:
        return _PUNCTUATION[character]
    plain = unicodedata.normalize("NFKD", character).casefold().translate(_LOOK_ALIKES)
    visible = (part for part in plain if unicodedata.category(part) not in ("Mn", "Me", "Cf"))
    return "".join(part if part.isascii() or part.isalnum() else " " for part in visible)
