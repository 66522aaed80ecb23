"""Whether a pod that asked for a node shows that its domain cannot grow.

Every such wait ends here, whatever Events arrive. `view.stockouts` then keeps all workloads from
asking that domain, and the pods that wait for it are rescued.
"""

from enum import Enum, StrEnum, auto

import numpy as np

from webhook.api.requests import Demand
from webhook.api.settings import Settings
from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate, node_selection
from webhook.scheduling.growth import growth_for
from webhook.spread.decisions import Reason
from webhook.spread.rules import rules_for
from webhook.spread.scale_up import needs_a_node
from webhook.spread.scale_up_options import starting_nodes


class ScaleUpAnswer(Enum):
    """What an autoscaler last said of a pod."""

    NOTHING = auto()
    NO_NODE = auto()
    NODE_GROUP_GROWS = auto()  # Cluster Autoscaler, which cannot choose the zone within a group.
    NODE_CLAIMED = auto()  # Karpenter.

    @property
    def announces_a_node(self) -> bool:
        return self in (ScaleUpAnswer.NODE_GROUP_GROWS, ScaleUpAnswer.NODE_CLAIMED)


class StockoutCause(StrEnum):
    REFUSED = "AutoscalerRefused"
    ELSEWHERE = "NodeCameUpElsewhere"
    UNANSWERED = "AutoscalerSilent"
    OVERDUE = "NodeOverdue"

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    StockoutCause.REFUSED: "the autoscaler has said that it cannot add a node there",
    StockoutCause.ELSEWHERE: "the node that was bought for it came up in another domain",
    StockoutCause.UNANSWERED: "no autoscaler has announced a node there",
    StockoutCause.OVERDUE: "the node that was announced has not come in time",
}


def was_pinned_for_a_node(pod: PodRecord) -> bool:
    return bool(pod.pin) and _reason(pod) == Reason.NEW_NODE


def asks_for_a_node(view: ClusterView, pod: PodRecord) -> bool:
    """Whether a Pending pod was pinned for a node, or to a domain that has filled up since."""
    if _reason(pod) == Reason.LEAST_LOADED and view.autoscalers.is_present:
        evaluation = evaluate(view, pod)
        usable = evaluation.eligible()
        return bool(usable.any()) and not evaluation.slots()[usable].any()
    return was_pinned_for_a_node(pod)


def is_witness(view: ClusterView, pod: PodRecord) -> bool:
    """Whether the pod's wait can tell something new of its domain."""
    if view.stockouts.covers(pod.pin, pod.demand):
        return False
    # A hard rule pins pods to a domain during its pause too. They ask once the pause is over.
    asks_again = _reason(pod) == Reason.DEMANDED and view.stockouts.until(pod.pin, pod.demand) > 0
    return (asks_again or asks_for_a_node(view, pod)) and needs_a_node(view, pod)


def why_no_node(
    view: ClusterView, pod: PodRecord, waited: float, answer: ScaleUpAnswer, settings: Settings
) -> StockoutCause | None:
    """None while there is still hope. A wait from before the domain's last pause does not count."""
    waited = min(waited, view.clock() - view.stockouts.until(pod.pin, pod.demand))
    is_steered = all(growth_for(view, pod).steers(key) for key, _ in pod.pin)
    # Where a policy sets the deadline, waiting stops early only if it buys nodes or can get none.
    has_own_deadline = is_steered and any(
        rule.fallback_after is not None and rule.key in dict(pod.pin)
        for rule in rules_for(view, pod)
    )
    if waited >= settings.node_deadline and not has_own_deadline:
        return StockoutCause.OVERDUE
    is_starting = has_a_starting_node(view, pod)
    if answer is ScaleUpAnswer.NODE_GROUP_GROWS and not (is_steered and is_starting):
        new = _new_nodes_elsewhere(view, pod, since=view.clock() - waited - 2)
        # Where each domain has a group, the node may well have been bought for other pods.
        is_astray = _has_an_unwanted_node(view, new) if is_steered else new.any()
        return StockoutCause.ELSEWHERE if is_astray else None
    if is_starting or has_own_deadline:
        return None
    if answer is ScaleUpAnswer.NO_NODE:
        return StockoutCause.REFUSED
    is_unanswered = answer is ScaleUpAnswer.NOTHING and waited >= settings.autoscaler_deadline
    return StockoutCause.UNANSWERED if is_unanswered else None


def remember(view: ClusterView, pod: PodRecord, settings: Settings) -> None:
    if not view.stockouts.covers(pod.pin, pod.demand):
        view.stockouts.note(pod.pin, view.clock(), settings.stockout_pause, _only_for(view, pod))


def has_a_starting_node(view: ClusterView, pod: PodRecord) -> bool:
    """Karpenter rations its Events, so a new node may be the only sign that room is on its way."""
    selected = node_selection.selected(view.nodes, pod.placement.rules)
    pinned = node_selection.reached_by(view.nodes, pod.pin)
    return bool((selected & pinned & starting_nodes(view)).any())


def _reason(pod: PodRecord) -> str:
    return pod.wait.reason if pod.wait else ""


def _only_for(view: ClusterView, pod: PodRecord) -> Demand | None:
    """Some pods say nothing of others' chances: one that wants a GPU, or more than any node has,
    and one for which the domain was never expected to grow.
    """
    nodes, requests = view.nodes, pod.demand.requests
    fits = np.all([nodes.allocatable[name] >= need for name, need in requests.items()], axis=0)
    is_ordinary = fits.any() and not any("/" in name for name in requests)
    return None if is_ordinary and _reason(pod) != Reason.LEAST_LOADED else pod.demand


def _new_nodes_elsewhere(view: ClusterView, pod: PodRecord, since: float) -> Mask:
    """The nodes that would suit the pod but for its pin."""
    nodes, unpinned = view.nodes, evaluate(view, pod.replacement())
    is_new = np.array([node is not None and node.created >= since for node in nodes.records])
    new: Mask = (
        is_new
        & node_selection.selected(nodes, pod.placement.rules)
        & (unpinned.eligible() | starting_nodes(view))
        & node_selection.having(nodes, dict(pod.pin))
        & ~node_selection.reached_by(nodes, pod.pin)
    )
    return new


def _has_an_unwanted_node(view: ClusterView, among: Mask) -> bool:
    """Whether one of these nodes runs only its daemons, and no pod waits that could use it."""
    for selector in {pod.node_selector for pod in view.pods.unbound.values()}:
        among = among & ~node_selection.reached_by(view.nodes, selector)
    return any(
        all(pod.identity.is_daemon or pod.identity.mirror for pod in view.nodes.pods[row])
        for row in np.flatnonzero(among)
    )
