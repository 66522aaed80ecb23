"""Keeps background work to a small share of one core, however large the cluster is."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pace:
    """After each spell of work comes a rest that is `ratio` times as long as its CPU time."""

    def __init__(self, ratio: float) -> None:
        self._ratio = ratio
        self._rests_until = 0.0

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    @contextmanager
    def working(self) -> Iterator[None]:
        started = time.thread_time()
        try:
            yield
        finally:
            self._rests_until = time.monotonic() + self._ratio * (time.thread_time() - started)
