"""Turns pods and offers into the solver's arrays, and the solver's answer back into nodes."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import floor, inf

import numpy as np

from webhook.api.errors import InvalidInput
from webhook.api.names import some_of
from webhook.api.quantity import describe_amount
from webhook.api.selectors import ZONE, Selector
from webhook.cluster.usage import MAX_CHARGE
from webhook.planner.fleet import Batch, FleetSpec, Offer
from webhook.planner.solver.problem import Mask, Packing, Problem, how_many
from webhook.planner.solver.program import Ints
from webhook.planner.workload import Replicas, Unplaceable
from webhook.planner.zone_counts import Item, zone_counts

# The arrays have an entry for each offer and shape. With this many shapes and all of EC2's types,
# they take about 100 MB.
MAX_SHAPES = 3_000
# Zones and node pools multiply the offers and the shapes. This many entries take about 1 GiB.
_MAX_ENTRIES = 30_000_000


@dataclass(frozen=True)
class Formulation:
    problem: Problem
    offers: Sequence[Offer]  # The offer that each bin stands for.
    items: Sequence[Item]
    unit: float  # A price of 1 in the solver is this many dollars an hour.

    def batches(self, packing: Packing, pods: Mapping[Replicas, int] | None = None) -> list[Batch]:
        """Assign all pods, or only those in `pods`, to the places that the packing has for them."""
        queues = [
            _Queue((g, min(g.count, total) if pods is None else pods[g]) for g in item.groups)
            for item, total in zip(self.items, packing.counts.tolist(), strict=True)
        ]
        batches = []
        for load, nodes in sorted(packing.loads.items()):
            while nodes:
                alike = min([nodes, *(queues[item].repeats(count) for item, count in load.items)])
                held: dict[Replicas, int] = {}
                for item, count in load.items:
                    held |= queues[item].take(count, int(alike))
                batches.append(Batch(self.offers[load.bin], int(alike), held))
                nodes -= int(alike)
        return batches


class _Queue:
    """The pods of one item that have no node yet."""

    def __init__(self, counts: Iterable[tuple[Replicas, int]]) -> None:
        self.waiting = deque(entry for entry in counts if entry[1])

    def repeats(self, places: int) -> float:
        """How many of the next nodes get the same pods, if each node has this many places."""
        return max(self.waiting[0][1] // places, 1) if self.waiting else inf

    def take(self, places: int, nodes: int) -> dict[Replicas, int]:
        taken = {}
        while places and self.waiting:
            group, left = self.waiting.popleft()
            taken[group] = min(left, places)
            places -= taken[group]
            if left := left - taken[group] * nodes:
                self.waiting.appendleft((group, left))
        return taken


def formulate(spec: FleetSpec, pods: Mapping[Replicas, int] | None = None) -> Formulation:
    """The problem of packing all pods, or only as many of each group as `pods` says."""
    _refuse_oversized_daemons(spec)
    rooms = {offer: _room(offer, spec) for offer in spec.offers}
    offers = [offer for offer, room in rooms.items() if min(room.values()) >= 0]
    if not offers:
        raise InvalidInput(f"no instance type will do: {_daemon_shortage(spec, rooms)}")
    items = _items(spec, pods or {group: group.count for group in spec.groups})
    if len(items) * len(offers) > _MAX_ENTRIES:
        raise InvalidInput(
            f"{len(items):,} kinds of pod on {len(offers):,} kinds of node, counting each zone, "
            "are too many; narrow the types with --types, or plan a part at a time"
        )
    resources = sorted({name for group in spec.groups for name in group.needs})
    room = np.array([[rooms[offer].get(name, 0) for name in resources] for offer in offers])
    needs = (item.needs for item in items)
    size = np.array([[each.get(name, 0) for name in resources] for each in needs])
    limit = how_many(size[None], room[:, None]) * _allowed(items, offers)
    _refuse_unplaceable(spec, items, limit, rooms)

    position: dict[Replicas, list[int]] = {group: [] for group in spec.groups}
    for at, item in enumerate(items):
        for group in item.groups:
            position[group].append(at)
    for rule in spec.rules.node_limits:
        members = list({at for group in rule.groups for at in position[group]})
        most = min(rule.most, sum(group.count for group in rule.groups))
        limit[:, members] = np.minimum(limit[:, members], most)
        if len({items[at].groups[0] for at in members}) > 1:
            # A limit that groups share is one more resource, of which each pod takes one.
            size = np.column_stack([size, np.isin(np.arange(len(items)), members)])
            room = np.column_stack([room, np.full(len(offers), most)])
    clash = np.zeros((len(items), len(items)), bool)
    for group, others in _conflicting_groups(spec).items():
        clash[np.ix_(position[group], [at for other in others for at in position[other]])] = True
    limit[:, [not item.groups for item in items]] = 1

    counts, fewest, largest, count_limits = zone_counts(items, spec.rules, limit.max(axis=0) > 0)
    limit = np.minimum(limit, largest)
    # Room that no pod can use only weakens the bounds, so it is rounded off. For example, if every
    # pod requests 1Gi, then 3.6Gi of room holds no more than 3Gi does.
    step = np.maximum(np.gcd.reduce(size, axis=0), 1)
    size, room = size // step, np.minimum(room, limit @ size) // step
    price = np.array([offer.price for offer in offers])
    bins = np.arange(len(offers))
    problem = Problem(bins, price / price.min(), room, limit, size, clash, counts, fewest, largest)
    return Formulation(
        replace(problem, count_limits=count_limits), offers, items, float(price.min())
    )


def _room(offer: Offer, spec: FleetSpec) -> dict[str, int]:
    """The room for pods after headroom and DaemonSets. It is negative if those do not fit."""
    room = {**offer.allocatable, **offer.policy_room}
    if spec.headroom:
        for name in ("cpu", "memory"):
            room[name] = floor(room[name] * (1 - spec.headroom))
    for daemon in spec.daemons:
        if offer.runs(daemon):
            for name, amount in daemon.requests.items():
                room[name] = room.get(name, 0) - amount
    # A virtual node may report any amount, and the solver's sums must stay within 64 bits.
    return {name: min(amount, MAX_CHARGE) for name, amount in room.items()}


def _conflicting_groups(spec: FleetSpec) -> dict[Replicas, set[Replicas]]:
    conflicts: dict[Replicas, set[Replicas]] = {}
    for one, other in spec.rules.apart:
        conflicts.setdefault(one, set()).add(other)
        conflicts.setdefault(other, set()).add(one)
    return conflicts


def _items(spec: FleetSpec, pods: Mapping[Replicas, int]) -> list[Item]:
    """Merge the groups that no rule tells apart into one item.

    A group that a zone rule counts gets one item for each zone instead.
    """
    zonal = {group for rule in spec.rules.zone_rules for group in rule.groups}
    conflicts = _conflicting_groups(spec)
    shapes: dict[object, list[Replicas]] = {}
    for group in spec.groups:
        ties = frozenset([*spec.rules.limits_on.get(group, ()), *conflicts.get(group, ())])
        shape = (frozenset(group.needs.items()), group.node_selectors, ties)
        shapes.setdefault(group if group in zonal else shape, []).append(group)
    if len(shapes) > MAX_SHAPES:
        raise InvalidInput(
            f"the pods have {len(shapes):,} different shapes, and the limit is {MAX_SHAPES:,}; "
            "plan a part at a time"
        )
    items = [
        Item(tuple(groups), sum(pods[group] for group in groups), zone)
        for groups in shapes.values()
        for zone in (spec.zones if groups[0] in zonal else [""])
    ]
    if spec.min_nodes > 1:
        # To force a minimum of nodes, add that many items of no size. Each node takes only one.
        items.append(Item((), spec.min_nodes))
    return items


def _allowed(items: Sequence[Item], offers: Sequence[Offer]) -> Mask:
    """An array by [offer, item] that says whether the labels and zone let the item run there."""
    zones = np.array([offer.zone for offer in offers])
    known: dict[tuple[Selector, ...], list[bool]] = {}
    allowed = np.ones((len(offers), len(items)), bool)
    for at, item in enumerate(items):
        for group in item.groups[:1]:
            if group.node_selectors not in known:
                known[group.node_selectors] = [group.accepts(offer.labels) for offer in offers]
            allowed[:, at] = known[group.node_selectors]
        if item.zone:
            allowed[:, at] &= zones == item.zone
    return allowed


def _refuse_oversized_daemons(spec: FleetSpec) -> None:
    """Raise Unplaceable for a DaemonSet of the cluster that fits none of the nodes it selects.

    The caller can then leave that DaemonSet out. Otherwise it would rule out those nodes for every
    other pod.
    """
    for daemon in (each for each in spec.daemons if not each.is_required):
        rooms, needs = {}, daemon.requests.items()
        for offer in (each for each in spec.offers if each.runs(daemon)):
            if all(amount <= offer.allocatable.get(name, 0) for name, amount in needs):
                break
            rooms[offer] = dict(offer.allocatable)
        else:
            if rooms:
                reason = f"fits no instance type: {_shortage(daemon, rooms)}"
                raise Unplaceable(f"{daemon.name} {reason}", {daemon: reason})


def _refuse_unplaceable(
    spec: FleetSpec, items: Sequence[Item], limit: Ints, rooms: dict[Offer, dict[str, int]]
) -> None:
    placeable = {
        g for item, ok in zip(items, limit.max(axis=0), strict=True) if ok for g in item.groups
    }
    unplaceable = list(
        dict.fromkeys(g for item in items for g in item.groups if g not in placeable)
    )
    reasons = {}
    for group in unplaceable:
        matching = {offer: room for offer, room in rooms.items() if group.accepts(offer.labels)}
        if usable := {offer: room for offer, room in matching.items() if min(room.values()) >= 0}:
            why = _shortage(group, usable)
        else:
            why = _daemon_shortage(spec, matching) if matching else _mismatch(group)
        reasons[group] = f"fits no instance type: {why}"
    if unplaceable:
        first, *others = sorted(unplaceable, key=lambda group: not group.is_required)
        more = f". Nor does {some_of([each.name for each in others])}" if others else ""
        raise Unplaceable(f"{first.name} {reasons[first]}{more}", reasons)


def _daemon_shortage(spec: FleetSpec, rooms: dict[Offer, dict[str, int]]) -> str:
    """Explain why no offer has room for its DaemonSets, with the most expensive as an example."""
    offer = max(rooms, key=lambda offer: offer.price)
    name = next(name for name, left in rooms[offer].items() if left < 0)
    daemons = [d for d in spec.daemons if name in d.requests and offer.runs(d)]
    need = describe_amount(name, sum(daemon.requests[name] for daemon in daemons))
    hint = "" if name in offer.allocatable else f"; pass --ignore-resource {name}"
    return (
        f"even {offer.instance.name} lacks the {name} {need} for "
        f"{some_of([daemon.name for daemon in daemons])}{hint}"
    )


def _mismatch(group: Replicas) -> str:
    if not group.node_selectors:
        return "its node affinity has no valid term"
    hint = "; see --zones" if group.selects_by(ZONE) else ""
    return f"no candidate has the labels {' or '.join(map(str, group.node_selectors))}{hint}"


def _shortage(group: Replicas, rooms: dict[Offer, dict[str, int]]) -> str:
    needs = {name: f"{name} {describe_amount(name, n)}" for name, n in group.requests.items()}
    for name, amount in group.requests.items():
        offer = max(rooms, key=lambda offer: rooms[offer].get(name, 0))
        most = rooms[offer].get(name, 0)
        if amount > most and name not in offer.allocatable:
            return (
                f"it needs {needs[name]}, which no candidate has; "
                f"allow other types, or pass --ignore-resource {name}"
            )
        if amount > most:
            return (
                f"it needs {needs[name]}, and the most that one has free is "
                f"{describe_amount(name, most)}, on {offer.instance.name}"
            )
    for rule, amount in group.policy_needs.items():
        if all(amount > room[rule] for room in rooms.values()):
            return f"a CapacityPolicy's {rule.partition(' #')[0]} leaves too little on each"
    needs.pop("pods")
    return f"none has {' and '.join(needs.values())} together"
