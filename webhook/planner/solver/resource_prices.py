"""A lower bound for any number of shapes, which needs no large program.

Split each bin's price among its resources, in any way. A pod's cost on that bin is then the price
of the resources that it takes, and the pods on a node never cost more than the node. So no fleet
costs less than the sum of every pod's lowest cost. The search only looks for a split that makes
that sum large.
"""

import numpy as np

from webhook.planner.solver.budget import Budget
from webhook.planner.solver.problem import Problem
from webhook.planner.solver.program import Floats, Program

_ROUNDS = 80


def lowest_costs(problem: Problem, budget: Budget) -> tuple[Floats, float]:
    """Each item's lowest cost, and the bound."""
    room, size = problem.room[problem.bins], problem.size.astype(float)
    per_unit = np.where(room > 0, problem.price[problem.bins, None] / np.maximum(room, 1), 0)
    barred = np.where(problem.limit[problem.bins] > 0, 0, np.inf)
    split = np.ones(room.shape)
    best = np.zeros(len(size))
    for round_ in range(_ROUNDS):
        if round_ and not budget.seconds:
            break
        split /= split.sum(axis=1, keepdims=True)
        item_cost = (split * per_unit) @ size.T + barred + 1e-12
        lowest = item_cost.min(axis=0)
        lowest[np.isinf(lowest)] = 0
        if lowest @ problem.counts > best @ problem.counts:
            best = lowest
        # Send most pods to the bins where they cost least. Each bin then moves more of its price to
        # the resource that those pods use up first.
        share = (lowest / item_cost) ** (5 + round_)
        share *= problem.counts / np.maximum(share.sum(axis=0), 1)
        use = share @ size * per_unit
        fullest = np.maximum(use.max(axis=1, keepdims=True), 1e-300)
        split *= np.exp(use / fullest * 8 / (5 + round_))

    program = Program(integer=False)
    problem.count_variables(program, costs=best)
    return best, max(program.solve(max(budget.seconds, 1)).bound, 0.0)
