"""What the two autoscalers share: the loop, Events, and draining a node that is not needed."""

import contextlib
import itertools
import random
import threading
import time

from tests.support.autoscalers.cloud import readiness
from tests.support.autoscalers.packing import Host, Tenant
from webhook.api.objects import find_condition
from webhook.api.timestamps import format_timestamp
from webhook.kube.errors import ApiError
from webhook.kube.resources import EVENTS, PODS

_TICK = 0.1


class Autoscaler:
    """It looks every `scan` s, and leaves a zone or a group that had no stock for `backoff` s.

    It removes a node that it has not needed for `unneeded` s, or none if that is None.
    """

    component = drain_taint = ""

    def __init__(self, cloud, *, scan=0.5, backoff=60.0, unneeded=None):
        self.cloud, self.client = cloud, cloud.client
        self.evicted = self._waiting = self._looks_skipped = 0
        self._scan, self._backoff, self.unneeded = scan, backoff, unneeded
        self._failed_at, self._unneeded_since, self._said = {}, {}, set()
        self._draining, self._published, self._reviewed = None, None, None
        self._stop, self._error = threading.Event(), None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._numbers, self._random = itertools.count(), random.Random(0)

    def __enter__(self):
        self._publish()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._withdraw()
        if self._error:
            raise self._error

    def _run(self):
        scan_at = 0.0
        try:
            while not self._stop.wait(_TICK):
                with contextlib.suppress(ApiError):  # The next look starts afresh.
                    self.cloud.finish_boots()
                    if time.monotonic() >= scan_at:
                        scan_at = time.monotonic() + self._scan
                        self._look()
        except Exception as error:
            self._error = error

    def _look(self):
        waiting = [pod for pod in self.cloud.pods() if self._is_waiting(pod)]
        # Both programs let a burst gather before they act, but not for ever.
        is_gathering = len(waiting) > self._waiting and self._looks_skipped < 10
        self._waiting, self._looks_skipped = len(waiting), (self._looks_skipped + 1) * is_gathering
        if waiting and not is_gathering:
            self._scale_up([Tenant(pod).with_volumes(self.client) for pod in waiting])
        if self._draining:
            self._drain(self._draining)
        elif self.unneeded is not None:
            self._scale_down()
        self._publish()

    def _is_waiting(self, pod):
        scheduled = find_condition(pod.status.conditions, "PodScheduled")
        is_refused = scheduled is not None and scheduled.reason == "Unschedulable"
        return is_refused and not (pod.status.nominated_node_name or pod.spec.node_name)

    def _hosts(self):
        hosts = {node.metadata.name: Host.of(node) for node in self.cloud.nodes()}
        for pod in self.cloud.pods():
            host = hosts.get(pod.spec.node_name or pod.status.nominated_node_name)
            if host and not pod.metadata.deletion_timestamp:
                host.tenants.append(Tenant(pod))
        return list(hosts.values())

    def _candidate(self, zone):
        return Host.of(self.cloud.template(zone, f"new-{next(self._numbers)}"))

    def _shuffled(self, items):
        """Neither program has a favourite among equally good zones."""
        return self._random.sample(list(items), len(items))

    def _is_backed_off(self, name):
        return name in self._failed_at and time.monotonic() < self._failed_at[name] + self._backoff

    def _say(self, tenant, reason, message):
        """Once for each wording, as the API server would fold repeats into one Event."""
        pod = tenant.pod.metadata
        if (pod.uid, message) not in self._said:
            self._said.add((pod.uid, message))
            about = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
            event = {
                "metadata": {"generateName": f"{pod.name}.", "namespace": pod.namespace},
                "involvedObject": about,
                "source": {"component": self.component},
                "reason": reason,
                "message": message,
                "lastTimestamp": format_timestamp(time.time()),
            }
            self.client.create(EVENTS, event)

    def _scale_down(self):
        now = time.monotonic()
        if self._reviewed != (changes := self.cloud.changes):
            names = [n.metadata.name for n in self.cloud.nodes() if readiness(n) == "True"]
            unneeded = list(filter(self._can_do_without, names))
            used = {pod.spec.node_name for pod in self.cloud.pods()}
            unneeded = [
                name for name in unneeded if name not in used
            ] or unneeded  # Empty ones first.
            self._unneeded_since = {name: self._unneeded_since.get(name, now) for name in unneeded}
            self._reviewed = changes
        for name, since in self._unneeded_since.items():
            if now - since >= self.unneeded:
                self.cloud.retaint(name, add=[self.drain_taint])
                self._draining, self._unneeded_since, self._reviewed = name, {}, None
                return

    def _can_do_without(self, name):
        hosts = self._hosts()
        host = next((each for each in hosts if each.name == name), None)
        if host is None or not self._may_remove(host):
            return False
        packing = self._packing([each for each in hosts if each is not host])
        for pod in filter(self._is_waiting, self.cloud.pods()):
            if packing.place(tenant := Tenant(pod)) is None and tenant.selects(host):
                return False
        return all(
            tenant.pod.metadata.controller
            and self._replace(packing, tenant.with_volumes(self.client))
            for tenant in host.tenants
        )

    def _drain(self, name):
        pods = [pod.metadata for pod in self.cloud.pods() if pod.spec.node_name == name]
        for pod in pods:
            if not pod.deletion_timestamp:
                body = {"apiVersion": "policy/v1", "kind": "Eviction"}
                path = PODS.path(pod.namespace, pod.name, "eviction")
                self.client.request("POST", path, body | {"metadata": {"name": pod.name}})
                self.evicted += 1
        if not pods:
            self.cloud.terminate(name)
            self._draining = None
