"""The nesting check reads JSON without parsing it, so it is compared with a parser."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge

from webhook.server import limits

TRICKY = st.text('[]{}"\\a', max_size=8)
DOCUMENTS = st.recursive(
    TRICKY, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3)
)


def depth(value):
    if isinstance(value, str):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(DOCUMENTS, st.integers(1, 9))
def test_depth_is_exact_wherever_the_pieces_are_cut(document, piece):
    body = json.dumps([document]).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "_PIECE", piece)
        patch.setattr(limits, "MAX_NESTING", depth([document]))
        limits.check_shape(body, limits.REVIEW)
        patch.setattr(limits, "MAX_NESTING", depth([document]) - 1)
        with pytest.raises(BadRequest):
            limits.check_shape(body, limits.REVIEW)


def test_values_are_counted_and_commas_in_strings_are_not():
    limit = limits.Limit(size=limits.MIB, values=100_000)
    limits.check_shape(json.dumps(["," * 500_000] + [0] * 99_999).encode(), limit)
    with pytest.raises(RequestEntityTooLarge, match="more than 100,000 values"):
        limits.check_shape(json.dumps([0] * 100_001).encode(), limit)
