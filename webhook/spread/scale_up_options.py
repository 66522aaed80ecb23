"""Where an autoscaler could add a node for a pod, judged by its objects and by recent stockouts."""

from collections.abc import Collection
from typing import NamedTuple

from webhook.api.annotations import Pairs
from webhook.api.selectors import ZONE
from webhook.cluster.columns import Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.stockouts import Shortage
from webhook.cluster.view import ClusterView
from webhook.scheduling.growth import Growth, growth_for, sources_for

# Cluster Autoscaler and Karpenter both give up on a node after 15 minutes.
PROVISIONING_TIME = 900.0


class ScaleUpOptions(NamedTuple):
    growth: Growth | None = None  # None where no autoscaler is at work.
    stockouts: frozenset[Pairs] = frozenset()
    shifted: frozenset[str] = frozenset()  # Zones under a zonal shift.
    # The pod replaces one that is being evicted, so a domain that is being drained counts as lost.
    is_evicted: bool = False

    def steers(self, key: str) -> bool:
        """Whether the pod could get a new node, and a node selector on this key says where."""
        return bool(self.growth and self.growth.steers(key))

    def domains(self, key: str) -> frozenset[str]:
        return self.growth.domains(key) if self.growth and self.steers(key) else frozenset()

    def is_ruled_out(self, labels: Pairs) -> bool:
        is_shifted = dict(labels).get(ZONE) in self.shifted
        return is_shifted or any(set(each) <= set(labels) for each in self.stockouts)

    def can_grow(self, labels: Pairs, believed: Collection[str]) -> bool:
        """Whether a new node could have these labels. The keys in `believed` are taken on trust."""
        if not self.growth or self.is_ruled_out(labels):
            return False
        asked = tuple(each for each in labels if each[0] not in believed)
        return all(self.steers(key) for key, _ in asked) and self.growth.allows(asked)

    def nodes_up(self, nodes: NodeTable) -> Mask:
        """The Ready nodes.

        A zone under a zonal shift is lost, though its nodes may look healthy.
        """
        up = ~nodes.not_ready
        return up & ~nodes.label(ZONE).among(tuple(self.shifted)) if self.shifted else up


_NONE = ScaleUpOptions()


def options_for(view: ClusterView, pod: PodRecord) -> ScaleUpOptions:
    autoscalers = view.autoscalers
    is_evicted = view.evictions.is_replacing(pod.identity.owner, view.clock())
    if not (autoscalers.is_present or autoscalers.shifted):
        return ScaleUpOptions(is_evicted=True) if is_evicted else _NONE
    growth, stockouts = growth_for(view, pod), paused_for(view, pod)
    return ScaleUpOptions(growth, stockouts, autoscalers.shifted, is_evicted)


def paused_for(view: ClusterView, pod: PodRecord) -> frozenset[Pairs]:
    """The domains in which the pod should not ask for a node, because another pod got none."""
    return frozenset(each.domains for each in view.stockouts.current if concerns(view, each, pod))


def concerns(view: ClusterView, shortage: Shortage, pod: PodRecord) -> bool:
    """Whether a shortage applies to this pod too.

    It does not apply if this pod has a source of nodes that the pod which got no node lacked.
    """
    return shortage.demand in (None, pod.demand) and (
        shortage.sources is None or sources_for(view, pod) <= shortage.sources
    )


def starting_nodes(view: ClusterView) -> Mask:
    """The nodes that have yet to take a pod, and that an autoscaler has not given up on."""
    return view.nodes.starting_since > view.clock() - PROVISIONING_TIME
