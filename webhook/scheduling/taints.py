"""Taints, tolerations and cordons."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse

from webhook.api.objects import Taint, Toleration
from webhook.api.taint_keys import DRAIN_TAINTS, KUBERNETES
from webhook.cluster.columns import Mask
from webhook.cluster.nodes import NodeTable
from webhook.scheduling.verdicts import Obstacle

# The scheduler treats `spec.unschedulable` as this taint, whether or not the node carries it.
CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_INTEGER = re.compile("0|-?[1-9][0-9]{0,18}")
_DURING_A_DRAIN = tuple(Toleration(key, "Exists") for key in (CORDON.key, *DRAIN_TAINTS))


def is_blocking(taint: Taint) -> bool:
    return taint.effect in ("NoSchedule", "NoExecute")


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and _accepts(toleration, taint.value)
        for toleration in tolerations
    )


def _accepts(toleration: Toleration, value: str) -> bool:
    if toleration.operator not in ("Gt", "Lt"):
        is_equal = toleration.operator in ("", "Equal") and toleration.value == value
        return is_equal or toleration.operator == "Exists"
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(toleration.value)):
        return False
    has, limit = int(value), int(toleration.value)
    is_int64 = max(has, limit) < 2**63 and min(has, limit) >= -(2**63)
    return is_int64 and (has > limit if toleration.operator == "Gt" else has < limit)


def admits(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> bool:
    """Whether a node with these taints takes a new pod with these tolerations."""
    return all(tolerates(tolerations, taint) for taint in taints if is_blocking(taint))


def tolerated(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    return nodes.derived(
        (tolerated, tolerations),
        lambda: nodes.present & nodes.taints.where(lambda on: admits(on, tolerations)),
    )


def open_to(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    """The nodes whose taints and cordon let the pod in."""
    mask = tolerated(nodes, tolerations)
    return mask if tolerates(tolerations, CORDON) else mask & ~nodes.cordoned


def open_but_for_a_drain(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    return open_to(nodes, tolerations + _DURING_A_DRAIN)


def draining(nodes: NodeTable) -> Mask:
    return nodes.cordoned | nodes.taints.where(lambda on: any(t.key in DRAIN_TAINTS for t in on))


def of_trouble(nodes: NodeTable) -> Mask:
    """The nodes that Kubernetes has tainted for a fault, or that are about to be drained."""
    return nodes.taints.where(lambda on: any(map(_is_trouble, on)))


def tolerated_but_for_trouble(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    """The nodes whose taints will let the pod in once every fault and every drain is over."""
    return nodes.taints.where(lambda on: admits(filterfalse(_is_trouble, on), tolerations))


def _is_trouble(taint: Taint) -> bool:
    return taint.key.startswith(KUBERNETES) or taint.key in DRAIN_TAINTS


def obstacles(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Iterator[Obstacle]:
    def untolerated(row: int) -> str:
        return ", ".join(
            str(taint)
            for taint in nodes.taints.values[nodes.taints.codes[row]]
            if not admits([taint], tolerations)
        )

    if not tolerates(tolerations, CORDON):
        yield Obstacle("cordoned", nodes.cordoned.copy(), lambda _: "")
    yield Obstacle("untolerated taint", ~tolerated(nodes, tolerations), untolerated)
