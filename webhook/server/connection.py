"""One client's socket as gunicorn sees it: reads have a deadline, and a response is one write."""

import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from webhook.server.address import hang_up

# A Go client keeps an idle connection for 90 s, and never retries a POST. Ballast waits longer, so
# that the client is the one to close the connection.
IDLE_TIMEOUT = 120.0
# The time allowed for a whole handshake, request or response. The API server and the scheduler both
# give up sooner.
IO_TIMEOUT = 10.0
# For this long, Ballast reads and discards the input of a connection that it is closing. Unread
# input would reset the connection, and the client would lose the response.
CLOSE_TIMEOUT = 5.0
SMALL_WRITE = 64 * 1024
# Setting a time-out is a system call, so a time-out that is within this many seconds of the wanted
# one is left as it is.
_SLACK = 0.1

Handshake = Callable[[socket.socket], ssl.SSLSocket]


class Connection:
    def __init__(self, sock: socket.socket, client: Any, server: Any) -> None:
        self.client, self.server = client, server
        self.waiting_since = time.monotonic()
        self.served = False
        self.certificate = b""  # The one that the client showed, as DER.
        self._socket = sock
        # The TLS socket takes over the original descriptor, so other threads hang up through a
        # copy.
        self._handle = sock.dup()
        self._deadline: float | None = None
        self._unsent: list[bytes] = []

    @property
    def sock(self) -> "Connection":
        """gunicorn writes responses to `conn.sock`."""
        return self

    def open(self, handshake: Handshake | None) -> None:
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(IO_TIMEOUT)
        if handshake:
            self._socket = secured = handshake(self._socket)
            self.certificate = secured.getpeercert(binary_form=True) or b""

    def recv(self, size: int) -> bytes:
        """A request's deadline is set at its first byte, so sending the rest slowly does not extend
        it.
        """
        if self._deadline is not None:
            return self._recv_by(self._deadline, size)
        data = self._recv_by(time.monotonic() + IDLE_TIMEOUT, size)
        self.waiting_since = time.monotonic()
        self._deadline = self.waiting_since + IO_TIMEOUT
        return data

    def sendall(self, data: bytes) -> None:
        self._unsent.append(data)

    def send(self, data: bytes) -> None:
        """gunicorn sends only `100 Continue` this way, and the client is waiting for it."""
        self._socket.sendall(data)

    def finish_response(self) -> None:
        """Send the whole response by one deadline. Under TLS, `sendall` would start its time-out
        again at every record.
        """
        parts, self._unsent = self._unsent, []
        if sum(map(len, parts)) <= SMALL_WRITE:
            parts = [b"".join(parts)]
        deadline = time.monotonic() + IO_TIMEOUT
        for part in parts:
            rest = memoryview(part)
            while rest:
                if (remaining := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                self._wait_at_most(remaining)
                rest = rest[self._socket.send(rest) :]
        self._deadline = None
        self.served = True

    @property
    def idle(self) -> bool:
        return self._deadline is None

    def hang_up(self) -> None:
        hang_up(self._handle)

    def linger(self) -> None:
        deadline = time.monotonic() + CLOSE_TIMEOUT
        self._deadline = None
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
            while self._recv_by(deadline, SMALL_WRITE):
                pass

    def close(self) -> None:
        self._socket.close()
        self._handle.close()

    def _recv_by(self, deadline: float, size: int) -> bytes:
        while (remaining := deadline - time.monotonic()) > 0:
            self._wait_at_most(min(remaining, IO_TIMEOUT))
            try:
                return self._socket.recv(size)
            except TimeoutError as error:
                if error.errno:  # The system has given up on the peer.
                    raise
        raise TimeoutError

    def _wait_at_most(self, seconds: float) -> None:
        if abs((self._socket.gettimeout() or 0.0) - seconds) > _SLACK:
            self._socket.settimeout(seconds)
