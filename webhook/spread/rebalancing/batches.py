"""Spreads the requests of many moves over a few threads. A drain has hundreds at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_THREADS = 8
_ITEMS_WORTH_A_THREAD = 8


def in_parallel(act: Callable[[T], object], items: Sequence[T]) -> None:
    """If `act` raises, its thread stops. The error is raised here once the other threads end."""

    def act_on_each(share: Sequence[T]) -> None:
        for item in share:
            act(item)

    threads = min(_THREADS, len(items) // _ITEMS_WORTH_A_THREAD)
    if threads < 2:
        act_on_each(items)
        return
    with ThreadPoolExecutor(threads, "moves") as pool:
        list(pool.map(act_on_each, (items[first::threads] for first in range(threads))))
