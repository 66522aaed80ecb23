"""Explains the saving from today's cost to the plan's, one assumption at a time.

Every cost is at the catalogue's prices.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from math import inf
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.planner.attachments import VOLUMES
from webhook.planner.candidates import Filters
from webhook.planner.catalog import Catalog, InstanceType
from webhook.planner.fleet import HOURS_A_MONTH, Fleet, FleetSpec, Offer, Plan
from webhook.planner.fleet_spec import PlanOptions, build_spec, without_unpriced_resources
from webhook.planner.option_values import Loss
from webhook.planner.planning import plan
from webhook.planner.repacking import repacked
from webhook.planner.report import Assumption, Saving, counts, dollars
from webhook.planner.solver.budget import Budget
from webhook.planner.workload import Inputs, Replicas, autoscaled
from webhook.reports.planning.spread_policies import follow_spread_policies

_OTHER_PODS = "pods that are new, resized, left out, Pending or on unpriced nodes"


class _SavingRow(NamedTuple):
    assumption: str
    cost: float
    bound: float
    types: Mapping[str, int]


def saving_of(
    inputs: Inputs,
    offers: Mapping[str, Offer],
    spec: FleetSpec,
    best: Plan,
    options: PlanOptions,
    budget: Budget,
) -> Saving:
    """The saving against today's priced nodes, `offers`. Only the pods on those are compared.

    Every row obeys the options. The first row repacks the pods on today's nodes, unless some option
    asks more of a fleet than to hold the pods.
    """
    today = Inputs(view=inputs.view, images=inputs.images)
    running = without_unpriced_resources(_on_nodes(inputs.running, offers), today, options)
    today.groups = list(autoscaled(running, inputs.scales)) if inputs.is_at_max else running
    today.daemons = without_unpriced_resources(inputs.running_daemons, today, options)
    own = {each.instance for each in offers.values()}
    candidates = {each.instance for each in spec.offers}
    steps = [(why, types & candidates) for why, types in _steps(own, candidates, best.fleet)]
    pods, rows = sum(group.count for group in today.groups), list[_SavingRow]()
    is_scaled = pods != sum(group.count for group in running)
    if own <= candidates and not (is_scaled or _asks_more(options)):
        left = repacked(today, offers, budget.share(1 / (len(steps) + 1)))
        types = Counter(each.instance.name for each in left.elements())
        rows.append(_SavingRow("", sum(each.price for each in left.elements()), 0.0, types))

    follow_spread_policies(today, every_zone=options.survive is Loss.ZONE)
    differences = "" if _has_same_pods(today, spec) else _OTHER_PODS
    unfiltered, skipped = replace(options, filters=Filters()), list[str]()
    for at, (assumption, allowed) in enumerate(steps):
        found: Plan | None = best
        if at < len(steps) - 1 or differences:
            share = budget.share(1 / (len(steps) - at))
            found = _cheapest(today, Catalog(sorted(allowed), []), unfiltered, share)
        if rows and (found is None or rows[-1].cost <= found.fleet.cost):
            # An assumption only allows more, so the previous row's fleet is still possible.
            bound = min(rows[-1].cost, found.bound if found else inf)
            rows.append(rows[-1]._replace(assumption=assumption, bound=bound))
        elif found:
            rows.append(_row("; ".join([*skipped, assumption]), found))
            skipped.clear()
        else:
            skipped.append(assumption)
    if not rows or dollars(best.fleet.cost) != dollars(rows[-1].cost):
        rest = differences or "the plan's stricter rules, and its time limit"
        rows.append(_row("; ".join([*skipped, rest]), best))
    now, first = sum(each.price for each in offers.values()), rows[0]
    return Saving(
        pods=pods,
        nodes=counts(first.types),
        hourly_cost=dollars(first.cost),
        monthly_saving=_monthly(now - first.cost),
        share=round(1 - first.cost / now, 6),
        assumptions=[
            Assumption(
                row.assumption,
                dollars(row.cost),
                dollars(row.bound),
                _monthly(before.cost - row.cost),
            )
            for before, row in pairwise(rows)
        ],
        assuming=first.assumption,
    )


def _row(assumption: str, found: Plan) -> _SavingRow:
    return _SavingRow(assumption, found.fleet.cost, found.bound, found.fleet.types)


def _asks_more(options: PlanOptions) -> bool:
    """Whether some option could rule out today's nodes, packed as they report themselves."""
    reserves = options.reserves
    of_nodes = options.headroom, reserves.flat is not None, reserves.max_pods
    of_fleets = options.survive, options.min_nodes > 1, options.single_type, options.zones
    return any((*of_nodes, *of_fleets))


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


def _has_same_pods(today: Inputs, spec: FleetSpec) -> bool:
    def headcounts(*parts: Iterable[Replicas]) -> Counter[object]:
        pods = Counter[object]()
        for group in (each for part in parts for each in part):
            requests = frozenset(each for each in group.requests.items() if each[0] != VOLUMES)
            pods[group.name, requests] += group.count
        return pods

    return headcounts(today.groups, today.daemons) == headcounts(spec.groups, spec.daemons)


def _cheapest(today: Inputs, catalog: Catalog, options: PlanOptions, budget: Budget) -> Plan | None:
    """The cheapest plan, or None if the planner's rules allow no fleet of these types."""
    if not catalog.types:
        return None
    try:
        return plan(build_spec(today, catalog, options), budget.seconds, budget.gap)
    except InvalidInput:
        return None


def _monthly(hourly: float) -> float:
    return round(hourly * HOURS_A_MONTH, 2) + 0.0  # Adding zero turns -0.0 into 0.0.
