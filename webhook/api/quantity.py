"""Kubernetes quantities, as exact integers.

The client library's parser accepts what the API server refuses and goes through floats, so that
0.1 CPU becomes 101m. Here a quantity is a whole number of nanos, the API server's own precision,
until `to_amount` rounds it as the scheduler does.
"""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil

from webhook.api.errors import InvalidInput

# A manifest may hold a bare number where the API server would send a string.
Quantity = str | int | float | None

NANOS = 10**9
MAX_AMOUNT = 2**63 - 1

_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SYNTAX = re.compile(
    r"([+-]?)(\d+\.?\d*|\.\d+)(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]?))", re.ASCII
)

# The longest meaningful quantity has 19 digits before the point and 9 after it. With the text
# bounded, an exponent past the second limit can only mean "huge" or "one nano".
_MAX_LENGTH = 100
_MAX_EXPONENT = 200


@lru_cache(maxsize=4096, typed=True)
def parse_nanos(quantity: Quantity) -> int:
    """Read a quantity as nanos, rounding away from zero."""
    if quantity is None:
        return 0
    text = str(quantity).strip()
    match = _SYNTAX.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise InvalidInput(f"{text[:40]!r} is not a quantity; write it like 500m, 2 or 4Gi")
    sign, digits, exponent, suffix = match.groups()
    nanos = Fraction(digits) * NANOS
    if suffix in _BINARY:
        nanos = min(nanos * 2 ** _BINARY[suffix], Fraction(MAX_AMOUNT * NANOS))
    else:
        power = _DECIMAL[suffix] if exponent is None else int(exponent)
        nanos *= Fraction(10) ** max(-_MAX_EXPONENT, min(power, _MAX_EXPONENT))
    return -ceil(nanos) if sign == "-" else ceil(nanos)


def to_amount(resource: str, nanos: int) -> int:
    """Round up to the scheduler's unit: millicores for CPU, bytes or whole units otherwise."""
    unit = NANOS // 1000 if resource == "cpu" else NANOS
    return min(-(-nanos // unit), MAX_AMOUNT)


def parse_amount(resource: str, quantity: Quantity) -> int:
    return to_amount(resource, parse_nanos(quantity))


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def format_amount(resource: str, amount: int) -> str:
    """Write an amount as a quantity that parses back to exactly the same amount."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        for suffix, shift in reversed(_BINARY.items()):
            if amount % (1 << shift) == 0:
                return f"{amount >> shift}{suffix}"
    return str(amount)


def describe_amount(resource: str, amount: int) -> str:
    """Write an amount for a table: cores and binary units, rounded to be read at a glance."""
    if resource == "cpu":
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if is_bytes(resource):
        for suffix, shift in reversed(_BINARY.items()):
            if abs(amount) >= 1 << shift:
                return f"{amount / (1 << shift):.1f}".removesuffix(".0") + suffix
    return str(amount)


def describe_amounts(amounts: Mapping[str, int]) -> str:
    """Such as "cpu=3,memory=12Gi"."""
    return ",".join(f"{name}={describe_amount(name, n)}" for name, n in amounts.items()) or "none"
