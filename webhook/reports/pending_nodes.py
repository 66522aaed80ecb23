"""Finds the nodes that a pod was meant for. Only those are searched for why it is Pending.

An empty control-plane node or GPU node has the fewest objections to most pods, but those pods
should not go there.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from webhook.api.taint_keys import is_state
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.reports.advice import taint_kinds
from webhook.reports.obstacles import NodeVerdict, node_verdicts
from webhook.scheduling import Evaluation, devices, node_selection, taints, volumes
from webhook.scheduling.pod_affinity import ANTI_AFFINITY


class NodeTest(Enum):
    """The tests that a node must pass for the pod to be meant for it, in the order of asking."""

    SELECTED = auto()
    REACHED = auto()  # The pod's volumes can be used there.
    EQUIPPED = auto()  # The node has some of each resource and device that the pod asks for.
    OPEN = auto()  # No taint keeps it for other pods.
    LARGE = auto()  # The node would hold the pod if it were empty.


class Candidates(NamedTuple):
    # The nodes that pass every test, or else those that got as far as the test that none passes.
    meant: Mask
    failed: NodeTest | None
    closest_first: list[NodeVerdict]  # Every node.


def candidates(evaluation: Evaluation) -> Candidates:
    nodes = evaluation.view.nodes
    meant, failed, misfits = nodes.present.copy(), None, []
    for test, passing in _tests(evaluation):
        misfits.append(~passing)
        if failed is None and (meant & passing).any():
            meant &= passing
        else:
            failed = failed or test
    # Rank first the nodes that the pod's rules about other pods allow, since it has to go there.
    barred = [~check.allows() for check in evaluation.skew_checks()]
    barred += (~each.open for each in evaluation.allowances() if each.reason == ANTI_AFFINITY)
    if affinity_match := evaluation.affinity_match():
        barred.append(~affinity_match.now)
    bars = np.sum([np.zeros(nodes.size), *barred], axis=0)
    requests = evaluation.pod.demand.requests.items()
    free = np.min([nodes.usage.free(name) / need for name, need in requests], axis=0)
    ailing = nodes.not_ready | nodes.taints.where(lambda on: any(map(is_state, on)))
    ranks = np.stack([*misfits, bars, ailing | nodes.cordoned], axis=1).tolist()

    def distance(verdict: NodeVerdict) -> tuple[object, ...]:
        row = nodes.row_of[verdict.node]
        return bool(verdict.objections), ranks[row], len(verdict.objections), -free[row]

    return Candidates(meant, failed, sorted(node_verdicts(evaluation), key=distance))


def room_when_empty(nodes: NodeTable, resource: str) -> Counts:
    """What each node has beside its DaemonSets' pods and static pods, which nobody can move."""
    room = nodes.allocatable[resource].copy()
    for row, _ in nodes:
        fixed = (each for each in nodes.pods[row] if each.identity.belongs_to_node)
        room[row] -= sum(pod.demand.requests.get(resource, 0) for pod in fixed)
    return room


def _tests(evaluation: Evaluation) -> Iterator[tuple[NodeTest, Mask]]:
    view, pod = evaluation.view, evaluation.pod
    nodes, storage = view.nodes, evaluation.storage or volumes.NO_STORAGE
    rules, requests = pod.placement.rules, pod.demand.requests
    yield NodeTest.SELECTED, node_selection.selected(nodes, rules)
    yield NodeTest.REACHED, volumes.within(nodes, storage.bound + storage.future)
    equipped = np.all([nodes.allocatable[name] > 0 for name in requests], axis=0)
    if pod.placement.device_claims:
        equipped &= devices.slots_when_idle(view, pod) > 0
    yield NodeTest.EQUIPPED, equipped
    yield (
        NodeTest.OPEN,
        nodes.taints.where(
            lambda on: taints.admits(taint_kinds.dedications(on), rules.tolerations)
        ),
    )
    yield (
        NodeTest.LARGE,
        np.all([room_when_empty(nodes, r) >= n for r, n in requests.items()], axis=0),
    )
