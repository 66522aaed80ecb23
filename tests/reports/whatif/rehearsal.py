"""Predicts a disruption, does it on the real control plane, and compares the two.

The sandbox has no node controller, so this taints the nodes and deletes their pods in its place.
"""

import contextlib
import itertools
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.reports.whatif.seeded import CLASSES
from tests.support import scheduling, volumes
from tests.support.waiting import eventually
from tests.support.workload import is_running, unschedulable
from webhook.api.settings import DEFAULTS
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import snapshot
from webhook.kube import resources
from webhook.kube.client import NotFound
from webhook.kube.resources import NODES, PODS, Resource
from webhook.reports.whatif import disruptions
from webhook.reports.whatif.assessment import assess
from webhook.sandbox import objects

RESCUE_AFTER = 1
SERVE_FLAGS = (f"--rescue-after={RESCUE_AFTER}s",)
_PRIORITIES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
_KINDS = {"Deployment": resources.DEPLOYMENTS, "StatefulSet": resources.STATEFUL_SETS}
_HOLD = "example.com/no-kubelet"
_serials = itertools.count()


class Comparison(NamedTuple):
    seed: int
    workload: str
    style: str
    lost: int
    likely: int
    predicted: int
    depends_on_order: bool
    observed: int
    passes: bool
    passed: bool

    @property
    def agrees(self):
        if self.depends_on_order:
            return self.predicted >= self.observed and self.passes <= self.passed
        return (self.predicted, self.passes) == (self.observed, self.passed)


def take_down(client, nodes, *, is_drain=False):
    key = "node.kubernetes.io/" + ("unschedulable" if is_drain else "unreachable")
    effects = ["NoSchedule"] if is_drain else ["NoSchedule", "NoExecute"]
    spec = {"unschedulable": is_drain, "taints": [{"key": key, "effect": e} for e in effects]}
    for name in nodes:
        client.patch(NODES, name, {"spec": spec})
        if not is_drain:
            status = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
            client.patch(NODES, name, {"status": status}, subresource="status")


def evict(client, pod, *, stays_terminating):
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    with contextlib.suppress(NotFound):  # It has been preempted.
        if stays_terminating:
            client.patch(PODS, name, {"metadata": {"finalizers": [_HOLD]}}, namespace)
        client.delete(PODS, name, namespace, uid=pod["metadata"]["uid"])


def let_the_scheduler_catch_up(client):
    """Watches keep order: once a pod runs on a new node, the scheduler has seen every other."""
    name = f"last-{next(_serials)}"
    client.create(NODES, objects.node(name))
    client.create(PODS, objects.pod("default", name, nodeSelector={objects.HOSTNAME: name}))
    eventually(lambda: client.get(PODS, name, "default")["spec"].get("nodeName"), timeout=120)
    client.delete(PODS, name, "default", grace_seconds=0)
    client.delete(NODES, name)


class Rehearsal:
    def __init__(self, sandbox, clusters, replica=None):
        """With a replica, which must be running, the predictions are for a cluster with Ballast."""
        self._sandbox, self._client = sandbox, sandbox.client
        self._clusters, self._replica = clusters, replica
        self.scenarios = {}

    def run(self):
        with volumes.provisioner(self._client, objects.ZONE):
            self._set_up()
            before = self._settle()
            view, settings = snapshot(self._client, Kind), DEFAULTS if self._replica else None
            for each in self._clusters:
                asked = disruptions.drain if each.is_drain else _loss
                answer = assess(view, [asked(view.nodes, each.label)], settings)
                [self.scenarios[each.name]] = answer.scenarios
            self._disrupt()
            after = self._settle()
        return [
            self._compare(cluster, name, before, after)
            for cluster in self._clusters
            for name in cluster.styles
        ]

    def explain(self, comparison):
        """What became of a workload's pods, for a comparison that disagrees."""
        lines = [f"lost {self.scenarios[f's{comparison.seed}'].nodes}"]
        for pod in self._client.list(PODS, f"s{comparison.seed}"):
            metadata, spec = pod["metadata"], pod["spec"]
            state = "deleted" if "deletionTimestamp" in metadata else unschedulable(pod) or ""
            reason = metadata.get("annotations", {}).get("kubeballast.io/reason", "")
            pin = spec["nodeSelector"].get(objects.ZONE, "")
            lines.append(f"{metadata['name']} {spec.get('nodeName')} {pin} {reason} {state[:250]}")
        return "\n    ".join(lines)

    def clear(self):
        client = self._client
        for cluster in self._clusters:
            client.delete(resources.NAMESPACES, cluster.name)
            for resource in (*_KINDS.values(), resources.REPLICA_SETS, PODS):
                scheduling.delete_all(client, resource, cluster.name)
            for pod in client.list(PODS, cluster.name):
                with contextlib.suppress(NotFound):
                    release = {"metadata": {"finalizers": None}}
                    client.patch(PODS, pod["metadata"]["name"], release, cluster.name)
        for resource in (resources.SPREAD_POLICIES, resources.STORAGE_CLASSES, resources.VOLUMES):
            scheduling.delete_all(client, resource)
        client.delete(_PRIORITIES, "urgent")
        scheduling.delete_all(client, NODES)
        eventually(self._pods, [])

    def _set_up(self):
        client, clusters = self._client, self._clusters
        client.create(_PRIORITIES, CLASSES[0])
        client.create(resources.STORAGE_CLASSES, CLASSES[1])
        for cluster in clusters:
            self._sandbox.add_namespace(cluster.name)
        scheduling.create_all(client, NODES, (node for each in clusters for node in each.nodes))
        policies = (policy for each in clusters for policy in each.policies)
        scheduling.create_all(client, resources.SPREAD_POLICIES, policies)
        self._catch_up()
        for workload in (each for cluster in clusters for each in cluster.workloads):
            client.create(_KINDS[workload["kind"]], workload)

    def _disrupt(self):
        for each in self._clusters:
            take_down(self._client, self.scenarios[each.name].nodes, is_drain=each.is_drain)
        self._catch_up()
        pods = self._pods()
        for cluster in self._clusters:
            for pod in pods:
                if pod["spec"].get("nodeName") in self.scenarios[cluster.name].nodes:
                    # A StatefulSet's pod is let go, as an administrator would.
                    is_stateful = pod["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet"
                    evict(
                        self._client, pod, stays_terminating=not (cluster.is_drain or is_stateful)
                    )

    def _catch_up(self):
        let_the_scheduler_catch_up(self._client)
        if self._replica:
            self._replica.catch_up()

    def _pods(self):
        names = {each.name for each in self._clusters}
        return [pod for pod in self._client.list(PODS) if pod["metadata"]["namespace"] in names]

    def _settle(self):
        """The uid and the node of each workload's running pods, once a new scheduler has tried the
        rest in vain.
        """
        last, pause = None, len(self._clusters) / 20  # To list every pod is much of the work.
        while last != (state := eventually(self._state, timeout=240, interval=pause)):
            last, began = state, time.monotonic()
            self._sandbox.restart_scheduler()
            let_the_scheduler_catch_up(self._client)
            if self._replica:  # Rescue gives no sign of having looked at a pod and left it.
                time.sleep(max(0, began + RESCUE_AFTER + 3 - time.monotonic()))
        running = defaultdict(dict)
        for workload, uid, node in state:
            running[workload] |= {uid: node} if node else {}
        return running

    def _state(self):
        """None while some pod is yet to be made, tried, started or removed."""
        state = set()
        for pod in self._pods():
            metadata, node = pod["metadata"], pod["spec"].get("nodeName")
            if _HOLD in metadata.get("finalizers", ()):
                continue
            is_waiting = unschedulable(pod) and not pod["status"].get("nominatedNodeName")
            if "deletionTimestamp" in metadata or not (is_running(pod) if node else is_waiting):
                return None
            state.add(((metadata["namespace"], metadata["labels"]["app"]), metadata["uid"], node))
        made, refused = Counter(each[0] for each in state), {k for k, _, n in state if not n}
        for cluster in self._clusters:
            for workload in cluster.workloads:
                key, spec = (cluster.name, workload["metadata"]["name"]), workload["spec"]
                is_held = spec.get("podManagementPolicy") == "OrderedReady" and key in refused
                if made[key] != spec["replicas"] and not is_held:
                    return None
        return state

    def _compare(self, cluster, name, before, after):
        rows = self.scenarios[cluster.name].workloads
        row = next((r for r in rows if (r.namespace, r.name) == (cluster.name, name)), None)
        was, now = before[cluster.name, name], after[cluster.name, name]
        observed, about = len(was) - len(now), (cluster.seed, name, cluster.styles[name])
        passed = _met_its_requirement(cluster, name, was, now, self.scenarios[cluster.name].nodes)
        if row is None:  # Unlisted, it loses nothing. A pod that was Pending may yet find a node.
            return Comparison(*about, 0, 0, 0, False, max(observed, 0), True, passed)
        counts = row.lost, row.likely_pending, row.pending, row.depends_on_order
        return Comparison(*about, *counts, observed + row.already_pending, row.passes, passed)


def _met_its_requirement(cluster, name, was, now, lost_nodes):
    """The manual's default requirements, applied to the pods that really ran."""
    kept = len(was.keys() & now.keys())
    if kept == len(was):
        return True
    [workload] = (each for each in cluster.workloads if each["metadata"]["name"] == name)
    replicas, is_stateful = workload["spec"]["replicas"], workload["kind"] == "StatefulSet"
    if is_stateful and replicas >= 3:
        return 2 * kept > replicas
    was_let_go = is_stateful and not cluster.is_drain and set(was.values()) & set(lost_nodes)
    return len(now) >= len(was) and not was_let_go and (kept > 0 or replicas == 1)


def _loss(nodes, label):
    return disruptions.losses(nodes, label)[0]
