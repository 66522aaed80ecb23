"""The domains in which an autoscaler was asked for a node, and brought none.

Every workload learns from one pod's wait. The watch cannot rebuild this, so after a restart one pod
waits again.
"""

from math import inf
from typing import NamedTuple

from webhook.api.annotations import Pairs
from webhook.api.requests import Demand
from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.node_record import NodeRecord

# Each time that a domain fails again, it is left alone for twice as long, up to 32 times the first.
_MAX_DOUBLINGS = 5
_MEMORY = 86_400.0


class Shortage(NamedTuple):
    """The nodes that an autoscaler could not provide."""

    domains: Pairs
    sources: frozenset[str] | None = None  # The NodePools and node groups asked. None means all.
    demand: Demand | None = None  # The size of pod that it applies to. None means all.


class Stockout(NamedTuple):
    until: float = inf
    is_certain: bool = True  # If false, a node may still come, and only new pods stop asking.
    buys_elsewhere: bool = False  # A pod that goes on asking gets nodes in other domains.
    repeats: int = 0


class Stockouts:
    def __init__(self) -> None:
        self.known: dict[Shortage, Stockout] = {}  # Ended ones stay here for a day.
        self.current: dict[Shortage, Stockout] = {}
        self.node_died_at = -inf  # When a node that was down was last deleted.

    def __bool__(self) -> bool:
        return bool(self.current)

    def copy(self) -> "Stockouts":
        return shallow_fork(self, "known", "current")

    def note(self, shortage: Shortage, stockout: Stockout, now: float) -> None:
        """Record a stockout.

        It lasts longer if the shortage is a repeat, with no node in between.
        """
        last = self.known.get(shortage)
        repeats = last.repeats + (shortage not in self.current) if last else 0
        until = now + (stockout.until - now) * 2 ** min(repeats, _MAX_DOUBLINGS)
        stockout = stockout._replace(until=until, repeats=repeats)
        self.known[shortage] = self.current[shortage] = stockout

    def see_new_node(self, node: NodeRecord) -> None:
        """End the stockouts of a new node's domains, since they can grow after all."""
        for shortage, known in self.known.items():
            needed = shortage.demand.requests.items() if shortage.demand else ()
            is_large_enough = all(node.allocatable.get(name, 0) >= n for name, n in needed)
            if is_large_enough and set(shortage.domains) <= node.labels.items():
                self.known[shortage] = Stockout(min(known.until, node.created), repeats=-1)
                self.current.pop(shortage, None)

    def expire(self, now: float) -> None:
        self.known = {key: each for key, each in self.known.items() if now < each.until + _MEMORY}
        self.current = {key: each for key, each in self.current.items() if now < each.until}
