"""Where some pods are, counted as events arrive."""

from typing import NamedTuple
from weakref import ref

import numpy as np

from webhook.api.annotations import Pairs
from webhook.api.selectors import Selector
from webhook.cluster.columns import Counts, bump, rows_in
from webhook.cluster.placement import Placement
from webhook.cluster.pod_identity import Owner, PodIdentity
from webhook.cluster.pod_record import PodRecord

# The key in the destination of a nominated pod, which waits for its victims to leave one node. It
# takes the place of a label key.
NODE_NAME = "metadata.name"

# Counts by zone are kept current. Counts by host would be too large to keep for every group.
_MAX_KEPT_DOMAINS = 64
_MAX_KEPT_MAPS = 8

# One namespace, several, or None for all of them.
Namespaces = str | frozenset[str] | None


class Revision(NamedTuple):
    """One revision of a workload: a ReplicaSet, or the pods of an owner that have one hash."""

    owner: Owner
    others: frozenset[str] = frozenset()  # The uids of the workload's other ReplicaSets.
    hash: str | None = None

    def is_apart_from(self, pod: PodIdentity) -> bool:
        if (other := pod.owner) is None:
            return False
        if other == self.owner:
            return pod.revision_hash != self.hash
        parent = self.owner.revision_of
        return other.uid in self.others or (parent is not None and other.revision_of == parent)


class PodGroup(NamedTuple):
    """The pods that one rule is about."""

    namespaces: Namespaces
    selector: Selector
    revision: Revision | None = None  # Leave out the workload's other revisions, and released pods.
    owner: Owner | None = None  # Count only this controller's pods.

    def includes(self, pod: PodIdentity) -> bool:
        if self.owner and pod.owner != self.owner:
            return False
        if self.revision and (pod.released or self.revision.is_apart_from(pod)):
            return False
        wanted = self.namespaces
        if isinstance(wanted, str):
            return pod.namespace == wanted and self.selector.matches(pod.labels)
        return (wanted is None or pod.namespace in wanted) and self.selector.matches(pod.labels)


class Arrival(NamedTuple):
    """Identical pods on their way to a node, and the labels that their node must have."""

    identity: PodIdentity
    placement: Placement
    destination: Pairs
    preferred: Pairs = ()  # The labels that Ballast has asked for, but that the node may lack.


def destination_of(pod: PodRecord) -> Pairs | None:
    """The labels of the node on which an unbound pod is about to take room.

    () means any node, and None means that the pod is not about to take room.
    """
    if pod.terminating:
        return None
    if pod.wait and pod.wait.nominated:
        return ((NODE_NAME, pod.wait.nominated),)
    return pod.node_selector if pod.is_queued else None


class PodLocations:
    """Where pods are, as affinity and host ports count them. A terminating pod still counts."""

    __slots__ = ("arriving", "on_row")

    def __init__(self) -> None:
        self.on_row: dict[int, int] = {}
        self.arriving: dict[Arrival, int] = {}

    def __bool__(self) -> bool:
        return bool(self.on_row or self.arriving)

    def copy(self) -> "PodLocations":
        copy = PodLocations()
        copy.on_row, copy.arriving = self.on_row.copy(), self.arriving.copy()
        return copy

    def count(self, pod: PodRecord, row: int | None, sign: int) -> None:
        if row is not None:
            bump(self.on_row, row, sign)
        elif (destination := destination_of(pod)) is not None:
            arrival = Arrival(pod.identity, pod.placement, destination, pod.preferred)
            bump(self.arriving, arrival, sign)


class DomainMap:
    """The domain of each row of the node table. Nodes that do not count map to `len(names)`.

    A map is valid only until a node changes.
    """

    def __init__(self, key: str, names: list[str], of_row: Counts) -> None:
        self.key = key
        self.names = names
        self.index_of = {name: index for index, name in enumerate(names)}
        self.of_row = of_row


class Tally:
    """Where pods are, as a spread constraint counts them. A terminating pod does not count."""

    __slots__ = ("_kept", "on_row", "refused", "reserved", "stranded", "unpinned", "waiting")

    def __init__(self) -> None:
        self.on_row: dict[int, int] = {}
        # Pods with no node yet, by what their author wrote and then by the labels they ask for.
        self.waiting: dict[Placement, dict[Pairs, int]] = {}
        self.reserved: dict[Pairs, int] = {}  # The waiting pods that the watch has not shown yet.
        self.stranded: dict[Pairs, int] = {}  # The waiting pods that are unschedulable.
        # The unpinned pods that the scheduler is about to place, in a domain not yet known. By
        # `id`.
        self.unpinned: dict[int, PodRecord] = {}
        self.refused: dict[int, PodRecord] = {}  # The unpinned pods that are unschedulable.
        # The references are weak, or every tally would keep a map of nodes that have since changed.
        self._kept: dict[ref[DomainMap], list[int]] = {}

    def __bool__(self) -> bool:
        return bool(self.on_row or self.waiting or self.unpinned)

    def count(self, pod: PodRecord, row: int | None, sign: int) -> None:
        if pod.terminating:
            return
        if row is not None:
            self._count_bound(row, sign)
        elif pod.pin:
            self._count_waiting(pod, pod.node_selector + pod.preferred, sign)
        elif pod.is_queued:  # An unpinned pod counts only until it turns out unschedulable.
            if selector := pod.node_selector + pod.preferred:
                self._count_waiting(pod, selector, sign)
            _file(self.unpinned, pod, sign)
        elif not pod.placement.gated:
            _file(self.refused, pod, sign)

    def bound(self, domains: DomainMap) -> Counts:
        """Bound pods in each domain, as a new array."""
        if len(domains.names) < _MAX_KEPT_DOMAINS:
            return np.array(self.bound_as_list(domains), np.int64)
        return self._count_by(domains)[:-1]

    def bound_as_list(self, domains: DomainMap) -> list[int]:
        counts: list[int] | None = self._kept.get(ref(domains))
        if counts is None:
            counts = list(self._count_by(domains).tolist())
            if len(domains.names) < _MAX_KEPT_DOMAINS:
                alive = [(known, kept) for known, kept in self._kept.items() if known()]
                self._kept = dict([*alive[-_MAX_KEPT_MAPS:], (ref(domains), counts)])
        return counts[:-1]

    def placed(self, domains: DomainMap) -> Counts:
        """Bound pods, and waiting ones whose node selector already names the domain."""
        counts = self.bound(domains)
        for pods in self.waiting.values():
            add_selected(counts, domains, pods)
        return counts

    def _count_by(self, domains: DomainMap) -> Counts:
        size, pods = len(domains.names) + 1, rows_in(self.on_row.values())
        return np.bincount(domains.of_row[rows_in(self.on_row)], pods, size).astype(np.int64)

    def _count_bound(self, row: int, sign: int) -> None:
        bump(self.on_row, row, sign)
        for known, counts in self._kept.items():
            if (domains := known()) and row < len(domains.of_row):
                counts[domains.of_row.item(row)] += sign

    def _count_waiting(self, pod: PodRecord, selector: Pairs, sign: int) -> None:
        alike = self.waiting.setdefault(pod.placement, {})
        bump(alike, selector, sign)
        if not alike:
            del self.waiting[pod.placement]
        if not pod.uid:
            bump(self.reserved, selector, sign)
        elif pod.is_unschedulable:
            bump(self.stranded, selector, sign)


class AuditTally(Tally):
    """Counts each pod where Audit mode would have pinned it, so that Audit previews Enforce."""

    __slots__ = ()

    def count(self, pod: PodRecord, row: int | None, sign: int) -> None:
        if pod.audited_pin and not pod.terminating:
            self._count_waiting(pod, pod.placement.rules.selector + pod.audited_pin, sign)
        else:
            super().count(pod, row, sign)


def _file(pods: dict[int, PodRecord], pod: PodRecord, sign: int) -> None:
    if sign > 0:
        pods[id(pod)] = pod
    else:
        del pods[id(pod)]


def add_selected(counts: Counts | list[int], domains: DomainMap, pods: dict[Pairs, int]) -> None:
    for selector, count in pods.items():
        for key, value in selector:
            if key == domains.key and value in domains.index_of:
                counts[domains.index_of[value]] += count
