"""Deletion costs that keep a ReplicaSet in balance when it is scaled down, to any size.

The controller deletes the cheapest pods first. So the k-th pod of every domain costs -k, and a
scale-down takes one from each domain in turn. Weights stretch each domain's scale to its share.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from webhook.api.annotations import Pairs
from webhook.api.selectors import Labels
from webhook.api.spread_policy import Domain
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import skew
from webhook.spread.rules import SpreadRule, siblings

Cell = tuple[str | None, ...]

# Steps for each pod of a weighted workload, enough to keep Webster's order after rounding.
_RESOLUTION = 10
# Below any share's cost, and a million pods above the least that an int32 holds.
_UNWANTED = -2_000_000_000


def cost_of_new(
    view: ClusterView, pod: PodRecord, rules: tuple[SpreadRule, ...], pin: Pairs
) -> int:
    """The cost of a pod about to be admitted, so that a scale-down can follow at once."""
    assert pod.identity.owner is not None
    if len(pin) > 1:
        # Pods are admitted in an order that keeps every key in balance, so it serves in reverse.
        return -1 - view.pods.groups.size_of(pod.namespace, pod.identity.owner)
    ((key, name),) = pin
    declared = next(rule.declared for rule in rules if rule.key == key)
    if pod.identity.owner in view.pods.gapped:
        here = [
            each
            for each in view.pods.groups.pods_of(pod.namespace, pod.identity.owner)
            if _labels(view, each).get(key) == name
        ]
        held = {each.deletion_cost for each in here}
        ranks = count(1 + sum(map(_is_protected, here)))
        return next(cost for rank in ranks if (cost := _cost(declared, name, rank)) not in held)
    domains = skew.all_domains(view.nodes, key)
    tally = view.pods.groups.tally(siblings(pod))
    if name in domains.index_of:
        before = int(tally.placed(domains)[domains.index_of[name]])
    else:
        waiting = (each for alike in tally.waiting.values() for each in alike.items())
        before = sum(pods for selector, pods in waiting if pin[0] in selector)
    return _cost(declared, name, before + 1)


def corrections(
    view: ClusterView, pods: Sequence[PodRecord], rules: Sequence[SpreadRule]
) -> list[tuple[PodRecord, int]]:
    """The costs to change among one ReplicaSet's pods. Costs that serve are left as they are."""
    by_key = list({rule.key: rule for rule in rules}.values())
    cells: defaultdict[Cell, list[PodRecord]] = defaultdict(list)
    protected: Counter[Cell] = Counter()
    for pod in sorted(pods, key=_dearest_first):
        # The controller deletes unbound pods first whatever they cost, but a pinned one will bind.
        if labels := _labels(view, pod):
            cell = tuple(labels.get(rule.key) for rule in by_key)
            protected[cell] += _is_protected(pod)
            if pod.foreign_cost is None:
                cells[cell].append(pod)

    if len(by_key) == 1:
        costs = {
            cell: [
                _cost(by_key[0].declared, cell[0], protected[cell] + 1 + index)
                for index in range(len(members))
            ]
            for cell, members in cells.items()
        }
    else:
        costs = _joint_costs(cells, by_key)
    return [change for cell, members in cells.items() for change in _assign(members, costs[cell])]


def _labels(view: ClusterView, pod: PodRecord) -> Labels:
    node = view.nodes.get(pod.node)
    return node.labels if node else dict(pod.pin)


def _is_protected(pod: PodRecord) -> bool:
    """Whether someone has given the pod a cost that outlasts Ballast's, and so a first rank."""
    return pod.foreign_cost is not None and pod.foreign_cost >= 0


def _cost(declared: Sequence[Domain], name: str | None, rank: int) -> int:
    if not declared:
        return -rank
    domain = next((each for each in declared if each.name == name), None)
    if domain and rank <= domain.min:
        return domain.min - rank
    if domain is None or not domain.weight:
        return _UNWANTED - rank
    total = sum(each.weight for each in declared)
    return max(_UNWANTED - rank, -round(_RESOLUTION * (rank - 0.5) * total / domain.weight))


def _joint_costs(
    cells: dict[Cell, list[PodRecord]], rules: Sequence[SpreadRule]
) -> dict[Cell, list[int]]:
    """Number the pods in the order that would build the workload up in balance on every key."""
    costs: dict[Cell, list[int]] = {cell: [] for cell in cells}
    placed: list[Counter[str | None]] = [Counter() for _ in rules]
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
    """Give the dearest costs to the first pod of each node, the next to the second, and so on.

    A scale-down then always takes from a node with the most replicas. Within one such layer the
    order is free, so a pod that holds one of its layer's costs keeps it.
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
