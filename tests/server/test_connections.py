"""The four ways in which one client stalls gunicorn's stock gthread worker, and their kin.

The stalls last 2 s, 5 s and for ever. These tests count instead of timing, where they can: while
the bad connections are still open, the good request has already been answered.
"""

import contextlib
import json
import socket
import ssl
import threading
import time

import pytest

from tests.support.serving import exchange, review
from tests.support.waiting import eventually
from webhook.sandbox import launcher, loopback
from webhook.server import connection as connection_module
from webhook.server import ops
from webhook.server.connection import Connection

pytestmark = pytest.mark.slow

CROWD = 200  # Far more than a thread pool would have.


@pytest.fixture(autouse=True)
def _no_connections_left_over(alone):
    # A crowd that leaves at once can keep a starved process busy past one request's time-out.
    eventually(lambda: loopback.answers(alone.ops_port, "/healthz"))
    eventually(lambda: alone.metric("ballast_connections"), 0)


@pytest.fixture
def held():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


def raw_request(*headers, body=None):
    body = json.dumps(review()) if body is None else body
    lines = ["POST /mutate HTTP/1.1", "Host: ballast", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", body]).encode()


def test_clients_that_are_slow_to_close_delay_nobody(alone, held):
    started = time.monotonic()
    for _ in range(30):  # The stock worker stands still for 2 s after each.
        slow = held(alone.tls())
        slow.sendall(raw_request("Connection: close"))
        assert slow.recv(4096).startswith(b"HTTP/1.1 200")
    assert time.monotonic() - started < 30


def test_silent_sockets_delay_nobody(alone, held):
    for _ in range(CROWD):
        held(alone.tcp())
    assert alone.post().status == 200
    assert alone.metric("ballast_connections") >= CROWD


def test_handshakes_with_no_request_delay_nobody_and_stay_usable(alone, held):
    idle = [held(contextlib.closing(alone.connection())) for _ in range(CROWD)]
    assert alone.post().status == 200
    assert exchange(idle[0]).status == 200


def test_half_sent_requests_delay_nobody(alone, held):
    for index in range(CROWD):
        held(alone.tls()).sendall(raw_request()[: 20 if index % 2 else -20])
    assert alone.post().status == 200
    assert alone.metric("ballast_connections") >= CROWD / 2


def test_connecting_and_closing_leaves_the_count_right_and_logs_nothing(alone, held):
    kept = held(contextlib.closing(alone.connection()))
    for _ in range(10):
        alone.tcp().close()
    assert alone.post().status == 200
    eventually(lambda: alone.metric("ballast_connections"), 1)
    assert exchange(kept).status == 200
    assert not [line for line in alone.logs() if line["logger"] == "server.worker"]


def test_a_response_arrives_in_one_piece_and_keeps_the_connection(alone, held):
    client = held(alone.tls())
    client.sendall(raw_request())
    head, _, body = client.recv(1 << 16).partition(b"\r\n\r\n")
    assert b"Connection: keep-alive" in head
    assert json.loads(body)["response"]["allowed"]


def test_pipelined_requests_are_each_answered(alone, held):
    client = held(alone.tls())
    client.sendall(raw_request() + raw_request() + raw_request("Connection: close"))
    assert client.makefile("rb").read().count(b"HTTP/1.1 200") == 3


def test_a_caller_that_distrusts_the_certificate_is_counted(alone):
    before = alone.metric("ballast_connections_dropped_total", reason="Handshake")
    with alone.tcp() as plain, pytest.raises(ssl.SSLCertVerificationError):
        ssl.create_default_context().wrap_socket(plain, server_hostname="127.0.0.1")
    eventually(
        lambda: alone.metric("ballast_connections_dropped_total", reason="Handshake"), before + 1
    )


def test_at_the_limit_a_silent_connection_makes_way(start_alone, held, monkeypatch):
    limited = ("sh", "-c", 'ulimit -n 356 && exec "$@"', "sh", *launcher.COMMAND)
    monkeypatch.setattr(launcher, "COMMAND", limited)
    replica = start_alone()  # (356 - 256 spare) / 2 = 50 connections.
    working = held(contextlib.closing(replica.connection()))
    assert exchange(working).status == 200
    for _ in range(100):
        held(replica.tcp())
    assert replica.post().status == 200
    assert exchange(working).status == 200
    assert replica.metric("ballast_connections") <= 50


def test_idle_connections_cannot_lock_out_a_liveness_probe(alone, held):
    for _ in range(ops.MAX_CONNECTIONS + 20):
        held(socket.create_connection(("127.0.0.1", alone.ops_port)))
    assert loopback.answers(alone.ops_port, "/healthz")


def test_trickling_a_request_does_not_extend_its_deadline(monkeypatch, held):
    monkeypatch.setattr(connection_module, "IO_TIMEOUT", 0.2)
    ours, theirs = map(held, socket.socketpair())
    connection = held(contextlib.closing(Connection(ours, None, None)))
    done = threading.Event()

    def trickle():
        while not done.wait(0.01):
            theirs.send(b"x")

    def read_a_minute_of_it():
        for _ in range(6000):
            connection.recv(1)

    sender = threading.Thread(target=trickle)
    sender.start()
    try:
        with pytest.raises(TimeoutError):
            read_a_minute_of_it()
    finally:
        done.set()
        sender.join()
