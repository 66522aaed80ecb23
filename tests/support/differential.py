"""Seeded random clusters, on which Ballast's predictions are held against the stock scheduler.

A case is a few nodes, the pods already on them, and a probe. Ballast says which nodes take the
probe and how many fit; then more than that many are created. Cases share one cluster, each under
labels of its own, so that a hundred run at once.
"""

import random
from collections import Counter
from dataclasses import dataclass

from tests.support import scheduling
from tests.support.waiting import eventually
from webhook.cluster.sync import snapshot
from webhook.inputs.manifests import Document, workload_of
from webhook.kube.resources import NODES, PODS
from webhook.reports.fit import fit
from webhook.reports.from_manifest import pod_from_manifest
from webhook.reports.obstacles import node_verdicts
from webhook.sandbox import objects
from webhook.scheduling import evaluate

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


class Case:
    def __init__(self, seed, namespace):
        self.name, self._namespace = f"case-{seed}", namespace
        self._chance = chance = random.Random(seed)
        self._zone, self._host = f"{self.name}/zone", f"{self.name}/host"
        self.nodes = [self._node(f"{self.name}-{n}") for n in range(chance.randint(1, 5))]
        self.names = [node["metadata"]["name"] for node in self.nodes]
        self.residents = [self._resident(n) for n in range(chance.randint(0, 4))]
        states = ["Pending", "Pending", "Pending", "Succeeded", "Failed", "Terminating"]
        self.states = [chance.choice(states) for _ in self.residents]
        self.probe = self._probe()

    def place_of(self, node):
        """As much of a pod's place as the scheduler has no choice in."""
        labels = self.nodes[self.names.index(node)]["metadata"]["labels"]
        return labels.get(self._zone, node) if self._zone in self.keys else node

    def copy(self, index):
        return self.probe | {"metadata": self.probe["metadata"] | {"name": f"{self.name}-p{index}"}}

    def _sometimes(self, share):
        return self._chance.random() < share

    def _node(self, name):
        pick = self._chance.choice
        labels = {
            "case": self.name,
            self._host: name,
            self._zone: pick(["a", "a", "b", "b", "c", "c", None]),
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

    def _pod(self, name, app):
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
        metadata = {"name": name, "namespace": self._namespace, "labels": {"app": app}}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _resident(self, index):
        pick = self._chance.choice
        pod = self._pod(f"{self.name}-r{index}", pick([self.name, "other"]))
        pod["spec"]["nodeName"] = pick(self.names)
        if self._sometimes(0.06):
            pod["spec"]["affinity"] = self._anti_affinity(pick([self._zone, self._host]))
        return pod

    def _anti_affinity(self, key):
        pick = self._chance.choice
        term = {"topologyKey": key} | pick(
            [
                *[{"labelSelector": {"matchLabels": {"app": self.name}}}] * 3,
                {"labelSelector": {"matchLabels": {"app": "other"}}},
                {"labelSelector": {}, "namespaces": ["elsewhere"]},
                {"labelSelector": {}, pick(["matchLabelKeys", "mismatchLabelKeys"]): ["app"]},
            ]
        )
        return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

    def _probe(self):
        chance, pick = self._chance, self._chance.choice
        pod = self._pod(self.name, self.name)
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
            required = {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}
            }
            spec["affinity"] = {"nodeAffinity": required}
        if self._sometimes(0.05):
            spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        self.keys = []  # Of its spread constraint and its anti-affinity.
        if self._sometimes(0.45):
            self.keys.append(pick([self._zone, self._zone, self._host]))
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
            # With pods spread by host and apart by zone, the count would depend on their order.
            self.keys.append(self._host if self.keys else pick([self._zone, self._host]))
            spec["affinity"] = spec.get("affinity", {}) | self._anti_affinity(self.keys[-1])
        return pod


@dataclass
class Comparison:
    case: Case
    predicted: dict
    observed: dict

    @property
    def agrees(self):
        return self.predicted == self.observed


def compare(sandbox, namespace, seeds):
    """Run these cases together, on a cluster that has no other nodes, and leave it so."""
    client, cases = sandbox.client, [Case(seed, namespace) for seed in seeds]
    sandbox.kubelet.stop()  # Or it would finish off the terminating pods.
    _set_up(client, namespace, cases)

    state, answers = snapshot(client), []
    for case in cases:
        pod, _ = pod_from_manifest(client, workload_of(Document(case.name, case.probe)), namespace)
        verdicts = node_verdicts(evaluate(state, pod))
        answers.append((fit(state, pod), {each.node for each in verdicts if not each.objections}))

    with scheduling.Outcomes(client, namespace) as outcomes:
        # The first copies go alone, since only they meet the state that the verdicts are about.
        first = [case.copy(0) for case in cases]
        rest = [
            case.copy(n + 1)
            for case, (answer, _) in zip(cases, answers, strict=True)
            for n in range(answer.fits)
        ]
        for pods in (first, rest):
            settled = len(outcomes.nodes) + len(outcomes.unschedulable)
            scheduling.create_all(client, PODS, pods)
            outcomes.wait_for(settled + len(pods))
    scheduling.clear(client, namespace)
    return [
        _comparison(case, *answer, outcomes.nodes)
        for case, answer in zip(cases, answers, strict=True)
    ]


def _set_up(client, namespace, cases):
    scheduling.create_all(client, NODES, (node for case in cases for node in case.nodes))
    scheduling.create_all(client, PODS, (pod for case in cases for pod in case.residents))
    for case in cases:
        for pod, state in zip(case.residents, case.states, strict=True):
            name = pod["metadata"]["name"]
            if state == "Terminating":
                client.delete(PODS, name, namespace)
            elif state != "Pending":
                status = {"status": {"phase": state}}
                client.patch(PODS, name, status, namespace, subresource="status")
    # Watches keep order: once the last pod is on the last node, the scheduler has seen them all.
    client.create(NODES, objects.node("last"))
    client.create(PODS, objects.pod(namespace, "last", nodeSelector={objects.HOSTNAME: "last"}))
    eventually(lambda: client.get(PODS, "last", namespace)["spec"].get("nodeName"))


def _comparison(case, answer, open_nodes, bound):
    landed = [node for name, node in bound.items() if name.startswith(f"{case.name}-p")]
    predicted = [each.name for each in answer.nodes for _ in range(each.fits)]
    first = bound.get(f"{case.name}-p0")
    if case.keys:
        # Among open nodes the scheduler chooses freely: only its first pick and the zones tell.
        used = open_nodes | {first} if first else set()
        landed, predicted = (list(map(case.place_of, nodes)) for nodes in (landed, predicted))
    else:
        used = set(landed)
    return Comparison(
        case,
        {"open": open_nodes, "pods": Counter(predicted)},
        {"open": used, "pods": Counter(landed)},
    )
