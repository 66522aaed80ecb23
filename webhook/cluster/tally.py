"""Where the pods of one spread group are, counted as events arrive."""

from typing import NamedTuple, TypeVar

import numpy as np

from webhook.api.annotations import Pairs
from webhook.api.selectors import Selector
from webhook.cluster.columns import Counts
from webhook.cluster.placement import Placement
from webhook.cluster.pod_record import Owner, PodIdentity, PodRecord

K = TypeVar("K")

# Counts by zone are kept current. Counts by host would be too large to keep for every group.
_MAX_KEPT_DOMAINS = 64
_MAX_KEPT_MAPS = 8


class PodGroup(NamedTuple):
    """The pods that count towards one spread."""

    namespace: str
    selector: Selector
    revision: Owner | None = None  # Leave out the other ReplicaSets of this one's Deployment.
    owner: Owner | None = None  # Count this controller's pods alone.

    def includes(self, identity: PodIdentity) -> bool:
        owner, revision = identity.owner, self.revision
        if self.owner and owner != self.owner:
            return False
        if revision and owner and owner != revision and owner.deployment == revision.deployment:
            return False
        return identity.namespace == self.namespace and self.selector.matches(identity.labels)


class DomainMap:
    """The domain of each row of the node table. Nodes that do not count map to `len(names)`."""

    def __init__(self, key: str, names: list[str], of_row: Counts, epoch: int) -> None:
        self.key = key
        self.names = names
        self.index_of = {name: index for index, name in enumerate(names)}
        self.of_row = of_row
        self.epoch = epoch


class Tally:
    """Terminating pods are never counted, as in the scheduler."""

    __slots__ = ("_kept", "group", "loose", "on_row", "reserved", "waiting")

    def __init__(self, group: PodGroup) -> None:
        self.group = group
        self.on_row: dict[int, int] = {}
        # Pods with no node yet, by what their author wrote and then by whole node selector.
        self.waiting: dict[Placement, dict[Pairs, int]] = {}
        self.reserved: dict[Pairs, int] = {}  # Those of them not yet seen on the watch.
        # Unpinned pods that the scheduler is about to place, no one knows where. By identity.
        self.loose: dict[int, PodRecord] = {}
        self._kept: dict[DomainMap, Counts] = {}

    def count_bound(self, row: int, sign: int, epoch: int) -> None:
        bump(self.on_row, row, sign)
        for domains, counts in self._kept.items():
            if domains.epoch == epoch:
                counts[domains.of_row[row]] += sign

    def count_waiting(self, pod: PodRecord, sign: int) -> None:
        # A pod that is stuck on its author's own selector may never run, and holds no place.
        if (pod.pin or is_queued(pod)) and (selector := pod.node_selector):
            alike = self.waiting.setdefault(pod.placement, {})
            bump(alike, selector, sign)
            if not alike:
                del self.waiting[pod.placement]
            if not pod.uid:
                bump(self.reserved, selector, sign)
        if not pod.pin and is_queued(pod):
            if sign > 0:
                self.loose[id(pod)] = pod
            else:
                del self.loose[id(pod)]

    def bound(self, domains: DomainMap) -> Counts:
        """Bound pods in each domain of a current map, as a new array."""
        counts = self._kept.get(domains)
        if counts is None:
            rows = np.fromiter(self.on_row, np.int64, len(self.on_row))
            pods = np.fromiter(self.on_row.values(), np.int64, len(rows))
            size = len(domains.names) + 1
            counts = np.bincount(domains.of_row[rows], pods, size).astype(np.int64)
            if size <= _MAX_KEPT_DOMAINS:
                current = [(m, c) for m, c in self._kept.items() if m.epoch == domains.epoch]
                self._kept = dict([*current[-_MAX_KEPT_MAPS:], (domains, counts)])
        return counts[:-1].copy()

    def placed(self, domains: DomainMap) -> Counts:
        """Bound pods, and waiting ones whose node selector already names the domain."""
        counts = self.bound(domains)
        for pods in self.waiting.values():
            add_selected(counts, domains, pods)
        return counts


def add_selected(counts: Counts, domains: DomainMap, pods: dict[Pairs, int]) -> Counts:
    for selector, count in pods.items():
        for key, value in selector:
            if key == domains.key and (index := domains.index_of.get(value)) is not None:
                counts[index] += count
    return counts


def is_queued(pod: PodRecord) -> bool:
    """Whether the scheduler has yet to try an unbound pod, and is free to."""
    return not pod.placement.gated and (pod.wait is None or pod.wait.unschedulable_since is None)


def bump(counts: dict[K, int], key: K, change: int) -> None:
    """Add to a count, keeping no zeros."""
    if total := counts.get(key, 0) + change:
        counts[key] = total
    else:
        counts.pop(key, None)
