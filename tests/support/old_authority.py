"""Certificates as old EKS clusters have them, which Go accepts and strict OpenSSL does not."""

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from webhook.tls.authority import KeyPair, issue_server, new_authority


def without_key_identifiers(*hosts):
    """A CA, and a certificate that it signed for `hosts`."""
    authority = new_authority("kubernetes")
    return _stripped(authority, authority), _stripped(issue_server(authority, hosts), authority)


def _stripped(pair, authority):
    old = pair.certificate
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        old.serial_number,
        old.not_valid_before_utc,
        old.not_valid_after_utc,
    )
    for extension in old.extensions:
        if not isinstance(extension.value, x509.SubjectKeyIdentifier | x509.AuthorityKeyIdentifier):
            builder = builder.add_extension(extension.value, extension.critical)
    return KeyPair(builder.sign(authority.key, hashes.SHA256()), pair.key)
