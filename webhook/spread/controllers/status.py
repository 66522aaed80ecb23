"""Writes what each spread policy matches, and any error in it, to its status."""

import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import msgspec
from prometheus_client import Gauge

from webhook.api.objects import Metadata
from webhook.api.settings import Settings
from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.live import LiveView
from webhook.cluster.spread_policies import SpreadPolicies
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client, Json
from webhook.kube.events import EventRecorder
from webhook.kube.isolation import Isolation, ObjectName
from webhook.kube.resources import PODS, SPREAD_POLICIES, TEAM_POLICIES, Resource
from webhook.kube.status import write_status
from webhook.runtime.pace import Pace
from webhook.scheduling.node_selection import reached_by
from webhook.spread.policy_reach import Reach, add_pods
from webhook.spread.policy_status import status_of
from webhook.spread.rules import rules_for
from webhook.spread.spelling import Mismatch, mismatch_of

SKEW = Gauge("ballast_spread_skew", "The worst skew among a SpreadPolicy's workloads.", ["policy"])

PERIOD = 1.0
_EVENTS_PER_STEP = 20


class _Written(NamedTuple):
    """What was last written.

    It holds hashes and not texts, since there may be thousands of policies.
    """

    status: int = 0
    # Each condition's hash and its lastTransitionTime.
    conditions: tuple[tuple[int, str], ...] = ()


class StatusWriter:
    def __init__(
        self, client: Client, live: LiveView, settings: Settings, further: Callable[[], list[Json]]
    ) -> None:
        """`further` gives conditions that hold for every policy."""
        self._client, self._live, self._settings, self._further = client, live, settings, further
        self._events = EventRecorder(client)
        self._pace, self._pace_of_edits = Pace(50), Pace(50)
        self._isolation = Isolation("spread-status", live.clock)
        # Writes have their own Isolation. Otherwise each pass would clear the record of a refused
        # write.
        self._writes = Isolation("spread-status", live.clock)
        self._seen = SpreadPolicies()
        self._shown: set[str] = set()  # The policies that have a gauge.
        self._written: dict[str, _Written] = {}
        self._told: set[str] = set()  # The uids of Pending pods that have had their Event.

    def pause(self) -> None:
        self._written.clear()
        self._shown.clear()
        SKEW.clear()

    def step(self) -> None:
        if not self._pace.is_resting:
            self._go_over(self._pace, edits_only=False)
        elif not self._pace_of_edits.is_resting and self._has_edits():
            # A pass over a large cluster takes minutes, and the author of an edited policy is
            # waiting.
            self._go_over(self._pace_of_edits, edits_only=True)

    def _has_edits(self) -> bool:
        with self._live as view:
            return view.spread_policies.version != self._seen.version

    def _go_over(self, pace: Pace, *, edits_only: bool) -> None:
        with pace.working():
            fork = self._live.fork()
            policies, seen = fork.spread_policies.by_name, self._seen
            self._seen = fork.spread_policies
            for name in [n for n in self._written if _is_gone(seen.by_name.get(n), policies)]:
                del self._written[name]
            edited = self._seen.changed_since(seen) if edits_only else {""}
            names = [n for n, each in policies.items() if "" in edited or each.namespace in edited]
            reaches = self._reaches(fork, names, [None] if "" in edited else edited)
            mismatches: dict[str, Mismatch | None] = {}
            # Cluster-wide policies come first.
            for name in sorted(names, key=lambda name: "/" in name):
                with self._isolation.confine(_name_of(policies[name])):
                    mismatches[name] = mismatch_of(fork.nodes, policies[name])

        if "" in edited:
            self._show({name: each for name, each in reaches.items() if "/" not in name})
        for policy in self._writes.in_turn(map(policies.__getitem__, mismatches), _name_of):
            with self._writes.confine(_name_of(policy)):
                self._write(policy, reaches[policy.name], mismatches[policy.name])
        if "" in edited:
            self._tell_waiting_pods(fork, mismatches)

    def _reaches(
        self, fork: ClusterView, policies: list[str], namespaces: Iterable[str | None]
    ) -> dict[str, Reach]:
        reaches = {name: Reach() for name in policies}
        for namespace in namespaces if policies else ():
            for number, (pod, size) in enumerate(list(fork.pods.samples(namespace)), 1):
                with self._isolation.confine(fork.workload_of(pod)):
                    add_pods(reaches, fork, pod, size, self._settings)
                fork.trim_caches(number)
        return reaches

    def _show(self, reaches: dict[str, Reach]) -> None:
        """Set the skew gauge of each cluster-wide policy.

        Teams' policies have no series, since a team could then create any number of series.
        """
        for name in self._shown - reaches.keys():
            SKEW.remove(name)
        for name, reach in reaches.items():
            SKEW.labels(name).set(reach.skew)
        self._shown = set(reaches)

    def _write(self, policy: SpreadPolicy, reach: Reach, mismatch: Mismatch | None) -> None:
        written, resource = self._written.get(policy.name, _Written()), _resource_of(policy)
        status = status_of(policy, reach, mismatch, self._further(), time.time())
        since, conditions, news = dict(written.conditions), [], []
        for each in status["conditions"]:
            said = hash((each["type"], each["status"], each["message"]))
            conditions.append((said, since.get(said, each["lastTransitionTime"])))
            news += [each["type"]] * (said not in since)
        status["conditions"] = [
            each | {"lastTransitionTime": at}
            for each, (_, at) in zip(status["conditions"], conditions, strict=True)
        ]
        digest = hash(msgspec.json.encode(status, order="sorted"))
        if digest != written.status:
            write_status(self._client, resource, policy.own_name, status, policy.namespace)
        if mismatch and "DomainsFound" in news:
            about = Metadata(name=policy.own_name, namespace=policy.namespace, uid=policy.uid)
            self._events.record(resource, about, *mismatch, warning=True)
        self._written[policy.name] = _Written(digest, tuple(conditions))

    def _tell_waiting_pods(self, view: ClusterView, mismatches: dict[str, Mismatch | None]) -> None:
        """Record an Event on each pod that is pinned to a domain with no nodes.

        The pin stays, since it is what makes an autoscaler add a node.
        """
        self._told &= view.pods.unbound.keys()
        untold = (pod for pod in view.pods.unbound.values() if pod.uid not in self._told)
        waiting = (pod for pod in untold if pod.pin and not pod.is_queued)
        nowhere = (pod for pod in waiting if not reached_by(view.nodes, pod.pin).any())
        for pod in islice(nowhere, _EVENTS_PER_STEP):
            self._told.add(pod.uid)
            with self._isolation.confine(pod.object_name):
                for rule in rules_for(view, pod):
                    if rule.policy and (mismatch := mismatches.get(rule.policy.name)):
                        message = f"{rule.policy.title} pinned it. {mismatch.message}"
                        about = Metadata(name=pod.name, namespace=pod.namespace, uid=pod.uid)
                        self._events.record(PODS, about, mismatch.reason, message, warning=True)


def _is_gone(old: SpreadPolicy | None, policies: dict[str, SpreadPolicy]) -> bool:
    """Whether a policy was deleted. One that is created again under its name has no status yet."""
    return old is None or old.name not in policies or policies[old.name].uid != old.uid


def _resource_of(policy: SpreadPolicy) -> Resource:
    return TEAM_POLICIES if policy.namespace else SPREAD_POLICIES


def _name_of(policy: SpreadPolicy) -> ObjectName:
    return ObjectName(_resource_of(policy).kind, policy.namespace, policy.own_name)
