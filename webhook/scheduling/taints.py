"""Taints and tolerations."""

from collections.abc import Iterable, Sequence

from webhook.api.objects import Taint, Toleration

# The scheduler treats `spec.unschedulable` as this taint, whether or not the node carries it.
CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


def is_blocking(taint: Taint) -> bool:
    return taint.effect in ("NoSchedule", "NoExecute")


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (
            toleration.operator == "Exists"
            or (toleration.operator in ("", "Equal") and toleration.value == taint.value)
        )
        for toleration in tolerations
    )


def admits(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> bool:
    """Whether a node with these taints takes a new pod with these tolerations."""
    return all(tolerates(tolerations, taint) for taint in taints if is_blocking(taint))
