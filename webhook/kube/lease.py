"""Reads and writes of one Lease. Every write is conditional on the version that was read."""

import math
from datetime import UTC, datetime

import msgspec

from webhook.api.objects import Fields
from webhook.kube.client import Client, NotFound
from webhook.kube.resources import LEASES

# Well inside the time for which a renewal is good, so that a lost request can be tried again.
TIMEOUT = 2.0


class Terms(Fields):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int | None = None


class Record(Fields):
    metadata: dict[str, object]
    spec: Terms = Terms()

    @property
    def holder(self) -> str:
        return self.spec.holder_identity or ""


class Lease:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client = client
        self.namespace, self.name = namespace, name

    def read(self) -> Record | None:
        path = LEASES.path(self.namespace, self.name)
        try:
            body = self._client.request("GET", path, timeout=TIMEOUT)
        except NotFound:
            return None
        return msgspec.json.decode(body, type=Record)

    def write(self, previous: Record | None, holder: str, duration: float) -> None:
        """Raises Conflict if anybody wrote since `previous` was read. No holder releases it."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        before = previous.spec if previous else Terms()
        changes_hands = previous is not None and holder not in ("", previous.holder)
        spec = Terms(
            holder_identity=holder,
            lease_duration_seconds=math.ceil(duration),
            acquire_time=now if changes_hands else before.acquire_time or now,
            renew_time=now,
            lease_transitions=(before.lease_transitions or 0) + changes_hands,
        )
        if previous:
            body = {"metadata": previous.metadata, "spec": spec}
            self._client.replace(LEASES, body, timeout=TIMEOUT)
        else:
            body = {"metadata": {"name": self.name, "namespace": self.namespace}, "spec": spec}
            self._client.create(LEASES, body, timeout=TIMEOUT)
