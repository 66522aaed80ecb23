"""A follower's calls to the leader, over verified TLS and within a deadline."""

import http.client
import time
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.server.address import Address
from webhook.server.gate import TOKEN_HEADER
from webhook.tls.keychain import Keychain

# The deadline is half of the webhook's time-out of 2 s, which leaves time to fail open before the
# API server gives up.
DEADLINE = 1.0
BYTES_PER_EXTRA_SECOND = 32 << 20  # Only lists of whole Nodes are this large.
# After a time-out, a follower does not call the leader for this long. Otherwise every pod would
# wait out the deadline.
COOL_OFF = 1.0
MAX_IDLE = 64

FORWARDED = "Ballast-Forwarded"  # Its value counts the hops.


class NoAnswer(Exception):
    """The leader gave no decision."""


class _Forwarded(NamedTuple):
    path: str
    body: bytes
    hops: int


class Forwarder:
    def __init__(self, keychain: Keychain, token: Callable[[], str] = lambda: "") -> None:
        self._keychain, self._token = keychain, token
        self._idle: deque[tuple[str, http.client.HTTPConnection]] = deque()
        self._cooling = ("", 0.0)

    def ask(self, leader: str, path: str, body: bytes, hops: int) -> bytes:
        """The leader's answer. Raises InvalidInput if it found the body malformed."""
        now = time.monotonic()
        if self._cooling[0] == leader and now < self._cooling[1]:
            raise NoAnswer(f"{leader} did not answer a moment ago")
        deadline = now + DEADLINE + len(body) / BYTES_PER_EXTRA_SECOND
        try:
            status, answer = self._call(leader, _Forwarded(path, body, hops), deadline)
        except (OSError, http.client.HTTPException, InvalidInput, UnicodeError) as error:
            if isinstance(error, TimeoutError):
                self._cooling = (leader, time.monotonic() + COOL_OFF)
            raise NoAnswer(f"{leader}: {error}") from None
        if status == HTTPStatus.BAD_REQUEST:
            raise InvalidInput(answer.decode(errors="replace").strip())
        if status != HTTPStatus.OK:
            raise NoAnswer(f"{leader} answered {status}")
        return answer

    def _call(self, leader: str, question: _Forwarded, deadline: float) -> tuple[int, bytes]:
        if kept := self._kept_alive(leader):
            try:
                return self._exchange(leader, kept, question, deadline)
            except TimeoutError:
                raise
            except OSError:
                pass  # Closed while idle. At worst, a second decision leaves a spare reservation.
        address = Address.parse(leader)
        connection = http.client.HTTPConnection(*address)
        connection.auto_open = 0  # It would reconnect without TLS.
        connection.sock = self._keychain.connect(*address, _left(deadline))
        return self._exchange(leader, connection, question, deadline)

    def _exchange(
        self,
        leader: str,
        connection: http.client.HTTPConnection,
        question: _Forwarded,
        deadline: float,
    ) -> tuple[int, bytes]:
        try:
            connection.sock.settimeout(_left(deadline))
            headers = {
                "Content-Type": "application/json",
                FORWARDED: str(question.hops),
                TOKEN_HEADER: self._token(),
            }
            connection.request("POST", question.path, question.body, headers)
            connection.sock.settimeout(_left(deadline))
            response = connection.getresponse()
            answer = response.read()
        except BaseException:
            connection.close()
            raise
        if connection.sock and len(self._idle) < MAX_IDLE:
            self._idle.append((leader, connection))
        else:
            connection.close()
        return response.status, answer

    def _kept_alive(self, leader: str) -> http.client.HTTPConnection | None:
        while True:
            try:
                peer, connection = self._idle.pop()
            except IndexError:
                return None
            if peer == leader:
                return connection
            connection.close()


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return left
