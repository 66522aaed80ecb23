"""Spot nodes. A pod goes to one only if it asks to, or runs on one today."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from webhook.api.selectors import Labels, Requirement, Selector
from webhook.planner.workload import Replicas

Label = tuple[str, str]

# Each of these labels is on every node of its provisioner. The two values are those of an on-demand
# node and of a spot node.
CAPACITY_TYPES = {
    "karpenter.sh/capacity-type": ("on-demand", "spot"),
    "eks.amazonaws.com/capacityType": ("ON_DEMAND", "SPOT"),
}


def means_spot(key: str, value: str) -> bool:
    """Whether a label marks a spot node, as lifecycle=Ec2Spot and gke-spot=true do."""
    is_flag = value == "true" and key.endswith(("-spot", "/spot", "spot-worker", "preemptible"))
    return is_flag or value.lower() in ("spot", "ec2spot")


def spot_label(labels: Labels) -> Label | None:
    """One of the labels that mark this node as a spot node. A provisioner's label is preferred."""
    found = [label for label in labels.items() if means_spot(*label)]
    return min(found, key=lambda label: (label[0] not in CAPACITY_TYPES, label), default=None)


def keep_current_share(
    groups: Sequence[Replicas], spot_nodes: Mapping[str, Label]
) -> Iterator[Replicas]:
    """Split each group, so that the share of its pods that runs on spot nodes today stays there."""
    for group in groups:
        hosts = Counter[Label]()
        for node, pods in group.hosts.items():
            if node in spot_nodes:
                hosts[spot_nodes[node]] += pods
        if hosts and not any(_asked_by(term) for term in group.node_selectors):
            label = hosts.most_common(1)[0][0]
            share = group.count * hosts.total() // sum(group.hosts.values())
            if share and group.may_use(*label):
                yield group.restricted_to(share, *label)
                group = replace(group, count=group.count - share)
        if group.count:
            yield group


def keep_others_off(groups: Sequence[Replicas]) -> list[Replicas]:
    """Keep pods off spot nodes unless they select them.

    A pod with no selector may run in any other node pool.
    """
    groups = [
        replace(group, node_selectors=tuple(map(_with_explicit_spot, group.node_selectors)))
        for group in groups
    ]
    asked = {
        label for group in groups for term in group.node_selectors for label in _asked_by(term)
    }
    off_spot = [Requirement(key, "NotIn", (value,)) for key, value in asked]
    return [
        replace(
            group,
            node_selectors=tuple(
                t if _asked_by(t) else t.narrowed(off_spot) for t in group.node_selectors
            ),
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


def _with_explicit_spot(term: Selector) -> Selector:
    """Make a term that refuses on-demand nodes select spot nodes explicitly."""
    return term.narrowed(
        Requirement(key, "In", (CAPACITY_TYPES[key][1],))
        for key, operator, values in term.requirements
        if operator == "NotIn" and key in CAPACITY_TYPES and values == CAPACITY_TYPES[key][:1]
    )
