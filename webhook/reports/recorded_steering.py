"""What Ballast has written in one namespace, for a reader who may not see the rest of the cluster.

Without the nodes and everyone's pods, no decision can be made afresh. So the answer comes from the
status of the namespace's policies, and from the notes on its pods.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from webhook.api import annotations
from webhook.api.objects import Fields, Object
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS, Mode
from webhook.api.spread_policy import WorkloadPlacement
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client, Forbidden, NotFound
from webhook.kube.resources import PODS, TEAM_POLICIES
from webhook.reports.workloads import RunningWorkload, Spread
from webhook.spread.decisions import Reason
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_exempt, why_owner_gets_no_pin
from webhook.spread.steering import Steering

UNKNOWN_DOMAIN = "(unknown)"

_REASONS = {reason.value: reason for reason in Reason}


class _Status(Fields):
    placements: tuple[WorkloadPlacement, ...] = ()


class _PolicyWithStatus(Object):
    status: _Status = _Status()


class _UnmeasuredSpread(Spread):
    """Nothing shows a domain that has none of the pods, so the skew is not known."""

    skew: None  # type: ignore[assignment]


class Recorded:
    def __init__(self, client: Client, view: ClusterView, namespace: str) -> None:
        self._view = view
        self._notes = {
            pod.metadata.name: pod.metadata for pod in client.list(PODS, namespace, into=Object)
        }
        self._pods = defaultdict(list)
        for pod in view.pods.in_namespace(namespace):
            if not pod.terminating and pod.name in self._notes:
                self._pods[pod.identity].append(pod)
        # By policy name and workload.
        self._placements: dict[tuple[str, str], WorkloadPlacement] = {}
        with suppress(Forbidden, NotFound):
            for policy in client.list(TEAM_POLICIES, namespace, into=_PolicyWithStatus):
                for each in policy.status.placements:
                    self._placements[f"{namespace}/{policy.metadata.name}", each.workload] = each

    def steering_of(self, workload: RunningWorkload, samples: list[PodRecord]) -> Steering | None:
        """What Ballast recorded. None if the workload has something to spread, but no record."""
        view, pod = self._view, samples[0]
        rules = rules_for(view, pod)
        for placement in self._placements_of(workload, pod):
            if placement.reason in _REASONS:
                return Steering(placement.steered, _REASONS[placement.reason])
        newest = max(self._pods_like(samples), key=self._age_order, default=pod)
        notes = self._notes[newest.name].annotations if newest.name in self._notes else None
        if newest.audited_pin and not newest.steered_to:
            return Steering(False, Reason.AUDITED)
        if reason := _REASONS.get((notes or {}).get(annotations.REASON, "")):
            return Steering(bool(newest.steered_to), reason)
        if is_exempt(view, pod):
            return Steering(False, Reason.OPTED_OUT)
        if not rules:
            return Steering(False, Reason.NOTHING_TO_SPREAD)
        if pod.placement.scheduler not in DEFAULTS.schedulers:
            return Steering(False, Reason.OTHER_SCHEDULER)
        reason = why_owner_gets_no_pin(view, pod)
        return Steering(False, reason) if reason else None

    def rebalancing_of(self, workload: RunningWorkload, samples: list[PodRecord]) -> Mode | None:
        """The mode in which its running pods are moved, if a policy's status gives that."""
        said = {each.rebalance for each in self._placements_of(workload, samples[0])}
        return next((mode for mode in Mode if mode.value in said), None)

    def spreads_of(self, workload: RunningWorkload, samples: list[PodRecord]) -> Iterator[Spread]:
        """The workload's spread on each key that a rule or a pin names."""
        pods = self._pods_like(samples)
        rules = {rule.key: rule for rule in rules_for(self._view, samples[0]) if rule.adds}
        keys = {*rules, *(key for pod in pods for key, _ in pod.steered_to)}
        for key in sorted(keys or {ZONE}, key=lambda key: (key != ZONE, key)):
            rule = rules.get(key)
            policy = rule.policy.name if rule and rule.policy else None
            limit, hard = (
                (rule.constraint.max_skew, rule.constraint.hard) if rule else (None, False)
            )
            if limit and policy and (placement := self._placement(policy, workload)):
                skew = placement.skew
                yield Spread(key, placement.domains, 0, skew, limit, hard, policy, skew > limit)
            else:
                counts = dict(sorted(Counter(_domain_of(p, key) for p in pods if p.node).items()))
                yield _UnmeasuredSpread(key, counts, 0, None, limit, hard, policy, False)

    def _placement(self, policy: str, workload: RunningWorkload) -> WorkloadPlacement | None:
        return self._placements.get((policy, f"{workload.kind.lower()}/{workload.name}"))

    def _placements_of(self, workload: RunningWorkload, pod: PodRecord) -> list[WorkloadPlacement]:
        policies = (rule.policy for rule in rules_for(self._view, pod) if rule.policy)
        return list(filter(None, (self._placement(each.name, workload) for each in policies)))

    def _pods_like(self, samples: Sequence[PodRecord]) -> list[PodRecord]:
        return [pod for sample in samples for pod in self._pods[sample.identity]]

    def _age_order(self, pod: PodRecord) -> tuple[str, bool]:
        return self._notes[pod.name].creation_timestamp or "", bool(pod.steered_to)


def _domain_of(pod: PodRecord, key: str) -> str:
    """From Kubernetes 1.35, binding copies the node's zone and region to the pod's labels."""
    known = dict(pod.identity.labels) if pod.identity.before_binding else {}
    return (known | dict(pod.node_selector) | {HOSTNAME: pod.node}).get(key, UNKNOWN_DOMAIN)
