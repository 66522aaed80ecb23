"""A connection's two time-outs, shortened: a long one between requests, a short one within."""

import contextlib
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import consistently
from webhook.server import connection
from webhook.tls import authority


@pytest.fixture
def ends(tmp_path, monkeypatch):
    ca = authority.new_authority()
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(*authority.issue_server(ca, ["127.0.0.1"]).write(tmp_path, "serving"))
    calling = ssl.create_default_context(cadata=ca.certificate_pem.decode())
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        plain = socket.create_connection(listener.getsockname())
        server = connection.Connection(*listener.accept(), listener.getsockname())
        opened = pool.submit(server.open, lambda sock: serving.wrap_socket(sock, server_side=True))
        with calling.wrap_socket(plain, server_hostname="127.0.0.1") as client:
            opened.result()
            monkeypatch.setattr(connection, "IO_TIMEOUT", 0.05)
            yield client, server, pool
        server.close()


def test_an_idle_connection_outlives_the_time_that_a_request_may_take(ends):
    client, server, pool = ends
    received = pool.submit(server.recv, 100)
    consistently(received.done, False, seconds=0.3)
    client.sendall(b"POST")
    assert received.result() == b"POST"
    with pytest.raises(TimeoutError):
        server.recv(100)


def test_an_idle_connection_ends_at_last(ends, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_TIMEOUT", 0.2)
    with pytest.raises(TimeoutError):
        ends[1].recv(100)


def test_a_response_has_one_deadline_however_steadily_it_is_read(ends):
    client, server, pool = ends
    server.sendall(bytes(1 << 30))
    sent = pool.submit(server.finish_response)
    client.settimeout(0.01)
    while not sent.done():
        with contextlib.suppress(TimeoutError):
            client.recv(4096)
    assert isinstance(sent.exception(), TimeoutError)
