"""The nodes that Cluster Autoscaler's groups could add for a pod.

A group's new node is like the nodes that the group already has. The status names neither a group's
nodes nor its zones, so both are worked out from the group's name. A group whose name gives no hint
may hold any node that no other group claims.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from webhook.api.objects import Taint
from webhook.api.requests import Amounts
from webhook.api.selectors import ZONE, NodeTerm, Selector
from webhook.api.taint_keys import is_state
from webhook.cluster.columns import Mask
from webhook.cluster.node_pools import POOL_LABEL
from webhook.cluster.nodes import NodeTable
from webhook.cluster.view import ClusterView
from webhook.scheduling import node_selection, taints
from webhook.scheduling.growth.offers import NodeNeed, Offer, offer_of, usual_key, values_on_nodes

# On each provider, the value of one of these labels is part of the name of the node's group.
_GROUP_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
)
_START, _END = "(?<![A-Za-z0-9])", "(?![A-Za-z0-9])"


class _NameHints(NamedTuple):
    """What a node group's name says about its nodes."""

    label: tuple[str, str] | None
    zone: str | None
    family: str  # The name up to the zone, which the group's siblings in other zones share.


class GroupNodes(NamedTuple):
    members: Mask  # The nodes that may be in the group.
    zone: str | None  # None if the group may span zones.
    # The nodes that a new node would be like: the members, or if there are none, the nodes of the
    # group's siblings in other zones.
    models: Mask
    peers: int  # How many groups, itself included, cannot be told apart and share the members.


def nodes_by_group(view: ClusterView) -> dict[str, GroupNodes]:
    nodes = view.nodes
    names = tuple(each.name for each in view.autoscalers.group_states)
    return nodes.derived((nodes_by_group, names), lambda: _nodes_by_group(view, names))


def offers(view: ClusterView, need: NodeNeed, requests: Amounts) -> Iterator[Offer]:
    if not view.autoscalers.group_states:
        return
    nodes, shifted = view.nodes, view.autoscalers.shifted
    suitable = could_hold(nodes, need, requests)
    for zone, models in _models(view).items():
        for selector in need.selectors:
            if zone is None:
                rows = node_selection.labelled(nodes, selector) & models & suitable
                yield from _like(nodes, rows & ~nodes.label(ZONE).among(tuple(shifted)), need.keys)
            elif zone not in shifted and _of_zone(selector, True).matches({ZONE: zone}):
                rows = node_selection.labelled(nodes, _of_zone(selector, False)) & models & suitable
                yield from _like(nodes, rows, need.keys, zone)


def unsteered_keys(view: ClusterView, need: NodeNeed, requests: Amounts) -> frozenset[str]:
    """The keys on which a group that would take the pod spans domains, so the cloud picks one."""
    if not view.autoscalers.group_states:
        return frozenset()
    nodes = view.nodes
    usable = node_selection.in_any(nodes, tuple(map(NodeTerm, need.selectors)))
    usable = usable & could_hold(nodes, need, requests)
    return frozenset(key for key in need.keys if (usable & _in_wide_groups(view, key)).any())


def _in_wide_groups(view: ClusterView, key: str) -> Mask:
    """The nodes of the growable groups that must span domains.

    A group must span domains if its nodes are in more domains than there are groups to share them.
    """
    nodes, states = view.nodes, view.autoscalers.group_states

    def compute() -> Mask:
        wide, codes = np.zeros(nodes.size, np.bool_), nodes.label(usual_key(key)).codes
        by_group = nodes_by_group(view)
        for name, can_grow, has_nodes in states if codes.any() else ():
            group = by_group[name]
            domains = np.count_nonzero(np.bincount(codes[group.members])[1:])
            if can_grow and has_nodes and domains > group.peers:
                wide |= group.members
        return wide

    return nodes.derived((_in_wide_groups, key, states), compute)


def could_hold(nodes: NodeTable, need: NodeNeed, requests: Amounts) -> Mask:
    """The nodes that would take the pod if they were new and empty. Labels are not checked."""

    def admits(on: tuple[Taint, ...]) -> bool:
        lasting = (each for each in on if not is_state(each))  # A new node has only these taints.
        return taints.admits(lasting, need.tolerations)

    mask = nodes.present & nodes.taints.where(admits)
    for resource, amount in requests.items():
        mask &= nodes.allocatable[resource] >= amount
    return mask


def _of_zone(selector: Selector, wanted: bool) -> Selector:
    return Selector(tuple(each for each in selector.requirements if (each.key == ZONE) == wanted))


def _like(
    nodes: NodeTable, rows: Mask, keys: tuple[str, ...], zone: str | None = None
) -> Iterator[Offer]:
    """An offer for each distinct node among `rows`. With a `zone`, as if the node were there."""
    columns = {key: nodes.label(usual_key(key)) for key in keys}
    found = np.flatnonzero(rows)
    index = np.zeros(len(found), np.int64)
    first = found[:0]
    for column in columns.values():
        pairs = index * len(column.values) + column.codes[found]
        _, first, index = np.unique(pairs, return_index=True, return_inverse=True)
    for row in found[first]:
        labels = {key: column.values[column.codes[row]] for key, column in columns.items()}
        if zone:  # Other labels for the zone, such as its ID, are unknown.
            labels |= {k: zone if usual_key(k) == ZONE else None for k in keys if "zone" in k}
        yield offer_of({key: [value] for key, value in labels.items() if value is not None})


def _models(view: ClusterView) -> dict[str | None, Mask]:
    """The nodes that a new node could be like, by its zone. None means the model's own zone."""

    def compute() -> dict[str | None, Mask]:
        models: dict[str | None, Mask] = {}
        by_group = nodes_by_group(view)
        for name, can_grow, _ in view.autoscalers.group_states:
            if can_grow:
                group = by_group[name]
                zone = None if group.models is group.members else group.zone
                models[zone] = models.get(zone, group.models) | group.models
        return models

    return view.nodes.derived((_models, view.autoscalers.group_states), compute)


def _nodes_by_group(view: ClusterView, names: tuple[str, ...]) -> dict[str, GroupNodes]:
    nodes, hints = view.nodes, _hints_by_name(view, names)

    def having(key: str, value: str) -> Mask:
        return node_selection.reached_by(nodes, ((key, value),))

    # A node with a provider's label belongs to the group that the label names, or to none.
    claiming = {POOL_LABEL, *(each.label[0] for each in hints.values() if each.label)}
    unclaimed = nodes.present.copy()
    for key in claiming:
        unclaimed &= nodes.label(key).codes == 0
    same_label = {
        name: having(*each.label) if each.label else unclaimed for name, each in hints.items()
    }
    members = {
        name: same_label[name] & having(ZONE, each.zone) if each.zone else same_label[name]
        for name, each in hints.items()
    }
    families: dict[str, Mask] = {}
    for name, each in hints.items():
        if each.zone and members[name].any():
            families[each.family] = families.get(each.family, members[name]) | members[name]

    def models(name: str, each: _NameHints) -> Mask:
        if each.zone is None or members[name].any():
            return members[name]
        return same_label[name] if each.label else families.get(each.family, unclaimed)

    peers = Counter((each.label, each.zone) for each in hints.values())
    return {
        name: GroupNodes(members[name], each.zone, models(name, each), peers[each.label, each.zone])
        for name, each in hints.items()
    }


def _hints_by_name(view: ClusterView, names: tuple[str, ...]) -> dict[str, _NameHints]:
    zones = values_on_nodes(view.nodes, ZONE)
    labels = tuple(values_on_nodes(view.nodes, key) for key in _GROUP_LABELS)
    derived, key = view.autoscalers.derived, (_hints_by_name, names, zones, labels)
    hints: dict[str, _NameHints] | None = derived.get(key)
    if hints is None:
        zone_pattern = _any_of(_zone_patterns(zones, names))
        label_patterns = [_any_of(map(re.escape, values)) for values in labels]
        hints = {name: _hints(name, zone_pattern, label_patterns) for name in names}
        derived.keep(key, hints, 1 + len(hints) // 10)
    return hints


def _hints(name: str, zones: re.Pattern[str], labels: list[re.Pattern[str]]) -> _NameHints:
    found = [
        (key, value)
        for key, pattern in zip(_GROUP_LABELS, labels, strict=True)
        for value in pattern.findall(name.rpartition("/")[2])  # On GKE a name is a URL.
    ]
    label = max(found, key=lambda pair: len(pair[1]), default=None)
    in_name = list(zones.finditer(name))
    if len({each[0] for each in in_name}) != 1:
        return _NameHints(label, None, name)
    return _NameHints(label, in_name[0][0], name[: in_name[0].start()])


def _zone_patterns(zones: frozenset[str], names: tuple[str, ...]) -> Iterator[str]:
    """Patterns for today's zones, and for zones whose names differ only in the last character."""
    for zone in zones:
        if zone.isdigit() or not zone:  # A group's name may hold a number for many other reasons.
            continue
        last = "[0-9]" if zone[-1].isdigit() else "[a-z]"
        yield re.escape(zone)
        if region := zone[:-1]:
            yield re.escape(region) + last
            continue
        for name in names:  # With no region to go by, ng-b is the sibling of ng-a.
            if (found := re.search(_START + re.escape(zone) + _END, name)) is not None:
                yield f"(?<=^{re.escape(name[: found.start()])}){last}"


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    """A pattern that matches any of these as a whole word, the longest first."""
    longest_first = sorted({each for each in patterns if each}, key=lambda p: (-len(p), p))
    return re.compile(f"{_START}(?:{'|'.join(longest_first) or '(?!)'}){_END}")
