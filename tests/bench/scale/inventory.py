"""A large cluster as the API server would serialize it, for sizes that no sandbox here holds.

Objects are stamped out of templates, so making them costs little beside decoding them.
"""

import json
import time
from dataclasses import dataclass
from functools import cache

import msgspec

from tests.support.published import node_pool, one_of
from webhook.kube.client import PAGE_SIZE, Page
from webhook.sandbox import objects
from webhook.sandbox.objects import ZONE

ZONES = ("zone-a", "zone-b", "zone-c")
STAMP = "2026-01-01T00:00:00Z"


def _managed(value):
    """The managedFields entry for a value, which is about half of a real object."""
    if isinstance(value, dict):
        return {f"f:{key}": _managed(each) for key, each in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {f'k:{{"name":"{index}"}}': _managed(each) for index, each in enumerate(value)}
    return {}


def _container(name, cpu):
    return {
        "name": name,
        "image": f"registry.example.com/team/{name}:1.42.0",
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": f"SETTING_{index}", "value": "some-value"} for index in range(6)],
        "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
        "volumeMounts": [
            {"name": "kube-api-access-@suffix@", "readOnly": True, "mountPath": "/var/run/secrets"}
        ],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
    }


def _pod(kind, stored, apart=False):
    """Two containers and a hard zone constraint; as submitted, or as stored and running."""
    owner = "@app@-@hash@" if kind == "ReplicaSet" else "@app@"
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": f"uid-{owner}"}
    labels = {"app": "@app@", "team": "@namespace@", "env": "prod", "pod-template-hash": "@hash@"}
    metadata = {
        "generateName": f"{owner}-",
        "namespace": "@namespace@",
        "labels": labels | ({"pod-name": "@name@"} if kind == "StatefulSet" else {}),
        "annotations": {"prometheus.io/scrape": "true"},
        "ownerReferences": [reference | {"controller": True}],
    }
    spec = {
        "containers": [_container("app", "@cpu@"), _container("proxy", "50m")],
        "volumes": [{"name": "kube-api-access-@suffix@", "projected": {"defaultMode": 420}}],
        "tolerations": [
            {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": "NoExecute"}
            for name in ("not-ready", "unreachable")
        ],
        "schedulerName": "default-scheduler",
        "priority": 0,
    }
    if kind == "DaemonSet":
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["@node@"]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec["affinity"] = {"nodeAffinity": required}
    else:
        selector = {"matchLabels": {"app": "@app@"}}
        spec["topologySpreadConstraints"] = [objects.spread_by(ZONE, labelSelector=selector)]
    if apart and kind == "ReplicaSet":
        term = {"labelSelector": selector, "topologyKey": objects.HOSTNAME}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        spec["affinity"] = {"podAntiAffinity": required}
    if kind == "StatefulSet":
        spec["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": "@name@"}})
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {}}
    if stored:
        _store(pod, pinned=kind != "DaemonSet")
    manager = {"manager": "kube-controller-manager", "time": STAMP if stored else "@time@"}
    metadata["managedFields"] = [manager | {"fieldsType": "FieldsV1", "fieldsV1": _managed(pod)}]
    return pod


def _store(pod, pinned):
    metadata, spec = pod["metadata"], pod["spec"]
    metadata |= {"name": "@name@", "uid": "@uid@", "creationTimestamp": STAMP}
    metadata["resourceVersion"] = "@serial@"
    spec["nodeName"] = "@node@"
    if pinned:
        spec["nodeSelector"] = {ZONE: "@zone@"}
        metadata["annotations"] |= {
            "kubeballast.io/pin": json.dumps({"id": "@uid@", "nodeSelector": {ZONE: "@zone@"}}),
            "kubeballast.io/reason": "LeastLoaded",
            "kubeballast.io/deletion-cost": "-3",
            "controller.kubernetes.io/pod-deletion-cost": "-3",
        }
    kinds = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
    pod["status"] = {
        "phase": "Running",
        "conditions": [{"type": k, "status": "True", "lastTransitionTime": STAMP} for k in kinds],
        "containerStatuses": [
            {key: each[key] for key in ("name", "image", "resources")}
            | {"containerID": "containerd://@uid@", "state": {"running": {"startedAt": STAMP}}}
            | {"allocatedResources": each["resources"]["requests"], "restartCount": 0}
            for each in spec["containers"]
        ],
    }


class _Template:
    def __init__(self, value):
        self._parts = json.dumps(value, separators=(",", ":")).encode().split(b"@")
        self._holes = [name.decode() for name in self._parts[1::2]]

    def fill(self, values):
        parts = self._parts.copy()
        parts[1::2] = [values[name] for name in self._holes]
        return b"".join(parts)


@cache
def _template(kind, stored, apart):
    return _Template(_pod(kind, stored, apart))


@dataclass(frozen=True)
class Inventory:
    """Of every 30 pods, 25 belong to Deployments, 3 to DaemonSets and 2 to StatefulSets.

    It stands in for the API client: `pages` is all that a watch's list needs.
    """

    nodes: int = 5000
    pods: int = 150_000
    groups: int = 5000
    policies: int = 0
    pools: int = 0  # Karpenter's NodePools.
    apart: bool = False  # Every Deployment has a required anti-affinity to itself, by hostname.

    def node(self, index):
        labels = {f"example.com/label-{n}": f"value-{index % 7}" for n in range(10)}
        node = objects.node(
            f"node-{index}", ZONES[index % 3], cpu=32, memory="128Gi", labels=labels
        )
        node["status"]["images"] = [
            {"names": [f"registry.example.com/image-{n}"]} for n in range(50)
        ]
        return json.dumps(node).encode()

    def pod(self, serial):
        """Pod `serial + self.pods` replaces pod `serial`."""
        index = serial % self.pods
        kind = "DaemonSet" if index % 30 < 3 else "StatefulSet" if index % 30 < 5 else "ReplicaSet"
        node, group = (index * 7919 + serial // self.pods) % self.nodes, index // 5 % self.groups
        values = self._values(group, revision=serial // self.pods)
        if kind != "ReplicaSet":
            owner = index % 30 if kind == "DaemonSet" else group // 10
            values = self._values(owner) | {"app": f"{kind.lower()}-{owner}"}
        values |= {
            "name": f"{values['app']}-{values['hash']}-{serial:05x}",
            "uid": f"{serial:08x}-1111-2222-3333-444444444444",
            "serial": str(serial + 1),
            "node": f"node-{node}",
            "zone": ZONES[node % 3],
        }
        encoded = {name: value.encode() for name, value in values.items()}
        return _template(kind, True, self.apart).fill(encoded)

    def submitted(self, group, serial=0):
        """Replicas differ in time and in the name of their token's volume, as real ones do."""
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(serial))
        values = self._values(group) | {"suffix": f"{serial:05x}", "time": stamp}
        encoded = {name: value.encode() for name, value in values.items()}
        return _template("ReplicaSet", False, self.apart).fill(encoded)

    def review(self, group, serial=0):
        request = {
            "uid": f"705ab4f5-6393-11e8-b7cc-{serial:06x}{group:06x}",
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "operation": "CREATE",
            "namespace": self._values(group)["namespace"],
            "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller"},
            "object": msgspec.Raw(self.submitted(group, serial)),
        }
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return msgspec.json.encode(review | {"request": request})

    def churn(self, step):
        """Watch events that replace the oldest pod with one of a newer revision."""
        yield b'{"type":"DELETED","object":%s}' % self.pod(step)
        yield b'{"type":"ADDED","object":%s}' % self.pod(step + self.pods)

    def pages(self, resource, *_):
        count, make = {
            "nodes": (self.nodes, self.node),
            "pods": (self.pods, self.pod),
            "replicasets": (self.groups, self._replica_set),
            "spreadpolicies": (self.policies, self._policy),
            "nodepools": (self.pools, self._pool),
        }.get(resource.plural, (0, None))
        for start in range(0, max(count, 1), PAGE_SIZE):
            items = b",".join(map(make, range(start, min(start + PAGE_SIZE, count))))
            body = b'{"metadata":{"resourceVersion":"1"},"items":[%s]}' % items
            yield msgspec.json.decode(body, type=Page)

    def _values(self, group, revision=0):
        return {
            "app": f"service-{group}",
            "namespace": f"team-{group % 100}",
            "hash": f"5d9c7b6f{revision}",
            "cpu": f"{100 + group % 20 * 25}m",
            "suffix": "x7k2p",
        }

    def _replica_set(self, group):
        values = self._values(group)
        name = f"{values['app']}-{values['hash']}"
        metadata = {"name": name, "namespace": values["namespace"], "uid": f"uid-{name}"}
        return json.dumps({"metadata": metadata, "spec": {"replicas": 10_000}}).encode()

    def _pool(self, index):
        """Half are open to every pod, and half are a team's own. Each has limits."""
        taints = [{"key": "team", "value": str(index), "effect": "NoSchedule"}] * (index % 2)
        requirements = [
            one_of("karpenter.sh/capacity-type", ("spot", "on-demand")[index // 2 % 2]),
            one_of("karpenter.k8s.aws/instance-family", f"m{index % 9}", f"c{index % 7}"),
        ]
        pool = node_pool(
            f"pool-{index}",
            ZONES[: 3 - index % 3],
            requirements=requirements,
            labels={"pool": str(index)},
            taints=taints,
            limits={"cpu": 2000},
            used={"cpu": 800},
        )
        return json.dumps(pool).encode()

    def _policy(self, index):
        spec = {"topologyKey": ZONE, "podSelector": {"matchLabels": {"app": f"service-{index}"}}}
        return json.dumps({"metadata": {"name": f"policy-{index}"}, "spec": spec}).encode()
