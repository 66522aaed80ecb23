"""gunicorn's gthread worker, with a thread for each connection instead of a shared pool.

In the stock worker, a client that is silent, stops after its handshake or is slow to close
holds a pooled thread or the main loop, and everybody else waits; a bare connect-and-close
miscounts connections, so shutdown skips the drain. Here a connection can hold only its own
thread, and is counted by being in a set. Requests also save two hand-offs between threads.
Parsing remains gunicorn's.
"""

import logging
import os
import resource
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from types import FrameType
from typing import Any
from wsgiref.types import WSGIApplication, WSGIEnvironment

from gunicorn.config import Config
from gunicorn.glogging import Logger
from gunicorn.http import RequestParser, errors
from gunicorn.workers.gthread import ThreadWorker
from prometheus_client import Counter, Gauge

from webhook.server.connection import IO_TIMEOUT, Connection, Handshake

log = logging.getLogger(__name__)

CONNECTIONS = Gauge("ballast_connections", "Open connections on the serving port.")
DROPPED = Counter(
    "ballast_connections_dropped_total",
    "Connections that ended before a request could be read.",
    ["reason"],
)

# An API server has at most 600 requests in flight by default. An idle thread costs about 50 KiB.
MAX_CONNECTIONS = 2000
SPARE_DESCRIPTORS = 256
TICK = 0.1
# The application sets this key in a request's environ to have the connection closed. WSGI does not
# let an application send the `Connection` header itself.
CLOSE_AFTERWARDS = "ballast.close_afterwards"


class Worker(ThreadWorker):  # type: ignore[misc]
    def __init__(
        self,
        app: WSGIApplication,
        listener: socket.socket,
        config: Config,
        *,
        handshake: Handshake | None,
        drain: float,
        on_drain: Callable[[float], None],
    ) -> None:
        super().__init__(0, os.getppid(), [listener], None, 0, config, Logger(config))
        self.tmp.close()  # The heartbeat file, which only a master process reads.
        self.alive = True
        self.last_tick = time.monotonic()
        self._app, self._listener, self._handshake = app, listener, handshake
        self._drain, self._on_drain = drain, on_drain
        self._limit = _connection_limit()
        self._connections: set[Connection] = set()
        self._lock = threading.Lock()
        CONNECTIONS.set_function(lambda: len(self._connections))

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """From now on, each new request is answered with `Connection: close`."""
        self.alive = False

    def handle_quit(self, sig: int, frame: FrameType | None) -> None:
        self.alive, self._drain = False, 0.0

    def run(self) -> None:
        self._listener.setblocking(False)
        with self._listener, selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            self._accept_while(selector, lambda: self.alive)
            # Callers learn only after a while that this replica is leaving, so the replica goes on
            # accepting connections for the length of the drain. It then waits as long again, so
            # that it can tell the kept-alive connections to close.
            started = time.monotonic()
            log.info("draining", extra={"connections": len(self._connections)})
            leaving = threading.Thread(target=self._on_drain, args=(self._drain,), daemon=True)
            leaving.start()
            self._accept_while(selector, lambda: time.monotonic() < started + self._drain)
            self._accept_while(selector, lambda: self._drain > 0 and leaving.is_alive())
            self._accept_all()
        while self._connections and time.monotonic() < started + 2 * self._drain:
            self._tick()
        deadline = time.monotonic() + IO_TIMEOUT
        while time.monotonic() < deadline and not all(c.idle for c in self._snapshot()):
            self._tick()

    def wsgi(self, environ: WSGIEnvironment, start_response: Any) -> Iterable[bytes]:
        body = self._app(environ, start_response)
        response = start_response.__self__
        # A refusal other than a 400 is sent without reading the request's body. That body may never
        # end, so the connection must be closed.
        unread = (response.status_code or 0) > 400 or response.req.body.failed
        if unread or not self.alive or CLOSE_AFTERWARDS in environ:
            response.force_close()
        return body

    def _tick(self) -> None:
        time.sleep(TICK)
        self.last_tick = time.monotonic()

    def _snapshot(self) -> list[Connection]:
        with self._lock:
            return list(self._connections)

    def _accept_while(self, selector: selectors.BaseSelector, wanted: Callable[[], bool]) -> None:
        while wanted():
            self.last_tick = time.monotonic()
            if selector.select(TICK):
                self._accept()

    def _accept_all(self) -> None:
        """Accept the connections in the backlog, which closing the listener would reset."""
        for _ in range(self._limit):
            if not self._accept():
                return

    def _accept(self) -> bool:
        try:
            sock, client = self._listener.accept()
            connection = Connection(sock, client, self._listener.getsockname())
        except BlockingIOError:
            return False
        except OSError as error:
            log.warning("cannot accept a connection: %s", error)
            self._tick()
            return False
        with self._lock:
            if len(self._connections) >= self._limit:
                self._evict()
            self._connections.add(connection)
        try:
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
        except RuntimeError:  # The container's limit on threads.
            DROPPED.labels("TooManyConnections").inc()
            self._forget(connection)
        return True

    def _evict(self) -> None:
        """Close the connection that has been silent longest. Those that never sent a request go
        first.
        """
        victim = min(self._connections, key=lambda c: (c.served, c.waiting_since))
        self._connections.remove(victim)
        victim.hang_up()
        DROPPED.labels("TooManyConnections").inc()

    def _forget(self, connection: Connection) -> None:
        with self._lock:
            self._connections.discard(connection)
            connection.close()

    def _serve(self, connection: Connection) -> None:
        try:
            if self._open(connection):
                self._answer_requests(connection)
                connection.linger()
        finally:
            self._forget(connection)

    def _open(self, connection: Connection) -> bool:
        try:
            connection.open(self._handshake)
        except OSError as error:
            # A probe or a balancer's health check hangs up without a word, and is no failure.
            if not isinstance(error, ConnectionError) and "EOF" not in str(error):
                DROPPED.labels("Handshake").inc()
                log.warning("TLS handshake failed: %s", error, extra={"peer": connection.client[0]})
            return False
        return True

    def _answer_requests(self, connection: Connection) -> None:
        parser = RequestParser(self.cfg, connection, connection.client)
        try:
            while parser.finish_body() and (request := next(parser, None)):
                keep_alive = self.handle_request(request, connection)
                connection.finish_response()
                if not keep_alive:
                    return
        except (errors.ParseException, ValueError):
            DROPPED.labels("NotHttp").inc()
            _refuse(connection, HTTPStatus.BAD_REQUEST)
        except OSError:  # Silent for too long, or gone.
            return
        except Exception:
            log.exception("a connection failed", extra={"peer": connection.client[0]})


def _refuse(connection: Connection, status: HTTPStatus) -> None:
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\nContent-Length: 0"
    with suppress(OSError):
        connection.send(f"{head}\r\n\r\n".encode())


def _connection_limit() -> int:
    """Raise the limit on file descriptors, and return how many connections that allows.

    Each connection takes two descriptors.
    """
    wanted = 2 * MAX_CONNECTIONS + SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(allowed - SPARE_DESCRIPTORS, 64) // 2
