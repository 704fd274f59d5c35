import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from skillvisor import Refusal
from skillvisor.trust import channels
from skillvisor.trust.envelope import seal
from skillvisor.trust.keys import Issuer, Signer
from skillvisor.trust.statements import Approval, Revocation, check_current, sign, verify

SIGNER, STRANGER = Signer(b"1" * 32), Signer(b"2" * 32)
DIGEST, ID = "sha256:" + "a" * 64, "gh:acme/skills/pdf"
APPROVAL = Approval(ref=ID, digest=DIGEST, issuer=SIGNER.keyid, capabilities=("fs.read:a",))
TYPE = "urn:skillvisor:approval:v1"


def check(envelope, skill_id=ID, digest=DIGEST, scopes=("*",)):
    issuers = {SIGNER.keyid: Issuer(SIGNER.keyid, "platform", SIGNER.public_key, scopes)}
    return verify(Approval, envelope, skill_id, digest, issuers.get)[0]


def altered(**fields):
    return json.dumps(json.loads(sign(SIGNER, APPROVAL)) | fields)


def payload_of(envelope):
    return json.loads(envelope)["payload"]


def test_an_approval_is_a_dsse_envelope_around_an_in_toto_statement():
    envelope = json.loads(sign(SIGNER, APPROVAL))
    payload = base64.b64decode(envelope["payload"])
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(SIGNER.public_key.removeprefix("ed25519:")))
    signed = b"DSSEv1 28 application/vnd.in-toto+json " + str(len(payload)).encode() + b" " + payload
    key.verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed)
    statement = json.loads(payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"] == [{"name": ID, "digest": {"sha256": "a" * 64}}]
    assert check(json.dumps(envelope), "gh:ACME/Skills/pdf", scopes=("gh:acme",)) == APPROVAL


@pytest.mark.parametrize(
    ("envelope", "options", "code"),
    [
        (sign(STRANGER, APPROVAL), {}, "untrusted_issuer"),
        (sign(SIGNER, APPROVAL), {"scopes": ("gh:other",)}, "untrusted_issuer"),
        (sign(SIGNER, APPROVAL), {"digest": "sha256:" + "b" * 64}, "tampered"),
        (sign(SIGNER, APPROVAL), {"skill_id": "gh:acme/skills/other"}, "tampered"),
        (sign(SIGNER, APPROVAL._replace(ref="./pdf")), {}, "tampered"),
        (sign(SIGNER, APPROVAL._replace(ref="./pdf")), {"skill_id": "/project/not-pdf"}, "tampered"),
        (sign(SIGNER, APPROVAL._replace(issuer=STRANGER.keyid)), {}, "tampered"),
        (sign(SIGNER, Revocation(ID, DIGEST)), {}, "tampered"),
        (seal(SIGNER, "urn:other", ID, DIGEST, {}), {}, "tampered"),
        (seal(SIGNER, TYPE, 7, DIGEST, {}), {}, "tampered"),
        (seal(SIGNER, TYPE, ID, DIGEST, {"capabilities": "all"}), {}, "tampered"),
        (seal(SIGNER, TYPE, ID, DIGEST, {"only_on_tuesdays": True}), {}, "tampered"),
        (altered(payload=payload_of(sign(SIGNER, APPROVAL._replace(risk="L0")))), {}, "tampered"),
        (altered(payloadType="text/plain"), {}, "tampered"),
        (altered(signatures=[]), {}, "tampered"),
        (altered(payload=7), {}, "tampered"),
        ("[]", {}, "tampered"),
        ("[" * 5000, {}, "tampered"),
    ],
    ids=range(18),
)
def test_statements_that_do_not_count(envelope, options, code):
    with pytest.raises(Refusal) as refused:
        check(envelope, **options)
    assert refused.value.code == code


def test_expiry_is_exact_and_a_dev_statement_is_no_approval():
    ending = APPROVAL._replace(expires_at="2027-01-01T00:00:00.000Z")
    check_current(ending, "2026-12-31T23:59:59.999Z")
    with pytest.raises(Refusal, match="expired"):
        check_current(ending, ending.expires_at)
    with pytest.raises(Refusal, match="channel 'dev'"):
        check_current(APPROVAL._replace(channel="dev"), "")


def test_nothing_leads_out_of_revoked_and_only_approval_leads_to_approved():
    moves = [(event, start, end) for event, table in channels.TRANSITIONS.items() for start, end in table.items()]
    assert {end for _, start, end in moves if start == "revoked"} == {"revoked"}
    assert {event for event, start, end in moves if end == "approved" != start} == {"approve"}
    with pytest.raises(Refusal) as refused:
        channels.after("approve", "quarantined")
    assert refused.value.code == "quarantined"
