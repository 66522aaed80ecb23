"""Each ReservePolicy with the status that Ballast last wrote, and the reserve's pause pods."""

from collections.abc import Iterable

import msgspec

from webhook.api.reserve_policy import ReservePolicyObject, ReserveStatus, reserve_policy_of
from webhook.cluster.reserve_pods import total
from webhook.cluster.view import ClusterView


class PolicyWithStatus(msgspec.Struct, rename="camel"):
    name: str
    topology_key: str
    is_audit: bool
    error: str
    status: ReserveStatus | None  # None until Ballast has written a status for the current spec.


class ReserveSummary(msgspec.Struct, rename="camel"):
    policies: list[PolicyWithStatus]
    held: dict[str, int]  # The sum of the requests of the pause pods that have a node.
    holding_pods: int
    waiting_pods: int  # Pause pods that have no node yet.


def summarize_reserve(view: ClusterView, policies: Iterable[ReservePolicyObject]) -> ReserveSummary:
    holding = [pod for pod in view.reserve_pods.values() if pod.is_holding]
    return ReserveSummary(
        policies=sorted(map(_with_status, policies), key=lambda each: each.name),
        held=total(pod.requests for pod in holding),
        holding_pods=len(holding),
        waiting_pods=sum(not (pod.is_bound or pod.has_ended) for pod in view.reserve_pods.values()),
    )


def _with_status(stored: ReservePolicyObject) -> PolicyWithStatus:
    policy, status = reserve_policy_of(stored), stored.status if stored.has_status else None
    return PolicyWithStatus(policy.name, policy.key, policy.audit, policy.error, status)
