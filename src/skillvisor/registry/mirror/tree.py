"""The layout of a published tree, which a server, a static web site and a disk all share. No I/O.

metadata/                  TUF: root, timestamp, snapshot, targets, and 16 hashed bins that list the pages
targets/authority.json     the issuers, the policy and the offline limits
targets/pages/NNN.json.gz  the skills and withdrawals whose key or target hashes to that page
skills/<digest>.zip        a skill's bytes, which its signed approval vouches for
"""

import gzip
import io
import zlib
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

import msgspec

from skillvisor.errors import Refusal, UsageError
from skillvisor.registry.catalogue import Version
from skillvisor.skill.digest import hash_bytes
from skillvisor.trust.keys import Issuer
from skillvisor.trust.notices import Withdrawal

PAGES = range(256)
BIN_BITS = 4
AUTHORITY = "authority.json"
# The field of the timestamp that says when it was signed, in milliseconds. News is as old as that, whenever it arrives.
ISSUED = "x-skillvisor-issued"
MOST_BYTES = 64 * 1024 * 1024

Decoded = TypeVar("Decoded")


class Rules(msgspec.Struct):
    preset: str = "default"
    granting: dict[str, str] = {}
    restricting: dict[str, str] = {}
    offline: dict[str, int] = {}


class Authority(msgspec.Struct):
    issuers: list[Issuer]
    rules: Rules


class Attestation(msgspec.Struct):
    keyid: str
    issued_at: str
    envelope: str


class Release(msgspec.Struct):
    """An approved or superseded version. A skill's record is a list of these."""

    fields: dict[str, Any]
    approvals: list[Attestation]

    @property
    def version(self) -> Version:
        given = Version._field_defaults | self.fields
        try:
            return msgspec.convert([given[name] for name in Version._fields], Version)
        except (KeyError, msgspec.ValidationError) as error:
            raise malformed(error) from None


class Page(msgspec.Struct):
    # Records stay undecoded, so that a node can pass over those that it has.
    skills: dict[str, msgspec.Raw]
    withdrawals: list[Withdrawal]


class Token(NamedTuple):
    """`root` is the fingerprint of the root to trust. A token without a secret only pins it."""

    root: str
    secret: str = ""

    def __str__(self) -> str:
        return f"svi_{self.secret}_{self.root}" if self.secret else self.root


def parse_token(text: str) -> Token:
    text = "".join(text.split()).strip("\"'`").lower()
    secret, _, root = text.removeprefix("svi_").rpartition("_")
    version, _, digits = root.partition("-")
    is_number = version.isascii() and version.isdecimal() and len(version) < 10
    if not (is_number and len(digits) == 64 and not (digits + secret).strip("0123456789abcdef")):
        fix = "Copy the whole of what `skillvisor invite` printed."
        raise UsageError("bad_token", "That is not an invitation token or a root's fingerprint.", fix)
    return Token(root, secret)


def fingerprint(version: int, root: bytes) -> str:
    return f"{version}-{hash_bytes(root)}"


def root_path(version: int | str) -> str:
    return f"metadata/{version}.root.json"


def page_of(name: str) -> int:
    return sha256(name.encode()).digest()[0]


def page_name(page: int) -> str:
    return f"pages/{page:03d}.json.gz"


def bundle_path(digest: str) -> str:
    return f"skills/{digest.removeprefix('sha256:')}.zip"


def encode_page(records: Iterable[tuple[str, str]], withdrawals: Sequence[Withdrawal]) -> bytes:
    page = Page({key: msgspec.Raw(record) for key, record in records}, list(withdrawals))
    return gzip.compress(msgspec.json.encode(page), compresslevel=4, mtime=0)


def decode_page(content: bytes) -> Page:
    try:
        return decode(gzip.GzipFile(fileobj=io.BytesIO(content)).read(MOST_BYTES), Page)
    except (OSError, EOFError, zlib.error) as error:
        raise malformed(error) from None


def decode(content: bytes | msgspec.Raw, kind: type[Decoded]) -> Decoded:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise malformed(error) from None


def malformed(cause: object) -> Refusal:
    fix = "Upgrade Skillvisor if the registry runs a newer one; otherwise tell its owner."
    return Refusal("tampered", f"What the registry sent cannot be read: {cause}.", fix)
