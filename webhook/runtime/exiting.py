"""Ends a process whose background threads are still running."""

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def exiting_past_threads() -> Iterator[None]:
    """If the block exits and leaves threads behind, run only Python's own exit handlers.

    OpenSSL's exit handler frees its tables, which would crash a thread that is in a handshake.
    """
    earlier = set(threading.enumerate())
    left: set[threading.Thread] = set()
    status = 0

    @atexit.register  # This is registered before the block's own handlers, so it runs after them.
    def end() -> None:
        if any(thread.is_alive() for thread in left):
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(status)

    try:
        yield
    except SystemExit as request:
        if isinstance(request.code, int):
            left, status = set(threading.enumerate()) - earlier, request.code
        raise
