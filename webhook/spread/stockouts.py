"""Decides whether a pod's wait for a node shows that its domain cannot grow.

Every such wait comes to an end here, whichever Events arrive. `view.stockouts` then keeps all
workloads from asking that domain for a node, and the pods that wait there are rescued.
"""

from collections import Counter
from enum import Enum, StrEnum, auto

import numpy as np

from webhook.api.requests import Demand
from webhook.api.settings import Settings
from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.stockouts import Shortage, Stockout
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate, node_selection
from webhook.scheduling.growth import growth_for, sources_for
from webhook.spread.decisions import Reason
from webhook.spread.rebalancing.steering import replaces_a_moving_pod
from webhook.spread.rules import rules_for
from webhook.spread.scale_up import needs_a_node
from webhook.spread.scale_up_options import concerns, starting_nodes


class ScaleUpAnswer(Enum):
    """What an autoscaler last said of a pod."""

    NOTHING = auto()
    NO_NODE = auto()
    # From Cluster Autoscaler, which cannot choose the zone within a group.
    NODE_GROUP_GROWS = auto()
    NODE_CLAIMED = auto()  # From Karpenter.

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


def deadline_applies_to_all(view: ClusterView, pod: PodRecord) -> bool:
    """Whether other workloads should stop asking for a domain once this pod's fallbackAfter passes.

    A team can set any deadline, so its policy says nothing about what other teams could get.
    """
    deadlines = (rule.policy for rule in rules_for(view, pod) if rule.fallback_after is not None)
    return not any(each and each.namespace for each in deadlines) and asks_for_a_node(view, pod)


def could_show_a_stockout(view: ClusterView, pod: PodRecord) -> bool:
    """Whether the pod's wait can show something new about whether its domain can grow."""
    is_demanded = _reason(pod) == Reason.DEMANDED and view.autoscalers.is_present
    if not (is_demanded or asks_for_a_node(view, pod)) or waits_in_vain(view, pod):
        return False
    return needs_a_node(view, pod)


def waits_in_vain(view: ClusterView, pod: PodRecord) -> bool:
    """Whether the pod's domain has turned out not to grow."""
    return any(each.is_certain for _, each in _stockouts_of(view, pod, view.stockouts.current))


def buys_elsewhere_until(view: ClusterView, pod: PodRecord) -> float | None:
    """When the stockout ends, if the pod must wait but its nodes would come up in other domains."""
    if not (_reason(pod) == Reason.DEMANDED or asks_for_a_node(view, pod)):
        return None
    found = _stockouts_of(view, pod, view.stockouts.current)
    ends = (e.until for s, e in found if e.buys_elsewhere and s.sources == sources_for(view, pod))
    return max(ends, default=None)


def why_no_node(
    view: ClusterView, pod: PodRecord, waited: float, answer: ScaleUpAnswer, settings: Settings
) -> StockoutCause | None:
    """Why the pod will get no node, or None while one may still come.

    Time that the pod waited before the domain's last stockout ended does not count.
    """
    now, past = view.clock(), _stockouts_of(view, pod, view.stockouts.known)
    waited = min([waited, *(now - each.until for _, each in past if each.until <= now)])
    is_steered = all(growth_for(view, pod).steers(key) for key, _ in pod.pin)
    falls_back = not replaces_a_moving_pod(view, pod) and any(
        rule.fallback_after is not None and rule.key in dict(pod.pin)
        for rule in rules_for(view, pod)
    )
    # If a policy sets the deadline, or a hard rule allows no other domain, the wait ends early only
    # when nodes are being wasted.
    has_own_deadline = (falls_back and is_steered) or _reason(pod) == Reason.DEMANDED
    if waited >= settings.node_deadline and not has_own_deadline:
        return StockoutCause.OVERDUE
    # A starting node proves nothing here, since it may still have its template's zone label.
    if answer is ScaleUpAnswer.NODE_GROUP_GROWS:
        new = _new_nodes_elsewhere(view, pod, since=now - waited - 2)
        # A pod that may fall back need not wait until a node has been wasted. If each domain has
        # its own node group, one spare node may have been bought for other pods, so it takes two.
        astray = new.sum() if falls_back and not is_steered else _count_spare(view, pod, new)
        return StockoutCause.ELSEWHERE if astray >= (2 if is_steered else 1) else None
    if has_own_deadline or has_a_starting_node(view, pod):
        return None
    if answer is ScaleUpAnswer.NO_NODE:
        return StockoutCause.REFUSED
    is_unanswered = answer is ScaleUpAnswer.NOTHING and waited >= settings.autoscaler_deadline
    return StockoutCause.UNANSWERED if is_unanswered else None


def remember(
    view: ClusterView, pod: PodRecord, settings: Settings, cause: StockoutCause | None
) -> None:
    """Record a stockout in the pod's domain.

    With no `cause`, the pod's fallbackAfter has passed, and its node may still be coming.
    """
    if not waits_in_vain(view, pod):
        now = view.clock()
        shortage = Shortage(pod.pin, sources_for(view, pod), _only_for(view, pod))
        is_astray = cause is StockoutCause.ELSEWHERE
        stockout = Stockout(now + settings.stockout_pause, cause is not None, is_astray)
        view.stockouts.note(shortage, stockout, now)


def has_a_starting_node(view: ClusterView, pod: PodRecord) -> bool:
    """Whether a node that suits the pod is starting in its domain.

    Karpenter rate-limits its Events, so a new node may be the only sign that room is on its way.
    """
    selected = node_selection.selected(view.nodes, pod.placement.rules)
    pinned = node_selection.reached_by(view.nodes, pod.pin)
    return bool((selected & pinned & starting_nodes(view)).any())


def _stockouts_of(
    view: ClusterView, pod: PodRecord, among: dict[Shortage, Stockout]
) -> list[tuple[Shortage, Stockout]]:
    return [
        (shortage, stockout)
        for shortage, stockout in among.items()
        if set(shortage.domains) <= set(pod.pin) and concerns(view, shortage, pod)
    ]


def _reason(pod: PodRecord) -> str:
    return pod.wait.reason if pod.wait else ""


def _only_for(view: ClusterView, pod: PodRecord) -> Demand | None:
    """The pod's size, if the stockout should apply only to pods of that size.

    Some pods say nothing about the chances of others: a pod that wants a GPU, a pod that wants more
    than any node has, and a pod whose domain was never expected to grow.
    """
    nodes, requests = view.nodes, pod.demand.requests
    fits = np.all([nodes.allocatable[name] >= need for name, need in requests.items()], axis=0)
    is_ordinary = fits.any() and not any("/" in name for name in requests)
    return None if is_ordinary and _reason(pod) != Reason.LEAST_LOADED else pod.demand


def _new_nodes_elsewhere(view: ClusterView, pod: PodRecord, since: float) -> Mask:
    """The new nodes that would suit the pod if it had no pin."""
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


def _count_spare(view: ClusterView, pod: PodRecord, new: Mask) -> int:
    """How many of these nodes run only daemons, and are not needed by the pods that wait for them.

    The waiting pods are assumed to be the size of this pod.
    """
    nodes, unpinned = view.nodes, evaluate(view, pod.replacement())
    slots = unpinned.slots() * (unpinned.eligible() | new)
    waiting = Counter(each.node_selector for each in view.pods.unbound.values())
    reaches = [(node_selection.reached_by(nodes, each), count) for each, count in waiting.items()]
    spare = 0
    for row in np.flatnonzero(new):
        is_empty = all(each.identity.belongs_to_node for each in nodes.pods[row])
        needs = (slots[rows].sum() - slots[row] < count for rows, count in reaches if rows[row])
        if is_empty and not any(needs):
            spare, slots[row] = spare + 1, 0
    return spare
