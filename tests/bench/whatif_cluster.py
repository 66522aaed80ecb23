"""A cluster of mixed workloads, of any size, for the what-if benchmark."""

import random
from itertools import count, cycle

from tests.bench.scale.inventory import ZONES
from tests.reports.whatif.imagined import tolerating
from tests.reports.whatif.seeded import term
from tests.support import volumes
from tests.support.builders import replica
from tests.support.cluster import by_zone
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.sandbox import objects

PODS_A_NODE = 30
_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def manifests(nodes, cpu):
    """A node has 3 DaemonSets' pods, 2 of StatefulSets with zonal volumes, and 25 of Deployments.

    Of the Deployments, half have a hard zone constraint, and a tenth a soft one and anti-affinity
    by host. Every StatefulSet has a budget, and so has every Deployment of under 20 replicas.
    """
    draw, turns = random.Random(0), [cycle(range(zone, nodes, 3)) for zone in range(3)]
    namespaces = [f"team-{index}" for index in range(nodes // 50 + 1)]

    def workload(name, replicas, kind="ReplicaSet", **details):
        namespace, first = draw.choice(namespaces), draw.randrange(3)
        pod = replica(name, kind=kind, tolerations=tolerating(300), **details)
        yield from _controllers(namespace, name, kind, replicas)
        for index in range(replicas):
            zone, own = (first + index) % 3, f"{name}-{index}"
            metadata = pod["metadata"] | {"namespace": namespace, "name": own, "uid": own}
            node = index if kind == "DaemonSet" else next(turns[zone])
            spec = pod["spec"] | {"nodeName": f"node-{node}"}
            if kind == "StatefulSet":
                yield from volumes.bound_pair(namespace, own, (ZONE, ZONES[zone]))
                metadata["labels"] = metadata["labels"] | {"pod-name": own}
                spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": own}}]
            yield pod | {"metadata": metadata, "spec": spec, "status": _READY}

    for name in namespaces:
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    for index in range(nodes):
        yield objects.node(f"node-{index}", ZONES[index % 3], cpu=cpu, memory="128Gi")
        yield volumes.csi_node(f"node-{index}", 27)
    for index in range(3):
        yield from workload(f"agent-{index}", nodes, "DaemonSet")
    for index in range(databases := 2 * nodes // 9):
        yield from workload(f"db-{index}", 9, "StatefulSet", cpu=1, memory="4Gi", spread=by_zone())
    left = (PODS_A_NODE - 3) * nodes - 9 * databases
    for index in count():
        name, size = f"service-{index}", min(left, draw.choice([3, 6, 10, 20, 36, 75]))
        apart = {"affinity": {"podAntiAffinity": term(HOSTNAME, name)}}
        choices = [{"spread": by_zone()}, apart | {"spread": by_zone(hard=False)}, {}]
        [rules] = draw.choices(choices, [5, 1 * (size < nodes / 2), 4])
        requests = {"cpu": f"{100 + 25 * draw.randrange(20)}m", "memory": "512Mi"}
        yield from workload(name, size, **requests, **rules)
        if not (left := left - size):
            return


def _controllers(namespace, name, kind, replicas):
    def manifest(kind, name, version="apps/v1", **metadata):
        metadata |= {"namespace": namespace, "name": name, "uid": name}
        return {"apiVersion": version, "kind": kind, "metadata": metadata}

    wanted = {"spec": {"replicas": replicas}}
    if kind == "ReplicaSet":
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": name}
        owners = [owner | {"controller": True}]
        yield manifest("Deployment", name) | wanted
        yield manifest(kind, f"{name}-abc", ownerReferences=owners) | wanted
    elif kind == "StatefulSet":
        yield manifest(kind, name) | wanted
    if kind != "DaemonSet" and replicas < 20:
        spec = {"selector": {"matchLabels": {"app": name}}, "maxUnavailable": 1}
        status = {"disruptionsAllowed": 1, "desiredHealthy": replicas - 1}
        status |= {"currentHealthy": replicas, "expectedPods": replicas}
        yield manifest("PodDisruptionBudget", name, "policy/v1") | {"spec": spec, "status": status}
