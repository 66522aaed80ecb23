"""Make a certificate authority and the certificates it signs.

Keys are P-256: every Kubernetes client accepts them, and one is made in under a millisecond.
"""

import ipaddress
import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from webhook.api.errors import InvalidInput

AUTHORITY_NAME = "ballast-ca"
# kube-scheduler reads an extender's CA only when it starts, so the CA must rarely change.
AUTHORITY_LIFETIME = timedelta(days=3650)
LEAF_LIFETIME = timedelta(days=90)
# A certificate is valid from this long ago, for verifiers whose clocks are behind.
CLOCK_SKEW = timedelta(minutes=5)
MAX_COMMON_NAME = 64  # RFC 5280, ub-common-name

_DNS_NAME = re.compile(r"(\*\.)?[\w-]{1,63}(\.[\w-]{1,63})*", re.ASCII)


@dataclass(frozen=True)
class KeyPair:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey = field(repr=False, compare=False)

    @classmethod
    def from_pem(cls, certificate_pem: bytes, key_pem: bytes) -> Self:
        try:
            certificate = x509.load_pem_x509_certificate(certificate_pem)
            key = serialization.load_pem_private_key(key_pem, password=None)
            matches = key.public_key() == certificate.public_key()
        except (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion):
            raise InvalidInput("not a PEM certificate with an unencrypted PEM key") from None
        if not (matches and isinstance(key, ec.EllipticCurvePrivateKey)):
            raise InvalidInput("the key is not the elliptic-curve key of this certificate")
        return cls(certificate, key)

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )

    def write(self, directory: Path, stem: str) -> tuple[Path, Path]:
        """Write `<stem>.crt` and `<stem>.key`, and return their paths."""
        certificate_file, key_file = directory / f"{stem}.crt", directory / f"{stem}.key"
        write_private(key_file, self.key_pem)
        write_private(certificate_file, self.certificate_pem)
        return certificate_file, key_file


def new_authority(
    name: str = AUTHORITY_NAME,
    *,
    now: datetime | None = None,
    lifetime: timedelta = AUTHORITY_LIFETIME,
) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    key_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    # Two generations share a bundle during a rotation. Distinct subjects tell them apart.
    subject = _subject(f"{name}-{key_id.digest.hex()[:8]}")
    certificate = (
        _unsigned(subject, key, now, lifetime, signs_certificates=True)
        .issuer_name(subject)
        .sign(key, hashes.SHA256())
    )
    return KeyPair(certificate, key)


def issue_server(
    authority: KeyPair,
    hosts: Iterable[str],
    *,
    now: datetime | None = None,
    lifetime: timedelta = LEAF_LIFETIME,
) -> KeyPair:
    """A certificate for these DNS names and IP addresses. Replicas also show it to each other."""
    hosts = list(dict.fromkeys(hosts))
    usages = x509.ExtendedKeyUsage(
        [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    )
    names = x509.SubjectAlternativeName([_general_name(host) for host in hosts])
    return _issue(authority, _subject(hosts[0]), [usages, names], now, lifetime)


def issue_client(
    authority: KeyPair,
    user: str,
    groups: Iterable[str] = (),
    *,
    now: datetime | None = None,
    lifetime: timedelta = LEAF_LIFETIME,
) -> KeyPair:
    """A client certificate, which Kubernetes reads as this user in these groups."""
    usages = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    return _issue(authority, _subject(user, groups), [usages], now, lifetime)


def service_hosts(service: str, namespace: str) -> list[str]:
    """A Service's DNS names. The API server verifies the first, whatever address it dials."""
    short = f"{service}.{namespace}"
    return [f"{short}.svc", f"{short}.svc.cluster.local", short, service]


def hosts_of(certificate: x509.Certificate) -> set[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        return set()
    return {str(name.value) for name in names.value}


def is_signed_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def write_private(path: Path, content: bytes) -> None:
    """Replace a file in one step. At no moment is it half written, or readable by others."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _issue(
    authority: KeyPair,
    subject: x509.Name,
    extensions: list[x509.ExtensionType],
    now: datetime | None,
    lifetime: timedelta,
) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _unsigned(subject, key, now, lifetime, signs_certificates=False)
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key())
    for extension in [issuer_id, *extensions]:
        builder = builder.add_extension(extension, critical=False)
    builder = builder.issuer_name(authority.certificate.subject)
    return KeyPair(builder.sign(authority.key, hashes.SHA256()), key)


def _unsigned(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    now: datetime | None,
    lifetime: timedelta,
    *,
    signs_certificates: bool,
) -> x509.CertificateBuilder:
    now = now or datetime.now(UTC)
    constraints = x509.BasicConstraints(signs_certificates, 0 if signs_certificates else None)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(constraints, critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _subject(common_name: str, organisations: Iterable[str] = ()) -> x509.Name:
    short = common_name.encode(errors="replace")[:MAX_COMMON_NAME].decode(errors="ignore")
    return x509.Name(
        [
            *(x509.NameAttribute(NameOID.ORGANIZATION_NAME, name) for name in organisations),
            x509.NameAttribute(NameOID.COMMON_NAME, short),
        ]
    )


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not _DNS_NAME.fullmatch(host):
            raise InvalidInput(
                f"{host[:70]!r} is not a DNS name or IP address; give it without scheme or port"
            ) from None
        return x509.DNSName(host)
