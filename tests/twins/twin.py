"""One of a pair of twins: it acts out a history's events, and says how its pods stand."""

import contextlib
import itertools
from collections import Counter

from tests.support import scheduling
from tests.support.waiting import eventually
from tests.twins.history import NODE_CPU
from tests.twins.stage import CONTROLLERS, REBALANCED, REFUSING, WITH_BALLAST
from webhook.api.annotations import DELETION_COST, IGNORE
from webhook.api.objects import find_condition
from webhook.kube.client import NotFound
from webhook.kube.resources import NAMESPACES, NODES, PODS, REPLICA_SETS
from webhook.sandbox import objects

_numbers = itertools.count(1)


def is_refused(pod):
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    return scheduled is not None and scheduled.reason == "Unschedulable"


def _pin(pod):
    return pod.spec.node_selector.get(objects.ZONE)


def _cost(pod):
    return (pod.metadata.annotations or {}).get(DELETION_COST)


class Twin:
    def __init__(self, stage, history, with_ballast):
        self._stage, self._client, self.history = stage, stage.client, history
        self.name = f"twin-{next(_numbers)}"  # Of its namespace and its pool.
        self.apps = {app.name: app for app in history.apps}
        self.lost, self.cordoned, self.filled = set(), set(), set()
        self._generations, self._deleted = {}, set()
        switches = {WITH_BALLAST: with_ballast, REBALANCED: history.rebalanced}
        stage.sandbox.add_namespace(
            self.name, {k: "yes" if on else "no" for k, on in switches.items()}
        )
        for node in history.nodes:
            details = {"cpu": NODE_CPU, "labels": {"pool": self.name}}
            stage.sandbox.add_node(self._node(node), node[0], **details)

    def start(self):
        for app in self.apps.values():
            self._note(self._client.create(CONTROLLERS[app.kind], app.manifest(self.name)))

    def scale(self, name, replicas):
        app = self.apps[name] = self.apps[name]._replace(replicas=replicas)
        self._edit(app, {"parallelism" if app.kind == "Job" else "replicas": replicas})

    def roll(self, name):
        notes = {"revision": str(self._generations[name])}
        self._edit(self.apps[name], {"template": {"metadata": {"annotations": notes}}})

    def drain(self, node):
        """As in an upgrade: the last node to be drained is back by now."""
        changed, self.cordoned = self.cordoned | {node}, {node}
        for each in changed:
            self._taint(each)
        self._remove_pods_on({node})

    def lose(self, zone):
        self.lost.add(zone)
        self._remove_pods_on(self._set_health(zone, "Unknown"))

    def regain(self, zone):
        self.lost.discard(zone)
        self._set_health(zone, "True")

    def fill(self, node, priority):
        """The filler asks for the whole node, so that it is full in both twins alike."""
        details = {"cpu": NODE_CPU, "nodeName": self._node(node), "app": "filler"}
        details |= {"priorityClassName": "low"} if priority == "low" else {}
        if node not in self.filled:
            self._client.create(PODS, objects.pod(self.name, f"filler-{node}", **details))
            self.filled.add(node)
            eventually(lambda: node not in self.preempted(), timeout=30)

    def set_refusing(self, is_on):
        labels = {REFUSING: "yes" if is_on else None}
        self._client.patch(NAMESPACES, self.name, {"metadata": {"labels": labels}})

    def pods(self, name):
        pods = self._stage.seen["Pod"][self.name]
        return [pod for pod in pods if pod.metadata.labels["app"] == name]

    def running(self, name):
        return sum(pod.status.phase == "Running" for pod in self.pods(name))

    def node_of(self, pod):
        return pod.spec.node_name.removeprefix(f"{self.name}-")

    def by_zone(self, name):
        """Pods that are bound, or pinned and waiting."""
        zones = (self.node_of(pod)[:1] or _pin(pod) for pod in self.pods(name))
        return Counter(filter(None, zones))

    def pins(self, name):
        """The zone of each pinned pod, by UID."""
        return {pod.metadata.uid: zone for pod in self.pods(name) if (zone := _pin(pod))}

    def has_any_cost(self, name):
        return any(_cost(pod) is not None for pod in self.pods(name))

    def open_zones(self):
        return {node[0] for node in self.history.nodes if node not in self.cordoned} - self.lost

    def preempted(self):
        return self.filled - {self.node_of(pod) for pod in self.pods("filler")}

    def unsettled(self):
        return [app.name for app in self.apps.values() if not self._is_settled(app)]

    def has_costs_in_order(self, name):
        """Ballast repairs deletion costs a moment after a workload has come to rest."""
        pods = [pod for pod in self.pods(name) if pod.spec.node_name]
        if len(pods) < 2 or len({pod.metadata.controller for pod in self.pods(name)}) > 1:
            return True
        if None in map(_cost, pods):
            return False
        ranks = [(self.node_of(pod)[0], -int(_cost(pod)) or 1) for pod in pods]
        counts = self.by_zone(name)
        return len(set(ranks)) == len(pods) and all(0 < n <= counts[zone] for zone, n in ranks)

    def frees_a_full_zone_first(self, name):
        """Whether the costs have followed the nodes, for pods that take a node each."""
        app, out = self.apps[name], self.cordoned
        sizes = Counter(n[0] for n in self.history.nodes if n not in out and n[0] not in self.lost)
        smallest = min(sizes.values(), default=0)
        if app.extra not in ("anti-affinity", "port") or smallest * len(sizes) > app.replicas:
            return True
        pods = [pod for pod in self.pods(name) if sizes[self.node_of(pod)[:1]] > smallest]
        last = [pod for pod in pods if _cost(pod) == "0"]
        return {self.node_of(pod)[0] for pod in pods} == {self.node_of(pod)[0] for pod in last}

    def would_run_unpinned(self, name):
        """Whether the scheduler, as things stand, has a node for one more pod with no pin."""
        probe = self.apps[name].template(self.name)
        probe["metadata"] |= {"name": "probe", "namespace": self.name}
        probe["metadata"]["labels"][IGNORE] = "true"
        probe["spec"]["priorityClassName"] = "harmless"
        uid = self._client.create(PODS, probe)["metadata"]["uid"]

        def tried():
            pods = (pod for pod in self.pods(name) if pod.metadata.uid == uid)
            return next((pod for pod in pods if pod.spec.node_name or is_refused(pod)), None)

        is_bound = bool(eventually(tried).spec.node_name)
        self._client.delete(PODS, "probe", self.name, grace_seconds=0)
        eventually(tried, None)
        return is_bound

    def remove(self):
        for resource in (*CONTROLLERS.values(), REPLICA_SETS, PODS):
            query = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
            self._client.request("DELETE", resource.path(self.name), query, timeout=120)
        pool = {"labelSelector": f"pool={self.name}"}
        self._client.request("DELETE", NODES.path(), query=pool, timeout=120)
        scheduling.delete_all(self._client, PODS, self.name)

    def _node(self, node):
        return f"{self.name}-{node}"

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

    def _taint(self, node):
        """As the node lifecycle controller would."""
        faults = {"unschedulable": node in self.cordoned, "unreachable": node[0] in self.lost}
        keys = (f"node.kubernetes.io/{fault}" for fault, has_it in faults.items() if has_it)
        taints = [{"key": key, "effect": "NoSchedule"} for key in keys]
        spec = {"unschedulable": faults["unschedulable"], "taints": taints}
        self._client.patch(NODES, self._node(node), {"spec": spec})

    def _remove_pods_on(self, nodes):
        for app in self.apps.values():
            for pod in [pod.metadata for pod in self.pods(app.name) if self.node_of(pod) in nodes]:
                self._deleted.add(pod.uid)
                with contextlib.suppress(NotFound):
                    if app.kind == "Job":  # Or it counts a failure, and backs off for minutes.
                        untracked = {"metadata": {"finalizers": None}}
                        self._client.patch(PODS, pod.name, untracked, self.name)
                    self._client.delete(PODS, pod.name, self.name)

    def _is_settled(self, app):
        pods = self.pods(app.name)
        waiting = [pod for pod in pods if pod.status.phase != "Running"]
        if any(p.metadata.uid in self._deleted or p.metadata.deletion_timestamp for p in pods):
            return False
        if not all(map(is_refused, waiting)):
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
