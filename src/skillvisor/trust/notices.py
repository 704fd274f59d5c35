"""What a registry pushes to its nodes, and what they sign in return.

Publications are numbered upwards. A notice lists the withdrawals that appeared after one publication and up to another.
It can only take something away, which is why it may travel ahead of the TUF metadata.
"""

from collections.abc import Sequence
from typing import TypeVar

import msgspec

from skillvisor.skill.digest import digest_bytes
from skillvisor.trust.envelope import forged, seal, unseal
from skillvisor.trust.keys import Issuer, Signer, keyid_of


class Withdrawal(msgspec.Struct, frozen=True):
    """`target` is a digest, `*` for every digest in `scope`, or `key:<id>` for an issuer."""

    target: str
    channel: str
    scope: str
    reason: str
    issuer: str
    issued_at: str
    publication: int


class Notice(msgspec.Struct, frozen=True):
    since: int
    publication: int
    withdrawals: list[Withdrawal]
    # The seconds over which nodes should spread the sync that follows.
    spread: float = 0


class Acknowledgement(msgspec.Struct, frozen=True):
    """Every withdrawal up to this publication is in force on the node."""

    publication: int
    issued_at: str


Message = TypeVar("Message", Notice, Acknowledgement)
# The subject of a notice. That of an acknowledgement is the node's id.
EVERY_NODE = "nodes"


def sign(signer: Signer, subject: str, message: Message) -> str:
    return seal(signer, _type(type(message)), subject, digest_bytes(subject.encode()), msgspec.to_builtins(message))


def verify(kind: type[Message], envelope: str, subject: str, public_keys: Sequence[str]) -> Message:
    signers = {keyid_of(key): Issuer(keyid_of(key), "", key, ()) for key in public_keys}
    statement = unseal(envelope, _type(kind), signers.get)
    if statement.name != subject:
        raise forged("it is about somebody else")
    try:
        return msgspec.convert(statement.predicate, kind)
    except msgspec.ValidationError as error:
        raise forged(str(error)) from None


def _type(kind: type) -> str:
    return f"urn:skillvisor:fleet:{kind.__name__.lower()}:v1"
