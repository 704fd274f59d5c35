"""Signatures of publishers, commits and test results, through the commands."""

import base64
import hashlib
import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from skillvisor.admission.context import Context, Root
from tests.admission.skills import report, rules
from tests.machines import Machine, git, skill_md, write_files
from tests.support import need

FILES = {"SKILL.md": skill_md(), "notes.md": "Notes."}


def certify(name, issuer=None, is_authority=True, days=1):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer[1].subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(9),
        now + timedelta(days),
    ).add_extension(x509.BasicConstraints(is_authority, None), critical=True)
    return key, builder.sign(issuer[0] if issuer else key, hashes.SHA256())


def signed(key, chain):
    resources = [
        {"name": path, "algorithm": "sha256", "digest": hashlib.sha256(text.encode()).hexdigest()}
        for path, text in FILES.items()
    ]
    payload = json.dumps(
        {"predicateType": "https://model_signing/signature/v1.0", "predicate": {"resources": resources}}
    ).encode()
    kind = "application/vnd.in-toto+json"
    signature = key.sign(
        b"DSSEv1 %d %b %d %b" % (len(kind), kind.encode(), len(payload), payload), ec.ECDSA(hashes.SHA256())
    )
    certificates = [{"rawBytes": base64.b64encode(one.public_bytes(Encoding.DER)).decode()} for one in chain]
    envelope = {
        "payloadType": kind,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [{"sig": base64.b64encode(signature).decode()}],
    }
    material = {"x509CertificateChain": {"certificates": certificates}} if chain else {"publicKey": {"hint": ""}}
    return FILES | {"skill.oms.sig": json.dumps({"verificationMaterial": material, "dsseEnvelope": envelope})}


ROOT = certify("root")
MIDDLE = certify("middle", ROOT)
LEAF = certify("leaf", MIDDLE, is_authority=False)
PEM = ROOT[1].public_bytes(Encoding.PEM).decode()
SIGNED = signed(LEAF[0], [LEAF[1], MIDDLE[1]])


def under(issuer, **options):
    key, certificate = certify("other", issuer, is_authority=False, **options)
    return signed(key, [certificate, LEAF[1], MIDDLE[1]])


@pytest.mark.parametrize(
    ("files", "publisher", "found"),
    [
        (SIGNED, "acme", {}),
        (SIGNED | {"notes.md": "Edited."}, "", {"issuer.mismatch": "high"}),
        ({path: text for path, text in SIGNED.items() if path != "notes.md"}, "", {"issuer.mismatch": "high"}),
        (SIGNED | {"extra.md": "More."}, "", {"issuer.uncovered": "medium"}),
        (SIGNED | {"extra.py": "pass"}, "", {"issuer.uncovered": "high"}),
        (signed(ROOT[0], [LEAF[1], MIDDLE[1]]), "", {"issuer.invalid": "high"}),
        (SIGNED | {"skill.oms.sig": "[]"}, "", {"issuer.invalid": "high"}),
        (under(certify("root")), "", {"issuer.unknown": "info"}),
        (under(LEAF), "", {"issuer.unknown": "info"}),
        (under(MIDDLE, days=-1), "", {"issuer.unknown": "info"}),
    ],
    ids=[
        "whole",
        "edited",
        "missing",
        "added text",
        "added code",
        "forged",
        "malformed",
        "other root",
        "leaf as authority",
        "expired",
    ],
)
def test_a_certificate_chain(files, publisher, found):
    result = report(files=files, name="pdf", context=Context(publisher_roots=(Root("acme", PEM),)))
    assert (result.verified_publisher, rules(result)) == (publisher, found)


@pytest.mark.parametrize(("scope", "publisher"), [("gh:acme", "acme"), ("gh:other", "")])
def test_a_bare_key_counts_only_for_its_source(scope, publisher):
    pem = LEAF[0].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    context = Context(publisher_roots=(Root("acme", pem, scope),))
    assert report(files=signed(LEAF[0], []), context=context).verified_publisher == publisher


def test_roots_are_added_listed_and_removed(machine):
    write_files(
        machine.cwd,
        {f"pdf/{path}": text for path, text in SIGNED.items()}
        | {"root.pem": "\ufeff" + PEM.replace("\n", "\r\n"), "junk": "x"},
    )
    assert machine.fails("trust", "add-publisher", "acme", "junk", status=2)["code"] == "bad_key"
    machine.ok("trust", "add-publisher", "acme", "root.pem")
    assert [(one["kind"], one["name"]) for one in machine.ok("trust", "roots")["roots"]] == [("publisher", "acme")]
    assert machine.ok("scan", "pdf")["skills"][0]["verified_publisher"] == "acme"
    machine.ok("trust", "remove-root", "acme")
    assert machine.ok("scan", "pdf")["skills"][0]["verified_publisher"] == ""


def test_a_signed_commit(machine, upstream, tmp_path):
    subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    upstream.push({"pdf/SKILL.md": skill_md()})
    git(
        upstream.path(),
        "-c",
        "gpg.format=ssh",
        "-c",
        f"user.signingkey={tmp_path / 'key'}",
        "commit",
        "-qS",
        "--allow-empty",
        "-m",
        "Sign",
    )
    line = 'release@acme.invalid namespaces="git" ' + (tmp_path / "key.pub").read_text()
    write_files(machine.cwd, {"allowed_signers": f"# releases\n{line}"})
    assert machine.fails("trust", "add-signer", "release", tmp_path / "key", status=2)["code"] == "bad_key"
    machine.ok("trust", "add-signer", "release", "allowed_signers", "--source", "gh:acme")
    assert machine.ok("scan", "gh:acme/skills/pdf")["skills"][0]["verified_publisher"] == "release"

    commit = (git(upstream.path(), "cat-file", "commit", "HEAD") + "\n").encode()
    context = Context(allowed_signers=(Root("release", (tmp_path / "key.pub").read_text().strip()),))
    assert report(commit=commit, context=context).verified_publisher == "release"
    forged = report(commit=commit.replace(b"\nSign", b"\nOther"), context=context)
    assert (forged.verified_publisher, rules(forged)) == ("", {"issuer.invalid": "high"})


def test_a_signed_test_result_reaches_the_candidate(machine, upstream, tmp_path):
    def tested_by():
        return json.loads(machine.sql("SELECT report FROM reports")[0][0])["tested_by"]

    upstream.push({"pdf/SKILL.md": skill_md()})
    ci = Machine(tmp_path / "ci")
    digest = machine.ok("submit", "gh:acme/skills/pdf")["skills"][0]["digest"]
    write_files(
        machine.cwd,
        {result: ci.cli("trust", "sign-tests", digest, "--result", result).out for result in ("passed", "failed")},
    )
    assert machine.fails("trust", "record-tests", "passed")["code"] == "untrusted_issuer"
    machine.ok("trust", "add-attester", "ci", ci.ok("trust", "key")["public_key"])
    machine.ok("trust", "record-tests", "passed")
    assert tested_by() == "ci"
    machine.ok("trust", "record-tests", "failed")
    assert machine.fails("trust", "record-tests", "passed")["code"] == "stale"
    assert tested_by() == ""
