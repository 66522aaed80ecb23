"""Settings of Python itself, for a process that must answer quickly while it holds a large heap."""

import ctypes
import gc
import platform
import sys
import time
from collections.abc import Callable

_THAW_EVERY = 3600.0
_OLDEST = 2
_M_ARENA_MAX = -8


class Freezer:
    """Sets aside what survives a full collection, so that the next one walks only newer objects.

    A walk through 150,000 pods would hold up every request for over 100 ms. A frozen object is
    still freed with its last reference. Once an hour, one full walk finds the cycles among the
    frozen objects.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._thawed_at = clock, clock()

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] != _OLDEST:
            return
        if phase == "stop":
            gc.freeze()
        elif (now := self._clock()) > self._thawed_at + _THAW_EVERY:
            self._thawed_at = now
            gc.unfreeze()


def tune_interpreter() -> None:
    """Favour requests over the watches, which keep the interpreter busy during a list."""
    # A request gives up the interpreter at each read and write, and waits this long to get it back.
    sys.setswitchinterval(0.0005)
    gc.freeze()
    gc.set_threshold(700, 10, 2)  # Full collections come often, and so are short.
    gc.callbacks.append(Freezer())
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each thread gets a heap of its own, and keeps what it frees. That gains nothing,
        # since only one thread runs at a time.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
