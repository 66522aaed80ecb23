"""Spot nodes. A pod goes to one only if it asks to, or runs on one today."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from webhook.api.selectors import Labels, Requirement, Selector
from webhook.planner.workload import Replicas

Label = tuple[str, str]

# The labels that are on every node of their provisioner, with their values on demand and on spot.
CAPACITY_TYPES = {
    "karpenter.sh/capacity-type": ("on-demand", "spot"),
    "eks.amazonaws.com/capacityType": ("ON_DEMAND", "SPOT"),
}


def means_spot(key: str, value: str) -> bool:
    """Such as karpenter.sh/capacity-type=spot, lifecycle=Ec2Spot and gke-spot=true."""
    is_flag = value == "true" and key.endswith(("-spot", "/spot", "spot-worker", "preemptible"))
    return is_flag or value.lower() in ("spot", "ec2spot")


def spot_label(labels: Labels) -> Label | None:
    """One of the labels that make a node a spot node, a provisioner's first."""
    found = [label for label in labels.items() if means_spot(*label)]
    return min(found, key=lambda label: (label[0] not in CAPACITY_TYPES, label), default=None)


def as_they_run(groups: Sequence[Replicas], spot_nodes: Mapping[str, Label]) -> Iterator[Replicas]:
    """Each group keeps the share of its pods that is on spot nodes today."""
    for group in groups:
        hosts = Counter[Label]()
        for node, pods in group.hosts.items():
            if node in spot_nodes:
                hosts[spot_nodes[node]] += pods
        if hosts and not any(_asked_by(term) for term in group.wants):
            label = hosts.most_common(1)[0][0]
            share = group.count * hosts.total() // sum(group.hosts.values())
            if share and group.may_use(*label):
                yield group.confined(share, *label)
                group = replace(group, count=group.count - share)
        if group.count:
            yield group


def only_where_asked(groups: Sequence[Replicas]) -> list[Replicas]:
    """Pods with no selector may share any other node pool, but not a pool of spot nodes."""
    groups = [replace(group, wants=tuple(map(_spelled_out, group.wants))) for group in groups]
    asked = {label for group in groups for term in group.wants for label in _asked_by(term)}
    off_spot = [Requirement(key, "NotIn", (value,)) for key, value in asked]
    return [
        replace(
            group, wants=tuple(t if _asked_by(t) else t.narrowed(off_spot) for t in group.wants)
        )
        for group in groups
    ]


def _asked_by(term: Selector) -> list[Label]:
    wanted = (
        (each.key, value)
        for each in term.requirements
        if each.operator == "In"
        for value in each.values
    )
    return [label for label in wanted if means_spot(*label)]


def _spelled_out(term: Selector) -> Selector:
    """To refuse on-demand nodes is to ask for spot."""
    return term.narrowed(
        Requirement(key, "In", (CAPACITY_TYPES[key][1],))
        for key, operator, values in term.requirements
        if operator == "NotIn" and key in CAPACITY_TYPES and values == CAPACITY_TYPES[key][:1]
    )
