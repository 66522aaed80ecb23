"""The cloud under an autoscaler: it boots nodes, runs out of stock, and loses zones."""

import contextlib
import itertools
import threading
import time
from collections import Counter

from tests.support.waiting import eventually
from webhook.api.objects import Node, Pod, find_condition
from webhook.api.selectors import ZONE
from webhook.kube.client import NotFound
from webhook.kube.resources import NODES, PODS
from webhook.kube.watch import Watch
from webhook.sandbox import objects

NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"


class _Objects(dict):
    """What a watch has shown, by name."""

    changes = 0

    def put(self, item):
        self[item.metadata.name] = item
        self.changes += 1

    def remove(self, metadata):
        self.pop(metadata.name, None)
        self.changes += 1

    def begin_list(self):
        self.clear()

    def end_list(self):
        pass


def readiness(node):
    """ "True"; "False" while it boots; or "Unknown" once it is lost."""
    return find_condition(node.status.conditions, "Ready").status


class Cloud:
    """It sees one namespace's pods, or those `everywhere`, and the nodes that match `selector`.

    `prefix` starts the names of its nodes, zones, groups and pool, and `labels(zone, number)` and
    `taints` are added to each node. With those, several clouds can share a control plane.
    Arguments and results name a zone without the prefix.
    """

    def __init__(
        self,
        client,
        namespace,
        *,
        zones="abc",
        cpu=4,
        boot=1.0,
        prefix="",
        selector="",
        labels=lambda zone, number: {},
        taints=(),
        everywhere=False,
    ):
        self.client, self.namespace, self.zones, self.prefix = client, namespace, zones, prefix
        self.out_of_stock, self.lost = set(), set()
        self.bought = Counter()  # By zone, whether or not the nodes still exist.
        self.owner_labels = {}  # The autoscaler's, for each node that is made from now on.
        self._cpu, self._boot, self._labels, self._taints = cpu, boot, labels, list(taints)
        self._numbers = {zone: itertools.count() for zone in zones}
        self._nodes, self._pods, self._booting = _Objects(), _Objects(), {}
        self._stop = threading.Event()
        self._watches = (
            Watch(client, NODES, Node, self._nodes, labels=selector),
            Watch(client, PODS, Pod, self._pods, namespace=None if everywhere else namespace),
        )

    def __enter__(self):
        for watch in self._watches:
            threading.Thread(target=watch.run, args=(self._stop,), daemon=True).start()
        eventually(lambda: all(watch.listed for watch in self._watches))
        return self

    def __exit__(self, *_):
        self._stop.set()

    @property
    def changes(self):
        return self._nodes.changes + self._pods.changes

    def pods(self):
        pods = list(self._pods.values())
        return [pod for pod in pods if pod.status.phase not in ("Succeeded", "Failed")]

    def nodes(self, zone=None):
        return [node for node in list(self._nodes.values()) if zone in (None, self.zone_of(node))]

    def nodes_by_zone(self):
        return dict(Counter(map(self.zone_of, self.nodes())))

    def zone_of(self, node):
        return node.metadata.labels.get(ZONE, "").removeprefix(self.prefix)

    def has_stock(self, zone):
        return zone not in self.out_of_stock | self.lost

    def template(self, zone, name="template", number=0):
        labels = self._labels(zone, number) | self.owner_labels
        return objects.node(
            name, self.prefix + zone, cpu=self._cpu, labels=labels, taints=self._taints
        )

    def add_nodes(self, **counts):
        """Nodes that are Ready at once, and that nobody had to buy."""
        for zone, count in counts.items():
            for _ in range(count):
                self._create(self._next_node(zone))

    def launch(self, zone):
        node = self._next_node(zone)
        node["spec"]["taints"].append({"key": NOT_READY, "effect": "NoSchedule"})
        node["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
        self.bought[zone] += 1
        self._booting[self._create(node)] = time.monotonic() + self._boot

    def finish_boots(self):
        for name, ready_at in list(self._booting.items()):
            node = self._nodes.get(name)
            if node and time.monotonic() >= ready_at and self.zone_of(node) not in self.lost:
                self._set_health(name, "True")
                del self._booting[name]

    def terminate(self, name):
        with contextlib.suppress(NotFound):
            self.client.delete(NODES, name)
        eventually(lambda: name not in self._nodes)

    def lose(self, zone):
        """As the node controller does, but the pods go at once."""
        self.lost.add(zone)
        names = [node.metadata.name for node in self.nodes(zone)]
        for name in names:
            self._set_health(name, "Unknown")
        for pod in self.pods():
            if pod.spec.node_name in names:
                with contextlib.suppress(NotFound):
                    self.client.delete(PODS, pod.metadata.name, pod.metadata.namespace)

    def regain(self, zone):
        self.lost.discard(zone)
        for node in self.nodes(zone):
            self._set_health(node.metadata.name, "True")

    def retaint(self, name, add=(), remove=()):
        taints = self.client.get(NODES, name)["spec"].get("taints", [])
        taints = [taint for taint in taints if taint["key"] not in (*add, *remove)]
        taints += [{"key": key, "effect": "NoSchedule"} for key in add]
        self.client.patch(NODES, name, {"spec": {"taints": taints}})

    def _next_node(self, zone):
        number = next(self._numbers[zone])
        return self.template(zone, f"{self.prefix}{zone}-cloud-{number}", number)

    def _create(self, node):
        name = self.client.create(NODES, node)["metadata"]["name"]
        eventually(lambda: name in self._nodes, interval=0.01)
        return name

    def _set_health(self, name, status):
        patch = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
        self.client.patch(NODES, name, patch, subresource="status")
        self.retaint(name, [UNREACHABLE] * (status == "Unknown"), (UNREACHABLE, NOT_READY))
