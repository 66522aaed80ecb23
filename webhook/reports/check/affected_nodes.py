"""Finds the nodes whose drain a change could affect. Draining every node would be slow."""

from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np

from webhook.api.selectors import ZONE
from webhook.cluster.budgets import budgets_covering
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.scheduling import evaluate, volumes


def affected_nodes(view: ClusterView, written: Collection[ObjectName]) -> set[str]:
    """The nodes to drain. `view` has the change applied, and `written` names its objects.

    A pod cannot lack room if each zone has more nodes for it than any one drain moves pods. Only
    its workload's own rules can then go wrong, and draining the workload's fullest node shows that.
    """
    nodes = view.nodes
    if any(each.kind == "SpreadPolicy" for each in written):
        return set(nodes.names)
    most_competitors = max(map(len, nodes.pods), default=0) + len(view.pods.unbound)
    namespaces = {each.namespace for each in written}
    whole = {name for name in namespaces if view.quotas.get(name)}
    whole |= {each.namespace for each in written if each.kind == "NamespacedSpreadPolicy"}
    whole |= {each.name for each in written if each.kind == "Namespace"}

    groups = defaultdict[tuple[object, ...], list[PodRecord]](list)
    for pod in view.pods:
        if pod.node and not pod.identity.belongs_to_node:
            storage = volumes.storage_of(view, pod) if pod.claims else None
            groups[pod.identity.owner or pod.uid, pod.placement, pod.demand, storage].append(pod)
    found, spare = set[str](), dict[tuple[object, ...], int]()
    for pods in groups.values():
        pod = pods[0]
        if pod.namespace in whole or _spare_nodes(view, pod, spare) <= most_competitors:
            found.update(each.node for each in pods)
            continue
        budgets = budgets_covering(view.budgets, pod.identity)
        is_written = pod.namespace in namespaces and (
            view.workload_of(pod) in written
            or any(("PodDisruptionBudget", pod.namespace, each.name) in written for each in budgets)
        )
        if is_written or len(budgets) > 1 or any(not e.disruptions_allowed for e in budgets):
            counts = Counter(each.node for each in pods)
            found.add(max(sorted(counts), key=counts.__getitem__))
    return found


def _spare_nodes(view: ClusterView, pod: PodRecord, known: dict[tuple[object, ...], int]) -> int:
    """How many nodes could take the pod's replacement, in the zone that has the fewest."""
    placement = pod.placement
    if placement.affinity or any(each.hard and each.key != ZONE for each in placement.constraints):
        return 0
    evaluation = evaluate(view, pod.replacement())
    is_plain = not (evaluation.allowances() or view.capacity_policies.by_name)
    key = (placement.rules, pod.demand, evaluation.storage) if is_plain else (pod.uid,)
    if key not in known:
        zones = view.nodes.label(ZONE).codes
        passing = np.bincount(zones, evaluation.passing_but_for_skew())
        eligible = np.bincount(zones, evaluation.eligible()) > 0
        known[key] = int(passing[eligible].min()) if eligible.any() else 0
    return known[key]
