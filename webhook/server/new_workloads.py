"""Remembers the namespaces in which a user has just created a workload.

The workload's policy may be the next object in the same file, so its first pods wait a moment.
"""

import time
from collections import deque

from webhook.api.objects import Object
from webhook.cluster.kinds import Kind

KINDS = (Kind.DEPLOYMENTS, Kind.STATEFUL_SETS, Kind.REPLICA_SETS, Kind.JOBS)
# This is time enough for kubectl to send its next object, and for the watch to show that object.
_POLICY_FOLLOWS_WITHIN = 0.3


class NewWorkloads:
    def __init__(self) -> None:
        self._latest: deque[tuple[str, float]] = deque(maxlen=32)

    def see(self, workload: Object) -> None:
        if not workload.metadata.owner_references:
            until = time.monotonic() + _POLICY_FOLLOWS_WITHIN
            self._latest.append((workload.metadata.namespace, until))

    def may_get_a_policy(self, namespace: str) -> bool:
        now = time.monotonic()
        return any(at == namespace and now < until for at, until in self._latest.copy())
