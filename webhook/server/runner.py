"""Run a WSGI application in one gunicorn worker, in this process.

There is no gunicorn master process, because the kubelet already restarts a process that dies. A
master could also break the rule that only one process decides at a time. It runs two workers at
once after a SIGHUP, and its worker outlives it after a SIGKILL.
"""

import signal
import socket
import time
from collections.abc import Callable
from wsgiref.types import WSGIApplication

from gunicorn.config import Config

from webhook.server.connection import IDLE_TIMEOUT, Handshake
from webhook.server.worker import Worker

STUCK_AFTER = 30.0


class HttpServer:
    """Serves `app` on a socket from `Address.listen()`, over TLS if there is a `handshake`.

    SIGTERM starts a drain of `drain` to twice `drain` seconds, and calls `on_drain(drain)` on
    another thread; connections are accepted until that returns.
    Ctrl-C waits only for the requests in flight.
    """

    def __init__(
        self,
        app: WSGIApplication,
        listener: socket.socket,
        *,
        handshake: Handshake | None = None,
        drain: float = 0.0,
        on_drain: Callable[[float], None] = lambda drain: None,
    ) -> None:
        config = Config()
        config.set("keepalive", int(IDLE_TIMEOUT))
        config.set("http_parser", "python")  # Even where its C parser happens to be installed.
        config.set("sendfile", False)
        config.set("loglevel", "error")
        config.set("forwarded_allow_ips", "")  # No proxy stands in front, not even on loopback.
        self._worker = Worker(
            app, listener, config, handshake=handshake, drain=drain, on_drain=on_drain
        )

    @property
    def draining(self) -> bool:
        return not self._worker.alive

    @property
    def stuck(self) -> bool:
        return time.monotonic() - self._worker.last_tick > STUCK_AFTER

    def run(self) -> None:
        """Serve until a signal and the drain after it. Call this on the main thread."""
        signal.signal(signal.SIGTERM, self._worker.handle_exit)
        signal.signal(signal.SIGINT, self._worker.handle_quit)
        self._worker.run()
