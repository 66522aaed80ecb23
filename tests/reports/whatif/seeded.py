"""Small random clusters, each with its own namespace and nodes, and something to lose or drain."""

import random

from tests.support import volumes
from webhook.sandbox import objects
from webhook.sandbox.objects import HOSTNAME, ZONE

CASE, POOL = "example.com/case", "example.com/pool"
CLASSES = [
    {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 100}
    | {"metadata": {"name": "urgent"}},
    volumes.storage_class("zonal"),
]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_STYLES = {
    "plain": 5,
    "zones": 8,
    "soft zones": 2,
    "hosts": 1,
    "zones and hosts": 2,
    "apart by host": 2,
    "apart by zone": 1,
    "host port": 1,
    "one pool": 1,
    "follower": 1,
    "stateful": 3,
    "weighted": 1,
}


def term(key, app):
    return {_REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}


def stateful_set(deployment, *, ordered=False, storage_class=None):
    spec = deployment["spec"] | {"podManagementPolicy": "OrderedReady" if ordered else "Parallel"}
    if storage_class:
        spec["volumeClaimTemplates"] = [volumes.claim_template("data", storage_class)]
    return deployment | {"kind": "StatefulSet", "spec": spec}


class SeededCluster:
    def __init__(self, seed):
        self.seed, self.name, self._random = seed, f"s{seed}", random.Random(seed)
        draw = self._random
        self.nodes = [
            objects.node(
                f"{self.name}-{zone}{index}",
                f"{self.name}-{zone}",
                cpu=draw.choice([2, 4, 4, 4, 8]),
                memory=draw.choice(["8Gi", "16Gi"]),
                labels={CASE: self.name, POOL: f"{self.name}-{draw.choice('xxy')}"},
            )
            for zone in "abcd"[: draw.choice([2, 3, 3, 3, 4])]
            for index in range(draw.randint(1, 3))
        ]
        key = draw.choice([ZONE, ZONE, ZONE, HOSTNAME, POOL])
        self.label = f"{key}={draw.choice(self.nodes)['metadata']['labels'][key]}"
        self.is_drain = draw.random() < 0.3
        self.workloads, self.policies, self.styles = [], [], {}

        cores = sum(int(node["status"]["allocatable"]["cpu"]) for node in self.nodes)
        count = draw.randint(1, 5)
        each = 1000 * cores * draw.uniform(0.15, 0.8) / count
        for index in range(count):
            replicas = draw.choice([1, 2, 3, 3, 4, 6, 6, 9])
            sizes = [100, 250, 500, 1000, 1500, 2000]
            self._add(f"w{index}", replicas, min(sizes, key=lambda m: abs(m - each / replicas)))

    def _add(self, name, replicas, millicores):
        draw = self._random
        [style] = draw.choices(list(_STYLES), list(_STYLES.values()))
        spec = {"nodeSelector": {CASE: self.name}} | self._rules(style, name)
        if draw.random() < 0.15:
            spec["priorityClassName"] = "urgent"
        memory = draw.choice(["128Mi", "512Mi", "1Gi", "2Gi"])
        workload = objects.deployment(
            self.name, name, replicas, cpu=f"{millicores}m", memory=memory, **spec
        )
        if style == "host port":
            [container] = workload["spec"]["template"]["spec"]["containers"]
            container["ports"] = [{"containerPort": 80, "hostPort": 80}]
        if style == "stateful":
            storage_class = draw.choice(["zonal", "zonal", None])
            ordered = draw.random() < 0.3
            workload = stateful_set(workload, ordered=ordered, storage_class=storage_class)
        if style == "weighted":
            self.policies.append(self._policy(name))
        self.workloads.append(workload)
        self.styles[name] = style

    def _rules(self, style, name):
        draw = self._random

        def hard(key):
            fields = draw.choice([{}, {}, {"nodeTaintsPolicy": "Honor"}])
            fields |= draw.choice([{}, {}, {}, {"maxSkew": 2}, {"minDomains": 2 + (key == ZONE)}])
            return objects.spread_by(key, **fields)

        pool = draw.choice(self.nodes)["metadata"]["labels"][POOL]
        return {
            "zones": {"spread": hard(ZONE)},
            "soft zones": {"spread": objects.spread_by(ZONE, hard=False)},
            "hosts": {"spread": hard(HOSTNAME)},
            "zones and hosts": {"spread": [hard(ZONE), hard(HOSTNAME)]},
            "apart by host": {"affinity": {"podAntiAffinity": term(HOSTNAME, name)}},
            "apart by zone": {"affinity": {"podAntiAffinity": term(ZONE, name)}},
            "one pool": {"nodeSelector": {POOL: pool}},
            "follower": {"affinity": {"podAffinity": term(draw.choice([ZONE, HOSTNAME]), "w0")}},
            "stateful": draw.choice([{}, {"spread": hard(ZONE)}]),
        }.get(style, {})

    def _policy(self, name):
        zones = sorted({node["metadata"]["labels"][ZONE] for node in self.nodes})
        spec = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
            "podSelector": {"matchLabels": {"app": name}},
            "topologyKey": ZONE,
            "domains": [{"name": zone, "weight": self._random.randint(1, 3)} for zone in zones],
            "whenUnsatisfiable": self._random.choice(["DoNotSchedule", "ScheduleAnyway"]),
        }
        metadata = {"name": f"{self.name}-{name}"}
        kind = {"apiVersion": "kubeballast.io/v1alpha1", "kind": "SpreadPolicy"}
        return kind | {"metadata": metadata, "spec": spec}
