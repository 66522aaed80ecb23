"""Fleets that still hold every pod after losing a zone.

With Z zones, any Z-1 of them must solve the plain problem, so no such fleet costs less than
Z/(Z-1) times its bound. After the loss only room is promised: zone rules cannot hold then.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil, inf

import numpy as np

from webhook.api.errors import InvalidInput
from webhook.api.selectors import ZONE
from webhook.planner.fleet import Batch, Fleet, Offer, Question
from webhook.planner.formulation import formulate
from webhook.planner.quotas import Item, zone_quotas
from webhook.planner.solver.budget import Budget
from webhook.planner.strategies import Progress, cheapest
from webhook.planner.survival import ceilings
from webhook.planner.workload import Replicas


def without_a_zone(
    question: Question, budget: Budget, progress: Progress
) -> tuple[list[Fleet], float]:
    zones = question.zones
    _refuse_pinned(question)
    plain = replace(
        question,
        offers=[offer for offer in question.offers if offer.zone == zones[0]],
        rules=replace(question.rules, zone_limits={}, zone_spreads={}),
        min_nodes=1,
    )
    twins = _Twins(question.offers)
    best, bound = inf, 0.0

    def tick(*_: float) -> None:
        """The costs of the problems on the way are not those of a fleet."""
        progress(best, bound)

    fleets = list(_equal_zones(question, plain, twins, budget.share(0.5), tick))
    form = formulate(plain)
    for _, packings, lowest, _ in ceilings(form, question.single_type, budget, tick):
        # Only the first round has every offer, so only its bound holds for every fleet.
        bound = bound or lowest * len(zones) / (len(zones) - 1)
        if not question.rules.zone_rules:
            dealt = (_one_spare_zone(form.batches(each), zones, twins) for each in packings)
            fleets += (fleet for fleet in dealt if fleet.size >= question.min_nodes)
        best = min(fleet.cost for fleet in fleets)
        progress(best, bound)
        if question.rules.zone_rules or budget.accepts(best, bound) or not budget.seconds:
            break
    if question.min_nodes > 1:
        padded = formulate(replace(plain, min_nodes=question.min_nodes))
        _, floor = cheapest(padded, padded.problem, question.single_type, budget, tick)
        bound = max(bound, floor)
    return fleets, bound


def _refuse_pinned(question: Question) -> None:
    if len(question.zones) < 2:
        raise InvalidInput("surviving the loss of a zone takes at least two; see --zones")
    for group in (*question.groups, *question.daemons):
        tests = [each for term in group.wants for each in term.requirements if each.key == ZONE]
        if not all(each.accepts(zone) for each in tests for zone in question.zones):
            raise InvalidInput(
                f"{group.name} may run in only some zones, and --survive zone needs every pod "
                "to accept them all; remove its zone selector, or list its zones in --zones"
            )


class _Twins:
    """The same offer in another zone."""

    def __init__(self, offers: Sequence[Offer]) -> None:
        self._offers = {self._key(offer, offer.zone): offer for offer in offers}

    def move(self, batch: Batch, zone: str) -> Batch:
        return replace(batch, offer=self._offers[self._key(batch.offer, zone)])

    @staticmethod
    def _key(offer: Offer, zone: str) -> object:
        return offer.instance.name, frozenset(offer.pool.items()), zone


def _equal_zones(
    question: Question, plain: Question, twins: _Twins, budget: Budget, progress: Progress
) -> Iterator[Fleet]:
    """Every zone gets the same nodes, with room for 1/(Z-1) of each group."""
    zones = question.zones
    usual = _usual_shares(question)
    share = {
        group: max(ceil(group.count / (len(zones) - 1)), *(usual[z][group] for z in zones))
        for group in question.groups
    }
    form = formulate(replace(plain, min_nodes=ceil(question.min_nodes / len(zones))), share)
    packings, _ = cheapest(form, form.problem, question.single_type, budget, progress)
    for packing in packings:
        yield Fleet(
            [twins.move(b, zone) for zone in zones for b in form.batches(packing, usual[zone])],
            {
                lost: [
                    twins.move(batch, zone)
                    for at, zone in enumerate(other for other in zones if other != lost)
                    for batch in form.batches(packing, _part(question, at, len(zones) - 1))
                ]
                for lost in zones
            },
        )


def _part(question: Question, index: int, parts: int) -> dict[Replicas, int]:
    return {group: len(range(index, group.count, parts)) for group in question.groups}


def _usual_shares(question: Question) -> dict[str, Mapping[Replicas, int]]:
    """Each zone's pods while all are up."""
    zones = question.zones
    shares = {zone: _part(question, at, len(zones)) for at, zone in enumerate(zones)}
    ruled = {group for rule in question.rules.zone_rules for group in rule.groups}
    items = [Item((g,), g.count, zone) for g in question.groups if g in ruled for zone in zones]
    if items:
        counts, *_ = zone_quotas(items, question.rules, np.ones(len(items), bool))
        for item, count in zip(items, counts.tolist(), strict=True):
            shares[item.zone][item.groups[0]] = count
    return dict(shares)


def _one_spare_zone(batches: Sequence[Batch], zones: Sequence[str], twins: _Twins) -> Fleet:
    """Deal a plain fleet over all zones but the last, which gets empty nodes to replace any one.

    This is the cheaper way for groups of one pod, which equal zones would each make room for.
    """
    *working, spare = zones
    dealt: dict[str, list[Batch]] = {zone: [] for zone in working}
    totals: Counter[Offer] = Counter()
    for batch in batches:
        for at, zone in enumerate(working):
            first = (at - totals[batch.offer]) % len(working)
            if count := len(range(first, batch.count, len(working))):
                dealt[zone].append(twins.move(replace(batch, count=count), zone))
        totals[batch.offer] += batch.count
    used = [batch for each in dealt.values() for batch in each]
    empty = [Batch(offer, ceil(count / len(working)), {}) for offer, count in totals.items()]
    return Fleet(
        [*used, *(twins.move(batch, spare) for batch in empty)],
        {
            lost: [
                twins.move(batch, spare) if batch.offer.zone == lost else batch for batch in used
            ]
            for lost in zones
        },
    )
