"""The replacements that a ResourceQuota would refuse.

A replacement usually takes what its old pod gives back. That fails if the quota has been lowered
below what is in use, or now requires an amount that the pod does not state. And `count/pods` goes
on counting a pod that is stuck on a lost node.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.quota import Quota
from webhook.cluster.view import ClusterView


class QuotaRefusal(NamedTuple):
    quota: str
    entry: int  # The index of the limit within the quota.
    lacking: int  # By how much that limit is too low. It is 0 if the pod does not state the amount.


def quota_refusals(
    view: ClusterView, families: Iterable[Sequence[PodRecord]], *, linger: bool
) -> dict[str, list[QuotaRefusal]]:
    """The refusals by the old pod's uid.

    Each family is one controller's lost pods. Any family may be the last to ask for the quota.
    """
    by_namespace = defaultdict(list)
    for pods in families if view.quotas else ():
        if pods[0].identity.owner and not pods[0].identity.is_daemon:
            by_namespace[pods[0].namespace].append(pods)
    found = defaultdict(list)
    for namespace, lost in by_namespace.items():
        for name, quota in view.quotas.get(namespace, {}).items():
            for pod, entry, lacking in _refused(quota, lost, linger):
                found[pod.uid].append(QuotaRefusal(name, entry, lacking))
    return found


def _refused(
    quota: Quota, families: list[Sequence[PodRecord]], linger: bool
) -> Iterator[tuple[PodRecord, int, int]]:
    families = [pods for pods in families if quota.covers(pods[0])]
    for entry, (resource, _, left) in enumerate(quota.left):
        if linger and quota.names[entry] == "count/pods":
            left -= sum(len(pods) for pods in families if not _waits_for_its_old_pod(pods[0]))
        for pods in families:
            if charge := quota.charge(pods[0], entry):
                yield from ((pod, entry, -left) for pod in pods[: max(0, -(left // charge))])
            elif resource in ("cpu", "memory"):
                yield from ((pod, entry, 0) for pod in pods)


def _waits_for_its_old_pod(pod: PodRecord) -> bool:
    return pod.identity.owner is not None and pod.identity.owner.kind == "StatefulSet"
