"""Plays the scheduler on a fork: each pod is bound in turn, and takes its room from the next."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling.evaluation import evaluate
from webhook.scheduling.filling import fill


class Landing(NamedTuple):
    pod: PodRecord  # As the fork now has it: with a node, unless it found none.
    why_not: Mapping[str, int]  # For a pod with no node, how many nodes each rule refused.
    order_matters: bool  # In another order, the scheduler might place more or fewer of its like.


def simulate(fork: ClusterView, pods: Iterable[PodRecord]) -> list[Landing]:
    """Place pods in the order given, with no preemption. Each needs a name of its own.

    Those that find a node are added to the fork. Identical pods in a row are placed together,
    which is much faster.
    """
    return [landing for _, alike in groupby(pods, _likeness) for landing in _place(fork, [*alike])]


def _likeness(pod: PodRecord) -> tuple[object, ...]:
    return pod.identity, pod.placement, pod.demand, pod.pin, pod.claims


def _place(fork: ClusterView, pods: list[PodRecord]) -> Iterator[Landing]:
    for pod in pods:
        fork.remove_pod(pod.namespace, pod.name)
    filling = fill(evaluate(fork, pods[0]), len(pods))
    rows = np.flatnonzero(filling.placed)
    why_not: dict[str, int] | None = None
    for pod, row in zip_longest(pods, np.repeat(rows, filling.placed[rows]).tolist()):
        if row is None:
            why_not = evaluate(fork, pod).why_not() if why_not is None else why_not
            yield Landing(pod, why_not, filling.order_matters)
        else:
            uid = pod.uid or f"simulated/{pod.namespace}/{pod.name}"
            bound = replace(pod, uid=uid, node=fork.nodes.names[row], wait=None)
            fork.add_pod(bound)
            yield Landing(bound, {}, filling.order_matters)
