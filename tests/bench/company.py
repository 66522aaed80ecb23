"""A made-up cluster that many teams share, of any size, as a snapshot.

It differs on purpose from the clusters that what-if and `check` were profiled on. Its nodes are in
four pools, two of them tainted. Most of its workloads are small, and many have a fault.
"""

import random
import time
from collections import defaultdict
from functools import partial
from itertools import count

import msgspec

from tests.reports.check.shop import apart, by_zone
from tests.support import volumes
from webhook.api.timestamps import format_timestamp
from webhook.kube.client import PAGE_SIZE
from webhook.kube.saved import ListName, Origin, SavedCluster, SavedList
from webhook.sandbox import objects
from webhook.sandbox.objects import HOSTNAME, ZONE
from webhook.snapshots.capturing import capture
from webhook.snapshots.contents import wanted_lists
from webhook.snapshots.writing import write_snapshot

POOL, GPU = "example.com/pool", "nvidia.com/gpu"
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
# Of every ten nodes: the pool, the instance type, and the CPUs.
_NODES = [
    *[("general", "m5.2xlarge", 8)] * 4,
    *[("general", "m5.4xlarge", 16)] * 2,
    *[("batch", "c5.4xlarge", 16)] * 2,
    ("data", "r5.2xlarge", 8),
    ("gpu", "g5.2xlarge", 8),
]
_TAINTED = ("batch", "gpu")
_FULL = 0.6  # The share of each pool's CPU that pods request.
_LOST_NODES = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
    | {"tolerationSeconds": 300}
    for state in ("not-ready", "unreachable")
]
_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
_REFUSED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


class Company:
    def __init__(self, nodes, seed=0):
        self._draw, self.objects = random.Random(seed), defaultdict(list)
        self._free, self._nodes_of = {}, defaultdict(list)
        self._teams = [f"team-{index}" for index in range(nodes // 8 + 2)]
        for name in ("kube-system", *self._teams):
            self._add({"kind": "Namespace", "metadata": {"name": name}})
            self._add(
                {"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}}
            )
        self._add(volumes.storage_class("zonal", is_default=True))
        for index in range(nodes):
            self._add_node(index)
        for name in ("logs", "network", "metrics"):
            self._add_agent(name)
        for pool in dict.fromkeys(name for name, *_ in _NODES):
            self._fill(pool)

    def save(self, path):
        def pages(items):
            for start in range(0, len(items), PAGE_SIZE):
                yield [msgspec.Raw(msgspec.json.encode(e)) for e in items[start:][:PAGE_SIZE]]

        lists = {}
        for resource, scope, *_ in wanted_lists(SavedCluster("", Origin(""), {})):
            items = sorted(self.objects[resource.kind], key=_key)
            lists[ListName.of(resource.api_version, resource.kind, scope)] = SavedList(
                resource.api_version, partial(pages, items)
            )
        origin = Origin(format_timestamp(time.time()), "company", "v1.34.1")
        write_snapshot(capture(SavedCluster("", origin, lists)), path)

    def _add(self, made):
        made["metadata"]["uid"] = f"{self._draw.getrandbits(128):032x}"
        made["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
        self.objects[made["kind"]].append(made)
        return made

    def _add_node(self, index):
        (pool, size, cpu), name, zone = _NODES[index % 10], f"node-{index}", ZONES[index % 3]
        node = objects.node(
            name,
            zone,
            cpu=cpu,
            memory=f"{4 * cpu}Gi",
            allocatable={GPU: 1} if pool == "gpu" else {},
            labels={POOL: pool, "node.kubernetes.io/instance-type": size},
            taints=[{"key": POOL, "value": pool, "effect": "NoSchedule"}] * (pool in _TAINTED),
        )
        self._add(node)
        self._add(volumes.csi_node(name, 25))
        self._free[name] = 1000 * cpu - 150
        self._nodes_of[pool, zone].append(name)

    def _add_agent(self, name):
        everywhere = [{"operator": "Exists"}]
        made = objects.deployment("kube-system", name, 1, cpu="50m", tolerations=everywhere)
        del made["spec"]["replicas"]
        owner = self._add(made | {"kind": "DaemonSet"})
        for node in self._free:
            self._add_pod(owner, f"{name}-{node}", node)

    def _fill(self, pool):
        draw = self._draw
        left = _FULL * sum(self._free[n] for zone in ZONES for n in self._nodes_of[pool, zone])
        for index in count():
            name, zones = f"{pool}-{index}", draw.sample(ZONES, 3)
            size = draw.choices([1, 2, 3, 4, 6, 12, 40], [30, 25, 20, 8, 8, 6, 3])[0]
            cpu = draw.choice([50, 100, 100, 200, 250, 500, 1000])
            kind = {"batch": "Job", "data": "StatefulSet"}.get(pool, "Deployment")
            rules = [{}, {"spread": by_zone(hard=False)}, {"spread": by_zone()}]
            rules += [{"spread": objects.spread_by(ZONE)}, {"affinity": apart(name, HOSTNAME)}]
            [details] = draw.choices(rules, [9, 4, 3, 2, 2]) if kind != "Job" else [{}]
            if pool == "gpu":
                size, cpu, details = 1, 7000, {"requests": {GPU: 1}, "limits": {GPU: 1}}
            if kind == "StatefulSet" or "affinity" in details:
                size = min(size, 3)
            if left <= 0:
                return
            left -= size * cpu
            own = [{"key": POOL, "value": pool, "effect": "NoSchedule"}] * (pool in _TAINTED)
            made = objects.deployment(
                draw.choice(self._teams),
                name,
                size,
                cpu=f"{cpu}m",
                memory=f"{cpu * draw.choice([1, 2, 3])}Mi",
                nodeSelector={POOL: pool},
                tolerations=own + _LOST_NODES,
                **details,
            )
            owner = self._add_controllers(made | {"kind": kind})
            for number in range(size):
                zone = zones[number % 3] if details else draw.choice(zones)
                nodes = self._nodes_of[pool, zone]
                tried = draw.sample(nodes, min(len(nodes), 6))
                node = next((each for each in tried if self._free[each] >= cpu), None)
                if node:
                    self._free[node] -= cpu
                self._add_pod(owner, f"{name}-{number}", node, zone)

    def _add_controllers(self, made):
        """Returns the object that owns the workload's pods."""
        draw, spec, name = self._draw, made["spec"], made["metadata"]["name"]
        place, size = {"name": name, "namespace": made["metadata"]["namespace"]}, spec["replicas"]
        if made["kind"] == "Job":
            spec["parallelism"] = spec.pop("replicas")
            return self._add(made | {"apiVersion": "batch/v1"})
        self._add({"kind": "Service", "metadata": {**place}, "spec": {"selector": {"app": name}}})
        if draw.random() < 0.3:
            healthy = size - 1 if draw.random() < 0.5 else 1
            status = {"currentHealthy": size, "expectedPods": size, "desiredHealthy": healthy}
            status["disruptionsAllowed"] = size - healthy
            terms = {"selector": spec["selector"], "minAvailable": healthy}
            budget = {"kind": "PodDisruptionBudget", "metadata": {**place}}
            self._add(budget | {"spec": terms, "status": status})
        if made["kind"] == "StatefulSet":
            spec["volumeClaimTemplates"] = [volumes.claim_template("data", "zonal")]
            return self._add(made)
        revision = f"{draw.getrandbits(40):010x}"
        labels = {"app": name, "pod-template-hash": revision}
        return self._add(
            {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "metadata": place | {"name": f"{name}-{revision}"} | _owned_by(self._add(made)),
                "spec": spec | {"template": spec["template"] | {"metadata": {"labels": labels}}},
            }
        )

    def _add_pod(self, owner, name, node, zone=None):
        """A pod with no node is Pending."""
        template, namespace = owner["spec"]["template"], owner["metadata"]["namespace"]
        metadata = template["metadata"] | {"name": name, "namespace": namespace} | _owned_by(owner)
        spec = template["spec"] | {"nodeName": node or ""}
        if owner["kind"] == "StatefulSet":
            for each in volumes.bound_pair(namespace, f"data-{name}", (ZONE, zone)):
                self._add(each)
            claim = {"claimName": f"data-{name}"}
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": claim}]
        status = _READY if node else {"phase": "Pending", "conditions": [_REFUSED]}
        self._add({"kind": "Pod", "metadata": metadata, "spec": spec, "status": status})


def _owned_by(owner):
    reference = {key: owner["metadata"][key] for key in ("name", "uid")}
    reference |= {key: owner[key] for key in ("apiVersion", "kind")}
    return {"ownerReferences": [reference | {"controller": True}]}


def _key(made):
    return f"{made['metadata'].get('namespace', '')}/{made['metadata']['name']}"
