"""What Ballast's own certificates should be at a given moment.

A leaf is replaced after two thirds of its life. A CA changes in three steps, so that whichever
of the last two bundles a caller holds, it trusts whichever leaf a replica serves:

1. After two thirds of its life a successor joins the bundle, and signs nothing.
2. Halfway from then to expiry, and only once the bundle is published, the successor takes over.
3. The old CA leaves the bundle when it expires.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from webhook.api.errors import InvalidInput
from webhook.tls.authority import (
    AUTHORITY_LIFETIME,
    CLOCK_SKEW,
    LEAF_LIFETIME,
    KeyPair,
    hosts_of,
    is_signed_by,
    issue_server,
    new_authority,
)


@dataclass(frozen=True)
class Lifetimes:
    leaf: timedelta = LEAF_LIFETIME
    authority: timedelta = AUTHORITY_LIFETIME


@dataclass(frozen=True)
class Certificates:
    signer: KeyPair
    leaf: KeyPair | None = None
    successor: KeyPair | None = None
    retired: x509.Certificate | None = None

    @property
    def bundle(self) -> bytes:
        """Every CA that callers should trust."""
        successor = self.successor.certificate if self.successor else None
        trusted = (self.signer.certificate, successor, self.retired)
        return b"".join(ca.public_bytes(Encoding.PEM) for ca in trusted if ca)

    def to_secret(self) -> dict[str, bytes]:
        data = {"ca.crt": self.bundle}
        for stem, pair in (("tls", self.leaf), ("signer", self.signer), ("next", self.successor)):
            if pair:
                data |= {f"{stem}.crt": pair.certificate_pem, f"{stem}.key": pair.key_pem}
        if self.retired:
            data["retired.crt"] = self.retired.public_bytes(Encoding.PEM)
        return data

    @classmethod
    def from_secret(cls, data: Mapping[str, bytes]) -> Self | None:
        """The usable parts of a Secret, or None if it has no CA. Damage costs only that part."""

        def pair(stem: str) -> KeyPair | None:
            with suppress(KeyError, InvalidInput):
                return KeyPair.from_pem(data[f"{stem}.crt"], data[f"{stem}.key"])
            return None

        def authority(stem: str) -> KeyPair | None:
            found = pair(stem)
            return found if found and _is_intact(found.certificate) else None

        retired = None
        with suppress(KeyError, ValueError, x509.InvalidVersion):
            stored = x509.load_pem_x509_certificate(data["retired.crt"])
            retired = stored if _is_intact(stored) else None
        signer = authority("signer")
        return cls(signer, pair("tls"), authority("next"), retired) if signer else None


def renew(
    held: Certificates | None,
    hosts: Collection[str],
    lifetimes: Lifetimes,
    now: datetime,
    *,
    published: bool,
) -> Certificates:
    """Replace whatever is due in `held`. `published` says that callers already trust its bundle."""
    if held and held.successor and _may_take_over(held.signer, held.successor, now, published):
        held = Certificates(held.successor, retired=held.signer.certificate)
    if held is None or _expired(held.signer.certificate, now):
        held = Certificates(new_authority(now=now, lifetime=lifetimes.authority))
    if held.retired and _expired(held.retired, now):
        held = replace(held, retired=None)
    if held.successor is None and _due(held.signer.certificate, now):
        held = replace(held, successor=new_authority(now=now, lifetime=lifetimes.authority))
    if held.leaf is None or not _serves(held.leaf.certificate, held.signer, hosts, now):
        leaf = issue_server(held.signer, hosts, now=now, lifetime=lifetimes.leaf)
        held = replace(held, leaf=leaf)
    return held


def _is_intact(authority: x509.Certificate) -> bool:
    """Whether a CA's own signature holds. A damaged CA may still load, and spoil the bundle."""
    return is_signed_by(authority, authority)


def _may_take_over(signer: KeyPair, successor: KeyPair, now: datetime, published: bool) -> bool:
    joined, end = _issued(successor.certificate), signer.certificate.not_valid_after_utc
    return now >= end or (published and now >= joined + (end - joined) / 2)


def _serves(leaf: x509.Certificate, signer: KeyPair, hosts: Collection[str], now: datetime) -> bool:
    return (
        is_signed_by(leaf, signer.certificate)
        and hosts_of(leaf).issuperset(hosts)
        and leaf.not_valid_before_utc <= now
        and not _due(leaf, now)
    )


def _issued(certificate: x509.Certificate) -> datetime:
    return certificate.not_valid_before_utc + CLOCK_SKEW


def _due(certificate: x509.Certificate, now: datetime) -> bool:
    end = certificate.not_valid_after_utc
    return now >= end - (end - _issued(certificate)) / 3


def _expired(certificate: x509.Certificate, now: datetime) -> bool:
    return now >= certificate.not_valid_after_utc
