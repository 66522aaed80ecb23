"""Space on a shared file system, which the API server knows nothing about."""

import shutil
import time
from concurrent.futures import Future
from pathlib import Path
from threading import Lock, Thread

import msgspec

# How long to wait for the file system. A mount whose server is gone blocks for ever, so each report
# would otherwise use up a request thread.
PATIENCE = 5.0


class SharedStorage(msgspec.Struct, omit_defaults=True):
    """The space of one path, in bytes. A path that cannot be read has an error instead."""

    path: str
    total: int | None = None
    used: int | None = None
    free: int | None = None
    error: str = ""


_lock = Lock()
_latest: dict[Path, tuple[Future[SharedStorage], float]] = {}  # Each result with its deadline.


def measure(path: Path) -> SharedStorage:
    """Measure a path.

    While one measurement hangs, no other starts, and later callers do not wait.
    """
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
