"""Checks who may call each route. The check comes before any of the request's body is read."""

import socket
import ssl
from enum import StrEnum
from wsgiref.types import WSGIEnvironment

from werkzeug.exceptions import Forbidden, Unauthorized

from webhook.api import webhook_entries
from webhook.api.probe import Caller
from webhook.runtime.credentials import CallerCredentials
from webhook.server.refused_callers import RefusedCallers, WhyRefused
from webhook.server.report_access import RIGHT, ReportAccess
from webhook.server.worker import CLOSE_AFTERWARDS
from webhook.tls.keychain import Keychain

# A follower sends the token in this header, which `hide_token` also fills in from the path.
TOKEN_HEADER = "Ballast-Token"
_TOKEN = "HTTP_" + TOKEN_HEADER.upper().replace("-", "_")

_WHAT_TO_SHOW = {
    Caller.API_SERVER: "this route needs Ballast's token at the end of its path",
    Caller.SCHEDULER: "this route needs the scheduler's client certificate",
    Caller.READER: "this route needs a valid Kubernetes token, as `Authorization: Bearer TOKEN`",
}


class CallerCheck(StrEnum):
    CREDENTIALS = "Credentials"  # Each route asks for its own.
    CLIENT_CA = "ClientCA"  # The handshake asks every caller for a certificate.
    NONE = "None"  # Only for a run on one machine: on loopback, with certificate files.


def hide_token(environ: WSGIEnvironment) -> None:
    """Take the token out of the path before Flask sees it, so that no log or label can have it."""
    route, _, token = environ["PATH_INFO"].rpartition("/")
    if route in webhook_entries.ROUTES:
        environ["PATH_INFO"], environ[_TOKEN] = route, token


class OpenGate:
    """Admits every caller.

    This is for a port that only this machine can reach, or where the TLS handshake checks the
    caller.
    """

    def __init__(self, keychain: Keychain) -> None:
        self._keychain = keychain

    def handshake(self, sock: socket.socket) -> ssl.SSLSocket:
        return self._keychain.accept(sock)

    def admit(self, caller: Caller, environ: WSGIEnvironment) -> None:
        """Raise a 401 or a 403, unless the request has the credential of this kind of caller."""


class Gate(OpenGate):
    def __init__(
        self,
        keychain: Keychain,
        credentials: CallerCredentials,
        access: ReportAccess,
        refusals: RefusedCallers,
    ) -> None:
        super().__init__(keychain)
        self._credentials, self._access, self._refusals = credentials, access, refusals

    def handshake(self, sock: socket.socket) -> ssl.SSLSocket:
        address = sock.getpeername()[0]
        try:
            return super().handshake(sock)
        except ssl.SSLCertVerificationError:
            self._refusals.note(Caller.SCHEDULER, WhyRefused.WRONG, address)
            raise

    def admit(self, caller: Caller, environ: WSGIEnvironment) -> None:
        if caller is Caller.READER:
            refusal = self._access.refusal_of(environ.get("HTTP_AUTHORIZATION", ""))
        else:
            refusal = self._refusal_of(caller, environ)
        if refusal is None:
            return
        self._refusals.note(caller, refusal, environ["REMOTE_ADDR"])
        if refusal is WhyRefused.NO_RIGHT:
            raise Forbidden("this token may not {verb} {resource}.{group}".format_map(RIGHT))
        raise Unauthorized(_WHAT_TO_SHOW[caller])

    def _refusal_of(self, caller: Caller, environ: WSGIEnvironment) -> WhyRefused | None:
        credentials = self._credentials
        token = environ.get(_TOKEN, "").encode()
        if token in credentials.tokens:
            return None
        certificate = environ["gunicorn.socket"].certificate
        if caller is Caller.SCHEDULER and certificate in credentials.scheduler_certificates:
            if certificate != credentials.scheduler_certificates.current:
                # The certificate is an old one. Close the connection, because the scheduler reads
                # its certificate file again only for a new connection.
                environ[CLOSE_AFTERWARDS] = True
            return None
        if credentials.is_upgrading:
            return None
        return WhyRefused.WRONG if token or certificate else WhyRefused.MISSING
