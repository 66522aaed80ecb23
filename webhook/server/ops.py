"""The plain HTTP port: /healthz, /readyz and /metrics.

It has threads of its own, so probes are answered however busy the TLS port is, and it needs
neither Flask nor gunicorn, which keeps the culling sidecar small.
"""

import logging
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder

from webhook.server.address import Address, hang_up

log = logging.getLogger(__name__)

# What is wrong, in one line, or None when all is well.
Check = Callable[[], str | None]

MAX_CONNECTIONS = 128  # The kubelet and a few Prometheus servers need a handful.
TEXT = "text/plain; charset=utf-8"


class OpsServer(ThreadingHTTPServer):
    """Binds when it is made, and serves while it is used as a context manager."""

    def __init__(self, address: Address, *, health: Check, readiness: Check) -> None:
        listener = address.listen()
        super().__init__(address, _OpsHandler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.checks = {"/healthz": health, "/readyz": readiness}
        self._open: dict[socket.socket, None] = {}  # Oldest first.
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.2,), name="ops", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def process_request(self, request: Any, client_address: Any) -> None:
        # At the limit the oldest connection is closed, so that idle connections can never lock out
        # a liveness probe.
        with self._lock:
            self._open[request] = None
            oldest = next(iter(self._open)) if len(self._open) > MAX_CONNECTIONS else None
            if oldest:
                del self._open[oldest]
                hang_up(oldest)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._open.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("an ops request failed", exc_info=True)


class _OpsHandler(BaseHTTPRequestHandler):
    server: OpsServer
    timeout = 5

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            encode, content_type = choose_encoder(self.headers.get("Accept", ""))
            self._answer(HTTPStatus.OK, encode(REGISTRY), content_type)
        elif check := self.server.checks.get(path):
            problem = check()
            status = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
            self._answer(status, f"{problem or 'ok'}\n".encode(), TEXT)
        else:
            self._answer(HTTPStatus.NOT_FOUND, b"try /healthz, /readyz or /metrics\n", TEXT)

    do_HEAD = do_GET  # noqa: N815 (http.server's naming)

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        # http.server answers an unknown method or HTTP version with a 5xx. That is the caller's
        # mistake, so answer with a 4xx.
        if code == HTTPStatus.NOT_IMPLEMENTED:
            code = HTTPStatus.METHOD_NOT_ALLOWED
        super().send_error(code if code < 500 else HTTPStatus.BAD_REQUEST)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since probes come every few seconds."""

    def _answer(self, status: HTTPStatus, body: bytes, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
