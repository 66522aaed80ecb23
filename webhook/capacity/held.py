"""Finds the pods that are Pending because the extender's filter refused them.

An autoscaler believes that such a pod fits. The scheduler does not hear of some changes that would
let the pod run: an edit to a policy, a binding's charge that expires, or a deletion that the
scheduler saw before Ballast did.
"""

from collections.abc import Iterable

import numpy as np

from webhook.api.capacity_policy import CapacityPolicy, PolicyMode
from webhook.api.requests import Demand
from webhook.capacity.filter import closed_to
from webhook.cluster.bindings import Refusal
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Isolation
from webhook.scheduling import Evaluation, node_selection
from webhook.scheduling.limits import PolicyLimits, limits_on
from webhook.scheduling.resources import POLICY_MARK, BoundKind

NO_NODE_FIX = "give the policy `enforcement: Placeholders` if it is for headroom, or `mode: Score`"


def held_by_policy(view: ClusterView) -> list[PodRecord]:
    """The Pending pods that stock Kubernetes would have placed.

    The scheduler offers the filter only nodes that pass all of its own checks, and copies the
    filter's reasons into the pod's status. So the answer is right even for a pod with a scheduling
    rule that Ballast does not model.
    """
    return [
        pod
        for pod in view.pods.unbound.values()
        if pod.wait and POLICY_MARK in pod.wait.message and not pod.terminating
    ]


def lifted(
    view: ClusterView, refusals: Iterable[Refusal], isolation: Isolation | None = None
) -> list[Refusal]:
    """The refusals whose pod still waits, although one of the refused nodes would now take it."""
    nodes, found = view.nodes, []
    opened: dict[tuple[Demand, PolicyLimits, bytes], bool] = {}  # Replicas wait for the same thing.
    for refusal in refusals:
        pod = view.pods.unbound.get(refusal.pod.uid)
        if pod is None or not pod.is_unschedulable:
            continue
        with (isolation or view.skipped).confine(pod.object_name):
            key = pod.demand, limits_on(view, pod), refusal.rows
            if key not in opened:
                refused = np.unpackbits(np.frombuffer(refusal.rows, np.uint8), count=nodes.size)
                opened[key] = bool((refused & nodes.present & ~closed_to(view, pod)).any())
            if opened[key]:
                found.append(refusal)
    return found


def refusing_policies(evaluation: Evaluation) -> list[str]:
    """The names of the enforced policies whose rules close a node that the pod could use."""
    view, pod = evaluation.view, evaluation.pod
    policies, exempt = view.capacity_policies, view.capacity_policies.exemptions(pod)
    closed = {
        (bound.rule, bound.resource): evaluation.eligible() & (bound.left < bound.need)
        for bound in evaluation.bounds()
    }

    def refuses(policy: CapacityPolicy) -> bool:
        rules = {
            *((BoundKind.HEADROOM, resource) for resource in policy.headroom),
            *((BoundKind.LIMIT_RATIO, resource) for resource in policy.max_limit_ratio),
            *((BoundKind.KEEP_PER_FREE, resource) for _, resource in policy.keep_per_free),
        }
        selected = node_selection.labelled(view.nodes, policy.nodes)
        return any((closed[rule] & selected).any() for rule in rules & closed.keys())

    return sorted(
        name
        for name, policy in policies.by_name.items()
        if policies.mode_of(policy) is PolicyMode.ENFORCE
        and policy.exempt not in exempt
        and refuses(policy)
    )
