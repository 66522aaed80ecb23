"""Topology spread constraints, judged as the scheduler judges them."""

from collections.abc import Iterable, Iterator

import numpy as np

from webhook.api.annotations import Pairs
from webhook.api.selectors import EVERYTHING
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import Constraint, NodeRules
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap, PodGroup, Tally
from webhook.cluster.view import ClusterView
from webhook.scheduling import masks


def counted_nodes(
    nodes: NodeTable, rules: NodeRules, constraint: Constraint, keys: Iterable[str]
) -> Mask:
    """The nodes whose pods and domains count. `keys` are those of all the hard constraints."""
    mask = masks.having(nodes, {constraint.key, *keys})
    if constraint.honor_affinity:
        mask = mask & masks.selected(nodes, rules)
    if constraint.honor_taints:
        mask = mask & masks.tolerated(nodes, rules.tolerations)
    return mask


def domain_names(nodes: NodeTable, key: str, among: Mask) -> list[str]:
    """The values of a label on some nodes, in order."""
    column = nodes.label(key)
    codes = np.unique(column.codes[among]).tolist()
    return sorted(value for code in codes if (value := column.values[code]) is not None)


def map_domains(nodes: NodeTable, key: str, counted: Mask, names: list[str]) -> DomainMap:
    column = nodes.label(key)
    index_of_code = np.full(len(column.values), len(names), np.int64)
    for index, name in enumerate(names):
        if name in column.code_of:
            index_of_code[column.code_of[name]] = index
    of_row = np.where(counted, index_of_code[column.codes], len(names))
    return DomainMap(key, names, of_row, nodes.epoch)


def all_domains(nodes: NodeTable, key: str) -> DomainMap:
    """The domains of a key over every node, whatever a pod would make of them."""
    return nodes.derived(
        (all_domains, key),
        lambda: map_domains(nodes, key, nodes.present, domain_names(nodes, key, nodes.present)),
    )


def domains_of(nodes: NodeTable, pod: PodRecord, constraint: Constraint) -> DomainMap:
    """The domains that the scheduler sees for one of an unpinned pod's hard constraints."""
    rules = pod.placement.rules
    keys = frozenset(each.key for each in pod.placement.constraints if each.hard)

    def compute() -> DomainMap:
        counted = counted_nodes(nodes, rules, constraint, keys)
        names = domain_names(nodes, constraint.key, counted)
        return map_domains(nodes, constraint.key, counted, names)

    policies = (constraint.key, constraint.honor_affinity, constraint.honor_taints)
    return nodes.derived((domains_of, rules, keys, policies), compute)


def tally_of(view: ClusterView, pod: PodRecord, constraint: Constraint) -> tuple[Tally, int]:
    """The pods that the scheduler counts for a constraint, and 1 if this pod would be one."""
    selector = constraint.selector_for(pod.identity.labels)
    if selector is None:
        return Tally(PodGroup(pod.namespace, EVERYTHING)), 0
    tally = view.pods.groups.tally(PodGroup(pod.namespace, selector))
    return tally, int(selector.matches(pod.identity.labels))


def arriving(
    nodes: NodeTable, tally: Tally, domains: DomainMap, own: NodeRules
) -> Iterator[dict[Pairs, int]]:
    """A group's waiting pods by node selector, but for those that will not count once bound.

    Workloads that share their labels may keep to separate node pools, each counting its own.
    """
    for placement, pods in tally.waiting.items():
        if placement.rules is own or _may_count(nodes, placement.rules, domains):
            yield pods


def _may_count(nodes: NodeTable, rules: NodeRules, domains: DomainMap) -> bool:
    def compute() -> bool:
        reached = domains.of_row[masks.selected(nodes, rules)]
        return not len(reached) or bool(reached.min() < len(domains.names))

    return nodes.derived((_may_count, rules, domains), compute)


def within_skew(constraint: Constraint, domains: DomainMap, counts: Counts, adds: int) -> Mask:
    """The nodes on which one more pod keeps the constraint, given the pods in each domain."""
    floor = counts.min() if len(counts) >= constraint.min_domains else 0
    return np.append(counts + adds - floor <= constraint.max_skew, False)[domains.of_row]
