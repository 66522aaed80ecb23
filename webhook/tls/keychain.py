"""The TLS contexts in use now: one to accept callers, and one to call the leader.

New material replaces both at once, and only if all of it loads. So a handshake never sees half
of a renewal, and a torn pair of files leaves the last good one in place.
"""

import ipaddress
import socket
import ssl
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from webhook.api.errors import InvalidInput

# An API server may be set up to show every webhook a client certificate that Ballast does not know,
# and the ssl module cannot ignore such a certificate. So Ballast does not ask an API server for
# one. It recognises an API server by its ClientHello, which names a Service and offers only
# HTTP/1.1, whereas kube-scheduler offers HTTP/2 as well.
_IN_AN_API_SERVERS_HELLO = (b".svc", b"\x00\x09\x08http/1.1")


@dataclass(frozen=True)
class Material:
    """Certificates and a key, as PEM text."""

    certificate: bytes
    key: bytes = field(repr=False)
    # What a peer's certificate must chain to. Without it, a peer must show our own certificate.
    authorities: bytes | None = None
    # If given, every caller must show a certificate from these, or be a peer.
    client_authorities: bytes | None = None


class Expiry(NamedTuple):
    serving: datetime
    authority: datetime | None


class _Loaded(NamedTuple):
    material: Material
    invited: tuple[bytes, ...]
    server: ssl.SSLContext
    server_for_api_servers: ssl.SSLContext
    client: ssl.SSLContext
    expiry: Expiry


class Keychain:
    """The TLS contexts of one replica.

    `peer_names` are the names of the Service. `client_names`, if any, are the only callers let in.
    """

    def __init__(self, peer_names: Collection[str], client_names: Collection[str] = ()) -> None:
        self._peer_names = frozenset(peer_names)
        self._client_names = frozenset(client_names)
        self._invited: tuple[bytes, ...] = ()
        self._loaded: _Loaded | None = None

    @property
    def expiry(self) -> Expiry | None:
        """When the certificates expire, or None until one is loaded."""
        return self._loaded.expiry if self._loaded else None

    def load(self, material: Material) -> bool:
        """Use this material for every later handshake. Returns whether it is new."""
        loaded = self._loaded
        if loaded and (loaded.material, loaded.invited) == (material, self._invited):
            return False
        leaf = read_certificates(material.certificate, "the certificate file")[0]
        trusted = [leaf]
        if material.authorities is not None:
            trusted = read_certificates(material.authorities, "the CA file")
        server, client = _server_context(material), _client_context(material)
        server_for_api_servers = server
        _trust(client, trusted)
        if material.client_authorities is not None:
            callers = read_certificates(material.client_authorities, "the client CA file")
            _trust(server, trusted + callers)
        elif self._invited:
            server = _server_context(material)
            _trust(server, trusted + list(map(x509.load_der_x509_certificate, self._invited)))
            server.verify_mode = ssl.CERT_OPTIONAL  # Other callers show a token.
        # During a rotation, the CA that matters is the one that signed what is being served.
        issuers = [ca.not_valid_after_utc for ca in trusted if ca.subject == leaf.issuer]
        expiry = Expiry(leaf.not_valid_after_utc, max(issuers, default=None))
        self._loaded = _Loaded(
            material, self._invited, server, server_for_api_servers, client, expiry
        )
        return True

    def invite(self, certificates: Iterable[bytes]) -> None:
        """Accept exactly these client certificates, given as DER, whoever issued them."""
        self._invited = tuple(certificates)
        if self._loaded:
            self.load(self._loaded.material)

    def accept(self, sock: socket.socket) -> ssl.SSLSocket:
        loaded, hello = self._current(), sock.recv(1024, socket.MSG_PEEK)
        is_api_server = all(sign in hello for sign in _IN_AN_API_SERVERS_HELLO)
        context = loaded.server_for_api_servers if is_api_server else loaded.server
        secured = context.wrap_socket(sock, server_side=True)
        if self._client_names:
            shown: Any = secured.getpeercert()
            subject = {v for part in shown["subject"] for k, v in part if k == "commonName"}
            if not (subject & self._client_names or _hosts(shown) & self._peer_names):
                secured.close()
                raise ssl.SSLError(f"the client {sorted(subject)} is not one of --client-name")
        return secured

    def connect(self, host: str, port: int, timeout: float) -> ssl.SSLSocket:
        """Call a peer. Its certificate must name the Service, or the host that it advertised."""
        context = self._current().client
        with socket.create_connection((host, port), timeout) as sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            secured = context.wrap_socket(sock)
        if not _hosts(secured.getpeercert()) & (self._peer_names | {_canonical(host)}):
            secured.close()
            raise ssl.SSLError(f"its certificate names neither the Service nor {host}")
        return secured

    def _current(self) -> _Loaded:
        if self._loaded is None:
            raise ConnectionRefusedError("there is no certificate yet")
        return self._loaded


def _server_context(material: Material) -> ssl.SSLContext:
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.minimum_version = ssl.TLSVersion.TLSv1_2
    server.num_tickets = 0  # Callers keep connections, and never resume sessions.
    _show(server, material)
    return server


def _client_context(material: Material) -> ssl.SSLContext:
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.minimum_version = ssl.TLSVersion.TLSv1_2
    client.check_hostname = False  # `connect` checks, since either of two names will do.
    # A serving certificate need not allow client use, so it is shown only where required.
    if material.client_authorities is not None:
        _show(client, material)
    return client


def _show(context: ssl.SSLContext, material: Material) -> None:
    # The ssl module reads keys only from files. This file is private, and is deleted at once.
    with tempfile.NamedTemporaryFile() as file:
        file.write(material.certificate + b"\n" + material.key)
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError as error:
            if "_TOO_" in (error.reason or ""):
                raise InvalidInput(f"it is too weak for TLS ({error.reason})") from None
            raise InvalidInput(
                "the key is not the certificate's own key in unencrypted PEM"
            ) from None


def _trust(context: ssl.SSLContext, certificates: list[x509.Certificate]) -> None:
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    der = b"".join(certificate.public_bytes(Encoding.DER) for certificate in certificates)
    try:
        context.load_verify_locations(cadata=der)
    except ssl.SSLError:
        raise InvalidInput("a CA certificate is damaged") from None


def read_certificates(pem: bytes, what: str) -> list[x509.Certificate]:
    try:
        certificates = x509.load_pem_x509_certificates(pem)
        for certificate in certificates:
            # These are parsed only on first use, and may raise.
            _ = certificate.subject, certificate.issuer
    except (ValueError, TypeError, KeyError, x509.InvalidVersion):
        raise InvalidInput(f"{what} does not hold PEM certificates") from None
    return certificates


def _hosts(shown: Any) -> set[str]:
    names = shown.get("subjectAltName", ())
    return {_canonical(name) for kind, name in names if kind in ("DNS", "IP Address")}


def _canonical(host: str) -> str:
    try:
        return str(ipaddress.ip_address(host.strip()))
    except ValueError:
        return host.lower()
