"""From today's cost to the plan's, one assumption at a time, all at the catalogue's prices."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from math import inf

from webhook.api.errors import InvalidInput
from webhook.planner.allocatable import Reserves
from webhook.planner.catalog import Catalog, InstanceType
from webhook.planner.fleet import HOURS_A_MONTH, Fleet, Offer, Plan, Question
from webhook.planner.planning import plan
from webhook.planner.question import PlanOptions, as_priced, ask
from webhook.planner.repacking import repacked
from webhook.planner.report import Assumption, Saving, counts, dollars
from webhook.planner.solver.budget import Budget
from webhook.planner.workload import Inputs, Replicas
from webhook.reports.planning.spread_policies import follow_spread_policies


def saving_of(
    inputs: Inputs,
    offers: Mapping[str, Offer],
    question: Question,
    best: Plan,
    catalog: Catalog,
    options: PlanOptions,
    budget: Budget,
) -> Saving:
    """`offers` are today's priced nodes. Only the pods on them are compared."""
    reserves = Reserves(
        memory_overhead=options.reserves.memory_overhead, root_volume=options.reserves.root_volume
    )
    plain = PlanOptions(
        reserves=reserves,
        region=options.region,
        volume_price=options.volume_price,
        ignored_resources=options.ignored_resources,
    )
    today = Inputs(view=inputs.view)
    today.groups = as_priced(_on_nodes(inputs.running, offers), today, plain)
    today.daemons = as_priced(inputs.running_daemons, today, plain)
    own = {each.instance for each in offers.values()}
    candidates = {each.instance for each in question.offers}
    steps = list(_steps(own, candidates, best.fleet))
    left = repacked(today, offers, budget.share(1 / (len(steps) + 1)))
    now = sum(each.price for each in offers.values())
    repacked_cost = sum(each.price for each in left.elements())

    follow_spread_policies(today)
    has_options = replace(options, filters=plain.filters) != plain or not own <= candidates
    differences = list(_differences(today, question, has_options))
    costs = [("", repacked_cost, 0.0)]
    for at, (assumption, types) in enumerate(steps):
        if at == len(steps) - 1 and not differences:
            cost, bound = best.fleet.cost, best.bound
        else:
            cost, bound = _cost(
                today, Catalog(sorted(types), []), plain, budget.share(1 / (len(steps) - at))
            )
        # Whatever an assumption allows, the fleet from before it is still there to be had.
        cost = min(cost, costs[-1][1])
        costs.append((assumption, cost, min(bound, cost)))
    if dollars(best.fleet.cost) != dollars(costs[-1][1]):
        rest = " and ".join(differences) or "the plan's stricter rules, and its time limit"
        costs.append((rest, best.fleet.cost, best.bound))
    return Saving(
        pods=sum(group.count for group in today.groups),
        nodes=counts(Counter(each.instance.name for each in left.elements())),
        hourly_cost=dollars(repacked_cost),
        monthly_saving=_monthly(now - repacked_cost),
        share=round(1 - repacked_cost / now, 6),
        assumptions=[
            Assumption(assumption, dollars(cost), dollars(bound), _monthly(before - cost))
            for (_, before, _), (assumption, cost, bound) in pairwise(costs)
        ],
    )


def _on_nodes(groups: Iterable[Replicas], nodes: Mapping[str, Offer]) -> Iterator[Replicas]:
    for group in groups:
        if hosts := {name: pods for name, pods in group.hosts.items() if name in nodes}:
            yield replace(group, count=sum(hosts.values()), hosts=hosts)


def _steps(
    own: set[InstanceType], candidates: set[InstanceType], fleet: Fleet
) -> Iterator[tuple[str, set[InstanceType]]]:
    """Each assumption that the plan makes use of, with the types that are then allowed."""
    yield "pods may change zone and node pool, and leave their volumes", own
    used = {batch.offer.instance for batch in fleet.batches} - own
    known = {each.arch for each in own}
    other = ", ".join(sorted({each.arch for each in used} - known))
    steady = {each for each in candidates if not each.burstable}
    alike = own | {each for each in steady if each.arch in known}
    if used and alike != own:
        yield "other instance types", alike
    if other:
        yield f"every image runs on {other}", own | steady
    if any(each.burstable for each in used):
        every = {each for each in candidates if other or each.arch in known}
        yield "burstable types sustain the load", own | every


def _differences(today: Inputs, question: Question, has_options: bool) -> Iterator[str]:
    def census(*parts: Iterable[Replicas]) -> Counter[object]:
        pods = Counter[object]()
        for group in (each for part in parts for each in part):
            pods[group.name, frozenset(group.requests.items())] += group.count
        return pods

    if census(today.groups, today.daemons) != census(question.groups, question.daemons):
        yield "pods that are new, resized, left out, Pending or on unpriced nodes"
    if has_options:
        yield "the options given"


def _cost(
    today: Inputs, catalog: Catalog, options: PlanOptions, budget: Budget
) -> tuple[float, float]:
    """The cheapest fleet found, and the bound."""
    try:
        found = plan(ask(today, catalog, options), budget.seconds, budget.gap)
    except InvalidInput:  # The planner's rules allow no such fleet, so this gains nothing.
        return inf, inf
    return found.fleet.cost, found.bound


def _monthly(hourly: float) -> float:
    return round(hourly * HOURS_A_MONTH, 2) + 0.0  # Adding zero turns -0.0 into 0.0.
