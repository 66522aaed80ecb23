"""What a pod asks of a node that does not exist yet, and what an autoscaler offers it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from webhook.api.objects import Toleration
from webhook.api.selectors import EVERYTHING, INSTANCE_TYPE, REGION, ZONE, Selector
from webhook.cluster.nodes import NodeTable

CAPACITY_TYPE = "karpenter.sh/capacity-type"

# Other names for a label. A node has the same value under each.
_USUAL_KEYS = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "topology.ebs.csi.aws.com/zone": ZONE,
    "topology.disk.csi.azure.com/zone": ZONE,
    "topology.gke.io/zone": ZONE,
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
}

# For each key, the values that one new node could have, in any combination.
Offer = tuple[tuple[str, frozenset[str]], ...]


class NodeNeed(NamedTuple):
    selectors: tuple[Selector, ...]  # The node must match one of these.
    tolerations: tuple[Toleration, ...]
    keys: tuple[str, ...]  # The labels whose values an offer must give.


def offer_of(values: Mapping[str, Iterable[str]]) -> Offer:
    found = ((key, frozenset(each)) for key, each in values.items())
    return tuple(pair for pair in found if pair[1])


def usual_key(key: str) -> str:
    return _USUAL_KEYS.get(key, key)


def in_usual_keys(selector: Selector) -> Selector:
    renamed = (each._replace(key=usual_key(each.key)) for each in selector.requirements)
    return EVERYTHING.narrowed(renamed)


def values_on_nodes(nodes: NodeTable, key: str) -> frozenset[str]:
    def compute() -> frozenset[str]:
        column = nodes.label(key)
        found = (column.values[code] for code in np.flatnonzero(np.bincount(column.codes)))
        return frozenset(value for value in found if value is not None)

    return nodes.derived((values_on_nodes, key), compute)
