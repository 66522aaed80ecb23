"""The planner's entry point: from a FleetSpec to a fleet, a lower bound and alternatives."""

import time
from collections.abc import Callable

from webhook.planner.check import check
from webhook.planner.fleet import Fleet, FleetSpec, Plan
from webhook.planner.formulation import formulate
from webhook.planner.node_survival import survive_node_loss
from webhook.planner.option_values import Loss
from webhook.planner.solver.budget import Budget
from webhook.planner.strategies import Progress, cheapest
from webhook.planner.zone_survival import survive_zone_loss

_ALTERNATIVES = 3


def plan(
    spec: FleetSpec,
    seconds: float,
    gap: float,
    progress: Progress = lambda cost, bound: None,
    clock: Callable[[], float] = time.monotonic,
) -> Plan:
    """The cheapest fleet found within `seconds`. Every fleet in the result has passed `check`."""
    budget = Budget(clock, clock() + seconds, gap)
    if spec.survive is Loss.ZONE:
        fleets, bound = survive_zone_loss(spec, budget, progress)
    elif spec.survive is Loss.NODE:
        fleets, bound = survive_node_loss(spec, budget, progress)
    else:
        form = formulate(spec)
        packings, bound = cheapest(form, form.problem, spec.single_type, budget, progress)
        fleets = [Fleet(form.batches(packing)) for packing in packings]

    distinct: dict[object, Fleet] = {}
    for fleet in sorted(fleets, key=lambda fleet: (round(fleet.cost, 9), len(fleet.types))):
        distinct.setdefault(frozenset(fleet.types), fleet)
    best, *others = list(distinct.values())[: 1 + _ALTERNATIVES]
    for fleet in (best, *others):
        check(spec, fleet, bound)
    return Plan(best, min(bound, best.cost), others)
