"""Filters and sorts the page's lists. The browser cannot, since it gets only their first rows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import msgspec

from webhook.culling.summary import Summary
from webhook.dashboard.in_progress import DrainInProgress, MoveInProgress
from webhook.reports.pending import Pending
from webhook.reports.whatif.answer import WorkloadOutcome
from webhook.reports.workloads import RunningWorkload

T = TypeVar("T")
# For each sortable column, a function that gives a row's value in that column, or None.
Columns = Mapping[str, Callable[[T], Any]]

_MAX_ROWS = 200  # The reader finds any later row with the filter.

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
    "left": lambda each: -each.overdue_seconds if each.overdue_seconds else each.seconds_left,
    "gpus": lambda each: each.gpus,
}


class Rows(msgspec.Struct, Generic[T]):
    total: int
    matching: int
    search: str  # The text that the rows were filtered by. The reader may have typed more since.
    rows: list[T]  # The first of the matching rows.


def workload_rows(items: list[RunningWorkload], search: str, order: str) -> Rows[RunningWorkload]:
    return _rows(_sorted(items, _WORKLOAD_COLUMNS, order), search, lambda each: [_title(each)])


def outcome_rows(items: list[WorkloadOutcome], search: str) -> Rows[WorkloadOutcome]:
    return _rows(items, search, lambda each: [_title(each)])


def move_rows(items: list[MoveInProgress], search: str) -> Rows[MoveInProgress]:
    return _rows(items, search, lambda it: [_title(it), f"{it.namespace}/{it.pod}", it.node])


def drain_rows(items: list[DrainInProgress], search: str) -> Rows[DrainInProgress]:
    return _rows(items, search, lambda each: [each.node, *each.budgets])


def notebook_rows(items: list[Summary], search: str, order: str) -> Rows[Summary]:
    return _rows(_sorted(items, _NOTEBOOK_COLUMNS, order), search, lambda each: [each.full_name])


def pending_rows(items: list[Pending], search: str) -> Rows[Pending]:
    def names(each: Pending) -> list[str]:
        return [each.workload, *(f"{each.namespace}/{name}" for name in (each.name, *each.others))]

    found = _rows(items, search, names)
    found.rows = [msgspec.structs.replace(each, others=[]) for each in found.rows]
    return found


def _title(workload: RunningWorkload | WorkloadOutcome | MoveInProgress) -> str:
    return f"{workload.kind} {workload.namespace}/{workload.name}"


def _sorted(items: list[T], columns: Columns[T], order: str) -> list[T]:
    """`order` is a column's name, such as "skew", or "-skew" for descending order.

    Rows that have no value in the column come last, in either order.
    """
    if (value_of := columns.get(order.removeprefix("-"))) is None:
        return items
    known = (each for each in items if value_of(each) is not None)
    ordered = sorted(known, key=value_of, reverse=order.startswith("-"))
    return ordered + [each for each in items if value_of(each) is None]


def _rows(items: list[T], search: str, names_of: Callable[[T], Iterable[str]]) -> Rows[T]:
    wanted = search.lower()
    matching = [each for each in items if any(wanted in name.lower() for name in names_of(each))]
    return Rows(len(items), len(matching), search, matching[:_MAX_ROWS])
