"""Checks each binding against the CapacityPolicies, so that a policy holds exactly in a burst.

The filter answers for a pod while earlier pods are still on their way to the same node. Bindings
are judged one at a time under the lock, and each is charged to its node before the next is judged.
"""

from enum import StrEnum
from typing import NamedTuple

from webhook.api.capacity_policy import PolicyMode
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling.limits import limits_on
from webhook.scheduling.resources import Bound, policy_bounds


class BindingOutcome(StrEnum):
    ADMITTED = "Admitted"
    REFUSED = "Refused"
    # Each of these is admitted although it breaks a policy.
    UNFILTERED = "Unfiltered"  # Its scheduler did not ask, and would pick the same node for ever.
    UNGUARDED = "Unguarded"  # The guard is switched off.
    SCORED = "Scored"
    AUDITED = "Audited"
    # The watch has the pod on a node already, or has not shown it at all.
    UNKNOWN = "Unknown"


class Binding(NamedTuple):
    namespace: str
    name: str
    uid: str  # Empty in a binding written by hand.
    node: str


class Ruling(NamedTuple):
    outcome: BindingOutcome
    broken: Bound | None = None


def rule_on(view: ClusterView, binding: Binding, *, may_refuse: bool, dry_run: bool) -> Ruling:
    """Judge a binding and, unless it is refused or a dry run, charge it to its node."""
    bindings, now, key = view.bindings, view.clock(), (binding.namespace, binding.name)
    bindings.expire(now)
    judgement = bindings.filtered.get(key)
    filtered = _if_meant(binding, judgement.pod if judgement else None)
    watched = _if_meant(binding, view.pods.get(*key))
    pod = filtered or watched
    if pod is None or (watched and watched.node):
        return Ruling(BindingOutcome.UNKNOWN)

    # A binding that is sent again must not be judged against its own first charge.
    earlier = bindings.charges.get(key)
    if earlier and earlier.node == binding.node and earlier.pod.uid == pod.uid:
        ruling = Ruling(BindingOutcome.ADMITTED)
    else:
        if filtered is None:
            enforced = BindingOutcome.UNFILTERED
        else:
            enforced = BindingOutcome.REFUSED if may_refuse else BindingOutcome.UNGUARDED
        ruling = _judge(view, pod, binding.node, enforced)
    if ruling.outcome is not BindingOutcome.REFUSED and not dry_run:
        bindings.charge(pod, binding.node, now)
    return ruling


def _if_meant(binding: Binding, pod: PodRecord | None) -> PodRecord | None:
    return pod if pod and binding.uid in ("", pod.uid) else None


def _judge(view: ClusterView, pod: PodRecord, node: str, enforced: BindingOutcome) -> Ruling:
    """Check only the policies' rules. The scheduler checks that the requests fit, and its own count
    of them is never behind.
    """
    nodes = view.nodes
    if nodes.get(node):
        row = nodes.row_of[node]
        for mode, outcome in (
            (PolicyMode.ENFORCE, enforced),
            (PolicyMode.SCORE, BindingOutcome.SCORED),
            (PolicyMode.AUDIT, BindingOutcome.AUDITED),
        ):
            for bound in policy_bounds(nodes.usage, limits_on(view, pod, mode), pod.demand):
                if bound.left[row] < bound.need:
                    return Ruling(outcome, bound)
    return Ruling(BindingOutcome.ADMITTED)
