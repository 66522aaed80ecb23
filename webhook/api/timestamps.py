"""RFC 3339 timestamps, as seconds since the epoch."""

from datetime import UTC, datetime


def parse_timestamp(text: str | None) -> float | None:
    """Parse a timestamp. Returns None if the text is invalid, or has no time zone."""
    try:
        moment = datetime.fromisoformat(text or "")
        return moment.timestamp() if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


def format_timestamp(seconds: float) -> str:
    """Whole seconds in UTC, as Kubernetes writes them."""
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def latest(*moments: float | None) -> float | None:
    return max((moment for moment in moments if moment is not None), default=None)
