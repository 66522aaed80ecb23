"""Finds the nodes that are smaller than a policy's headroom."""

from collections.abc import Iterator

import numpy as np

from webhook.api.capacity_policy import CapacityPolicy
from webhook.api.names import some_of
from webhook.api.quantity import format_amount
from webhook.cluster.nodes import NodeTable
from webhook.scheduling import node_selection


def oversized(nodes: NodeTable, policy: CapacityPolicy) -> Iterator[str]:
    """Yield a sentence for each resource whose headroom exceeds what some node has.

    A node that has none of the resource is left out.
    """
    for resource, headroom in policy.headroom.items():
        allocatable = nodes.allocatable[resource]
        small = (allocatable > 0) & (allocatable < headroom.amount)
        if (rows := np.flatnonzero(small & node_selection.labelled(nodes, policy.nodes))).size:
            names = some_of(sorted(nodes.names[row] for row in rows))
            amount = format_amount(resource, headroom.amount)
            outcome = "none is held there" if policy.has_placeholders else "none of it can be used"
            yield f"headroom.{resource} of {amount} is more than all of {names}, so {outcome}"
