"""Linear and integer programs. The only module that speaks to HiGHS."""

from collections.abc import Iterable, Mapping
from math import inf
from typing import NamedTuple

import highspy
import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class Solution(NamedTuple):
    values: Floats | None  # None if no solution was found.
    bound: float  # No solution costs less. Infinite if it is proven that there is none.
    duals: Floats
    reduced_costs: Floats

    def whole(self, variables: Ints) -> Ints:
        assert self.values is not None
        return np.rint(self.values[variables]).astype(np.int64)


class Program:
    """A minimisation over non-negative variables. It may be extended and solved again."""

    def __init__(self, *, integer: bool, light: bool = False) -> None:
        """Set `light` for small programs that are solved by the hundred, to set up faster."""
        self._integer = integer
        self._highs = highspy.Highs()
        self._set(output_flag=False, threads=1, mip_abs_gap=0.0)
        if light:
            self._set(
                presolve="off",
                mip_heuristic_run_feasibility_jump=False,
                mip_heuristic_run_rins=False,
                mip_heuristic_run_rens=False,
                mip_heuristic_run_root_reduced_cost=False,
                mip_detect_symmetry=False,
            )

    def variables(
        self, costs: ArrayLike, most: ArrayLike = inf, least: ArrayLike = 0, *, whole: bool = True
    ) -> Ints:
        cost, upper, lower = (
            np.array(each, dtype=float) for each in np.broadcast_arrays(costs, most, least)
        )
        added = np.arange(cost.size, dtype=np.int32) + self._highs.getNumCol()
        self._highs.addVars(cost.size, lower.ravel(), upper.ravel())
        self._highs.changeColsCost(cost.size, added, cost.ravel())
        if self._integer and whole:
            self._highs.changeColsIntegrality(cost.size, added, np.ones(cost.size, np.uint8))
        return np.array(added, np.int64).reshape(cost.shape)

    def row(
        self, variables: ArrayLike, weights: ArrayLike, least: float = -inf, most: float = inf
    ) -> int:
        """Require that a weighted sum lies between two limits."""
        index = np.asarray(variables, np.int32)
        weight = np.broadcast_to(np.asarray(weights, float), index.shape)
        used = weight != 0
        self._highs.addRow(least, most, int(used.sum()), index[used], weight[used])
        return int(self._highs.getNumRow()) - 1

    def columns(self, columns: Iterable[tuple[float, Mapping[int, int]]]) -> Ints:
        """Add variables, each given as its cost and its weights in existing rows."""
        costs, starts = [], []
        rows: list[int] = []
        weights: list[int] = []
        for cost, entries in columns:
            costs.append(cost)
            starts.append(len(rows))
            rows += entries.keys()
            weights += entries.values()
        count = len(costs)
        added = np.arange(count, dtype=np.int32) + self._highs.getNumCol()
        self._highs.addCols(
            count,
            np.array(costs, float),
            np.zeros(count),
            np.full(count, inf),
            len(rows),
            np.array(starts, np.int32),
            np.array(rows, np.int32),
            np.array(weights, float),
        )
        if self._integer:
            self._highs.changeColsIntegrality(count, added, np.ones(count, np.uint8))
        return np.array(added, np.int64)

    def solve(self, seconds: float, gap: float = 0.0, max_nodes: int = 2**31 - 1) -> Solution:
        # For a linear program, HiGHS counts earlier runs against the limit.
        spent = 0.0 if self._integer else self._highs.getRunTime()
        self._set(time_limit=spent + max(seconds, 0.001), mip_rel_gap=gap, mip_max_nodes=max_nodes)
        self._highs.run()
        status, info = self._highs.getModelStatus(), self._highs.getInfo()
        optimal = status == highspy.HighsModelStatus.kOptimal
        if status == highspy.HighsModelStatus.kInfeasible:
            bound = inf
        elif self._integer:
            bound = info.mip_dual_bound if info.valid and info.mip_node_count >= 0 else -inf
        else:
            bound = info.objective_function_value if optimal else -inf
        feasible = info.primal_solution_status == highspy.kSolutionStatusFeasible
        found = self._highs.getSolution()
        values = np.array(found.col_value) if optimal or (self._integer and feasible) else None
        return Solution(values, bound, np.array(found.row_dual), np.array(found.col_dual))

    def _set(self, **options: object) -> None:
        for name, value in options.items():
            self._highs.setOptionValue(name, value)
