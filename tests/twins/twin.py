"""One of a pair of twins: it acts out a history's events, and says how its pods stand."""

import contextlib
import itertools
import random
import time
from types import SimpleNamespace

from msgspec import to_builtins

from tests.support import scheduling
from tests.support.drains import Gaps, evict
from tests.support.serving import made_up_review
from tests.support.waiting import eventually
from tests.twins import records, timers
from tests.twins.apps import REVISION, label, millicores
from tests.twins.history import NODE_CPU
from tests.twins.records import HOST, TIER, ZONE
from tests.twins.stage import CONTROLLERS, REFUSING, WITH_BALLAST
from webhook.api.objects import find_condition
from webhook.kube import resources
from webhook.kube.client import NotFound
from webhook.kube.resources import CLAIMS, NAMESPACES, NODES, PODS, SPREAD_POLICIES
from webhook.sandbox import objects

_numbers = itertools.count(1)


def is_refused(pod):
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    return scheduled is not None and scheduled.reason == "Unschedulable"


def note(pod, key):
    return (pod.metadata.annotations or {}).get(key)


def _domains(node):
    return {ZONE: node[0], TIER: "on-demand" if int(node[1:]) % 2 else "spot"}


class Twin:
    def __init__(self, stage, history, with_ballast):
        self._stage, self._client, self.history = stage, stage.client, history
        self.name = f"twin-{next(_numbers)}"  # Of its namespace and its pool.
        self.apps = {app.name: app for app in history.apps}
        self.lost, self.cordoned = set(), {}  # Zones; and nodes, with the time of their cordon.
        self._with_ballast, self._generations, self._deleted = with_ballast, {}, set()
        self._cpus = dict.fromkeys(history.nodes, NODE_CPU) | dict(history.sizes)
        self.gaps = 0  # Times that an eviction took a Deployment's last running pod.
        self._fillers = {}  # The CPU of each, by node.
        # Ballast settles an exact tie by name, and the scheduler by chance. So each twin's zones
        # sort in an order of their own, or every replay would repeat the first play's luck.
        shuffled = random.Random(self.name).sample(list(history.zones), len(history.zones))
        self._zone_labels = {zone: f"{rank}{zone}" for rank, zone in enumerate(shuffled)}
        stage.sandbox.add_namespace(self.name, {WITH_BALLAST: "yes" if with_ballast else "no"})
        for node, cpu in self._cpus.items():
            domains = _domains(node) | {ZONE: self._zone_labels[node[0]]}
            labels = {label(self.name, key): name for key, name in domains.items()}
            details = {"cpu": cpu, "labels": labels | {"pool": self.name}}
            # Volumes and the scheduler's default spreading go by the well-known zone label.
            zone = self._node(node[0])
            stage.sandbox.add_node(self._node(node), zone, taints=self._taints(node), **details)
        for app in history.apps if with_ballast else ():
            for policy in app.policies(self.name, history.rebalanced):
                self._client.create(SPREAD_POLICIES, policy)

    def start(self):
        for app in self.apps.values():
            self._note(self._client.create(CONTROLLERS[app.kind], app.manifest(self.name)))

    def scale(self, name, replicas):
        app = self.apps[name] = self.apps[name]._replace(replicas=replicas)
        self._edit(app, {"parallelism" if app.kind == "Job" else "replicas": replicas})

    def roll(self, name):
        app = self.apps[name] = self.apps[name]._replace(revision=self.apps[name].revision + 1)
        self._edit(app, {"template": {"metadata": {"annotations": {REVISION: str(app.revision)}}}})

    def drain(self, node):
        """As in an upgrade: the last node to be drained is back by now."""
        self.cordoned.setdefault(node, time.monotonic())
        self._taint(node)
        self.uncordon(but=node)
        if self.history.evicts:
            self._evict_deployments_from(node)
        self._remove_pods_on({node})

    def uncordon(self, but=None):
        for node in self.cordoned.keys() - {but}:
            del self.cordoned[node]
            self._taint(node)

    def lose(self, zone):
        self.lost.add(zone)
        self._remove_pods_on(self._set_health(zone, "Unknown"))

    def regain(self, zone):
        self.lost.discard(zone)
        self._set_health(zone, "True")

    def fill(self, place, priority, cpu=None):
        """A filler asks for a whole node, so that it is full in both twins alike."""
        for node in self._cpus:
            if node.startswith(place) and node not in self._fillers:
                self._fillers[node] = size = cpu or self._cpus[node]
                details = {"cpu": size, "nodeName": self._node(node), "app": "filler"}
                details |= {"priorityClassName": "low"} if priority == "low" else {}
                self._client.create(PODS, objects.pod(self.name, f"filler-{node}", **details))
                eventually(lambda node=node: self._has_seen_filler_on(node), timeout=30)

    def recover(self):
        """Every zone, node and CPU is back."""
        for zone in sorted(self.lost):
            self.regain(zone)
        self.uncordon()
        for pod in self.pods("filler"):
            self._delete(pod.metadata)

    def make_up(self, name, count, zones):
        """Ballast is asked about pods of this workload that are never created."""
        zones = [self._zone_labels[zone] for zone in zones]
        for index in range(count if self._with_ballast else 0):
            pod = {"apiVersion": "v1", "kind": "Pod", **self.apps[name].template(self.name)}
            pod["metadata"] |= {"name": f"made-up-{index}", "namespace": self.name}
            self._stage.post_to_leader(
                "/mutate", made_up_review(pod, label(self.name, ZONE), zones)
            )

    def set_refusing(self, is_on):
        labels = {REFUSING: "yes" if is_on else None}
        self._client.patch(NAMESPACES, self.name, {"metadata": {"labels": labels}})

    def pods(self, *names):
        pods = self._stage.seen["Pod"][self.name]
        return [pod for pod in pods if pod.metadata.labels["app"] in names]

    def running(self, name):
        return sum(pod.status.phase == "Running" for pod in self.pods(name))

    def node_of(self, pod):
        return pod.spec.node_name.removeprefix(f"{self.name}-")

    @property
    def changed_at(self):
        """When a pod last came, went, was bound or started."""
        return self._stage.seen["Pod"].changed_at[self.name]

    def state(self):
        zone_of, volumes = {}, {}
        for claim in self._stage.seen["Claim"][self.name]:
            if claim.spec.volume_name:
                node = note(claim, "volume.kubernetes.io/selected-node")
                zone, app = node.removeprefix(f"{self.name}-")[0], claim.metadata.labels["app"]
                zone_of[claim.metadata.name.removeprefix("data-")] = zone
                volumes[app] = (*volumes.get(app, ()), zone)

        def record(pod):
            name, node = pod.metadata.labels["app"], self.node_of(pod) or None
            cpu = millicores(self.apps[name].cpu if name in self.apps else self._fillers[node])
            revision = int(note(pod, REVISION) or 0)
            return records.Pod(name, node, cpu, revision, zone_of.get(pod.metadata.name))

        return records.State(
            tuple(map(self._node_record, self._cpus)),
            {name: app.record(self.apps.values()) for name, app in self.apps.items()},
            tuple(map(record, self.pods("filler", *self.apps))),
            volumes,
            tuple(map(record, self._preempted())),
        )

    def unsettled(self):
        pods = self.pods("filler", *self.apps)
        leaving = (
            p for p in pods if p.metadata.uid in self._deleted or p.metadata.deletion_timestamp
        )
        busy = {app.name for app in self.apps.values() if not self._is_settled(app)}
        return sorted(busy | {pod.metadata.labels["app"] for pod in leaving})

    def remove(self):
        for resource in (*CONTROLLERS.values(), resources.REPLICA_SETS, PODS, CLAIMS):
            query = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
            if resource is CLAIMS:
                for claim in self._stage.seen["Claim"][self.name]:
                    with contextlib.suppress(NotFound):
                        self._client.delete(resources.VOLUMES, f"pvc-{claim.metadata.uid}")
            self._client.request("DELETE", resource.path(self.name), query, timeout=120)
        for resource in (NODES, SPREAD_POLICIES):
            pool = {"labelSelector": f"pool={self.name}"}
            self._client.request("DELETE", resource.path(), query=pool, timeout=120)
        scheduling.delete_all(self._client, PODS, self.name)

    def _node(self, node):
        return f"{self.name}-{node}"

    def _node_record(self, node):
        health = records.LOST if node[0] in self.lost else records.READY
        if health == records.READY and node in self.cordoned:
            # Its age when a pod last moved, or a fault would be excused by waiting to look at it.
            # Where evictions are held, a replacement may leave a cordoned zone at once.
            is_old = self.changed_at - self.cordoned[node] > timers.CORDON
            health = records.LOST if is_old or self.history.evicts else records.CORDONED
        return records.Node(node, self._cpus[node] * 1000, _domains(node) | {HOST: node}, health)

    def _preempted(self):
        return list(self._stage.seen["Pod"].preempted[self.name].values())

    def _has_seen_filler_on(self, node):
        pods = self.pods("filler") + self._preempted()
        return any(pod.metadata.name == f"filler-{node}" for pod in pods)

    def _edit(self, app, spec):
        self._note(self._client.patch(CONTROLLERS[app.kind], app.name, {"spec": spec}, self.name))

    def _note(self, controller):
        self._generations[controller["metadata"]["name"]] = controller["metadata"]["generation"]

    def _set_health(self, zone, ready):
        nodes = {node for node in self.history.nodes if node[0] == zone}
        for node in nodes:
            status = {"status": {"conditions": [{"type": "Ready", "status": ready}]}}
            self._client.patch(NODES, self._node(node), status, subresource="status")
            self._taint(node)
        return nodes

    def _taints(self, node):
        """The pool's own, and those of the node lifecycle controller."""
        faults = {"unschedulable": node in self.cordoned, "unreachable": node[0] in self.lost}
        taints = [{"key": f"node.kubernetes.io/{fault}"} for fault, on in faults.items() if on]
        taints.append({"key": "pool", "value": self.name})
        return [taint | {"effect": "NoSchedule"} for taint in taints]

    def _taint(self, node):
        spec = {"unschedulable": node in self.cordoned, "taints": self._taints(node)}
        self._client.patch(NODES, self._node(node), {"spec": spec})

    def _remove_pods_on(self, nodes):
        for app in self.apps.values():
            for pod in [pod.metadata for pod in self.pods(app.name) if self.node_of(pod) in nodes]:
                if app.kind == "Job":  # Or it counts a failure, and backs off for minutes.
                    with contextlib.suppress(NotFound):
                        untracked = {"metadata": {"finalizers": None}}
                        self._client.patch(PODS, pod.name, untracked, self.name)
                self._delete(pod)

    def _evict_deployments_from(self, node):
        """Every hold has a deadline, so each eviction must pass in the end."""
        names = [app.name for app in self.apps.values() if app.kind == "Deployment"]
        left = [pod.metadata for pod in self.pods(*names) if self.node_of(pod) == node]
        scope = SimpleNamespace(client=self._client, namespace=self.name)

        def still_held():
            left[:] = [pod for pod in left if evict(scope, {"metadata": to_builtins(pod)})]
            return [pod.name for pod in left]

        uids = {pod.uid for pod in left}
        with Gaps(scope) as gaps:
            eventually(still_held, [], interval=0.2)
            eventually(lambda: uids.isdisjoint(gaps.ready))
        self.gaps += len(gaps.apps.intersection(names))

    def _delete(self, pod):
        self._deleted.add(pod.uid)
        with contextlib.suppress(NotFound):
            self._client.delete(PODS, pod.name, self.name)

    def _is_settled(self, app):
        pods = self.pods(app.name)
        waiting = [pod for pod in pods if pod.status.phase != "Running"]
        if any(pod.spec.node_name or not is_refused(pod) for pod in waiting):
            return False
        if app.kind == "Job":
            return len(pods) == app.replicas
        found = (each for each in self._stage.seen[app.kind][self.name])
        status = next((each.status for each in found if each.metadata.name == app.name), None)
        if not status or status.observed_generation < self._generations[app.name]:
            return False
        if waiting:  # A rollout or an ordered StatefulSet can get no further.
            return status.replicas == len(pods) >= app.replicas * (app.kind == "Deployment")
        return status.replicas == status.updated_replicas == len(pods) == app.replicas
