"""Keeps Cluster Autoscaler from buying a node for a pod that only waits for its siblings.

The scheduler may try a pod with a checked pin before the siblings that the pin counted on, and mark
the pod unschedulable until they are bound. Cluster Autoscaler tries such pods once, in any order,
and buys nodes for those that are left over. So Ballast gives such pods a scale-up delay, and
removes it from those that turn out to need a node.
"""

from webhook.cluster.controllers import ControllerRecord
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate, node_selection
from webhook.spread.decisions import Decision, Pin, Reason

# In this time a scheduler at its default rate limit binds 6,000 pods. It is also the most that a
# pod can lose, if its domain fills up just as Ballast goes down.
_DELAY = "2m"
_NO_ROOM = (Reason.NEW_NODE, Reason.DEMANDED)


def delay_for(controller: ControllerRecord | None, decision: Decision) -> str | None:
    """The pod's scale-up delay.

    It gets one only if its pin is checked and it is part of a burst.
    """
    if not (isinstance(decision, Pin) and decision.checks and decision.stats):
        return None
    if decision.reason in _NO_ROOM:
        return None
    stats, wanted = decision.stats, controller.replicas if controller else 0
    is_in_a_burst = any(
        tally.waiting or sum(counts) + 1 < wanted
        for tally, counts in zip(stats.tallies, stats.counts, strict=True)
    )
    return _DELAY if is_in_a_burst else None


def needs_a_node(view: ClusterView, pod: PodRecord) -> bool:
    """Whether an unschedulable pod needs a new node, and does not just wait for its siblings."""
    unpinned = evaluate(view, pod.replacement())
    usable = unpinned.passing_but_for_skew()
    pinned = node_selection.reached_by(view.nodes, pod.pin)
    if not (usable & pinned).any():
        return True
    if pod.wait and pod.wait.reason in _NO_ROOM:  # No sibling on its way will make room for it.
        usable &= pinned
    for check in unpinned.skew_checks():
        if check.constraint.key not in dict(pod.pin):
            usable &= check.allows()
    return not usable.any()
