"""Decodes what the API server sends, however deeply it is nested.

The API server stores JSON of up to 10,000 levels, for example in any object's managedFields.
Python gives up near 1,000 even while skipping a field, and would lose the whole list or stream.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from webhook.api.objects import Pod
from webhook.api.pod_fields import decode_pod

T = TypeVar("T")

_DEEPEST = 100  # This is far deeper than any field that Ballast reads.
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]')


def decoder_of(into: type[T]) -> Callable[[bytes | msgspec.Raw], T]:
    plain: Callable[..., Any] = decode_pod if into is Pod else msgspec.json.Decoder(into).decode

    def decode(body: bytes | msgspec.Raw) -> T:
        try:
            decoded: T = plain(body)
        except RecursionError:
            decoded = plain(_shallow(bytes(body)))
        return decoded

    return decode


def _shallow(body: bytes) -> bytes:
    """The same JSON, with the objects and arrays at the deepest allowed level emptied."""
    kept, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(body):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST:
                kept.append(body[start : token.end()])
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST:
                start = token.start()
            depth -= 1
    return b"".join([*kept, body[start:]])
