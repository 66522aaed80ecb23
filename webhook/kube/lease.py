"""Reads and writes of one Lease. Every write is conditional on the version that was read."""

import math
from datetime import UTC, datetime
from typing import Any

import msgspec

from webhook.api.objects import Fields
from webhook.kube.client import Client, NotFound
from webhook.kube.resources import LEASES

# This is well within the time for which a renewal is valid, so a lost request can be tried again.
TIMEOUT = 2.0

HAND_OVER = "kubeballast.io/hand-over"


class LeaseSpec(Fields):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int | None = None


class HandOver(Fields):
    """The value of the HAND_OVER annotation. Its fields are filled in this order."""

    leaving: str = ""  # Set by a leader that wants a successor.
    successor: str = ""  # Set by a follower that offers itself.
    # Set by the leader as it passes the Lease on: how far the successor must read first.
    position: str = ""


class LeaseObject(Fields):
    metadata: dict[str, Any]
    spec: LeaseSpec = LeaseSpec()

    @property
    def holder(self) -> str:
        return self.spec.holder_identity or ""

    @property
    def hand_over(self) -> HandOver:
        text = self.metadata.get("annotations", {}).get(HAND_OVER, "{}")
        try:
            return msgspec.json.decode(text, type=HandOver)
        except msgspec.DecodeError:
            return HandOver()


class Lease:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client = client
        self.namespace, self.name = namespace, name

    def read(self) -> LeaseObject | None:
        path = LEASES.path(self.namespace, self.name)
        try:
            body = self._client.request("GET", path, timeout=TIMEOUT)
        except NotFound:
            return None
        return msgspec.json.decode(body, type=LeaseObject)

    def write(
        self,
        previous: LeaseObject | None,
        holder: str,
        duration: float,
        hand_over: HandOver | None = None,
    ) -> None:
        """Write the Lease, or release it if `holder` is empty.

        Raises Conflict if anybody has written since `previous` was read.
        """
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        before = previous.spec if previous else LeaseSpec()
        changes_hands = previous is not None and holder not in ("", previous.holder)
        spec = LeaseSpec(
            holder_identity=holder,
            lease_duration_seconds=math.ceil(duration),
            acquire_time=now if changes_hands else before.acquire_time or now,
            renew_time=now,
            lease_transitions=(before.lease_transitions or 0) + changes_hands,
        )
        if previous:
            self.annotate(LeaseObject(previous.metadata, spec), hand_over)
        else:
            body = {"metadata": {"name": self.name, "namespace": self.namespace}, "spec": spec}
            self._client.create(LEASES, body, timeout=TIMEOUT)

    def annotate(self, previous: LeaseObject, hand_over: HandOver | None) -> None:
        """Set or remove the hand-over, without renewing the Lease."""
        notes = dict(previous.metadata.get("annotations", {}))
        notes.pop(HAND_OVER, None)
        if hand_over:
            notes[HAND_OVER] = msgspec.json.encode(hand_over).decode()
        body = {"metadata": previous.metadata | {"annotations": notes}, "spec": previous.spec}
        self._client.replace(LEASES, body, timeout=TIMEOUT)
