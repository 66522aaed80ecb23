"""The page's lists, filtered and sorted here, since the browser is sent only their first rows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import msgspec

from webhook.culling.summary import Summary
from webhook.reports.pending import Pending
from webhook.reports.workloads import RunningWorkload

T = TypeVar("T")
# For each column that sorts, a row's value in it. None where it has none.
Columns = Mapping[str, Callable[[T], Any]]

MAX_ROWS = 200  # Nobody reads more, and the filter reaches the rest.

_WORKLOAD_COLUMNS: Columns[RunningWorkload] = {
    "name": lambda each: (each.namespace, each.name),
    "pods": lambda each: each.placed + each.pending,
    "skew": lambda each: max((spread.skew for spread in each.spreads), default=None),
    "loss": lambda each: (each.would_lose / each.placed, each.would_lose) if each.placed else None,
}
_NOTEBOOK_COLUMNS: Columns[Summary] = {
    "name": lambda each: each.full_name,
    "state": lambda each: each.state,
    "idle": lambda each: each.idle_seconds,
    "left": lambda each: each.seconds_left,
    "gpus": lambda each: each.gpus,
}


class Rows(msgspec.Struct, Generic[T]):
    total: int
    matching: int
    rows: list[T]


def workload_rows(items: list[RunningWorkload], search: str, order: str) -> Rows[RunningWorkload]:
    return _rows(_sorted(items, _WORKLOAD_COLUMNS, order), search, lambda each: [str(each)])


def notebook_rows(items: list[Summary], search: str, order: str) -> Rows[Summary]:
    return _rows(_sorted(items, _NOTEBOOK_COLUMNS, order), search, lambda each: [each.full_name])


def pending_rows(items: list[Pending], search: str) -> Rows[Pending]:
    def names(each: Pending) -> list[str]:
        return [each.workload, *(f"{each.namespace}/{name}" for name in (each.name, *each.others))]

    found = _rows(items, search, names)
    found.rows = [msgspec.structs.replace(each, others=[]) for each in found.rows]
    return found


def _sorted(items: list[T], columns: Columns[T], order: str) -> list[T]:
    """`order` names a column, after a `-` to descend. Rows with no value in it come last."""
    if (value_of := columns.get(order.removeprefix("-"))) is None:
        return items
    known = (each for each in items if value_of(each) is not None)
    ordered = sorted(known, key=value_of, reverse=order.startswith("-"))
    return ordered + [each for each in items if value_of(each) is None]


def _rows(items: list[T], search: str, names_of: Callable[[T], Iterable[str]]) -> Rows[T]:
    matching = [each for each in items if any(search in name.lower() for name in names_of(each))]
    return Rows(len(items), len(matching), matching[:MAX_ROWS])
