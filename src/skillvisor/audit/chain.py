"""How records are chained and checkpoints are signed. No I/O.

A record's hash covers the previous hash, its own header and the hash of its content. The newest record always has a
signed checkpoint, so a log that was cut short, or edited and chained anew, does not verify without the key.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from skillvisor.skill.digest import hash_bytes
from skillvisor.trust.envelope import signed_bytes
from skillvisor.trust.keys import Signer, is_signed_by

GENESIS = "0" * 64
# In place of content that was erased. The record keeps the hash of the original, so the chain still holds.
ERASED = '{"data":{"erased":true},"id":"","subject":""}'
# A record that owns up to erasures, by listing their numbers as ranges. It is never erased itself.
ERASURE = "log.erased"


class Record(NamedTuple):
    seq: int
    time: str
    type: str
    digest: str
    # JSON: the event's id, subject and data.
    content: str
    content_hash: str
    hash: str


class Checkpoint(NamedTuple):
    seq: int
    hash: str
    keyid: str
    signature: str

    def is_valid(self, public_key: str | None) -> bool:
        return public_key is not None and is_signed_by(public_key, _claim(self.seq, self.hash), self.signature)


def link(previous: str, seq: int, time: str, kind: str, digest: str, content: str) -> Record:
    content_hash = hash_bytes(content.encode())
    return Record(
        seq, time, kind, digest, content, content_hash, _hash(previous, seq, time, kind, digest, content_hash)
    )


def checkpoint(signer: Signer, record: Record) -> Checkpoint:
    return Checkpoint(record.seq, record.hash, signer.keyid, signer.sign(_claim(record.seq, record.hash)))


def find_faults(
    records: Iterable[Record], checkpoints: Sequence[Checkpoint], find_key: Callable[[str], str | None]
) -> Iterator[str]:
    """What is wrong with a log, given all of its records and checkpoints in order."""
    signed = {point.seq: point.hash for point in checkpoints}
    for point in checkpoints:
        if not point.is_valid(find_key(point.keyid)):
            yield f"the checkpoint at record {point.seq} is not signed by this home"
    last, previous = 0, GENESIS
    unexplained: set[int] = set()
    for record in records:
        if record.seq != last + 1:
            yield f"records {last + 1} to {record.seq - 1} were removed"
        elif not _is_intact(previous, record) or signed.get(record.seq, record.hash) != record.hash:
            yield f"record {record.seq} was edited or moved"
        elif record.content == ERASED:
            unexplained.add(record.seq)
        elif record.type == ERASURE:
            for first, final in json.loads(record.content)["data"]["records"]:
                unexplained.difference_update(range(first, final + 1))
        last, previous = record.seq, record.hash
    yield from (f"record {seq} was blanked, and no erasure accounts for it" for seq in sorted(unexplained))
    newest = max(signed, default=0)
    if newest > last:
        yield f"records {last + 1} to {newest} were removed"
    elif newest < last:
        yield f"records {newest + 1} to {last} have no signed checkpoint"


def _is_intact(previous: str, record: Record) -> bool:
    is_whole = record.content == ERASED or hash_bytes(record.content.encode()) == record.content_hash
    return is_whole and _hash(previous, *record[:4], record.content_hash) == record.hash


def _hash(previous: str, seq: int, time: str, kind: str, digest: str, content_hash: str) -> str:
    return hash_bytes(f"{previous}\n{seq}\n{time}\n{kind}\n{digest}\n{content_hash}".encode())


def _claim(seq: int, record_hash: str) -> bytes:
    return signed_bytes("application/vnd.skillvisor.checkpoint", f"{seq} {record_hash}".encode())
