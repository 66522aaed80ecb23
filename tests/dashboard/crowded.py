"""A crowded cluster of any size, saved as `kubectl get -o json` would print it.

It has tainted pools, a node that is not Ready, a cordoned node and a node with no zone. Most of its
workloads are small, and many of them have a single replica.
"""

import json
import random
from collections import Counter

from tests.support.builders import replica
from tests.support.cluster import by_zone
from webhook.api.selectors import ZONE
from webhook.sandbox import objects

ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
GPU, POOL = "nvidia.com/gpu", "example.com/pool"
_POOLS = ("general", "general", "general", "batch", "gpu")
_WORDS = ("checkout", "recommendations", "authentication", "inventory", "notifications", "search")
_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
_REFUSED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def save(path, nodes, workloads):
    items = list(manifests(nodes, workloads))
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return path


def manifests(nodes, workloads):
    draw, every_node = random.Random(0), [_node(index) for index in range(nodes)]
    every_node[0]["status"]["conditions"][0]["status"] = "False"
    every_node[1]["spec"]["unschedulable"] = True
    del every_node[2]["metadata"]["labels"][ZONE]
    hosts = {}
    for each in (node["metadata"] for node in every_node):
        hosts.setdefault((each["labels"][POOL], each["labels"].get(ZONE)), []).append(each["name"])
    turns = Counter()

    def next_host(pool, zone):
        turns[pool, zone] += 1
        return hosts[pool, zone][turns[pool, zone] % len(hosts[pool, zone])]

    namespaces = [f"team-{index}" for index in range(workloads // 40 + 1)]
    for name in namespaces:
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    yield from every_node
    for index in range(workloads):
        name, pool = f"{draw.choice(_WORDS)}-{index}", draw.choice(_POOLS)
        details = {"cpu": f"{50 * draw.randint(1, 20)}m", "nodeSelector": {POOL: pool}}
        if pool != "general":
            details["tolerations"] = [{"key": POOL, "value": pool}]
        zones = draw.sample(ZONES, 3)
        if (kind := draw.random()) < 0.1:
            zones = zones[:1]
            details["nodeSelector"][ZONE] = zones[0]
        elif kind < 0.2:
            zones = zones[:2]
        elif kind < 0.6:
            details["spread"] = by_zone(hard=kind < 0.4)
        replicas = draw.choice([1, 1, 1, 2, 3, 3, 6, 20])
        placed = [next_host(pool, zones[each % len(zones)]) for each in range(replicas)]
        if index % 100 == 99:
            details["cpu"], placed = 100, [None] * replicas
        yield from _deployment(draw.choice(namespaces), name, placed, **details)
    yield from _deployment("team-0", "no-zone", ["node-2", "node-2", "node-5"])


def _node(index):
    pool = _POOLS[index // 3 % len(_POOLS)]
    return objects.node(
        f"node-{index}",
        ZONES[index % 3],
        cpu=96,
        memory="256Gi",
        pods=250,
        allocatable={GPU: 8} if pool == "gpu" else {},
        labels={POOL: pool},
        taints=[{"key": POOL, "value": pool, "effect": "NoSchedule"}] * (pool != "general"),
    )


def _deployment(namespace, name, nodes, **details):
    """A Deployment, its ReplicaSet, and one pod for each of `nodes`. None makes a Pending pod."""

    def named(name):
        return {"namespace": namespace, "name": name, "uid": name}

    controller = {"apiVersion": "apps/v1", "spec": {"replicas": len(nodes)}}
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": name}
    owned = {"ownerReferences": [owner | {"controller": True}]}
    yield controller | {"kind": "Deployment", "metadata": named(name)}
    yield controller | {"kind": "ReplicaSet", "metadata": named(f"{name}-abc") | owned}
    pod = replica(name, **details)
    for index, node in enumerate(nodes):
        metadata = pod["metadata"] | named(f"{name}-abc-{index}")
        metadata["creationTimestamp"] = "2025-01-01T00:00:00Z"
        spec = pod["spec"] | ({"nodeName": node} if node else {})
        status = _READY if node else {"phase": "Pending", "conditions": [_REFUSED]}
        yield pod | {"metadata": metadata, "spec": spec, "status": status}
