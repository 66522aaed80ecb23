"""From pods and offers to the solver's arrays, and from its answer back to nodes."""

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
from webhook.planner.fleet import Batch, Offer, Question
from webhook.planner.quotas import Item, zone_quotas
from webhook.planner.solver.problem import Mask, Packing, Problem, how_many
from webhook.planner.solver.program import Ints
from webhook.planner.workload import Replicas, Unplaceable

# The arrays hold offers times shapes: at this many, some 100 MB over the whole of EC2's catalogue.
MAX_SHAPES = 3_000
# Zones and pools multiply both. This many entries take about 1 GiB at the peak.
_MAX_ENTRIES = 30_000_000


@dataclass(frozen=True)
class Formulation:
    problem: Problem
    offers: Sequence[Offer]  # By bin.
    items: Sequence[Item]
    unit: float  # The dollars an hour that the solver calls 1.

    def batches(self, packing: Packing, pods: Mapping[Replicas, int] | None = None) -> list[Batch]:
        """Deal all pods, or only these, to the places that the packing has for them."""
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
        """How many nodes in a row get the same pods."""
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


def formulate(question: Question, pods: Mapping[Replicas, int] | None = None) -> Formulation:
    """The problem of packing all pods, or only this many of each group."""
    _refuse_oversized_daemons(question)
    rooms = {offer: _room(offer, question) for offer in question.offers}
    offers = [offer for offer, room in rooms.items() if min(room.values()) >= 0]
    if not offers:
        raise InvalidInput(f"no instance type will do: {_crowded(question, rooms)}")
    items = _items(question, pods or {group: group.count for group in question.groups})
    if len(items) * len(offers) > _MAX_ENTRIES:
        raise InvalidInput(
            f"{len(items):,} kinds of pod on {len(offers):,} kinds of node, counting each zone, "
            "are too many; narrow the types with --types, or plan a part at a time"
        )
    resources = sorted({name for group in question.groups for name in group.needs})
    room = np.array([[rooms[offer].get(name, 0) for name in resources] for offer in offers])
    needs = (item.needs for item in items)
    size = np.array([[each.get(name, 0) for name in resources] for each in needs])
    limit = how_many(size[None], room[:, None]) * _allowed(items, offers)
    _refuse_homeless(question, items, limit, rooms)

    position: dict[Replicas, list[int]] = {group: [] for group in question.groups}
    for at, item in enumerate(items):
        for group in item.groups:
            position[group].append(at)
    for rule in question.rules.node_limits:
        members = list({at for group in rule.groups for at in position[group]})
        most = min(rule.most, sum(group.count for group in rule.groups))
        limit[:, members] = np.minimum(limit[:, members], most)
        if len({items[at].groups[0] for at in members}) > 1:
            # A limit that groups share is one more resource, of which each pod takes one.
            size = np.column_stack([size, np.isin(np.arange(len(items)), members)])
            room = np.column_stack([room, np.full(len(offers), most)])
    clash = np.zeros((len(items), len(items)), bool)
    for group, others in _opponents(question).items():
        clash[np.ix_(position[group], [at for other in others for at in position[other]])] = True
    limit[:, [not item.groups for item in items]] = 1

    counts, fewest, largest, quotas = zone_quotas(items, question.rules, limit.max(axis=0) > 0)
    limit = np.minimum(limit, largest)
    # Room that no load can use only weakens the bounds: 3.6Gi holds 3Gi of 1Gi pods.
    step = np.maximum(np.gcd.reduce(size, axis=0), 1)
    size, room = size // step, np.minimum(room, limit @ size) // step
    price = np.array([offer.price for offer in offers])
    bins = np.arange(len(offers))
    problem = Problem(bins, price / price.min(), room, limit, size, clash, counts, fewest, largest)
    return Formulation(replace(problem, quotas=quotas), offers, items, float(price.min()))


def _room(offer: Offer, question: Question) -> dict[str, int]:
    """What is left for pods after headroom and DaemonSets. Negative if those do not fit."""
    room = {**offer.allocatable, **offer.policy_room}
    if question.headroom:
        for name in ("cpu", "memory"):
            room[name] = floor(room[name] * (1 - question.headroom))
    for daemon in question.daemons:
        if offer.runs(daemon):
            for name, amount in daemon.requests.items():
                room[name] = room.get(name, 0) - amount
    # A virtual node may report any amount, and the solver's sums must stay within 64 bits.
    return {name: min(amount, MAX_CHARGE) for name, amount in room.items()}


def _opponents(question: Question) -> dict[Replicas, set[Replicas]]:
    opponents: dict[Replicas, set[Replicas]] = {}
    for one, other in question.rules.apart:
        opponents.setdefault(one, set()).add(other)
        opponents.setdefault(other, set()).add(one)
    return opponents


def _items(question: Question, pods: Mapping[Replicas, int]) -> list[Item]:
    """Groups that no rule tells apart are one item. One that zones matter to is an item a zone."""
    zonal = {group for rule in question.rules.zone_rules for group in rule.groups}
    opponents = _opponents(question)
    shapes: dict[object, list[Replicas]] = {}
    for group in question.groups:
        ties = frozenset([*question.rules.limits_on.get(group, ()), *opponents.get(group, ())])
        shape = (frozenset(group.needs.items()), group.wants, ties)
        shapes.setdefault(group if group in zonal else shape, []).append(group)
    if len(shapes) > MAX_SHAPES:
        raise InvalidInput(
            f"the pods have {len(shapes):,} different shapes, and the limit is {MAX_SHAPES:,}; "
            "plan a part at a time"
        )
    items = [
        Item(tuple(groups), sum(pods[group] for group in groups), zone)
        for groups in shapes.values()
        for zone in (question.zones if groups[0] in zonal else [""])
    ]
    if question.min_nodes > 1:
        # A token of no size, of which a node takes one.
        items.append(Item((), question.min_nodes))
    return items


def _allowed(items: Sequence[Item], offers: Sequence[Offer]) -> Mask:
    """[offer, item]: whether labels and zone let the item run there."""
    zones = np.array([offer.zone for offer in offers])
    known: dict[tuple[Selector, ...], list[bool]] = {}
    allowed = np.ones((len(offers), len(items)), bool)
    for at, item in enumerate(items):
        for group in item.groups[:1]:
            if group.wants not in known:
                known[group.wants] = [group.accepts(offer.labels) for offer in offers]
            allowed[:, at] = known[group.wants]
        if item.zone:
            allowed[:, at] &= zones == item.zone
    return allowed


def _refuse_oversized_daemons(question: Question) -> None:
    """A cluster's DaemonSet that no node could hold must not rule those nodes out for every pod."""
    for daemon in (each for each in question.daemons if not each.is_required):
        rooms, needs = {}, daemon.requests.items()
        for offer in (each for each in question.offers if each.runs(daemon)):
            if all(amount <= offer.allocatable.get(name, 0) for name, amount in needs):
                break
            rooms[offer] = dict(offer.allocatable)
        else:
            if rooms:
                reason = f"fits no instance type: {_shortage(daemon, rooms)}"
                raise Unplaceable(f"{daemon.name} {reason}", {daemon: reason})


def _refuse_homeless(
    question: Question, items: Sequence[Item], limit: Ints, rooms: dict[Offer, dict[str, int]]
) -> None:
    housed = {
        g for item, ok in zip(items, limit.max(axis=0), strict=True) if ok for g in item.groups
    }
    homeless = list(dict.fromkeys(g for item in items for g in item.groups if g not in housed))
    reasons = {}
    for group in homeless:
        matching = {offer: room for offer, room in rooms.items() if group.accepts(offer.labels)}
        if usable := {offer: room for offer, room in matching.items() if min(room.values()) >= 0}:
            why = _shortage(group, usable)
        else:
            why = _crowded(question, matching) if matching else _mismatch(group)
        reasons[group] = f"fits no instance type: {why}"
    if homeless:
        first, *others = sorted(homeless, key=lambda group: not group.is_required)
        more = f". Nor does {some_of([each.name for each in others])}" if others else ""
        raise Unplaceable(f"{first.name} {reasons[first]}{more}", reasons)


def _crowded(question: Question, rooms: dict[Offer, dict[str, int]]) -> str:
    """Why none of these offers has room for its DaemonSets, by the example of the dearest."""
    offer = max(rooms, key=lambda offer: offer.price)
    name = next(name for name, left in rooms[offer].items() if left < 0)
    daemons = [d for d in question.daemons if name in d.requests and offer.runs(d)]
    need = describe_amount(name, sum(daemon.requests[name] for daemon in daemons))
    hint = "" if name in offer.allocatable else f"; pass --ignore-resource {name}"
    return (
        f"even {offer.instance.name} lacks the {name} {need} for "
        f"{some_of([daemon.name for daemon in daemons])}{hint}"
    )


def _mismatch(group: Replicas) -> str:
    if not group.wants:
        return "its node affinity has no valid term"
    hint = "; see --zones" if group.tests(ZONE) else ""
    return f"no candidate has the labels {' or '.join(map(str, group.wants))}{hint}"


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
