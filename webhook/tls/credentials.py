"""The contents of the Secret `ballast-callers`.

The API server gets a token. kube-scheduler gets a certificate, because it would write a token in
its URL to its log.
"""

import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from cryptography import x509

from webhook.api.errors import InvalidInput
from webhook.tls.authority import issue_client, new_authority
from webhook.tls.keychain import read_certificates

TOKEN = "token"
SCHEDULER_CERTIFICATE = "scheduler.crt"
SCHEDULER_KEY = "scheduler.key"

# Ballast accepts this one certificate, and no other from its issuer, so replacing it revokes it.
# An expiry would only cut off a scheduler that was given a copy by hand.
_LIFETIME = timedelta(days=36500)
# The API server takes only a DNS label as a segment of a webhook's path.
_TOKEN_FORM = re.compile(rb"[a-z0-9]{32,63}")


def token_in(data: Mapping[str, bytes]) -> str | None:
    token = data.get(TOKEN, b"").strip()
    return token.decode() if _TOKEN_FORM.fullmatch(token) else None


def certificate_in(data: Mapping[str, bytes]) -> x509.Certificate:
    return read_certificates(data.get(SCHEDULER_CERTIFICATE, b""), SCHEDULER_CERTIFICATE)[0]


def completed(data: Mapping[str, bytes], now: datetime) -> dict[str, bytes]:
    """The Secret's data, with a new credential in place of each that is missing or unusable."""
    wanted = dict(data)
    if token_in(data) is None:
        wanted[TOKEN] = secrets.token_hex(20).encode()
    if not _has_usable_certificate(data, now):
        issuer = new_authority("ballast-callers", now=now)
        pair = issue_client(issuer, "kube-scheduler", now=now, lifetime=_LIFETIME)
        wanted |= {SCHEDULER_CERTIFICATE: pair.certificate_pem, SCHEDULER_KEY: pair.key_pem}
    return wanted


def _has_usable_certificate(data: Mapping[str, bytes], now: datetime) -> bool:
    with suppress(InvalidInput):
        return bool(data.get(SCHEDULER_KEY)) and now < certificate_in(data).not_valid_after_utc
    return False
