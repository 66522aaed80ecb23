"""How much of one pod's room other pods could take, wherever the scheduler puts them.

A slot is room for one such pod. To take slots from a node, competing pods must use up some resource
there: a little for the first slot, and a whole request for each further slot. That gives two upper
bounds, by count and by volume, and the lower one is used.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webhook.cluster.columns import Counts

Floats = NDArray[np.float64]


class Contention(NamedTuple):
    """The competition for one resource."""

    need: int  # The pod's request.
    left: Counts  # What each node has left.
    asked: Counts  # The request of each kind of competing pod.


class _Costs(NamedTuple):
    need: int
    first: Floats  # What competing pods must put on each node to take one of its slots.
    every: Floats  # What they must put on each node to take all its slots.
    asked: Counts


def slots_taken(
    slots: Counts, contentions: list[Contention], competitors: Floats
) -> tuple[int, Counts]:
    """The most slots that the competing pods could take: in total, and from each single node.

    Every node in `slots` has at least one slot.
    """
    at_risk, costs = np.zeros_like(slots), []
    for need, left, asked in contentions:
        if not (total := float(competitors @ asked)):
            continue
        # Competitors come as whole pods, and so take multiples of this amount.
        unit = np.gcd.reduce(asked[competitors > 0], initial=need)
        first = ((left - slots * need) // unit + 1.0) * unit
        if total >= first.min():
            taken = np.clip((total - first) // need + 1, 0, slots).astype(np.int64)
            np.maximum(at_risk, taken, out=at_risk)
            costs.append(_Costs(need, first, first + (slots - 1.0) * need, asked))
    if not costs:
        return 0, at_risk
    by_count = competitors @ np.max([-(-each.asked // each.need) for each in costs], axis=0)
    rates = [slots / each.every for each in costs]
    prices = (
        [slots.sum() / each.every.sum() for each in costs],
        [rate.max() for rate in rates],
        [rate.min() for rate in rates],
        _marginal_prices(costs, rates, competitors),
    )
    by_volume = min(_priced(slots, costs, competitors, each) for each in prices)
    return int(min(by_count, by_volume, at_risk.sum()) + 1e-6), at_risk


def _marginal_prices(costs: list[_Costs], rates: list[Floats], competitors: Floats) -> list[float]:
    """A price for each resource that tends to make the bound of `_priced` tight.

    Competing pods do most harm by filling the cheapest nodes first. So the scarcest resource is
    priced as on the last node that they could fill. The others are priced so high that no node
    gives up a slot for less.
    """
    totals = [float(competitors @ each.asked) for each in costs]
    scarcest = max(range(len(costs)), key=lambda at: totals[at] / costs[at].every.sum())
    order = np.argsort(-rates[scarcest])
    last = np.searchsorted(np.cumsum(costs[scarcest].every[order]), totals[scarcest])
    prices = [float(rate.max()) for rate in rates]
    prices[scarcest] = float(rates[scarcest][order[min(int(last), len(order) - 1)]])
    return prices


def _priced(slots: Counts, costs: list[_Costs], competitors: Floats, prices: list[float]) -> float:
    """An upper bound on the slots taken, given a price in slots for each resource.

    Whatever the prices, competing pods take no more slots than their requests are worth, plus the
    slots that each node gives up for less than the price. A node runs out of one resource first, so
    each pod counts only for its most expensive resource.
    """
    priced = list(zip(costs, prices, strict=True))
    worth = np.max([each.asked * price for each, price in priced], axis=0)
    bargains = np.zeros(len(slots))
    for each, price in priced:
        np.maximum(bargains, 1 - price * each.first, out=bargains)
        np.maximum(bargains, slots - price * each.every, out=bargains)
    return float(competitors @ worth + bargains.sum())
