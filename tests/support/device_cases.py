"""Random devices and claims, on which `fit` is held against the real scheduler."""

import random
import re
from collections import Counter

from tests.support import devices as dra
from tests.support import scheduling
from tests.support.devices import DRIVER, exactly
from tests.support.extender import record
from tests.support.waiting import eventually
from webhook.cluster.sync import snapshot
from webhook.kube import resources
from webhook.kube.resources import NODES, PODS
from webhook.reports.fit import fit
from webhook.sandbox import objects

NIC = "nic.example.com"
_ATTRIBUTES, _MEMORY = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"].memory'
_SELECTORS = (
    f'{_ATTRIBUTES}.model == "large"',
    f"{_ATTRIBUTES}.numa in [0, 2]",
    f'{_MEMORY}.compareTo(quantity("40960Mi")) >= 0',
    f'{_ATTRIBUTES}.driverVersion.isGreaterThan(semver("1.9.0"))',
    f'cel.bind(a, {_ATTRIBUTES}, has(a.ecc) && a.ecc || a.model.startsWith("s"))',
    'device.attributes["other.example.com"].?model.orValue("") == ""',
)
# Other refusals pass by themselves, such as of a claim that has yet to be made.
_FINAL = re.compile("cannot allocate|Insufficient|not available on the node")
# In the order that they are made.
_KINDS = (
    NODES,
    resources.DEVICE_CLASSES,
    resources.RESOURCE_SLICES,
    resources.CLAIM_TEMPLATES,
    resources.RESOURCE_CLAIMS,
)


class DeviceCase:
    """A few nodes with a label of their own, residents that hold devices, and a probe."""

    def __init__(self, seed, namespace):
        self.name, self._namespace, self._chance = f"d{seed}", namespace, random.Random(seed)
        self.objects, self.zone_of = [], {}
        chance, self._nic = self._chance, f"{self.name}.{NIC}"
        for index in range(chance.randint(2, 3)):
            self._add_node(f"{self.name}-{index}", f"{self.name}-{chance.choice('ab')}")
        self.is_networked = chance.random() < 0.25
        self.objects.append(dra.device_class(self._nic))
        for zone in sorted(set(self.zone_of.values())) if self.is_networked else ():
            near = {"key": objects.ZONE, "operator": "In", "values": [zone]}
            selector = {"nodeSelectorTerms": [{"matchExpressions": [near]}]}
            count = chance.randint(1, 4)
            self.objects.append(
                dra.resource_slice(zone, count, driver=self._nic, nodeSelector=selector)
            )

        shared = self._claim(dra.claim, "shared")
        self.residents = [
            self.pod(f"r{n}", [chance.choice([shared, self._claim(dra.template, f"r{n}")])])
            for n in range(chance.randint(0, 2))
        ]
        self.claims = [
            self._claim(dra.template, f"p{n}") for n in range(chance.choice([1, 1, 1, 2]))
        ]
        if chance.random() < 0.25:
            self.claims[0] = shared
        if self.is_networked:
            self.claims.append(dra.template(f"{self.name}-nic", exactly(of=self._nic)))
            self.objects.append(self.claims[-1])

    def pod(self, name, claims=None):
        details = {
            "nodeSelector": {"case": self.name},
            "resourceClaims": dra.using(*claims or self.claims),
        }
        return objects.pod(self._namespace, f"{self.name}-{name}", cpu=1, **details)

    def _add_node(self, name, zone):
        chance, self.zone_of[name] = self._chance, zone
        self.objects.append(
            objects.node(name, zone, cpu=chance.choice([3, 5]), labels={"case": self.name})
        )
        if chance.random() < 0.9:
            devices = [self._device(f"gpu-{n}") for n in range(chance.randint(2, 8))]
            self.objects.append(dra.resource_slice(name, devices, generation=2))
        if chance.random() < 0.2:
            self.objects.append(dra.resource_slice(name, [self._device("old")], name=f"{name}-old"))

    def _device(self, name):
        chance = self._chance
        ecc = {"ecc": chance.random() < 0.5} if chance.random() < 0.6 else {}
        model, memory = chance.choice([("large", "80Gi"), ("large", "40Gi"), ("small", "16Gi")])
        version = chance.choice(["1.9.0", "1.10.0", "1.10.0-rc.1", "2.0.0"])
        return dra.device(name, memory, version, model=model, numa=chance.randint(0, 2), **ecc)

    def _claim(self, make, name):
        chance = self._chance

        def one(*counts):
            selectors = chance.sample(_SELECTORS, chance.choice([0, 0, 1, 1, 2]))
            return exactly(chance.choice([1, 1, 1, 1, 2, 2, 3, *counts]), *selectors)

        requests = [
            [one("All"), one()] if chance.random() < 0.25 else one("All")
            for _ in range(chance.choice([1, 1, 2]))
        ]
        # The scheduler takes a constraint that all of a node's devices break for an error.
        match = "numa" if chance.random() < 0.3 and "All" not in str(requests) else None
        self.objects.append(make(f"{self.name}-{name}", *requests, match=match))
        return self.objects[-1]


def compare(client, namespace, seeds):
    """For each case by name, where `fit` says that pods land and where they do."""
    cases = [DeviceCase(seed, namespace) for seed in seeds]
    manifests = [dra.device_class(), *(each for case in cases for each in case.objects)]
    try:
        for resource in _KINDS:
            home = {"namespace": namespace} if resource.namespaced else {}
            alike = (each for each in manifests if each["kind"] == resource.kind)
            scheduling.create_all(
                client, resource, (m | {"metadata": m["metadata"] | home} for m in alike)
            )
        _let_the_scheduler_catch_up(client, namespace)
        for name, node in _schedule(
            client, namespace, [p for c in cases for p in c.residents]
        ).items():
            if node is None:
                client.delete(PODS, name, namespace)
        view = snapshot(client)
        answers = {case: fit(view, record(case.pod("probe"))) for case in cases}
        probes = {
            case: [case.pod(f"p{n}") for n in range(a.fits + 1)] for case, a in answers.items()
        }
        # The first goes alone, so that only one pod allocates a claim that they share.
        landed = _schedule(client, namespace, [pods[0] for pods in probes.values()])
        landed |= _schedule(
            client, namespace, [pod for pods in probes.values() for pod in pods[1:]]
        )
    finally:
        for resource in (PODS, *reversed(_KINDS)):
            scheduling.delete_all(client, resource, namespace)
    return {case.name: _sides(case, answers[case], probes[case], landed) for case in cases}


def _sides(case, answer, probes, landed):
    predicted = [each.name for each in answer.nodes for _ in range(each.fits)]
    observed = list(filter(None, (landed[pod["metadata"]["name"]] for pod in probes)))
    if any("order of placement" in each for each in answer.not_modelled):
        return bool(predicted), bool(observed)
    assert not answer.not_modelled, answer.not_modelled
    place = case.zone_of.get if case.is_networked else str
    return Counter(map(place, predicted)), Counter(map(place, observed))


def _let_the_scheduler_catch_up(client, namespace):
    """Watches keep order, so it has then seen every node, class and slice."""
    client.create(NODES, objects.node("last"))
    client.create(resources.DEVICE_CLASSES, dra.device_class(NIC))
    client.create(resources.RESOURCE_SLICES, dra.resource_slice("last", 1, driver=NIC))
    last = dra.template("last", exactly(of=NIC))
    client.create(
        resources.CLAIM_TEMPLATES, last | {"metadata": {"name": "last", "namespace": namespace}}
    )
    client.create(PODS, objects.pod(namespace, "last", resourceClaims=dra.using(last)))
    eventually(lambda: client.get(PODS, "last", namespace)["spec"].get("nodeName"))


def _create_with_their_claims(client, namespace, pods):
    """A scheduler that tries a pod before its claims are made may not try again for minutes."""
    gate = {"schedulingGates": [{"name": "example.com/claims"}]}
    scheduling.create_all(client, PODS, [pod | {"spec": pod["spec"] | gate} for pod in pods])

    def has_its_claims(name):
        pod = client.get(PODS, name, namespace)
        wanted = sum(
            "resourceClaimTemplateName" in c for c in pod["spec"].get("resourceClaims", ())
        )
        return len(pod["status"].get("resourceClaimStatuses", ())) == wanted

    names = [pod["metadata"]["name"] for pod in pods]
    for name in names:
        eventually(lambda name=name: has_its_claims(name))
    for name in names:
        client.patch(PODS, name, {"spec": {"schedulingGates": None}}, namespace)


def _schedule(client, namespace, pods):
    """The node of each pod by name, or None."""
    names = {pod["metadata"]["name"] for pod in pods}
    _create_with_their_claims(client, namespace, pods)

    def undecided():
        found = (each for each in client.list(PODS, namespace) if each["metadata"]["name"] in names)
        waiting = {}
        for pod in found:
            name, conditions = pod["metadata"]["name"], pod["status"].get("conditions", ())
            nodes[name] = pod["spec"].get("nodeName")
            said = " ".join(each.get("message", "") for each in conditions)
            if not nodes[name] and not _FINAL.search(said):
                waiting[name] = said
        return waiting

    nodes = {}
    eventually(undecided, {}, timeout=90, interval=0.3)
    return nodes
