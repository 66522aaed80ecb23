"""Plans fleets that still hold every pod after the loss of any one zone.

With Z zones, any Z-1 of them must hold all the pods. So no such fleet costs less than Z/(Z-1) times
the lower bound of a fleet that need not survive. The plan promises only that there is room after
the loss, because zone rules cannot all hold then.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil, inf

import numpy as np

from webhook.api.errors import InvalidInput
from webhook.api.selectors import ZONE
from webhook.planner.fleet import Batch, Fleet, FleetSpec, Offer
from webhook.planner.formulation import formulate
from webhook.planner.node_survival import solve_under_price_caps
from webhook.planner.solver.budget import Budget
from webhook.planner.strategies import Progress, cheapest
from webhook.planner.workload import Replicas
from webhook.planner.zone_counts import Item, zone_counts


def survive_zone_loss(
    spec: FleetSpec, budget: Budget, progress: Progress
) -> tuple[list[Fleet], float]:
    zones = spec.zones
    _refuse_zone_selectors(spec)
    plain = replace(
        spec,
        offers=[offer for offer in spec.offers if offer.zone == zones[0]],
        rules=replace(spec.rules, zone_limits={}, zone_spreads={}),
        min_nodes=1,
    )
    by_zone = _OffersByZone(spec.offers)
    best, bound = inf, 0.0

    def tick(*_: float) -> None:
        """Report progress, but not the cost of a subproblem, which is not the cost of a fleet."""
        progress(best, bound)

    fleets = list(_equal_zones(spec, plain, by_zone, budget.share(0.5), tick))
    form = formulate(plain)
    for _, packings, lowest, _ in solve_under_price_caps(form, spec.single_type, budget, tick):
        # Only the first round has every offer, so only its bound holds for every fleet.
        bound = bound or lowest * len(zones) / (len(zones) - 1)
        if not spec.rules.zone_rules:
            dealt = (_one_spare_zone(form.batches(each), zones, by_zone) for each in packings)
            fleets += (fleet for fleet in dealt if fleet.size >= spec.min_nodes)
        best = min(fleet.cost for fleet in fleets)
        progress(best, bound)
        if spec.rules.zone_rules or budget.accepts(best, bound) or not budget.seconds:
            break
    if spec.min_nodes > 1:
        padded = formulate(replace(plain, min_nodes=spec.min_nodes))
        _, floor = cheapest(padded, padded.problem, spec.single_type, budget, tick)
        bound = max(bound, floor)
    return fleets, bound


def _refuse_zone_selectors(spec: FleetSpec) -> None:
    if len(spec.zones) < 2:
        raise InvalidInput("surviving the loss of a zone takes at least two; see --zones")
    for group in (*spec.groups, *spec.daemons):
        tests = [
            each for term in group.node_selectors for each in term.requirements if each.key == ZONE
        ]
        if not all(each.accepts(zone) for each in tests for zone in spec.zones):
            raise InvalidInput(
                f"{group.name} may run in only some zones, and --survive zone needs every pod "
                "to accept them all; remove its zone selector, or list its zones in --zones"
            )


class _OffersByZone:
    """Finds the same offer in another zone."""

    def __init__(self, offers: Sequence[Offer]) -> None:
        self._offers = {self._key(offer, offer.zone): offer for offer in offers}

    def move(self, batch: Batch, zone: str) -> Batch:
        return replace(batch, offer=self._offers[self._key(batch.offer, zone)])

    @staticmethod
    def _key(offer: Offer, zone: str) -> object:
        return offer.instance.name, frozenset(offer.pool.items()), zone


def _equal_zones(
    spec: FleetSpec, plain: FleetSpec, by_zone: _OffersByZone, budget: Budget, progress: Progress
) -> Iterator[Fleet]:
    """Fleets in which every zone has the same nodes, with room for 1/(Z-1) of each group."""
    zones = spec.zones
    usual = _usual_shares(spec)
    share = {
        group: max(ceil(group.count / (len(zones) - 1)), *(usual[z][group] for z in zones))
        for group in spec.groups
    }
    form = formulate(replace(plain, min_nodes=ceil(spec.min_nodes / len(zones))), share)
    packings, _ = cheapest(form, form.problem, spec.single_type, budget, progress)
    for packing in packings:
        yield Fleet(
            [by_zone.move(b, zone) for zone in zones for b in form.batches(packing, usual[zone])],
            {
                lost: [
                    by_zone.move(batch, zone)
                    for at, zone in enumerate(other for other in zones if other != lost)
                    for batch in form.batches(packing, _part(spec, at, len(zones) - 1))
                ]
                for lost in zones
            },
        )


def _part(spec: FleetSpec, index: int, parts: int) -> dict[Replicas, int]:
    return {group: len(range(index, group.count, parts)) for group in spec.groups}


def _usual_shares(spec: FleetSpec) -> dict[str, Mapping[Replicas, int]]:
    """The pods that each zone runs while all zones are up."""
    zones = spec.zones
    shares = {zone: _part(spec, at, len(zones)) for at, zone in enumerate(zones)}
    ruled = {group for rule in spec.rules.zone_rules for group in rule.groups}
    items = [Item((g,), g.count, zone) for g in spec.groups if g in ruled for zone in zones]
    if items:
        counts, *_ = zone_counts(items, spec.rules, np.ones(len(items), bool))
        for item, count in zip(items, counts.tolist(), strict=True):
            shares[item.zone][item.groups[0]] = count
    return dict(shares)


def _one_spare_zone(
    batches: Sequence[Batch], zones: Sequence[str], by_zone: _OffersByZone
) -> Fleet:
    """Divide a fleet among all zones but the last, which gets empty nodes to replace any one zone.

    This is cheaper than equal zones for groups of one pod, since equal zones would each need room
    for that pod.
    """
    *working, spare = zones
    dealt: dict[str, list[Batch]] = {zone: [] for zone in working}
    totals: Counter[Offer] = Counter()
    for batch in batches:
        for at, zone in enumerate(working):
            first = (at - totals[batch.offer]) % len(working)
            if count := len(range(first, batch.count, len(working))):
                dealt[zone].append(by_zone.move(replace(batch, count=count), zone))
        totals[batch.offer] += batch.count
    used = [batch for each in dealt.values() for batch in each]
    empty = [Batch(offer, ceil(count / len(working)), {}) for offer, count in totals.items()]
    return Fleet(
        [*used, *(by_zone.move(batch, spare) for batch in empty)],
        {
            lost: [
                by_zone.move(batch, spare) if batch.offer.zone == lost else batch for batch in used
            ]
            for lost in zones
        },
    )
