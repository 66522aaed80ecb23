"""Answer a question with a fleet, a bound and the next-best choices."""

import time
from collections.abc import Callable

from webhook.planner.check import check
from webhook.planner.fleet import Fleet, Plan, Question
from webhook.planner.formulation import formulate
from webhook.planner.solver.budget import Budget
from webhook.planner.strategies import Progress, cheapest
from webhook.planner.survival import without_a_node
from webhook.planner.terms import Loss
from webhook.planner.zone_survival import without_a_zone

_ALTERNATIVES = 3


def plan(
    question: Question,
    seconds: float,
    gap: float,
    progress: Progress = lambda cost, bound: None,
    clock: Callable[[], float] = time.monotonic,
) -> Plan:
    """The cheapest fleet found in the time. Every fleet in the result has passed the checker."""
    budget = Budget(clock, clock() + seconds, gap)
    if question.survive is Loss.ZONE:
        fleets, bound = without_a_zone(question, budget, progress)
    elif question.survive is Loss.NODE:
        fleets, bound = without_a_node(question, budget, progress)
    else:
        form = formulate(question)
        packings, bound = cheapest(form, form.problem, question.single_type, budget, progress)
        fleets = [Fleet(form.batches(packing)) for packing in packings]

    distinct: dict[object, Fleet] = {}
    for fleet in sorted(fleets, key=lambda fleet: (round(fleet.cost, 9), len(fleet.types))):
        distinct.setdefault(frozenset(fleet.types), fleet)
    best, *others = list(distinct.values())[: 1 + _ALTERNATIVES]
    for fleet in (best, *others):
        check(question, fleet, bound)
    return Plan(best, min(bound, best.cost), others)
