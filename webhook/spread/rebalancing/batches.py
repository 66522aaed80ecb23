"""Spreads the requests of many moves over a few threads. A drain has hundreds at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_THREADS = 8
_WORTH_A_THREAD = 8  # Items.


def in_parallel(act: Callable[[T], object], items: Sequence[T]) -> None:
    """An error ends its own thread's share, and is raised once the other shares are done."""

    def act_on_each(share: Sequence[T]) -> None:
        for item in share:
            act(item)

    threads = min(_THREADS, len(items) // _WORTH_A_THREAD)
    if threads < 2:
        act_on_each(items)
        return
    with ThreadPoolExecutor(threads, "moves") as pool:
        list(pool.map(act_on_each, (items[first::threads] for first in range(threads))))
