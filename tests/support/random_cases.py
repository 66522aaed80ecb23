"""Seeded random cases: a few nodes, the pods and volumes already there, and a probe to place.

Cases share one cluster, each under labels of its own, so that a hundred run at once.
"""

import random

from tests.support import volumes
from webhook.sandbox import objects

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NEIGHBOURS = {"team": "neighbours"}  # The labels of the second namespace.
GPU = "nvidia.com/gpu"
_REQUESTS = {
    "cpu": ["0", "100m", "0.25", "333m", "0.5", "1", "1500m", "2"],
    "memory": ["0", "129e6", "256Mi", "500M", "1Gi", "1.5Gi"],
    "ephemeral-storage": ["1Gi", "3G"],
}
_TAINTS = [
    {"key": "dedicated", "value": "ml", "effect": "NoSchedule"},
    {"key": "dedicated", "value": "db", "effect": "NoExecute"},
    {"key": "spot", "effect": "PreferNoSchedule"},
]
_TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "dedicated", "operator": "Exists"},
    {"key": "dedicated", "value": "ml"},
    {"key": "dedicated", "operator": "Exists", "effect": "NoExecute"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
]
_EXPRESSIONS = [
    {"key": "disk", "operator": "In", "values": ["ssd", "nvme"]},
    {"key": "disk", "operator": "NotIn", "values": ["hdd"]},
    {"key": "disk", "operator": "Exists"},
    {"key": "disk", "operator": "DoesNotExist"},
    {"key": "generation", "operator": "Gt", "values": ["3"]},
    {"key": "generation", "operator": "Lt", "values": ["10"]},
]
_PORTS = [
    {},
    {},
    {"protocol": "UDP"},
    {"hostIP": "127.0.0.1"},
    {"hostIP": "127.0.0.2"},
    {"hostIP": "0.0.0.0"},
    {"containerPort": 81, "hostPort": 81},
]


class Case:
    def __init__(self, seed, namespace, neighbours):
        self.name, self._namespace, self._neighbours = f"case-{seed}", namespace, neighbours
        self._chance = chance = random.Random(seed)
        self.zone, self._host = f"{self.name}/zone", f"{self.name}/host"
        self.nodes = [self._node(f"{self.name}-{n}") for n in range(chance.randint(1, 5))]
        self.names = [node["metadata"]["name"] for node in self.nodes]
        self.has_ports, self.has_volumes = self._sometimes(0.2), self._sometimes(0.25)
        self.keys = []  # Of the probe's rules between pods.
        self.uses_spares = False
        self.storage = self._attach_limits() if self.has_volumes else []
        self.daemon_sets = [self._daemon_set()] if self._sometimes(0.15) else []
        self.residents = [self._resident(n) for n in range(chance.randint(0, 4))]
        states = ["Pending", "Pending", "Pending", "Succeeded", "Failed", "Terminating"]
        self.states = [chance.choice(states) for _ in self.residents]
        self.probe = self._probe()

    def place_of(self, node):
        """As much of a pod's place as the scheduler has no choice in."""
        labels = self.nodes[self.names.index(node)]["metadata"]["labels"]
        return labels.get(self.zone, node) if self.zone in self.keys else node

    def copy(self, suffix):
        return self.probe | {"metadata": self.probe["metadata"] | {"name": f"{self.name}-{suffix}"}}

    def _sometimes(self, share):
        return self._chance.random() < share

    def _node(self, name):
        pick = self._chance.choice
        labels = {
            "case": self.name,
            self._host: name,
            self.zone: pick(["a", "a", "b", "b", "c", "c", None]),
            "disk": pick(["ssd", "ssd", "hdd", None]),
            "generation": pick(["2", "5", "12", "new", None]),
        }
        node = objects.node(
            name,
            cpu=pick(["1", "1930m", "3", "4", "7910m"]),
            memory=pick(["2Gi", "3900Mi", "8G", "16Gi"]),
            pods=pick([1, 2, 3, 4, 6]),
            allocatable={"ephemeral-storage": pick(["4Gi", "20G"]), GPU: pick([0, 1, 2, 4])},
            labels={key: value for key, value in labels.items() if value},
            taints=[pick(_TAINTS)] if self._sometimes(0.25) else [],
        )
        node["spec"]["unschedulable"] = self._sometimes(0.1)
        return node

    def _container(self, name):
        pick = self._chance.choice
        amounts = {key: pick(values) for key, values in _REQUESTS.items() if self._sometimes(0.55)}
        resources = {"limits" if self._sometimes(0.2) else "requests": amounts}
        if self._sometimes(0.12):
            resources.setdefault("limits", {})[GPU] = "1"
        return {"name": name, "image": "pause", "resources": resources}

    def _pod(self, name, app, namespace):
        pick = self._chance.choice
        spec = {
            "containers": [self._container(f"app-{n}") for n in range(pick([1, 1, 2]))],
            "initContainers": [
                self._container(f"init-{n}") | pick([{}, {"restartPolicy": "Always"}])
                for n in range(pick([0, 0, 0, 1, 2]))
            ],
        }
        if self._sometimes(0.08):
            spec = {
                "containers": [{"name": "app", "image": "pause"}],
                "resources": {pick(["requests", "limits"]): {"cpu": pick(["700m", "2"])}},
            }
        if self.has_ports and self._sometimes(0.7):
            holder = pick([*spec["containers"], *spec.get("initContainers", ())])
            holder["ports"] = [{"containerPort": 80, "hostPort": 80} | pick(_PORTS)]
            if holder in spec["containers"] and self._sometimes(0.2):
                spec["hostNetwork"] = bool(holder["ports"][0].pop("hostPort"))
        metadata = {"name": name, "namespace": namespace, "labels": {"app": app}}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _resident(self, index):
        pick = self._chance.choice
        namespace = pick([self._namespace] * 3 + [self._neighbours])
        pod = self._pod(f"{self.name}-r{index}", pick([self.name, "other"]), namespace)
        pod["spec"]["nodeName"] = pick(self.names)
        if self._sometimes(0.1):
            pod["spec"]["affinity"] = self._anti_affinity(self._any_key())
        if self.has_volumes and self._sometimes(0.7):
            pod["spec"]["volumes"] = [self._bound_claim(namespace, pick("xyz"))]
        return pod

    def _daemon_set(self):
        pod = self._pod(self.name, self._chance.choice([self.name, "other"]), self._neighbours)
        pod["metadata"]["labels"] |= {"daemon": self.name}
        pod["spec"] |= {
            "nodeSelector": {"case": self.name},
            "tolerations": [{"operator": "Exists"}],
        }
        if self._sometimes(0.6):
            pod["spec"]["affinity"] = self._anti_affinity(self._any_key())
        template = {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}
        return {
            "metadata": {"name": self.name, "namespace": self._neighbours},
            "spec": {"selector": {"matchLabels": {"daemon": self.name}}, "template": template},
        }

    def _any_key(self):
        return self._chance.choice([self.zone, self._host, objects.HOSTNAME])

    def _term(self, key):
        pick = self._chance.choice
        pods = [
            *[{"labelSelector": {"matchLabels": {"app": self.name}}}] * 3,
            *[{"labelSelector": {"matchLabels": {"app": "other"}}}] * 2,
            {"labelSelector": {}, pick(["matchLabelKeys", "mismatchLabelKeys"]): ["app"]},
            {},
        ]
        namespaces = [
            *[{}] * 4,
            {"namespaces": ["elsewhere"]},
            {"namespaces": [self._namespace, self._neighbours]},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": NEIGHBOURS}},
            {"namespaceSelector": {"matchLabels": NEIGHBOURS}, "namespaces": [self._namespace]},
        ]
        return {"topologyKey": key} | pick(pods) | pick(namespaces)

    def _anti_affinity(self, key):
        return {"podAntiAffinity": {REQUIRED: [self._term(key)]}}

    def _attach_limits(self):
        limits = {name: self._chance.choice([None, 1, 1, 2, 3]) for name in self.names}
        return [volumes.csi_node(name, limit) for name, limit in limits.items() if limit]

    def _bound_claim(self, namespace, letter):
        """Pods that pick the same letter share the claim."""
        name = f"{self.name}-{letter}"
        known = {
            (each["metadata"].get("namespace"), each["metadata"]["name"]) for each in self.storage
        }
        if (namespace, name) not in known:
            zone = self._chance.choice(["a", "b", None, None])
            self.storage += volumes.bound_pair(namespace, name, (self.zone, zone) if zone else None)
        return {"name": letter, "persistentVolumeClaim": {"claimName": name}}

    def _probes_volumes(self):
        pick = self._chance.choice
        found = [self._bound_claim(self._namespace, pick("xw"))] if self._sometimes(0.5) else []
        if self._sometimes(0.2):
            self.uses_spares = True
            self.storage.append(volumes.storage_class(self.name, is_manual=True))
            for index in range(pick([1, 2, 4])):
                home = self._host, pick(self.names)
                self.storage.append(volumes.volume(f"{self.name}-{index}", self.name, home))
            found.append(volumes.ephemeral("local", self.name))
        elif self._sometimes(0.6):
            allowed = pick([None, None, (self.zone, ["a", "c"])])
            self.storage.append(volumes.storage_class(self.name, allowed=allowed))
            found += [volumes.ephemeral(f"scratch{n}", self.name) for n in range(pick([1, 1, 2]))]
        return found

    def _probe(self):
        chance, pick = self._chance, self._chance.choice
        pod = self._pod(self.name, self.name, self._namespace)
        spec = pod["spec"]
        spec["nodeSelector"] = {"case": self.name} | pick([{"disk": "ssd"}, *[{}] * 7])
        spec["tolerations"] = chance.sample(_TOLERATIONS, pick([0, 0, 1, 2]))
        if self._sometimes(0.3):
            named = {"key": "metadata.name", "values": [pick(self.names)]}
            terms = [
                {"matchFields": [named | {"operator": pick(["In", "NotIn"])}]}
                if self._sometimes(0.2)
                else {"matchExpressions": chance.sample(_EXPRESSIONS, pick([1, 1, 2]))}
                for _ in range(pick([1, 2]))
            ]
            spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
        if self.has_volumes:
            spec["volumes"] = self._probes_volumes()
        if self._sometimes(0.45):
            self.keys.append(pick([self.zone, self.zone, self._host]))
            spec["topologySpreadConstraints"] = [
                objects.spread_by(
                    self.keys[0],
                    maxSkew=pick([1, 1, 2]),
                    labelSelector={"matchLabels": {"app": pick([*[self.name] * 5, "other"])}},
                    minDomains=pick([None, None, 2, 3]),
                    nodeAffinityPolicy=pick(["Honor", "Honor", "Ignore"]),
                    nodeTaintsPolicy=pick(["Honor", "Ignore"]),
                )
            ]
        if self._sometimes(0.2):
            self.keys.append(self._any_key())
            spec["affinity"] = spec.get("affinity", {}) | self._anti_affinity(self.keys[-1])
        if self._sometimes(0.15):
            terms = [self._term(self._any_key()) for _ in range(pick([1, 1, 2]))]
            spec["affinity"] = spec.get("affinity", {}) | {"podAffinity": {REQUIRED: terms}}
        return pod
