"""A request that is malformed or too large gets a 4xx, and costs the next caller nothing."""

import contextlib
import json
import select
import socket

import pytest

from tests.support.serving import JSON, exchange, review
from webhook.sandbox import loopback
from webhook.server.limits import EXTENDER_ARGS, MAX_NESTING, REVIEW

pytestmark = pytest.mark.slow

LIMITS = {
    "/mutate": REVIEW.size,
    "/validate-binding": REVIEW.size,
    "/validate-eviction": REVIEW.size,
    "/filter": EXTENDER_ARGS.size,
    "/prioritize": EXTENDER_ARGS.size,
    "/preempt": EXTENDER_ARGS.size,
}


def status_of(sock, text):
    with sock:
        sock.sendall(text.encode("latin-1"))
        return int(sock.recv(4096).split()[1])


@pytest.mark.parametrize("path", LIMITS)
def test_a_malformed_body_is_a_400(alone, path):
    bodies = [b"", b"{", b"[]", b"null", b"7", b"\xff\xfe{}", b'{"request": 1, "Pod": 1}']
    assert {body: alone.post(body, path).status for body in bodies} == dict.fromkeys(bodies, 400)


@pytest.mark.parametrize(("path", "limit"), LIMITS.items())
def test_an_oversized_body_is_refused_before_it_is_sent(alone, path, limit):
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {limit + 1}\r\n\r\n"
    assert status_of(alone.tls(), head) == 413


def test_a_client_that_sends_all_of_an_oversized_body_still_reads_the_refusal(alone):
    response = alone.post(b" " * (REVIEW.size + 1))
    assert (response.status, response.data) == (413, b"the body is larger than 20 MiB\n")


def test_chunks_do_not_get_round_the_limit(alone):
    assert alone.post(iter([b" " * (1 << 20)] * 21)).status == 413


@pytest.mark.parametrize("padding", [0, 1 << 20])
def test_a_chunked_review_is_read_like_any_other(alone, padding):
    body = json.dumps(review(uid="chunked")).encode()
    response = alone.post(iter([body[:50], b" " * padding, body[50:]][:: 1 if padding else 2]))
    assert json.loads(response.data)["response"]["uid"] == "chunked"


def test_the_largest_pod_that_the_api_server_accepts_is_admitted(alone):
    sent = review()
    sent["request"]["object"]["spec"]["containers"][0]["args"] = ["<" * (3 << 20)]
    response = alone.post(json.dumps(sent).replace("<", "\\u003c"))  # As Go spells it.
    assert json.loads(response.data)["response"]["allowed"]


@pytest.mark.parametrize(("depth", "status"), [(MAX_NESTING, 200), (MAX_NESTING + 1, 400)])
def test_the_nesting_limit_is_exact(alone, depth, status):
    nest = "[" * (depth - 1) + "]" * (depth - 1)
    assert alone.post(json.dumps(review())[:-1] + f', "future": {nest}}}').status == status


@pytest.mark.parametrize(
    ("path", "around", "status"),
    [
        ("/filter", b'{"Pod": {}, "Nodes": {"items": [%b]}}', 413),
        ("/filter", b'{"NodeNames": [], "Pod": {"spec": {"containers": [%b]}}}', 400),
        ("/preempt", b'{"Pod": {}, "NodeNameToVictims": {"a": {"Pods": [%b]}}}', 413),
    ],
    ids=["nodes", "containers", "victims"],
)
def test_millions_of_empty_objects_are_refused_before_they_are_built(alone, path, around, status):
    assert alone.post(around % (b"{}," * 2_000_000 + b"{}"), path).status == status


def test_large_bodies_share_a_budget_that_reviews_never_wait_for(alone):
    def announce(size):
        sock = alone.tls()
        sock.sendall(f"POST /filter HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n".encode())
        return sock

    with announce(EXTENDER_ARGS.size) as first, announce(EXTENDER_ARGS.size) as second:
        (refused, *_), _, _ = select.select([first, second], [], [], 30)
        assert refused.recv(4096).startswith(b"HTTP/1.1 429")
        assert alone.post().status == 200


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("GET /mutate HTTP/1.1\r\nHost: x\r\n\r\n", 405),
        ("POST /nowhere HTTP/1.1\r\nHost: x\r\n\r\n", 404),
        ("\x16\x03 nonsense\r\n\r\n", 400),
        ("POST /mutate HTTP/9.9\r\nHost: x\r\n\r\n", 400),
        ("POST /mutate HTTP/1.1\r\nHost: x\r\nContent-Length: -1\r\n\r\n", 400),
        ("POST /mutate HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: rot13\r\n\r\n", 400),
        ("POST /mutate HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (f"GET /{'a' * 9000} HTTP/1.1\r\nHost: x\r\n\r\n", 400),
    ],
    ids=lambda value: str(value)[:24],
)
def test_broken_http_is_the_callers_fault(alone, text, status):
    assert status_of(alone.tls(), text) == status


@pytest.mark.parametrize(
    ("line", "status"), [("GET /nowhere HTTP/1.1", 404), ("POST /metrics HTTP/1.1", 405)]
)
def test_the_ops_port_blames_the_caller_too(alone, line, status):
    sock = socket.create_connection(("127.0.0.1", alone.ops_port))
    assert status_of(sock, f"{line}\r\n\r\n") == status


def test_a_connection_survives_a_400_and_the_api_servers_query_string(alone):
    with contextlib.closing(alone.connection()) as connection:
        assert exchange(connection, b"{").status == 400
        assert exchange(connection, path="/mutate?timeout=2s", headers=JSON).status == 200


def test_callers_cannot_invent_metric_labels(alone):
    alone.post(b"{}", "/invented-by-a-caller")
    assert alone.metric("ballast_requests_refused_total", route="other", status="404") >= 1
    assert b"invented" not in loopback.get(alone.ops_port, "/metrics")[1]
