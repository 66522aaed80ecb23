"""Columns of the node table, so that a question about every node is one NumPy operation."""

from collections.abc import Callable, Collection, Hashable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from webhook.cluster.copy_on_write import shallow_fork

Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]

V = TypeVar("V", bound=Hashable)
K = TypeVar("K", bound=Hashable)


class Categories(Generic[V]):
    """One value for each node, stored as an index into `values`. Index 0 is the default value."""

    def __init__(self, size: int, default: V) -> None:
        self.codes: Counts = np.zeros(size, np.int64)
        self.values = [default]
        self.code_of = {default: 0}

    def set(self, row: int, value: V) -> None:
        if value not in self.code_of:
            self.code_of[value] = len(self.values)
            self.values.append(value)
        self.codes[row] = self.code_of[value]

    def copy(self) -> "Categories[V]":
        return shallow_fork(self, "codes", "values", "code_of")

    def where(self, test: Callable[[V], bool]) -> Mask:
        """The nodes whose value passes a test. Each distinct value is tested only once."""
        return np.fromiter(map(test, self.values), np.bool_, len(self.values))[self.codes]

    def among(self, values: tuple[V, ...]) -> Mask:
        wanted = np.zeros(len(self.values), np.bool_)
        wanted[[self.code_of[value] for value in values if value in self.code_of]] = True
        return wanted[self.codes]


class Sums(dict[K, Counts], Generic[K]):
    """For each key, a column of exact integers. A key whose total is 0 reads as all zeros."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._zeros: Counts = np.zeros(size, np.int64)
        self._totals: dict[K, int] = {}  # No amount is negative, so a total of 0 means all zeros.

    def __missing__(self, key: K) -> Counts:
        return self._zeros

    def add(self, key: K, row: int, amount: int) -> None:
        totals = self._totals
        if key not in totals:
            if amount:
                totals[key], self[key] = amount, self._zeros.copy()
                self[key][row] = amount
        elif total := totals[key] + amount:
            totals[key] = total
            self[key][row] += amount
        else:
            del totals[key], self[key]

    def copy(self) -> "Sums[K]":
        copy = Sums[K](len(self._zeros))
        copy.update({key: column.copy() for key, column in self.items()})
        copy._totals = self._totals.copy()
        return copy

    def grow(self, extra: int) -> None:
        self._zeros = np.pad(self._zeros, (0, extra))
        self.update({key: np.pad(column, (0, extra)) for key, column in self.items()})


def bump(counts: dict[K, int], key: K, change: int) -> None:
    """Add to a count, and remove the key if the count becomes 0."""
    if total := counts.get(key, 0) + change:
        counts[key] = total
    else:
        counts.pop(key, None)


def rows_in(on_row: Collection[int]) -> Counts:
    return np.fromiter(on_row, np.int64, len(on_row))
