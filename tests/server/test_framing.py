"""However the bytes of requests arrive, each gets its own answer, in order."""

import http.client
import json

import pytest

from tests.support.serving import review

pytestmark = pytest.mark.slow


def request(uid, *headers, path="/mutate?timeout=2s"):
    asked = review()
    asked["request"]["uid"] = uid
    body = json.dumps(asked)
    lines = [f"POST {path} HTTP/1.1", "Host: ballast", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", body]).encode()


def answers(stream, count):
    """The uid in each answer, or else its status."""
    for _ in range(count):
        status = int(stream.readline().split()[1])
        body = stream.read(int(http.client.parse_headers(stream)["Content-Length"]))
        yield json.loads(body)["response"]["uid"] if status == 200 else status


@pytest.mark.parametrize("size", [1, 7, 60, 200, 10_000])
def test_requests_in_pieces_or_in_one_write_are_answered_in_order(alone, size):
    sent = request("a") + request("b") + request("") + request("c", path="/%6dutate") + request("d")
    with alone.tls() as sock, sock.makefile("rb") as stream:
        for start in range(0, len(sent), size):
            sock.sendall(sent[start : start + size])
        assert list(answers(stream, 5)) == ["a", "b", 400, "c", "d"]


@pytest.mark.parametrize("second", ["Content-Length: 2", "Transfer-Encoding: chunked"])
def test_a_body_of_two_lengths_is_refused_and_ends_the_connection(alone, second):
    with alone.tls() as sock, sock.makefile("rb") as stream:
        sock.sendall(request("a") + request("b", second) + request("c"))
        assert list(answers(stream, 2)) == ["a", 400]
        assert stream.read() == b""
