"""Pods that Ballast has admitted but not yet seen on the watch.

Without them a burst would be decided from stale counts. But an admitted pod may still be refused,
and nothing says so: each reservation is a guess until the watch confirms it.
"""

from collections import OrderedDict
from math import inf
from typing import NamedTuple

from webhook.cluster.pod_record import Owner, PodRecord
from webhook.cluster.pods import PodTable

# A pod reaches the watch within milliseconds. This leaves room for slow webhooks after Ballast's,
# and for a stalled watch to be noticed before any pod that it hides is forgotten.
LIFETIME = 10.0
# 2,000 pods a second for a whole lifetime, far more than an API server creates.
LIMIT = 20_000

# Pods that one creator makes: a controller's, or those with one name or name prefix.
Source = tuple[str, Owner | str]


class Reservation(NamedTuple):
    pod: PodRecord
    source: Source
    made: float


def source_of(pod: PodRecord, generate_name: str) -> Source:
    if has_fixed_name(pod, generate_name):
        return pod.identity.namespace, "=" + pod.name
    return pod.identity.namespace, pod.identity.owner or generate_name


def has_fixed_name(pod: PodRecord, generate_name: str) -> bool:
    """Whether every attempt to create the pod uses one name, so that only one can succeed."""
    owner = pod.identity.owner
    return bool(pod.name) and (not generate_name or bool(owner and owner.kind == "StatefulSet"))


class Reservations:
    def __init__(self, pods: PodTable) -> None:
        self._pods = pods
        self._by_token: OrderedDict[str, Reservation] = OrderedDict()  # Oldest first.
        self._by_source: dict[Source, dict[str, Reservation]] = {}

    def __len__(self) -> int:
        return len(self._by_token)

    @property
    def newest(self) -> float:
        """When the latest was made."""
        return next((each.made for each in reversed(self._by_token.values())), -inf)

    def get(self, token: str) -> Reservation | None:
        return self._by_token.get(token)

    def of(self, source: Source) -> dict[str, Reservation]:
        """A source's reservations by token, oldest first."""
        return self._by_source.get(source) or {}

    def add(self, token: str, reservation: Reservation) -> None:
        self._by_token[token] = reservation
        self._by_source.setdefault(reservation.source, {})[token] = reservation
        self._pods.count(token, reservation.pod, +1)

    def drop(self, token: str) -> None:
        if reservation := self._by_token.pop(token, None):
            siblings = self._by_source[reservation.source]
            del siblings[token]
            if not siblings:
                del self._by_source[reservation.source]
            self._pods.count(token, reservation.pod, -1)
            self._pods.groups.prune(reservation.pod.identity)

    def drop_unpinned(self, source: Source) -> None:
        """An unpinned pod carries no token, but any one of its source's will do."""
        for token, reservation in self.of(source).items():
            if not reservation.pod.pin:
                self.drop(token)
                return

    def expire(self, before: float) -> None:
        while self._by_token:
            token = next(iter(self._by_token))
            if self._by_token[token].made >= before:
                return
            self.drop(token)
