"""Which pause pods to create and which to delete, to go from those that exist to those wanted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from webhook.api.requests import Amounts
from webhook.api.settings import Settings
from webhook.capacity.reserve.manifests import Room, prefix_of
from webhook.cluster.reserve_pods import ReservePod, Role

# A node's pause pods are left alone while they hold between these shares of the wanted room.
_TOO_LITTLE, _TOO_MUCH = 0.95, 1.25
_MOST_ON_A_NODE = 3  # Pause pods.
_AFTER_A_REFUSAL = 5.0  # Seconds until a node that has refused a pause pod gets another.


@dataclass(eq=False)
class Holding:
    """What all the policies together want to hold, as one pass of sizing found it."""

    rooms: dict[str, Room] = field(default_factory=dict)  # By node.
    new_nodes: list[Room] = field(default_factory=list)
    asks_at: float = 0.0  # No node is asked for earlier, so that a brief shortfall buys none.
    most_nodes: int = 0  # The cap on `node` pods, whether they are Pending or bound.
    guards_new_nodes: bool = False  # Some protected pod could not preempt an expendable pod.
    bound: frozenset[str] = frozenset()  # The uids of the pause pods that the pass saw on a node.
    policies: frozenset[tuple[str, int]] = frozenset()  # The uid and generation of each.


class Creation(NamedTuple):
    room: Room
    node: str  # Empty if the pod asks for a new node.


Change = Creation | ReservePod  # A ReservePod stands for the deletion of that pod.


class Changes:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._holding = settings, Holding()
        self._surplus_since: dict[str, float] = {}  # By node.
        self._refused_at: dict[str, float] = {}  # By node.
        # The uids of the `node` pods that answer the current holding, by their names' prefix.
        self._asked: dict[str, set[str]] = defaultdict(set)

    def towards(
        self,
        holding: Holding,
        pods: Iterable[ReservePod],
        free: Mapping[str, Amounts],
        now: float,
    ) -> Iterator[Change]:
        """`free` has each node that may get a pause pod now, and the room that real pods leave."""
        is_edited = not self._holding.policies <= holding.policies
        if holding is not self._holding:
            self._holding, self._asked = holding, defaultdict(set)
        by_node, for_nodes = defaultdict(list), []
        for pod in pods:
            if pod.has_ended or (pod.role is Role.ROOM and pod.is_refused):
                self._refused_at[pod.node] = now
                yield pod
                continue
            by_node[pod.node].append(pod)
            for_nodes += [pod] * (pod.role is Role.NODE)
        by_node.pop("", None)
        self._refused_at = {n: t for n, t in self._refused_at.items() if now < t + _AFTER_A_REFUSAL}
        yield from self._shrink(by_node, -inf if is_edited else now, now)
        for node, room in holding.rooms.items():
            if node in free and node not in self._refused_at:
                yield from _top_up(node, room, by_node.get(node, []), free[node])
        yield from self._ask(for_nodes, now)

    def _shrink(
        self, by_node: Mapping[str, list[ReservePod]], since: float, now: float
    ) -> Iterator[ReservePod]:
        known, rooms = self._surplus_since, self._holding.rooms
        surplus = {node: _surplus(pods, rooms.get(node)) for node, pods in by_node.items()}
        self._surplus_since = {n: min(known.get(n, now), since) for n in surplus if surplus[n]}
        for node, began in list(self._surplus_since.items()):
            if now >= began + self._settings.reserve_shrink_after:
                yield from surplus[node]

    def _ask(self, pods: list[ReservePod], now: float) -> Iterator[Change]:
        """Keep one `node` pod for each new node that is wanted.

        A pod that has got its node since the last pass counts until the next pass, even if it has
        been preempted meanwhile. Otherwise Ballast would ask for the same node twice.
        """
        holding, wanted = self._holding, defaultdict(list)
        for room in holding.new_nodes:
            wanted[prefix_of(room, self._settings)].append(room)
        for pod in sorted(pods, key=lambda each: (not each.is_bound, each.name)):
            prefix = pod.name.rpartition("-")[0] + "-"
            asked = self._asked[prefix]
            if pod.uid in holding.bound or pod.uid in asked:
                continue
            if pod.is_bound or len(asked) < len(wanted.get(prefix, ())):
                asked.add(pod.uid)
            else:
                yield pod
        lacking = [r for p, rooms in wanted.items() for r in rooms[len(self._asked[p]) :]]
        if now >= holding.asks_at:
            allowed = max(0, holding.most_nodes - len(pods))
            yield from (Creation(room, "") for room in lacking[:allowed])


def _held(pods: Iterable[ReservePod]) -> Counter[str]:
    return sum((Counter(pod.requests) for pod in pods), Counter[str]())


def _surplus(pods: list[ReservePod], wanted: Room | None) -> list[ReservePod]:
    """The pods that hold too much. A `node` pod stays while any of its node's room is wanted."""
    if wanted is None:
        return pods
    is_too_much = any(n > _TOO_MUCH * wanted.requests.get(r, 0) for r, n in _held(pods).items())
    is_whole_node = any(pod.role is Role.NODE for pod in pods)
    return pods if is_too_much and not is_whole_node else []


def _top_up(node: str, room: Room, pods: list[ReservePod], free: Amounts) -> Iterator[Change]:
    held = _held(pods)
    target = Counter({name: min(n, free.get(name, 0)) for name, n in room.requests.items()})
    if not all(target.values()):  # Real pods have filled the node since the last pass.
        return
    if pods and all(held[name] >= _TOO_LITTLE * n for name, n in target.items()):
        return
    if len(pods) >= _MOST_ON_A_NODE:  # The next step replaces them with a single pod.
        yield from (pod for pod in pods if pod.role is Role.ROOM)
    elif free["pods"] > len(pods):
        yield Creation(room._replace(requests=dict(target - held)), node)
