"""Durations as Kubernetes users write them: `8s`, `90m`, `1h30m`."""

import re

from webhook.api.errors import InvalidInput

_SECONDS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h|d)", re.ASCII)
_WHOLE = re.compile(f"(?:{_PART.pattern}){{1,5}}", re.ASCII)


def parse_duration(text: str) -> float:
    """Read a duration as seconds."""
    if not _WHOLE.fullmatch(text):
        raise InvalidInput(f"{text[:40]!r} is not a duration; write it like 30s, 90m or 2h")
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))


def format_duration(seconds: float) -> str:
    """Write a duration to the second, in a form that `parse_duration` reads."""
    left, parts = max(0, round(seconds)), []
    for unit in "dhms":
        count, left = divmod(left, int(_SECONDS[unit]))
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def format_in_minutes(seconds: int) -> str:
    """A duration rounded down to whole minutes, unless it is shorter than one minute."""
    return format_duration(seconds // 60 * 60 or seconds)
