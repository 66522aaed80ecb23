"""What the nodes of each domain could offer a pod: when they are empty, and by preemption."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from webhook.api.devices import is_gpu
from webhook.api.requests import Amounts
from webhook.cluster.columns import Counts, Mask, Sums
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import devices, evaluate, volumes


class Model(NamedTuple):
    """A node that a new one could be like."""

    name: str
    slots: int  # How many pods of one kind it takes when it is empty.


class Shapes:
    def __init__(self, view: ClusterView, key: str, lowest_protected: int) -> None:
        self._view, self._key, nodes = view, key, view.nodes
        self.size = nodes.size  # The length of every mask and column.
        self._daemons = Sums[str](nodes.size)
        self.yielding = Sums[str](nodes.size)  # The room of pods that every protected pod outranks.
        for row, pods in enumerate(nodes.pods):
            for pod in pods:
                is_daemon = pod.identity.belongs_to_node
                if is_daemon or pod.placement.priority < lowest_protected:
                    for resource, amount in pod.demand.requests.items():
                        (self._daemons if is_daemon else self.yielding).add(resource, row, amount)
        sizes = Counter(_size(node.allocatable) for _, node in nodes)
        self._rarity = np.array([-sizes[_size(n.allocatable)] if n else 0 for n in nodes.records])
        self._reaches: dict[object, Mask] = {}
        self._models: dict[object, dict[str, Model]] = {}

    def empty(self, resource: str) -> Counts:
        """Each node's room beside its DaemonSets' pods and its placeholders."""
        usage = self._view.nodes.usage
        return usage.allocatable[resource] - usage.held[resource] - self._daemons[resource]

    def reach(self, pod: PodRecord) -> Mask:
        """The nodes that the pod could use if they were empty. The mask is shared."""
        if (key := self.node_rules(pod)) not in self._reaches:
            self._reaches[key] = evaluate(self._view, pod).eligible() & ~self._view.nodes.not_ready
        return self._reaches[key]

    def node_rules(self, pod: PodRecord) -> object:
        """A key that is equal for pods that can use the same nodes."""
        return pod.placement.rules, volumes.storage_of(self._view, pod) if pod.has_volumes else None

    def models(self, pod: PodRecord) -> dict[str, Model]:
        """By domain: of the nodes that could take the pod, one of the commonest size.

        A node with GPUs is the last choice, since a pod that needs none should not ask for them.
        """
        claims = pod.placement.device_claims and (pod.namespace, pod.placement.device_claims)
        if (key := (self.node_rules(pod), pod.demand, claims)) not in self._models:
            nodes, requests = self._view.nodes, pod.demand.requests
            slots = np.min([self.empty(name) // need for name, need in requests.items()], axis=0)
            if claims:
                slots = np.minimum(slots, devices.slots_when_idle(self._view, pod))
            rows, domains = np.flatnonzero(self.reach(pod) & (slots > 0)), nodes.label(self._key)
            has_gpus = np.zeros(len(rows), np.bool_)
            for name in filter(is_gpu, nodes.allocatable):
                has_gpus |= nodes.allocatable[name][rows] > 0
            rows = rows[np.lexsort((-slots[rows], self._rarity[rows], has_gpus))]
            best = rows[np.unique(domains.codes[rows], return_index=True)[1]].tolist()
            self._models[key] = {
                domains.values[domains.codes[row]] or "": Model(nodes.names[row], int(slots[row]))
                for row in best
            }
        return self._models[key]


def _size(allocatable: Amounts) -> tuple[int, int]:
    """Nodes of one type report memory that differs by a few pages."""
    return allocatable.get("cpu", 0), allocatable.get("memory", 0) >> 30
