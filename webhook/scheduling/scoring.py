"""Which of the feasible nodes the scheduler would score highest. It breaks ties at random."""

from collections.abc import Sequence

import numpy as np

from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.columns import Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord
from webhook.scheduling import node_selection


def spread_keys(pod: PodRecord) -> list[str]:
    """The keys that a pod is scored on. Its own constraints replace the scheduler's defaults."""
    if constraints := pod.placement.constraints:
        return sorted((each.key for each in constraints if not each.hard), key=HOSTNAME.__eq__)
    owner = pod.identity.owner
    return [ZONE, HOSTNAME] if owner and owner.replaces_freely else []


def likeliest_row(nodes: NodeTable, pod: PodRecord, passing: Mask, siblings: Sequence[int]) -> int:
    """The best row by preferred node affinity, then spread, then free room.

    `siblings` has the row of each sibling pod.
    """

    def siblings_near(key: str) -> np.ndarray:
        column = nodes.label(key)
        counts = np.bincount(column.codes[[*siblings]], minlength=len(column.values))
        return np.asarray(counts[column.codes])

    preference = np.zeros(nodes.size, np.int64)
    for weight, term in pod.placement.preferences:
        preference += weight * node_selection.in_any(nodes, (term,))
    for key, value in pod.preferred:
        preference += 100 * nodes.label(key).among((value,))
    taken = sum(
        (nodes.requested[each] + pod.demand.requests.get(each, 0))
        / np.maximum(nodes.allocatable[each], 1)
        for each in ("cpu", "memory")
    )
    scores = [-preference, *map(siblings_near, spread_keys(pod)), np.round(np.asarray(taken) * 50)]
    rows = np.flatnonzero(passing)
    order = np.lexsort(
        [each[rows] for each in (siblings_near(HOSTNAME), siblings_near(ZONE), *scores[::-1])]
    )
    return int(rows[order[0]])
