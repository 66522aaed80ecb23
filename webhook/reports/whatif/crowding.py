"""How much of one pod's room other pods could take, wherever the scheduler puts them.

To take a slot from a node, rivals must use up some resource there: a little for the first slot,
and a whole request for each after it. Two bounds follow, and the lower one holds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webhook.cluster.columns import Counts

Floats = NDArray[np.float64]


class Contest(NamedTuple):
    """One resource."""

    need: int  # The pod's request.
    left: Counts  # By node.
    asked: Counts  # The request of each kind of rival.


class _Costs(NamedTuple):
    need: int
    first: Floats  # What rivals must put on each node to take one of its slots.
    every: Floats  # And to take them all.
    asked: Counts


def slots_taken(slots: Counts, contests: list[Contest], rivals: Floats) -> tuple[int, Counts]:
    """The most slots that these numbers of rivals could take: in all, and from each one node.

    Every node given has at least one slot.
    """
    at_risk, costs = np.zeros_like(slots), []
    for need, left, asked in contests:
        if not (total := float(rivals @ asked)):
            continue
        # Rivals come in whole pods, and so in multiples of this.
        unit = np.gcd.reduce(asked[rivals > 0], initial=need)
        first = ((left - slots * need) // unit + 1.0) * unit
        if total >= first.min():
            taken = np.clip((total - first) // need + 1, 0, slots).astype(np.int64)
            np.maximum(at_risk, taken, out=at_risk)
            costs.append(_Costs(need, first, first + (slots - 1.0) * need, asked))
    if not costs:
        return 0, at_risk
    by_count = rivals @ np.max([-(-each.asked // each.need) for each in costs], axis=0)
    rates = [slots / each.every for each in costs]
    prices = (
        [slots.sum() / each.every.sum() for each in costs],
        [rate.max() for rate in rates],
        [rate.min() for rate in rates],
        _marginal_prices(costs, rates, rivals),
    )
    by_volume = min(_priced(slots, costs, rivals, each) for each in prices)
    return int(min(by_count, by_volume, at_risk.sum()) + 1e-6), at_risk


def _marginal_prices(costs: list[_Costs], rates: list[Floats], rivals: Floats) -> list[float]:
    """Rivals do most harm by filling the cheapest nodes first. The scarcest resource is priced as
    on the last node that they could fill. The others are priced so that no node is a bargain.
    """
    totals = [float(rivals @ each.asked) for each in costs]
    scarcest = max(range(len(costs)), key=lambda at: totals[at] / costs[at].every.sum())
    order = np.argsort(-rates[scarcest])
    last = np.searchsorted(np.cumsum(costs[scarcest].every[order]), totals[scarcest])
    prices = [float(rate.max()) for rate in rates]
    prices[scarcest] = float(rates[scarcest][order[min(int(last), len(order) - 1)]])
    return prices


def _priced(slots: Counts, costs: list[_Costs], rivals: Floats, prices: list[float]) -> float:
    """Give each resource a price in slots. Whatever the prices, no more slots are taken than the
    rivals are worth, plus what each node gives up for less than its price.

    A node runs out of one resource first, so a rival counts for its dearest resource alone.
    """
    priced = list(zip(costs, prices, strict=True))
    worth = np.max([each.asked * price for each, price in priced], axis=0)
    bargains = np.zeros(len(slots))
    for each, price in priced:
        np.maximum(bargains, 1 - price * each.first, out=bargains)
        np.maximum(bargains, slots - price * each.every, out=bargains)
    return float(rivals @ worth + bargains.sum())
