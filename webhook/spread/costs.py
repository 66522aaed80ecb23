"""Deletion costs that keep a ReplicaSet in balance when it is scaled down, to any size.

The controller deletes the cheapest pods first. So the k-th pod of every domain costs -k, and a
scale-down takes one from each domain in turn. Weights stretch each domain's scale to its share.
A rollout is a scale-down too, and its order decides where the next revision finds room.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from webhook.api.spread_policy import Domain
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap
from webhook.cluster.view import ClusterView
from webhook.scheduling import Evaluation, evaluate
from webhook.spread.decisions import Decision, Reason
from webhook.spread.layout import axes_of
from webhook.spread.rules import SpreadRule

Cell = tuple[str | None, ...]

# In a weighted workload each pod is worth this many steps of cost, which is enough to keep the
# order of Webster's method after rounding.
_RESOLUTION = 10
# The cost of a pod that should be deleted first. Karpenter prices the loss of a pod at 1 + cost /
# 2^27, and treats a node whose pods are worth nothing as empty. At this cost a pod keeps 92% of its
# worth. No pod within its domain's share costs less.
_UNWANTED = -10_000_000
LOWEST = _UNWANTED - 1_000_000
# The cost of a domain's first pod, and its cost if it should outlast the other domains' first pods.
_FIRST, _LEAVES_LAST = -1, 0


def cost_of_new(view: ClusterView, pod: PodRecord, decision: Decision) -> int | None:
    """The cost of a pod about to be admitted, so that a scale-down can follow at once."""
    owner, pin, stats = pod.identity.owner, decision.steered_to, decision.stats
    if owner is None or not owner.reads_deletion_cost or pod.foreign_cost is not None:
        return None
    if decision.reason is Reason.NO_ROOM:  # If the pod runs at all, it may be outside every domain.
        return _UNWANTED
    if not pin or stats is None:
        return None
    if len(pin) > 1 or len(stats.layout.keys) > 1:
        # Pods are admitted in an order that keeps every key in balance, so deleting them in the
        # reverse order does too.
        return -1 - view.pods.size_of(pod.namespace, owner)
    index, name = 0, pin[0][1]
    while not stats.rules[index].adds:
        index += 1
    declared, domains = stats.rules[index].declared, stats.layout.axes[index].domains
    before = stats.counts[index][domains.index_of[name]] if name in domains.index_of else 0
    cost = _cost(declared, name, before + 1)
    if owner in view.pods.gapped:
        siblings = view.pods.owned_by(pod.namespace, owner)
        here = [each for each in siblings if _domain(view, each, domains) == name]
        held = {each.deletion_cost for each in here}
        if _LEAVES_LAST in held and not declared:
            held.add(_FIRST)
        ranks = count(1 + max(0, before - len(here)) + sum(map(_is_protected, here)))
        cost = next(free for rank in ranks if (free := _cost(declared, name, rank)) not in held)
    if cost == _FIRST and not declared and name in _roomier_domains(view, pod, domains):
        return _LEAVES_LAST
    return cost


def corrections(
    view: ClusterView, pods: Sequence[PodRecord], rules: Sequence[SpreadRule]
) -> list[tuple[PodRecord, int]]:
    """The costs to change among one ReplicaSet's pods. Costs that give a right order are kept."""
    by_key = tuple({r.key: r for r in rules if r.adds and r.key in view.nodes.label_keys}.values())
    if not by_key:
        return []
    maps = [axis.domains for axis in axes_of(view, pods[0], by_key)]
    # The pods that a rule counts but a scale-down will not delete. They rank ahead of all others.
    ahead = [
        Counter[str | None](
            dict(zip(each.names, view.pods.tally(rule.group).bound_as_list(each), strict=True))
        )
        for rule, each in zip(by_key, maps, strict=True)
    ]
    cells: defaultdict[Cell, list[PodRecord]] = defaultdict(list)
    for pod in sorted(pods, key=_dearest_first):
        cell = tuple(_domain(view, pod, domains) for domains in maps)
        if pod.node and not _is_protected(pod):
            for counts, name in zip(ahead, cell, strict=True):
                counts[name] -= 1
        # The controller deletes unbound pods first whatever they cost, but a pinned one will bind.
        if (pod.node or pod.steered_to) and pod.foreign_cost is None:
            cells[(None,) if None in cell else cell].append(pod)

    uncounted = cells.pop((None,), [])
    costs: dict[Cell, list[int]]
    if len(by_key) == 1:
        costs = {
            (name,): [
                _cost(by_key[0].declared, name, ahead[0][name] + 1 + index)
                for index in range(len(members))
            ]
            for (name,), members in cells.items()
        }
        for name in () if by_key[0].declared else _roomier_domains(view, pods[0], maps[0]):
            if (ranked := costs.get((name,))) and ranked[0] == _FIRST:
                ranked[0] = _LEAVES_LAST
    else:
        costs = _joint_costs(cells, by_key, ahead)
    changes = list(_assign(uncounted, [_unwanted(rank) for rank in range(len(uncounted))]))
    return changes + [each for cell, pods in cells.items() for each in _assign(pods, costs[cell])]


def takes_a_node(evaluation: Evaluation) -> bool:
    """Whether no two pods like this one can share a node. Their costs then depend on the nodes."""
    return any(each.is_whole_node and each.is_used_up for each in evaluation.allowances())


def _roomier_domains(view: ClusterView, pod: PodRecord, domains: DomainMap) -> list[str]:
    """The domains with more nodes than the smallest one, if the workload fills the smallest.

    This applies only to pods that take a node each. A rollout must empty the smallest domain first.
    Otherwise its last new pod finds an old pod in the way, and has to run elsewhere.
    """
    controller = view.controllers.get(pod.namespace, pod.identity.owner)
    if not (controller and takes_a_node(evaluation := evaluate(view, pod.replacement()))):
        return []
    usable = evaluation.eligible() & ~view.nodes.not_ready
    sizes = np.bincount(domains.of_row[usable])[: len(domains.names)]
    share = max(controller.replicas, controller.final_size) // (np.count_nonzero(sizes) or 1)
    smallest = sizes.min(where=sizes > 0, initial=share + 1)
    roomier = np.flatnonzero(sizes > smallest) if smallest <= share else ()
    return [domains.names[index] for index in roomier]


def _domain(view: ClusterView, pod: PodRecord, domains: DomainMap) -> str | None:
    """The pod's domain, or None if the pod is on a node that the rule does not count."""
    if not pod.node:
        return dict(pod.steered_to).get(domains.key)
    index = domains.of_row[view.nodes.row_of[pod.node]]
    return domains.names[index] if index < len(domains.names) else None


def _unwanted(rank: int) -> int:
    return max(_UNWANTED - rank, LOWEST)


def _is_protected(pod: PodRecord) -> bool:
    """Whether someone else has given the pod a cost above Ballast's, so that it ranks first."""
    return pod.foreign_cost is not None and pod.foreign_cost >= 0


def _cost(declared: Sequence[Domain], name: str | None, rank: int) -> int:
    if not declared:
        return -rank
    domain = next((each for each in declared if each.name == name), None)
    if domain and rank <= domain.min:
        return domain.min - rank
    if domain is None or not domain.weight:
        return _unwanted(rank)
    total = sum(each.weight for each in declared)
    return max(_unwanted(rank), -round(_RESOLUTION * (rank - 0.5) * total / domain.weight))


def _joint_costs(
    cells: dict[Cell, list[PodRecord]],
    rules: Sequence[SpreadRule],
    placed: list[Counter[str | None]],
) -> dict[Cell, list[int]]:
    """Number the pods in the order that would build the workload up in balance on every key."""
    costs: dict[Cell, list[int]] = {cell: [] for cell in cells}
    # Brings weighted costs to the scale of plain ones, which fall by 1 for each pod in a domain.
    scales = [1 / (_RESOLUTION * len(rule.declared)) if rule.declared else 1 for rule in rules]

    def urgency(cell: Cell) -> tuple[float, tuple[bool, int, str]]:
        worth = sum(
            scale * _cost(rule.declared, name, counts[name] + 1)
            for rule, name, counts, scale in zip(rules, cell, placed, scales, strict=True)
        )
        return -worth, _dearest_first(cells[cell][len(costs[cell])])

    unfinished = set(cells)
    for position in range(sum(map(len, cells.values()))):
        cell = min(unfinished, key=urgency)
        costs[cell].append(-1 - position)
        for name, counts in zip(cell, placed, strict=True):
            counts[name] += 1
        if len(costs[cell]) == len(cells[cell]):
            unfinished.remove(cell)
    return costs


def _assign(pods: list[PodRecord], costs: list[int]) -> Iterator[tuple[PodRecord, int]]:
    """Give the highest costs to the first pod of each node, the next to the second, and so on.

    A scale-down then always takes from a node with the most replicas. The first pods form one
    layer, and the second pods another. The order within a layer does not matter, so a pod that
    already holds one of its layer's costs keeps it.
    """
    seen: Counter[str] = Counter()
    layers: defaultdict[int, list[PodRecord]] = defaultdict(list)
    for pod in pods:
        seen[pod.node] += 1
        layers[seen[pod.node] if pod.node else len(pods) + 1].append(pod)

    start = 0
    for _, layer in sorted(layers.items()):
        free = Counter[int | None](costs[start : start + len(layer)])
        start += len(layer)
        moving = []
        for pod in layer:
            if free[pod.deletion_cost]:
                free[pod.deletion_cost] -= 1
            else:
                moving.append(pod)
        yield from zip(moving, (cost for cost in free.elements() if cost is not None), strict=True)


def _dearest_first(pod: PodRecord) -> tuple[bool, int, str]:
    return pod.deletion_cost is None, -(pod.deletion_cost or 0), pod.name
