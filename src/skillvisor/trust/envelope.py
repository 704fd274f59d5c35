"""DSSE envelopes around in-toto statements."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from skillvisor.errors import Refusal
from skillvisor.skill.digest import is_digest
from skillvisor.trust.keys import Issuer, Signer, from_base64, is_signed_by, to_base64

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"

FindIssuer = Callable[[str], Issuer | None]


class Statement(NamedTuple):
    name: str
    digest: str
    predicate: dict[str, Any]
    issuer: Issuer


def canonical(value: object) -> str:
    return _CANONICAL.encode(value)


def seal(signer: Signer, predicate_type: str, name: str, digest: str, predicate: Mapping[str, Any]) -> str:
    """The envelope, as JSON, of a statement about the subject `name` with this digest."""
    subject = [{"name": name, "digest": {"sha256": digest.removeprefix("sha256:")}}]
    statement = {"_type": STATEMENT_TYPE, "subject": subject, "predicateType": predicate_type, "predicate": predicate}
    payload = canonical(statement).encode()
    signature = {"keyid": signer.keyid, "sig": signer.sign(signed_bytes(PAYLOAD_TYPE, payload))}
    return canonical({"payloadType": PAYLOAD_TYPE, "payload": to_base64(payload), "signatures": [signature]})


def unseal(envelope: str, predicate_type: str, find_issuer: FindIssuer) -> Statement:
    """The statement in `envelope`, if a known issuer signed it. The payload is parsed only after that."""
    try:
        outer = json.loads(envelope)
        (signature,) = outer["signatures"]
        payload, keyid = from_base64(outer["payload"]), str(signature["keyid"])
        issuer = find_issuer(keyid) if is_digest(f"sha256:{keyid}") else None
        if issuer is None:
            raise Refusal(
                "untrusted_issuer",
                f"It is signed by the key {keyid[:16]!r}, which is not trusted here.",
                "Trust your team with `skillvisor trust team`, or review it yourself with `skillvisor add REF`.",
            )
        if not is_signed_by(issuer.public_key, signed_bytes(outer["payloadType"], payload), signature["sig"]):
            raise forged("its signature does not match")
        statement = json.loads(payload)
        (subject,) = statement["subject"]
        name, digest = subject["name"], "sha256:" + subject["digest"]["sha256"]
        types = (outer["payloadType"], statement["_type"], statement["predicateType"])
        if types != (PAYLOAD_TYPE, STATEMENT_TYPE, predicate_type):
            raise forged(f"it is not of the type {predicate_type}")
        if not (isinstance(name, str) and is_digest(digest)):
            raise forged("its subject is malformed")
        return Statement(name, digest, dict(statement["predicate"]), issuer)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise forged("it is malformed") from None


def signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def forged(cause: str) -> Refusal:
    return Refusal(
        "tampered",
        f"The signed statement cannot be used: {cause}.",
        "Bring the original back with `skillvisor restore`, or review the skill again with `skillvisor add REF`.",
    )
