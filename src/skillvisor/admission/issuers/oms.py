"""OpenSSF Model Signing: a Sigstore bundle, made with a key or a certificate chain, that lists each file's hash."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from cryptography.x509 import verification
from cryptography.x509.oid import ExtendedKeyUsageOID

from skillvisor.admission.collector import Collector
from skillvisor.admission.context import Root
from skillvisor.admission.filetypes import File
from skillvisor.skill.bundle import Bundle
from skillvisor.trust.envelope import PAYLOAD_TYPE, signed_bytes
from skillvisor.trust.keys import from_base64

SIGNATURE_FILE = "skill.oms.sig"
_PREDICATE_TYPE = "https://model_signing/signature/v1.0"
_HASHES = {"secp256r1": hashes.SHA256(), "secp384r1": hashes.SHA384(), "secp521r1": hashes.SHA512()}
_MALFORMED = (ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError, UnsupportedAlgorithm)


def check_root(pem: str) -> None:
    """Raises ValueError unless `pem` holds certificates or an elliptic-curve public key."""
    if "CERTIFICATE" in pem:
        x509.load_pem_x509_certificates(pem.encode())
    elif (
        not isinstance(key := load_pem_public_key(pem.encode()), ec.EllipticCurvePublicKey)
        or key.curve.name not in _HASHES
    ):
        raise ValueError("the key is not on P-256, P-384 or P-521")


def verify(bundle: Bundle, files: Mapping[str, File], roots: Sequence[Root], now: float, collector: Collector) -> str:
    """The name of the root whose signature covers every file, or empty."""

    def report(rule: str, detail: str = "") -> str:
        collector.find(rule, SIGNATURE_FILE, 1, bundle.hashes[SIGNATURE_FILE], detail)
        return ""

    try:
        document = msgspec.json.decode(bundle.files[SIGNATURE_FILE])
        envelope = document["dsseEnvelope"]
        payload = from_base64(envelope["payload"])
        message, signature = (
            signed_bytes(envelope["payloadType"], payload),
            from_base64(envelope["signatures"][0]["sig"]),
        )
        chain = _chain(document["verificationMaterial"])
        if chain and not _is_signed(x509.load_der_x509_certificate(chain[0]).public_key(), message, signature):
            return report("issuer.invalid", "it does not match its own certificate")
        root = next((root for root in roots if _vouches(root, chain, message, signature, now)), None)
        if root is None:
            return report("issuer.unknown")
        statement = msgspec.json.decode(payload)
        if (envelope["payloadType"], statement["predicateType"]) != (PAYLOAD_TYPE, _PREDICATE_TYPE):
            return report("issuer.invalid", "it is no statement about files")
        signed = {str(item["name"]): str(item["digest"]) for item in statement["predicate"]["resources"]}
    except _MALFORMED:
        return report("issuer.invalid", "it is malformed")
    return root.name if _covers(signed, bundle, files, root.name, collector) else ""


def _covers(signed: dict[str, str], bundle: Bundle, files: Mapping[str, File], name: str, collector: Collector) -> bool:
    changed = [path for path in sorted(signed) if bundle.hashes.get(path) != signed[path]]
    uncovered = [path for path in bundle.hashes if path not in signed and path != SIGNATURE_FILE]
    for path in changed:
        is_here = path in bundle.hashes
        detail = f"{path} {'was changed' if is_here else 'is missing'} since {name} signed it"
        collector.find("issuer.mismatch", path if is_here else SIGNATURE_FILE, 1, bundle.hashes.get(path, path), detail)
    for path in uncovered:
        acts = files[path].kind in ("script", "opaque") or path == "SKILL.md"
        collector.find("issuer.uncovered", path, 1, bundle.hashes[path], severity="high" if acts else None)
    return not changed and not uncovered


def _chain(material: dict[str, Any]) -> tuple[bytes, ...]:
    listed = (
        [material["certificate"]]
        if "certificate" in material
        else material.get("x509CertificateChain", {}).get("certificates", [])
    )
    return tuple(from_base64(certificate["rawBytes"]) for certificate in listed[:10])


def _is_signed(key: object, message: bytes, signature: bytes) -> bool:
    if isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name in _HASHES:
        with suppress(InvalidSignature):
            key.verify(signature, message, ec.ECDSA(_HASHES[key.curve.name]))
            return True
    return False


def _vouches(root: Root, chain: tuple[bytes, ...], message: bytes, signature: bytes, now: float) -> bool:
    if "CERTIFICATE" not in root.material:
        return _is_signed(load_pem_public_key(root.material.encode()), message, signature)
    return bool(chain) and _chains_to(root.material, chain, int(now))


@lru_cache(maxsize=32)
def _chains_to(pem: str, chain: tuple[bytes, ...], now: int) -> bool:
    leaf, *intermediates = map(x509.load_der_x509_certificate, chain)
    # A signing certificate names no host, so the web's rules for a leaf give way to these.
    leaf_policy = (
        verification.ExtensionPolicy.permit_all()
        .may_be_present(x509.KeyUsage, verification.Criticality.AGNOSTIC, _may_sign)
        .may_be_present(x509.ExtendedKeyUsage, verification.Criticality.AGNOSTIC, _may_sign)
    )
    authority_policy = verification.ExtensionPolicy.permit_all().require_present(
        x509.BasicConstraints, verification.Criticality.AGNOSTIC, None
    )
    verifier = (
        verification.PolicyBuilder()
        .store(verification.Store(x509.load_pem_x509_certificates(pem.encode())))
        .time(datetime.fromtimestamp(now, UTC))
        .extension_policies(ca_policy=authority_policy, ee_policy=leaf_policy)
        .build_client_verifier()
    )
    try:
        verifier.verify(leaf, intermediates)
    except verification.VerificationError:
        return False
    return True


def _may_sign(policy: object, certificate: object, usage: x509.KeyUsage | x509.ExtendedKeyUsage | None) -> None:
    if isinstance(usage, x509.KeyUsage) and not usage.digital_signature:
        raise ValueError("the certificate is not for signing")
    if isinstance(usage, x509.ExtendedKeyUsage) and ExtendedKeyUsageOID.CODE_SIGNING not in usage:
        raise ValueError("the certificate is not for signing code")
