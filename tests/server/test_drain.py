"""The API server goes on using open connections to a terminating pod, and never retries a POST."""

import contextlib
import json
import signal

import pytest

from tests.support.serving import JSON, exchange, review
from tests.support.waiting import eventually
from webhook.sandbox import loopback

pytestmark = pytest.mark.slow

EXPECT = {"Expect": "100-continue"}


def terminate(replica):
    replica.process.send_signal(signal.SIGTERM)
    eventually(lambda: loopback.get(replica.ops_port, "/readyz"), (503, b"shutting down\n"))


def refuses_connections(replica):
    try:
        replica.tcp().close()
    except ConnectionError:
        return True
    return False


def test_every_connection_is_answered_and_told_to_close(start_alone):
    replica = start_alone("--drain=3s")
    early, late = replica.connection(), replica.connection()
    assert exchange(early).getheader("Connection") == "keep-alive"
    assert exchange(late).getheader("Connection") == "keep-alive"
    for _ in range(3):  # These make the stock worker skip its drain.
        replica.tcp().close()

    terminate(replica)
    responses = [exchange(early), replica.post()]
    assert loopback.answers(replica.ops_port, "/healthz")
    eventually(lambda: refuses_connections(replica))
    responses.append(exchange(late))

    assert [(r.status, r.getheader("Connection")) for r in responses] == [(200, "close")] * 3
    eventually(lambda: replica.process.returncode, 0)


def test_a_request_in_flight_outlasts_the_drain_and_an_idle_connection_does_not(start_alone):
    replica = start_alone("--drain=0s")
    body = json.dumps(review()).encode()
    with contextlib.closing(replica.connection()) as slow, replica.tls():
        slow.request("POST", "/mutate", None, JSON | {"Content-Length": len(body)} | EXPECT)
        assert slow.sock.recv(100).startswith(b"HTTP/1.1 100")  # It is being read by now.
        terminate(replica)
        eventually(lambda: refuses_connections(replica))
        slow.send(body)
        response = slow.getresponse()
        assert (response.status, response.getheader("Connection")) == (200, "close")
        eventually(lambda: replica.process.returncode, 0)


def test_ctrl_c_does_not_wait_for_the_drain(start_alone):
    replica = start_alone("--drain=1h")
    with replica.tls():
        replica.process.send_signal(signal.SIGINT)
        eventually(lambda: replica.process.returncode, 0)
    assert "Traceback" not in replica.process.output()
