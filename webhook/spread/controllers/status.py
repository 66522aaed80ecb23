"""Writes what each SpreadPolicy matches, and any error in it, to its status."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from prometheus_client import Gauge

from webhook.api.objects import Metadata
from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import PodGroup
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client, Json
from webhook.kube.events import EventRecorder
from webhook.kube.isolation import Isolation, ObjectName
from webhook.kube.resources import PODS, SPREAD_POLICIES
from webhook.kube.status import condition, validity, write_status
from webhook.runtime.pace import Pace
from webhook.scheduling.node_selection import reached_by
from webhook.spread.balance import balance_of
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_exempt
from webhook.spread.spelling import Mismatch, mismatch_of

SKEW = Gauge("ballast_spread_skew", "The worst skew among a policy's workloads.", ["policy"])

PERIOD = 1.0
_EVENTS_PER_STEP = 20
_MAX_DOMAINS_SHOWN = 100


@dataclass
class _Reach:
    matched: int = 0
    overridden: int = 0
    skew: int = 0
    groups: set[PodGroup] = field(default_factory=set)
    domains: Counter[str] = field(default_factory=Counter)


class StatusWriter:
    def __init__(self, client: Client, live: LiveView, further: Callable[[], list[Json]]) -> None:
        """`further` gives conditions that hold for every policy."""
        self._further = further
        self._client = client
        self._live = live
        self._events = EventRecorder(client)
        self._pace, self._isolation = Pace(50), Isolation("spread-status", live.clock)
        # Writes are kept apart, or each pass would clear the record of a refused one.
        self._writes = Isolation("spread-status", live.clock)
        self._shown: set[str] = set()  # The policies that have a gauge.
        self._written: dict[str, tuple[SpreadPolicy, dict[str, Any]]] = {}
        self._told: set[str] = set()  # The uids of Pending pods that have had their Event.

    def pause(self) -> None:
        self._written.clear()
        self._shown.clear()
        SKEW.clear()

    def step(self) -> None:
        if self._pace.is_resting:
            return
        with self._pace.working():
            view = self._live.fork()
            policies = view.spread_policies.by_name
            reaches = {name: _Reach() for name in policies}
            for pod, size in view.pods.samples() if policies else ():
                with self._isolation.confine(view.workload_of(pod)):
                    self._add(view, reaches, pod, size)
            mismatches: dict[str, Mismatch | None] = {}
            for name, policy in policies.items():
                with self._isolation.confine(_name_of(name)):
                    mismatches[name] = mismatch_of(view.nodes, policy)

        self._show(reaches)
        self._written = {name: each for name, each in self._written.items() if name in policies}
        for name in self._writes.in_turn(mismatches, _name_of):
            with self._writes.confine(_name_of(name)):
                self._write(policies[name], reaches[name], mismatches[name])
        self._tell_waiting_pods(view, mismatches)

    def _show(self, reaches: dict[str, _Reach]) -> None:
        for name in self._shown - reaches.keys():
            SKEW.remove(name)
        for name, reach in reaches.items():
            SKEW.labels(name).set(reach.skew)
        self._shown = set(reaches)

    def _add(
        self, view: ClusterView, reaches: dict[str, _Reach], pod: PodRecord, size: int
    ) -> None:
        namespace = view.namespaces[pod.namespace].labels
        matching = view.spread_policies.matching(namespace, pod.identity.labels)
        if not matching or pod.identity.is_daemon or is_exempt(view, pod):
            return
        keys = set()
        for policy in matching:
            reach = reaches.setdefault(policy.name, _Reach())
            reach.matched += size
            reach.overridden += size * (policy.key in keys)
            keys.add(policy.key)
        for rule in rules_for(view, pod):
            if (
                rule.policy
                and rule.adds
                and rule.group not in (reach := reaches[rule.policy.name]).groups
            ):
                balance = balance_of(view, pod, rule)
                reach.groups.add(rule.group)
                reach.domains.update(balance.pods)
                reach.skew = max(reach.skew, balance.skew)

    def _write(self, policy: SpreadPolicy, reach: _Reach, mismatch: Mismatch | None) -> None:
        before, written = self._written.get(policy.name, (None, {}))
        found = condition("DomainsFound", not mismatch, *(mismatch or ("OnNodes", "")), time.time())
        valid = validity(policy.generation, policy.error, time.time())
        if before is policy:
            valid["conditions"], known = written["conditions"][:1], written["conditions"][-1]
            found = known if known["message"] == found["message"] else found
        status = valid | {
            "conditions": valid["conditions"] + ([] if policy.error else [*self._further(), found]),
            "matchedPods": reach.matched,
            "overriddenPods": reach.overridden,
            "workloads": len(reach.groups),
            "domains": dict(reach.domains.most_common(_MAX_DOMAINS_SHOWN)),
            "skew": reach.skew,
        }
        if status != written:
            write_status(self._client, SPREAD_POLICIES, policy.name, status)
        if mismatch and found not in written.get("conditions", ()):
            about = Metadata(name=policy.name, uid=policy.uid)
            self._events.record(SPREAD_POLICIES, about, *mismatch, warning=True)
        self._written[policy.name] = policy, status

    def _tell_waiting_pods(self, view: ClusterView, mismatches: dict[str, Mismatch | None]) -> None:
        """A pin to a domain with no nodes stays, since it is what makes an autoscaler add one."""
        self._told &= view.pods.unbound.keys()
        untold = (pod for pod in view.pods.unbound.values() if pod.uid not in self._told)
        waiting = (pod for pod in untold if pod.pin and not pod.is_queued)
        nowhere = (pod for pod in waiting if not reached_by(view.nodes, pod.pin).any())
        for pod in islice(nowhere, _EVENTS_PER_STEP):
            self._told.add(pod.uid)
            with self._isolation.confine(pod.object_name):
                for rule in rules_for(view, pod):
                    if rule.policy and (mismatch := mismatches.get(rule.policy.name)):
                        message = f"SpreadPolicy {rule.policy.name} pinned it. {mismatch.message}"
                        about = Metadata(name=pod.name, namespace=pod.namespace, uid=pod.uid)
                        self._events.record(PODS, about, mismatch.reason, message, warning=True)


def _name_of(policy: str) -> ObjectName:
    return ObjectName(SPREAD_POLICIES.kind, "", policy)
