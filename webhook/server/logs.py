"""Logs as one JSON object a line, on stderr. Fields come from `extra={...}`."""

import json
import logging
import sys
from collections import Counter
from datetime import UTC, datetime

# A caller can cause some messages at any rate, so each logging statement may write only so many
# lines in each window.
WINDOW = 10.0
LINES_PER_WINDOW = 100
MAX_FIELD = 2000

_BUILT_IN = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


def configure(level: str = "INFO") -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    handler.addFilter(Throttle())
    # Libraries stay at WARNING: at DEBUG they print whole API responses, Secrets included.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("webhook").setLevel(level.upper())
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    logging.captureWarnings(True)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        fields = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        line = {
            "time": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name.removeprefix("webhook."),
            "message": record.getMessage(),
        } | fields
        line = {
            name: value[:MAX_FIELD] if isinstance(value, str) else value
            for name, value in line.items()
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class Throttle(logging.Filter):
    """Drops the messages of a logging statement that is over its limit.

    The statement's next message that gets through says how many were dropped.
    """

    def __init__(self) -> None:
        super().__init__()
        self._window = 0
        self._written: Counter[tuple[str, int]] = Counter()
        self._dropped: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno <= logging.DEBUG:
            return True
        if (window := int(record.created // WINDOW)) != self._window:
            self._window, self._written = window, Counter()
        source = (record.pathname, record.lineno)
        self._written[source] += 1
        if self._written[source] > LINES_PER_WINDOW:
            self._dropped[source] += 1
            return False
        if dropped := self._dropped.pop(source, 0):
            record.dropped = dropped
        return True
