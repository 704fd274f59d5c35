"""Finds secrets in data that is about to leave, and removes known ones from data that comes back."""

import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote_to_bytes

REDACTED = b"[redacted]"
# A shorter value turns up in ordinary text by chance.
MIN_SECRET_LENGTH = 8
# No pattern needs more than this many bytes to match, so a stream can be checked in pieces that overlap by it.
OVERLAP = 1024

# Only formats that announce themselves: a false alarm here stops somebody's work.
_FORMATS = {
    "a private key": rb"-----BEGIN[ +](?:[A-Z]{2,10}[ +])?PRIVATE[ +]KEY",
    "an AWS access key": rb"A[KS]IA(?![A-Z0-9]{9}EXAMPLE)[A-Z2-7]{16}(?![A-Za-z0-9])",
    "a GitHub token": rb"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60}",
    "a GitLab token": rb"glpat-[\w-]{20}",
    "a Slack token": rb"xox[abprs]-\d{8,14}-[A-Za-z0-9-]{16}",
    "an Anthropic key": rb"sk-ant-[a-z]{3,5}\d\d-[\w-]{40}",
    "an OpenAI key": rb"sk-(?:proj|svcacct|admin)-[\w-]{40}|sk-[A-Za-z0-9]{20}T3BlbkFJ",
    "a Google API key": rb"AIzaSy[\w-]{33}(?![\w-])",
    "a Stripe key": rb"k_live_[A-Za-z0-9]{24}",
    "an npm token": rb"npm_[A-Za-z0-9]{36}",
    "a PyPI token": rb"pypi-AgE[\w-]{50}",
}


def find_secret(data: bytes, known: Mapping[str, str] | None = None) -> str:
    """What kind of secret `data` holds, or nothing. `known` maps names to values. The answer never quotes a value."""
    views = (data, unquote_to_bytes(data)) if b"%" in data else (data,)
    for name, value in (known or {}).items():
        if any(spelling in view for spelling in spellings(value) for view in views):
            return f"the credential {name}"
    return next((kind for kind, pattern in _FORMATS.items() if any(re.search(pattern, view) for view in views)), "")


def spellings(value: str) -> set[bytes]:
    """A secret as it is, and as URLs, JSON, hex and Base64 write it."""
    raw = value.encode()
    found = {raw, quote(raw, safe="").encode(), raw.replace(b"/", b"\\/"), raw.hex().encode()}
    for skipped in range(3):
        # Base64 works in threes, so what precedes the secret decides which of its bytes begin a group.
        whole = raw[skipped : len(raw) - (len(raw) - skipped) % 3]
        found |= {b64encode(whole), urlsafe_b64encode(whole)}
    return {spelling for spelling in found if len(spelling) >= MIN_SECRET_LENGTH}


class Redactor:
    """Replaces known secrets in a stream, also where one straddles two pieces."""

    def __init__(self, values: Iterable[str]) -> None:
        self._spellings = sorted({each for value in values for each in spellings(value)}, key=len, reverse=True)
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        for spelling in self._spellings:
            data = data.replace(spelling, REDACTED)
        return data

    def feed(self, piece: bytes) -> bytes:
        """Holds back only an ending that could begin a secret, so streamed answers are not delayed."""
        data = self.whole(self._held + piece)
        cut = min((_start_of_partial(data, spelling) for spelling in self._spellings), default=len(data))
        self._held = data[cut:]
        return data[:cut]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _start_of_partial(data: bytes, secret: bytes) -> int:
    start = data.find(secret[:1], max(0, len(data) - len(secret)))
    while start >= 0 and not secret.startswith(data[start:]):
        start = data.find(secret[:1], start + 1)
    return len(data) if start < 0 else start
