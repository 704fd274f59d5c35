"""Ed25519 keys, and the issuers that they stand for."""

from binascii import a2b_base64, b2a_base64
from functools import lru_cache
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from skillvisor.errors import UsageError
from skillvisor.skill.digest import hash_bytes
from skillvisor.skill.ids import is_within

_PREFIX = "ed25519:"


class Issuer(NamedTuple):
    """A public key whose statements count for the sources in `scopes`."""

    keyid: str
    name: str
    public_key: str
    scopes: tuple[str, ...]

    def covers(self, skill_id: str) -> bool:
        return any(is_within(skill_id, scope) for scope in self.scopes)


class Signer:
    def __init__(self, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public_key = public_key_of(self._key.public_key().public_bytes_raw())
        self.keyid = keyid_of(self.public_key)

    def sign(self, message: bytes) -> str:
        return to_base64(self._key.sign(message))


def new_seed() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes_raw()


def public_key_of(raw: bytes) -> str:
    return _PREFIX + to_base64(raw)


def keyid_of(public_key: str) -> str:
    """The key's fingerprint: SHA-256 of its 32 bytes."""
    try:
        return hash_bytes(_load(public_key).public_bytes_raw())
    except ValueError:
        raise UsageError(
            "bad_key", f"{public_key!r} is not a public key.", "Its owner prints it with `skillvisor trust key`."
        ) from None


# A server checks the same approval for every decision.
@lru_cache(maxsize=1024)
def is_signed_by(public_key: str, message: bytes, signature: str) -> bool:
    try:
        _load(public_key).verify(from_base64(signature), message)
    except (InvalidSignature, ValueError):
        return False
    return True


def to_base64(content: bytes) -> str:
    return b2a_base64(content, newline=False).decode()


def from_base64(text: str) -> bytes:
    """DSSE allows both alphabets."""
    return a2b_base64(text.replace("-", "+").replace("_", "/"), strict_mode=True)


def _load(public_key: str) -> Ed25519PublicKey:
    if not public_key.startswith(_PREFIX):
        raise ValueError(public_key)
    return Ed25519PublicKey.from_public_bytes(from_base64(public_key.removeprefix(_PREFIX)))
