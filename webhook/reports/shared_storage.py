"""Space on a shared file system, which the API server knows nothing about."""

import shutil
import time
from concurrent.futures import Future
from pathlib import Path
from threading import Lock, Thread

import msgspec

# A mount whose server is gone blocks for ever, and would take a request thread with each report.
PATIENCE = 5.0


class SharedStorage(msgspec.Struct, omit_defaults=True):
    """In bytes. A path that cannot be read has an error in place of figures."""

    path: str
    total: int | None = None
    used: int | None = None
    free: int | None = None
    error: str = ""


_lock = Lock()
_latest: dict[Path, tuple[Future[SharedStorage], float]] = {}  # Each with its deadline.


def measure(path: Path) -> SharedStorage:
    """While one measurement hangs, no other is started, and later callers do not wait."""
    with _lock:
        if path not in _latest or _latest[path][0].done():
            _latest[path] = Future(), time.monotonic() + PATIENCE
            Thread(target=_measure, args=(path, _latest[path][0]), daemon=True).start()
        answer, deadline = _latest[path]
    try:
        return answer.result(max(0.0, deadline - time.monotonic()))
    except TimeoutError:
        return SharedStorage(str(path), error="the file system does not answer")


def _measure(path: Path, answer: Future[SharedStorage]) -> None:
    try:
        answer.set_result(SharedStorage(str(path), *shutil.disk_usage(path)))
    except OSError as error:
        answer.set_result(SharedStorage(str(path), error=error.strerror or str(error)))
