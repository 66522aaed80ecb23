"""The nodes that Karpenter's NodePools could launch for a pod."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from webhook.api.selectors import HOSTNAME, INSTANCE_TYPE, REGION, ZONE, Requirement, Selector
from webhook.cluster.autoscalers import AutoscalerTable
from webhook.cluster.node_pools import NodePool
from webhook.cluster.view import ClusterView
from webhook.scheduling import taints
from webhook.scheduling.growth.offers import (
    NodeNeed,
    Offer,
    in_usual_keys,
    offer_of,
    usual_key,
    values_on_nodes,
)

_ZONE_ID = "topology.k8s.aws/zone-id"
# The cloud gives a node these labels. A node gets any other label only if its pool mentions it.
_FROM_THE_CLOUD = (
    *(ZONE, REGION, INSTANCE_TYPE, HOSTNAME, _ZONE_ID),
    *("kubernetes.io/arch", "kubernetes.io/os", "node.kubernetes.io/windows-build"),
    *("karpenter.", "eks.amazonaws.com/", "kubernetes.azure.com/"),
)

_ByKey = Mapping[str, list[Requirement]]
_Seen = Mapping[str, frozenset[str]]


class _PoolOutline(NamedTuple):
    """What decides a pool's offers. Many pools differ only in their names, and share this."""

    requirements: Selector
    zones: tuple[tuple[str, str], ...]  # Each zone's name and ID, if the node class gives them.


def offers_by_pool(view: ClusterView, need: NodeNeed) -> dict[str, frozenset[Offer]]:
    """The offers of each pool that would launch a node for the pod, if its limits allowed."""
    autoscalers = view.autoscalers
    if not autoscalers.pools:
        return {}
    seen = {usual_key(key): values_on_nodes(view.nodes, usual_key(key)) for key in need.keys}
    key = offers_by_pool, need, tuple(seen.values())
    found: dict[str, frozenset[Offer]] | None = autoscalers.derived.get(key)
    if found is None:
        found = dict(_offers_by_pool(autoscalers, need, seen))
        autoscalers.derived.keep(key, found, 1 + len(found) // 10)
    return found


def _offers_by_pool(
    autoscalers: AutoscalerTable, need: NodeNeed, seen: _Seen
) -> Iterator[tuple[str, frozenset[Offer]]]:
    asked = {each.key for selector in need.selectors for each in selector.requirements}
    asked.update(seen, (_ZONE_ID,))
    known: dict[_PoolOutline, frozenset[Offer]] = {}
    for pool in autoscalers.pools.values():
        if pool.is_at_work and taints.admits(pool.taints, need.tolerations):
            template = _template(autoscalers, pool, asked)
            if template not in known:
                known[template] = frozenset(_offers(template, need, seen, autoscalers.shifted))
            if known[template]:
                yield pool.name, known[template]


def _template(autoscalers: AutoscalerTable, pool: NodePool, asked: set[str]) -> _PoolOutline:
    relevant = (each for each in pool.requirements.requirements if usual_key(each.key) in asked)
    zones = autoscalers.class_zones.get(pool.node_class, {})
    return _PoolOutline(Selector(tuple(relevant)), tuple(zones.items()))


def _offers(
    template: _PoolOutline, need: NodeNeed, seen: _Seen, shifted: frozenset[str]
) -> Iterator[Offer]:
    own = in_usual_keys(template.requirements)
    defined = {each.key for each in own.requirements}
    for selector in need.selectors:
        for place in _places(template):
            by_key: dict[str, list[Requirement]] = defaultdict(list)
            for each in (*own.requirements, *selector.requirements, *place):
                by_key[each.key].append(each)
            if shifted:
                by_key[ZONE].append(Requirement(ZONE, "NotIn", tuple(shifted)))
            if all(_can_be_met(key, rules, defined) for key, rules in by_key.items()):
                yield offer_of(
                    {key: _values(usual_key(key), by_key, defined, seen) for key in need.keys}
                )


def _places(template: _PoolOutline) -> Iterator[list[Requirement]]:
    """A zone's name and its ID go together, so each zone of the node class is tried by itself."""
    for zone, zone_id in template.zones:
        labels = {ZONE: zone, _ZONE_ID: zone_id}
        yield [Requirement(key, "In", (value,)) for key, value in labels.items() if value]
    if not template.zones:
        yield []


def _can_have(key: str, defined: set[str]) -> bool:
    return key in defined or key.startswith(_FROM_THE_CLOUD)


def _can_be_met(key: str, rules: list[Requirement], defined: set[str]) -> bool:
    if all(each.accepts(None) for each in rules):
        return True
    if not _can_have(key, defined) or any(each.operator == "DoesNotExist" for each in rules):
        return False
    if (listed := _listed(rules)) is not None:
        return key != HOSTNAME and bool(_accepted(listed, rules))
    above = [int(each.values[0]) for each in rules if each.operator == "Gt"]
    below = [int(each.values[0]) for each in rules if each.operator == "Lt"]
    return not (above and below) or max(above) + 1 < min(below)


def _values(key: str, by_key: _ByKey, defined: set[str], seen: _Seen) -> list[str]:
    """The values that a new node could have for a label.

    If no requirement lists the values, those of today's nodes are assumed.
    """
    if not _can_have(key, defined):
        return []
    rules = by_key.get(key, [])
    return _accepted(_listed(rules) or tuple(seen[key]), rules)


def _listed(rules: list[Requirement]) -> tuple[str, ...] | None:
    return next((each.values for each in rules if each.operator == "In"), None)


def _accepted(values: tuple[str, ...], rules: list[Requirement]) -> list[str]:
    return [value for value in values if all(each.accepts(value) for each in rules)]
