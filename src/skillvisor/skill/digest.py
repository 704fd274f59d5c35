"""A skill's identity: the SHA-256 of its `sha256sum` listing."""

from collections.abc import Mapping
from hashlib import sha256

SKILL_FILE = "SKILL.md"
SOURCE_FILE = ".source"
_NEVER_PART = frozenset({".git", "__pycache__", ".DS_Store"})


def is_excluded(name: str, *, top_level: bool = False) -> bool:
    """Whether a file or folder of this name is left out of a skill: neither hashed nor delivered."""
    return name in _NEVER_PART or (top_level and name == SOURCE_FILE)


def hash_bytes(content: bytes) -> str:
    return sha256(content).hexdigest()


def digest_bytes(content: bytes) -> str:
    return "sha256:" + hash_bytes(content)


def digest_listing(hashes: Mapping[str, str]) -> str:
    """The digest of a skill whose NFC paths have these SHA-256 values."""
    # Code point order is UTF-8 byte order. A name that is not UTF-8 must give a wrong digest, not an exception.
    listing = "".join(f"{hashes[path]}  {path}\n" for path in sorted(hashes))
    return digest_bytes(listing.encode(errors="surrogatepass"))


def is_digest(text: str) -> bool:
    return len(text) == 71 and text.startswith("sha256:") and not text[7:].strip("0123456789abcdef")


def short(digest: str) -> str:
    return digest[:19]
