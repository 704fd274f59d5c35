"""TLS for the hosts whose requests get a credential: an authority that exists for one run, in memory only."""

import ipaddress
import os
import ssl
from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from skillvisor.sandbox.descriptors import holding

_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._contexts: dict[str, ssl.SSLContext] = {}
        self.certificate = self._issue(
            "authority",
            self._key,
            (x509.BasicConstraints(ca=True, path_length=0), True),
            (_SIGNS_CERTIFICATES, True),
            (x509.SubjectKeyIdentifier.from_public_key(self._key.public_key()), False),
        )

    def with_system_authorities(self) -> bytes:
        """The other hosts are not intercepted, so their authorities must stay trusted."""
        for system in filter(os.path.isfile, (ssl.get_default_verify_paths().cafile or "", *_SYSTEM_BUNDLES)):
            with open(system, "rb") as file:
                return self.certificate + file.read()
        return self.certificate

    def context_for(self, host: str) -> ssl.SSLContext:
        """What the proxy needs to answer the sandbox as `host`."""
        if host not in self._contexts:
            key = ec.generate_private_key(ec.SECP256R1())
            certificate = self._issue(
                "proxy",
                key,
                (x509.SubjectAlternativeName([_general_name(host)]), False),
                (x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False),
            )
            secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            # The ssl module reads keys from files only.
            with open(holding(certificate)) as first, open(holding(secret)) as second:
                context.load_cert_chain(f"/proc/self/fd/{first.fileno()}", f"/proc/self/fd/{second.fileno()}")
            self._contexts[host] = context
        return self._contexts[host]

    def _issue(self, role: str, key: ec.EllipticCurvePrivateKey, *extensions: tuple[Any, bool]) -> bytes:
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(_name(role))
            .issuer_name(_name("authority"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(minutes=5))
            .not_valid_after(now + timedelta(days=30))
        )
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _name(role: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"Skillvisor sandbox {role}")])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
