"""Pods that the scheduler has asked about, and that the watch has not yet shown as bound.

The scheduler binds in the background and starts on the next pod at once, so in a burst the watch is
many pods behind. Each admitted binding is therefore charged to its node until the watch shows the
pod there.
"""

from collections import OrderedDict
from typing import NamedTuple

from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord

# A bound pod reaches the watch within milliseconds. This lifetime also allows for another, slow
# webhook. After it the binding must have failed, and nothing else would tell Ballast so.
CHARGE_LIFETIME = 10.0
# A binding follows its filter call within milliseconds, unless a volume has to be made first.
FILTER_LIFETIME = 60.0
# The scheduler tries every waiting pod again at least each 5.5 minutes.
REFUSAL_LIFETIME = 360.0
# The most entries in each table. An entry lasts only until its pod is bound, so a full table means
# that this many pods are waiting.
LIMIT = 20_000

PodKey = tuple[str, str]  # Namespace and name.


class Charge(NamedTuple):
    pod: PodRecord
    made: float
    node: str


class FilteredPod(NamedTuple):
    pod: PodRecord
    made: float


class Refusal(NamedTuple):
    """A pod for which the filter left no node. `rows` are the refused nodes, as packed bits."""

    pod: PodRecord
    made: float
    rows: bytes


class Bindings:
    """The pods that were filtered, refused or charged. Each table holds its oldest entry first."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.charges: OrderedDict[PodKey, Charge] = OrderedDict()
        self.filtered: OrderedDict[PodKey, FilteredPod] = OrderedDict()
        self.refused: OrderedDict[PodKey, Refusal] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self.filtered or self.charges or self.refused)

    def fork(self, nodes: NodeTable) -> "Bindings":
        fork = shallow_fork(self, "charges", "filtered", "refused")
        fork._nodes = nodes
        return fork

    def note_filtered(self, pod: PodRecord, now: float) -> None:
        """The scheduler is asking about a pod, so any earlier binding of that pod has failed."""
        key = pod.namespace, pod.name
        self.release(key)
        self.refused.pop(key, None)
        self.filtered.pop(key, None)
        self.filtered[key] = FilteredPod(pod, now)

    def refuse(self, pod: PodRecord, now: float, rows: bytes) -> None:
        self.refused[pod.namespace, pod.name] = Refusal(pod, now, rows)

    def withdraw(self, refusal: Refusal) -> None:
        """Forget a refusal, unless the pod has been refused again since."""
        key = refusal.pod.namespace, refusal.pod.name
        if self.refused.get(key) is refusal:
            del self.refused[key]

    def charge(self, pod: PodRecord, node: str, now: float) -> None:
        key = pod.namespace, pod.name
        self.release(key)
        self.charges[key] = Charge(pod, now, node)
        self._nodes.charge(node, pod.demand, +1)

    def release(self, key: PodKey) -> None:
        if charge := self.charges.pop(key, None):
            self._nodes.charge(charge.node, charge.pod.demand, -1)

    def settle(self, key: PodKey, uid: str) -> None:
        """Forget a pod that is bound or gone, but not a newer pod of the same name."""
        if (charge := self.charges.get(key)) and charge.pod.uid == uid:
            self.release(key)
        for table in (self.filtered, self.refused):
            if (entry := table.get(key)) and entry.pod.uid == uid:
                del table[key]

    def expire(self, now: float) -> None:
        while key := _overdue(self.charges, now - CHARGE_LIFETIME):
            self.release(key)
        while key := _overdue(self.filtered, now - FILTER_LIFETIME):
            del self.filtered[key]
        while key := _overdue(self.refused, now - REFUSAL_LIFETIME):
            del self.refused[key]


def _overdue(
    table: OrderedDict[PodKey, Charge]
    | OrderedDict[PodKey, FilteredPod]
    | OrderedDict[PodKey, Refusal],
    before: float,
) -> PodKey | None:
    key = next(iter(table), None)
    return key if key and (table[key].made < before or len(table) > LIMIT) else None
