"""Limits the size and shape of a request body, and the memory that all bodies take together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np
from gunicorn.http.errors import ParseException
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, TooManyRequests

MIB = 1024 * 1024


class Limit(NamedTuple):
    """JSON values have a limit of their own, since `{},` decodes to some 50 times its size."""

    size: int
    values: int


# The API server accepts an object of 3 MiB. JSON takes at most six bytes to write one byte (`<` is
# \u003c), and at least three bytes to write one value (`"",`).
REVIEW = Limit(20 * MIB, 1_100_000)
# Without nodeCacheCapable the scheduler sends whole Nodes. This limit allows 5,000 Nodes of 26 KiB
# and 1,200 values each, which is enough for managedFields and the 50 images that a kubelet reports.
EXTENDER_ARGS = Limit(128 * MIB, 6_000_000)
# Ballast decodes every value of a pod that the scheduler would preempt, but only a few values of a
# Node. This limit allows some 2,500 whole pods.
PREEMPTION_ARGS = Limit(EXTENDER_ARGS.size, REVIEW.values)
# The outer three levels hold a request's fields and its nodes. The decoder builds an object for
# each of those, so they have a lower limit.
MAX_OUTER_VALUES = 100_000
# The deepest part of a real pod, its managedFields, is about 20 levels down. Python's decoders
# give up near 1,000.
MAX_NESTING = 512
# Bodies above SMALL_BODY share one budget. Ordinary reviews are smaller and never wait for it.
SMALL_BODY = MIB // 8
BODY_BUDGET = EXTENDER_ARGS.size + REVIEW.size

_PIECE = MIB  # Shape is measured a piece at a time, to bound the arrays.
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1


class BodyBudget:
    """Bytes of large bodies that may be in memory together."""

    def __init__(self, size: int = BODY_BUDGET) -> None:
        self._left = size
        self._lock = threading.Lock()
        # Large bodies take turns to be decoded, because decoding multiplies a body's size. No speed
        # is lost, since Python runs only one thread at a time.
        self.turn = threading.Lock()

    @contextmanager
    def spend(self, size: int) -> Iterator[None]:
        with self._lock:
            if size > self._left:
                raise TooManyRequests("too many large requests at once; try again")
            self._left -= size
        try:
            yield
        finally:
            with self._lock:
                self._left += size


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise RequestEntityTooLarge(f"the body is larger than {max_bytes // MIB} MiB")


def read(stream: IO[bytes], size: int) -> bytes:
    try:
        return stream.read(size)
    except (OSError, ParseException):
        raise BadRequest("the body was cut short, too slow or wrongly chunked") from None


def _openings(body: bytes) -> int:
    """Count the opening brackets. On a long list of names, `replace` is faster than `count`."""
    return len(body) - len(body.replace(b"{", b"").replace(b"[", b""))


def check_shape(body: bytes, limit: Limit) -> None:
    """Refuse a body that nests too deeply or has too many values, before a decoder builds any of
    it.
    """
    if len(body) < limit.values and _openings(body) <= MAX_NESTING:
        return
    depth, commas, outer, in_string, escaped = 0, 0, 0, False, False
    for start in range(0, len(body), _PIECE):
        piece = body[start + escaped : start + _PIECE]
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        escaped = piece.endswith(b"\\")
        # Two quotes in a row enclose no bracket or comma, so they can be dropped. That leaves
        # little to scan.
        structure = piece.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
        if not structure:
            continue
        marks = np.frombuffer(structure, np.uint8)
        quoted = np.logical_xor.accumulate(marks == ord('"')) ^ in_string
        marks, in_string = marks[~quoted], bool(quoted[-1])
        depths = np.cumsum(_STEP.take(marks), dtype=np.int32)
        if depth + depths.max(initial=0) > MAX_NESTING:
            raise BadRequest(f"the body is nested more than {MAX_NESTING} levels deep")
        between = depths[marks == ord(",")]
        commas += len(between)
        outer += int(np.count_nonzero(between <= 3 - depth))
        depth += int(depths[-1]) if len(depths) else 0
        if commas >= limit.values:
            raise RequestEntityTooLarge(f"the body has more than {limit.values:,} values")
        if outer >= MAX_OUTER_VALUES:
            raise RequestEntityTooLarge("the body has too many fields or nodes")
