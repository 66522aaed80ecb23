"""Writes what each SpreadPolicy matches, and any error in it, to its status."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import Gauge

from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import PodGroup
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client
from webhook.kube.resources import SPREAD_POLICIES
from webhook.kube.status import validity, write_status
from webhook.spread.balance import balance_of
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_exempt

SKEW = Gauge("ballast_spread_skew", "The worst skew among a policy's workloads.", ["policy"])

PERIOD = 1.0
# A pass over a large cluster is followed by a rest this many times as long: 2% of one core.
_REST = 50
_MAX_DOMAINS_SHOWN = 100


@dataclass
class _Reach:
    matched: int = 0
    overridden: int = 0
    skew: int = 0
    groups: set[PodGroup] = field(default_factory=set)
    domains: Counter[str] = field(default_factory=Counter)


class StatusWriter:
    def __init__(self, client: Client, live: LiveView) -> None:
        self._client = client
        self._live = live
        self._written: dict[str, tuple[SpreadPolicy, dict[str, Any]]] = {}
        self._next_pass = 0.0

    def pause(self) -> None:
        self._written.clear()
        SKEW.clear()

    def step(self) -> None:
        started = time.thread_time()
        if time.monotonic() < self._next_pass:
            return
        view = self._live.fork()
        policies = view.spread_policies.by_name
        reaches = {name: _Reach() for name in policies}
        for pod, size in view.pods.samples() if policies else ():
            self._add(view, reaches, pod, size)
        self._next_pass = time.monotonic() + _REST * (time.thread_time() - started)

        for name in self._written.keys() - policies.keys():
            del self._written[name]
            SKEW.remove(name)
        for name, policy in policies.items():
            self._write(policy, reaches[name])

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

    def _write(self, policy: SpreadPolicy, reach: _Reach) -> None:
        before, written = self._written.get(policy.name, (None, {}))
        valid = (
            written if before is policy else validity(policy.generation, policy.error, time.time())
        )
        status = valid | {
            "matchedPods": reach.matched,
            "overriddenPods": reach.overridden,
            "workloads": len(reach.groups),
            "domains": dict(reach.domains.most_common(_MAX_DOMAINS_SHOWN)),
            "skew": reach.skew,
        }
        if status != written:
            write_status(self._client, SPREAD_POLICIES, policy.name, status)
        self._written[policy.name] = policy, status
        SKEW.labels(policy.name).set(reach.skew)
