"""Replaces a node's placeholder with one of another size, and lets no other pod in between.

A full node has no room for both placeholders. Once the new placeholder would fit in place of the
old one, Ballast nominates it for the node, which makes the scheduler keep that room for it. Only
then is the old placeholder removed. If the node is too full for the new placeholder, the old one
stays, because less headroom is better than none.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from webhook.cluster.placeholders import Placeholder


class Handover(NamedTuple):
    holding: set[str]  # Nodes that have the placeholder that they should.
    missing: set[str]  # Nodes for which it has yet to be created.
    lingering: dict[str, list[str]]  # By DaemonSet, the nodes that it must not leave yet.
    to_nominate: dict[str, str]  # Nodes, by pod.


def handover(
    wanted: Mapping[str, str],
    pods: Mapping[str, Placeholder],
    fits_alone: Callable[[Placeholder], bool],
) -> Handover:
    """Work out the next step. `wanted` has each node's DaemonSet, and `pods` are keyed by name."""
    live = {name: pod for name, pod in pods.items() if not pod.is_terminating}
    new = {pod.node: name for name, pod in live.items() if wanted.get(pod.node) == pod.daemon_set}
    holding = {node for node, name in new.items() if live[name].is_bound}
    step = Handover(holding, wanted.keys() - new.keys(), defaultdict(list), {})
    for old in live.values():
        node = old.node
        if not old.is_bound or node not in wanted or node in holding:
            continue
        heir = live[new[node]] if node in new else None
        if heir and fits_alone(heir):
            if heir.is_nominated:
                continue
            if heir.is_refused:
                step.to_nominate[new[node]] = node
        step.lingering[old.daemon_set].append(node)
    return step
