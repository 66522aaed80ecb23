"""Pods that Ballast has admitted but not yet seen on the watch.

Without them a burst would be decided from stale counts. But an admitted pod may still be refused,
and nothing tells Ballast so. Each reservation is a guess until the watch confirms it.

A reservation counts towards its own workload's spread for as long as it lasts. It holds room, ports
and anti-affinity against other workloads only until it is overdue, so that pods which are refused
for ever crowd no one out.
"""

from collections import OrderedDict, deque
from math import inf

from msgspec import Struct

from webhook.api.annotations import Pairs
from webhook.api.requests import Demand
from webhook.cluster.copy_on_write import CopyOnWrite, shallow_fork
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.pods import PodTable
from webhook.cluster.tally import Arrival, PodLocations

# A pod reaches the watch within milliseconds. This leaves room for slow webhooks after Ballast's,
# and for a stalled watch to be noticed before any pod that it hides is forgotten.
LIFETIME = 10.0
# This is shorter than an admission may wait, so an admission can wait to learn which reservations
# are real.
OVERDUE = 0.5
# Enough for 1,000 pods a second over a whole LIFETIME, far more than an API server creates.
LIMIT = 10_000
_LATEST = 24

# Identifies the pods of one creator: a controller's pods, or those with one name or name prefix.
Creator = tuple[str, Owner | str]
# Pods that are likely to be refused alike: those of one size in one namespace.
_Lookalikes = tuple[str, Demand]


class Reservation(Struct, frozen=True, gc=False):
    pod: PodRecord
    creator: Creator
    made: float


def creator_of(pod: PodRecord, generate_name: str) -> Creator:
    if has_fixed_name(pod, generate_name):
        return pod.namespace, "=" + pod.name
    return pod.namespace, pod.identity.owner or generate_name


def has_fixed_name(pod: PodRecord, generate_name: str) -> bool:
    """Whether every attempt to create the pod uses one name, so that only one can succeed."""
    owner = pod.identity.owner
    return bool(pod.name) and (not generate_name or bool(owner and owner.kind == "StatefulSet"))


class Reservations:
    def __init__(self, pods: PodTable) -> None:
        self._pods = pods
        self._by_token: OrderedDict[str, Reservation] = OrderedDict()  # Oldest first.
        self._by_creator: CopyOnWrite[Creator, dict[str, Reservation]] = CopyOnWrite(dict)
        self._holding: OrderedDict[str, Reservation] = OrderedDict()  # Those not in doubt.
        self._in_doubt: CopyOnWrite[_Lookalikes, PodLocations] = CopyOnWrite(PodLocations)
        # Groups in which a reservation was overdue and no pod has arrived since. The next
        # reservation in such a group is in doubt from the start.
        self._suspects: set[_Lookalikes] = set()
        self.confirmed_until = -inf  # When the newest confirmed reservation was made.
        self.latest_pins: deque[Pairs] = deque(maxlen=_LATEST)  # Tied cells take turns by these.

    def __len__(self) -> int:
        return len(self._by_token)

    def is_full(self) -> bool:
        return len(self._by_token) >= LIMIT

    def fork(self, pods: PodTable) -> "Reservations":
        fork = shallow_fork(self, "_by_token", "_holding", "_suspects", "latest_pins")
        fork._pods, fork._by_creator = pods, self._by_creator.fork()
        fork._in_doubt = self._in_doubt.fork()
        return fork

    @property
    def newest(self) -> float:
        """When the newest reservation was made."""
        return next((each.made for each in reversed(self._by_token.values())), -inf)

    def get(self, token: str) -> Reservation | None:
        return self._by_token.get(token)

    def of(self, creator: Creator) -> dict[str, Reservation]:
        """A creator's reservations by token, oldest first."""
        return self._by_creator.get(creator) or {}

    def in_doubt_like(self, pod: PodRecord) -> dict[Arrival, int]:
        """The overdue reservations of this pod's size and namespace.

        They hold room only against pods like themselves.
        """
        alike = self._in_doubt.get((pod.identity.namespace, pod.demand))
        return {} if alike is None else alike.arriving

    def others_hold_room(self, pod: PodRecord, since: float) -> bool:
        """Whether an unlike pod that was admitted by `since` is neither seen nor overdue yet."""
        for other in self._holding.values():
            if other.made > since:
                break
            if (other.pod.namespace, other.pod.demand) != (pod.namespace, pod.demand):
                return True
        return False

    def add(self, token: str, reservation: Reservation, *, in_doubt: bool = False) -> None:
        pod = reservation.pod
        if pin := pod.steered_to or pod.audited_pin:
            self.latest_pins.append(pin)
        self._by_token[token] = self._by_creator.edit(reservation.creator)[token] = reservation
        self._pods.add_reservation(token, pod)
        lookalikes = pod.identity.namespace, pod.demand
        if in_doubt or lookalikes in self._suspects:
            self._in_doubt.edit(lookalikes).count(pod, None, +1)
        else:
            self._holding[token] = reservation
            self._pods.held_resources.count(pod, None, +1)

    def confirm(self, token: str) -> bool:
        """End a reservation whose pod the watch has shown. Returns whether there was one."""
        if reservation := self._by_token.get(token):
            self.confirmed_until = max(self.confirmed_until, reservation.made)
            self._suspects.discard((reservation.pod.namespace, reservation.pod.demand))
            self.drop(token)
        return reservation is not None

    def unpinned_like(self, pod: PodRecord, creator: Creator, *, newest: bool = False) -> str:
        """The token of a matching unpinned reservation from this creator, or "".

        An unpinned pod carries no token, so the token of any reservation like it will do.
        """
        held = self.of(creator).items()
        for token, reservation in reversed(held) if newest else held:
            other = reservation.pod
            if (other.pin, other.preferred, other.audited_pin) == (
                (),
                pod.preferred,
                pod.audited_pin,
            ):
                return token
        return ""

    def drop(self, token: str) -> None:
        if (reservation := self._by_token.pop(token, None)) is None:
            return
        pod = reservation.pod
        del self._by_creator.edit(reservation.creator)[token]
        self._by_creator.drop_if_empty(reservation.creator)
        self._pods.remove_reservation(token, pod)
        if self._holding.pop(token, None):
            self._pods.held_resources.count(pod, None, -1)
            return
        key = pod.namespace, pod.demand
        self._in_doubt.edit(key).count(pod, None, -1)
        self._in_doubt.drop_if_empty(key)
        if key not in self._in_doubt:
            self._suspects.discard(key)

    def expire(self, now: float) -> None:
        while token := _made_before(self._holding, now - OVERDUE):
            pod = self._holding.pop(token).pod
            self._pods.held_resources.count(pod, None, -1)
            self._in_doubt.edit((pod.namespace, pod.demand)).count(pod, None, +1)
            self._suspects.add((pod.namespace, pod.demand))
        while token := _made_before(self._by_token, now - LIFETIME):
            self.drop(token)


def _made_before(reservations: OrderedDict[str, Reservation], time: float) -> str | None:
    token = next(iter(reservations), None)
    return token if token and reservations[token].made < time else None
