"""Whether the counts are certain, for a pod that could not be rescued from a wrong pin.

The scheduler does not check such a pod's pin, since a pin that it refused would strand the pod for
good. But a pod that Ballast counts may have been refused, or may be about to land anywhere.
"""

import numpy as np

from webhook.api.settings import Settings
from webhook.cluster.columns import Counts, rows_in
from webhook.cluster.controllers import kind_of
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap, Tally
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate
from webhook.spread.decisions import Decision
from webhook.spread.domain_stats import DomainStats, reserved_in

# A pod that the scheduler has not even tried after this long is not about to be placed.
_NEW_FOR = 60.0


def has_unknown_arrivals(view: ClusterView, stats: DomainStats, settings: Settings) -> bool:
    """Whether pods of the group may be landing where Ballast cannot tell."""
    now, kept = view.clock(), stats.rule_set.kept
    if kept and now < view.settles_at:
        return True
    return any(
        other.placement.scheduler in settings.schedulers
        and stats.rules[index].key not in dict(other.node_selector)
        for index in kept
        for other in _about_to_land(view, stats.tallies[index], now)
    )


def _about_to_land(view: ClusterView, tally: Tally, now: float) -> list[PodRecord]:
    """Unpinned pods that are new, or were refused and have a node again. The scheduler checks their
    skew without the pinned pods that it has yet to bind.
    """
    found = [
        pod
        for pod in tally.loose.values()
        if not pod.uid or (pod.wait and now - pod.wait.created < _NEW_FOR)
    ]
    if tally.refused:
        unlike = {(pod.placement, pod.demand): pod for pod in tally.refused.values()}
        found += (pod for pod in unlike.values() if evaluate(view, pod).passing().any())
    return found


def rests_on_a_guess(view: ClusterView, pod: PodRecord, decision: Decision) -> bool:
    """Whether a pin would exceed maxSkew if some pod that it counts were not there.

    A ReplicaSet tells when its pods are refused, and its size tells when one is deleted. Other
    owners tell less, so their pods get only a pin that is right either way.
    """
    owner, stats = pod.identity.owner, decision.stats
    if stats is None or (owner and owner.reads_deletion_cost):
        return False
    kind, pin = owner and kind_of(owner), dict(decision.labels)
    size_is_known = kind is not None and kind not in view.stale
    for rule, axis, tally, pods in zip(
        stats.rules, stats.layout.axes, stats.tallies, stats.counts, strict=True
    ):
        if not (rule.adds and rule.constraint.hard) or rule.declared:
            continue
        counts, least = np.array(pods), np.array(pods)
        if owner:
            least -= reserved_in(tally, axis.domains)
        if not size_is_known:
            least -= _may_be_gone(view, tally, axis.domains, anywhere=owner is not None)
        chosen = axis.domains.index_of[pin[rule.key]]
        least[chosen] = counts[chosen]
        others = axis.live & (least < counts)
        if others.any() and counts[chosen] + 1 - least[others].min() > rule.constraint.max_skew:
            return True
    return False


def _may_be_gone(view: ClusterView, tally: Tally, domains: DomainMap, *, anywhere: bool) -> Counts:
    """1 for each domain that may have lost a pod unseen. A bare pod, only in a drain."""
    rows = rows_in(tally.on_row)
    suspects = rows if anywhere else rows[view.nodes.cordoned[rows]]
    gone = np.zeros(len(domains.names) + 1, np.int64)
    gone[domains.of_row[suspects]] = 1
    return gone[:-1]
