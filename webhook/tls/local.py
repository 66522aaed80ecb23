"""A directory of certificates, as `ballast certs` writes it."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.x509.oid import NameOID

from webhook.api.errors import InvalidInput
from webhook.tls.authority import (
    AUTHORITY_NAME,
    KeyPair,
    hosts_of,
    is_signed_by,
    issue_client,
    issue_server,
    new_authority,
)
from webhook.tls.keychain import read_certificates


def write_set(
    directory: Path, hosts: Sequence[str], client: str | None, lifetime: timedelta
) -> list[Path]:
    """Issue from the directory's CA, or from a new one. Returns the files written."""
    kept = _authority_in(directory)
    authority = kept or new_authority()
    pairs = {} if kept else {"ca": authority}
    if served := _earlier(directory, "tls", authority):
        hosts = [*hosts, *sorted(hosts_of(served))]
    pairs["tls"] = issue_server(authority, hosts, lifetime=lifetime)
    if caller := _earlier(directory, "client", authority):
        client = client or _common_name(caller.subject)
    if client:
        pairs["client"] = issue_client(authority, client, lifetime=lifetime)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return [path for stem, pair in pairs.items() for path in pair.write(directory, stem)]


def _authority_in(directory: Path) -> KeyPair | None:
    """The directory's CA. Callers may already trust it, so it is never replaced unasked."""
    certificate, key = directory / "ca.crt", directory / "ca.key"
    if not (certificate.exists() or key.exists()):
        return None
    fix = "remove ca.crt and ca.key for a new CA, or choose another directory"
    try:
        authority = KeyPair.from_pem(certificate.read_bytes(), key.read_bytes())
    except FileNotFoundError as error:
        raise InvalidInput(f"{error.filename} is missing; {fix}") from None
    except InvalidInput as error:
        raise InvalidInput(f"cannot use the CA in {directory}: {error}; {fix}") from None
    if authority.certificate.not_valid_after_utc <= datetime.now(UTC):
        raise InvalidInput(f"the CA in {directory} has expired; {fix}")
    return authority


def _earlier(directory: Path, stem: str, authority: KeyPair) -> x509.Certificate | None:
    """The certificate to renew. Someone else's key may be the only copy, so it is left alone."""
    path, key = directory / f"{stem}.crt", directory / f"{stem}.key"
    if not (path.exists() or key.exists()):
        return None
    with suppress(FileNotFoundError, InvalidInput):
        found = read_certificates(path.read_bytes(), path.name)[0]
        made_here = _common_name(found.issuer).startswith(AUTHORITY_NAME)
        if made_here or is_signed_by(found, authority.certificate):
            return found
    raise InvalidInput(
        f"{path} or its key is not from `ballast certs`; remove both, or choose another directory"
    )


def _common_name(name: x509.Name) -> str:
    return next((str(each.value) for each in name.get_attributes_for_oid(NameOID.COMMON_NAME)), "")
