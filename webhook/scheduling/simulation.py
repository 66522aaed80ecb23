"""Plays the scheduler on a fork: each pod is bound in turn, and takes its room from the next."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import devices
from webhook.scheduling.evaluation import evaluate
from webhook.scheduling.filling import fill
from webhook.scheduling.preemption import could_preempt

# The scheduler, too, looks at only a sample of a large cluster's nodes for victims.
_MAX_CANDIDATES = 20
_FEW_SIBLINGS = 8


class Landing(NamedTuple):
    pod: PodRecord  # The pod as it now is in the fork: bound, unless it found no node.
    why_not: Mapping[str, int]  # For a pod with no node, how many nodes each rule refused.
    order_matters: bool  # In another order, the scheduler might place more or fewer such pods.


def simulate(
    fork: ClusterView, pods: Iterable[PodRecord], *, explains: bool = True
) -> list[Landing]:
    """Place pods in the order given, with no preemption. Each pod needs a name of its own.

    The pods that find a node are added to the fork. Consecutive identical pods are placed together,
    which is much faster. Without `explains`, `why_not` is left empty.
    """
    groups = groupby(pods, lambda pod: pod.equivalence_key)
    return [landing for _, alike in groups for landing in _simulate_alike(fork, [*alike], explains)]


def _simulate_alike(fork: ClusterView, pods: list[PodRecord], explains: bool) -> Iterator[Landing]:
    """Place pods that every rule treats alike."""
    for pod in pods:
        fork.remove_pod(pod.namespace, pod.name)
    evaluation, siblings = evaluate(fork, pods[0]), _rows_of_siblings(fork, pods[0])
    filling = fill(evaluation, len(pods))
    if siblings and filling.placed[siblings].any():
        apart = fill(evaluation, len(pods), closed=siblings)
        filling = apart if apart.placed.sum() == len(pods) else filling
    rows = np.flatnonzero(filling.placed)
    why_not: dict[str, int] | None = None if explains else {}
    for pod, row in zip_longest(pods, np.repeat(rows, filling.placed[rows]).tolist()):
        if row is None:
            why_not = evaluate(fork, pod).why_not() if why_not is None else why_not
            yield Landing(pod, why_not, filling.order_matters)
        else:
            yield Landing(_bind(fork, pod, row), {}, filling.order_matters)


def _rows_of_siblings(view: ClusterView, pod: PodRecord) -> list[int]:
    """The rows of a small workload's pods. By default the scheduler prefers the other nodes."""
    owner = pod.identity.owner
    if owner is None or view.pods.size_of(pod.namespace, owner) > _FEW_SIBLINGS:
        return []
    siblings = view.pods.owned_by(pod.namespace, owner)
    return [view.nodes.row_of[each.node] for each in siblings if each.node]


def preempt(fork: ClusterView, pod: PodRecord) -> tuple[PodRecord, list[PodRecord]] | None:
    """Make room for a pod that found no node. Returns the bound pod and the pods evicted for it.

    Like the scheduler, this prefers victims of the lowest priority. Budgets are left out.
    """
    nodes, own = fork.nodes, pod.placement.priority
    if not (candidates := preemption_candidates(fork, pod)).any():
        return None
    lowest = np.full(nodes.size, own)
    for priority, resource in nodes.by_priority:
        if resource == "pods":
            lowest[(nodes.by_priority[priority, resource] > 0) & (lowest > priority)] = priority
    rows = np.flatnonzero(candidates)
    for row in rows[np.argsort(lowest[rows], kind="stable")][:_MAX_CANDIDATES].tolist():
        if victims := _evict(fork, pod, row):
            return _bind(fork, pod, row), victims
    return None


def preemption_candidates(view: ClusterView, pod: PodRecord) -> Mask:
    if (candidates := could_preempt(view.nodes, pod)).any():
        evaluation = evaluate(view, pod)
        candidates &= evaluation.eligible()
        for check in evaluation.skew_checks():
            candidates &= check.allows()
    return candidates


def _evict(fork: ClusterView, pod: PodRecord, row: int) -> list[PodRecord]:
    """Remove the least important pods until this pod fits, then put back those that still fit."""

    def fits() -> bool:
        return bool(evaluate(fork, pod).passing()[row])

    own, removed = pod.placement.priority, []
    lower = (other for other in fork.nodes.pods[row] if other.placement.priority < own)
    for other in sorted(lower, key=lambda each: each.placement.priority):
        fork.remove_pod(other.namespace, other.name)
        removed.append(other)
        if fits():
            break
    is_enough, victims = fits(), []
    for other in reversed(removed):
        fork.add_pod(other)
        if is_enough and not fits():
            fork.remove_pod(other.namespace, other.name)
            victims.append(other)
    return victims


def _bind(fork: ClusterView, pod: PodRecord, row: int) -> PodRecord:
    uid = pod.uid or f"simulated/{pod.namespace}/{pod.name}"
    bound = replace(pod, uid=uid, node=fork.nodes.names[row], wait=None)
    fork.add_pod(bound)
    devices.allocate(fork, bound)
    return bound
