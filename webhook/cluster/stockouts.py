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

# The domains of a pin, and the only pods to which the lesson applies, if not to all.
_Key = tuple[Pairs, Demand | None]


class _Stockout(NamedTuple):
    until: float
    repeats: int


class Stockouts:
    def __init__(self) -> None:
        self._known: dict[_Key, _Stockout] = {}
        self._current: frozenset[_Key] = frozenset()

    def __bool__(self) -> bool:
        return bool(self._current)

    def copy(self) -> "Stockouts":
        return shallow_fork(self, "_known")

    def note(
        self, domains: Pairs, now: float, pause: float = inf, only_for: Demand | None = None
    ) -> None:
        """No pod asks for a node in these domains for `pause` seconds, or longer after a repeat."""
        key = domains, only_for
        repeats = self._known[key].repeats + 1 if key in self._known else 0
        until = now + pause * 2 ** min(repeats, _MAX_DOUBLINGS)
        self._known[key] = _Stockout(until, repeats)
        self._current |= {key}

    def for_pods_of(self, demand: Demand) -> frozenset[Pairs]:
        return frozenset(domains for domains, only in self._current if only in (None, demand))

    def covers(self, labels: Pairs, demand: Demand) -> bool:
        return any(set(each) <= set(labels) for each in self.for_pods_of(demand))

    def until(self, domains: Pairs, demand: Demand) -> float:
        """When the last pause for these very domains ends, or ended."""
        known = (self._known.get((domains, only_for)) for only_for in (None, demand))
        return max((each.until for each in known if each), default=-inf)

    def see_new_node(self, node: NodeRecord) -> None:
        """A node has come up, so its domains can grow after all."""
        for key, known in self._known.items():
            domains, only_for = key
            needed = only_for.requests.items() if only_for else ()
            is_large_enough = all(node.allocatable.get(name, 0) >= n for name, n in needed)
            if is_large_enough and set(domains) <= node.labels.items():
                self._known[key] = _Stockout(min(known.until, node.created), repeats=-1)
                self._current -= {key}

    def expire(self, now: float) -> None:
        self._known = {key: each for key, each in self._known.items() if now < each.until + _MEMORY}
        self._current = frozenset(key for key, each in self._known.items() if now < each.until)
