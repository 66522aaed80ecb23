"""Generated namespaces and pods, admitted by Ballast and by the real API server."""

import random
from collections import Counter
from functools import partial

from tests.support.planning import app, resource
from tests.support.waiting import eventually
from webhook.apiserver import Surroundings, admit
from webhook.apiserver.pod_security import ENFORCE
from webhook.inputs.manifests import Document
from webhook.inputs.workloads import workload_of
from webhook.kube.resources import QUOTAS

CASES = 150
HARDENED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "seccompProfile": {"type": "RuntimeDefault"},
    "capabilities": {"drop": ["ALL"]},
}
SLIPS = [
    {"runAsNonRoot": None},
    {"runAsUser": 0},
    {"allowPrivilegeEscalation": None},
    {"seccompProfile": None},
    {"seccompProfile": {"type": "Unconfined"}},
    {"capabilities": {}},
    {"capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}},
    {"capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]}},
    {"capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}},
]
POD_FIELDS = [
    {"priorityClassName": "high"},
    {"priorityClassName": "absent"},
    {"priorityClassName": "system-node-critical"},
    {"priorityClassName": "high", "priority": 3},
    {"priority": 3},
    {"runtimeClassName": "boxed"},
    {"runtimeClassName": "absent"},
    {"runtimeClassName": "boxed", "nodeSelector": {"sandbox": "no"}},
    {"runtimeClassName": "boxed", "overhead": {"cpu": "1"}},
    {"overhead": {"cpu": "1"}},
    {"serviceAccountName": "absent"},
    {"hostNetwork": True},
    {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]},
    {"volumes": [{"name": "v", "nfs": {"server": "nas", "path": "/"}}]},
    {"volumes": [{"name": "v", "emptyDir": {}}]},
    {"resources": {"limits": {"cpu": "3"}}},
    {"resources": {"requests": {"cpu": "2"}}},
]
RANGES = {
    "plain": [],
    "defaults": [
        {"type": "Container", "default": {"cpu": 2, "memory": "1Gi"}, "defaultRequest": {"cpu": 1}}
    ],
    "bounds": [{"type": "Container", "min": {"cpu": "500m"}, "max": {"cpu": 2}}],
    "ratio": [{"type": "Container", "maxLimitRequestRatio": {"cpu": 2}}],
    "pod": [{"type": "Pod", "min": {"cpu": 1}, "max": {"cpu": 4}}],
}


def furnish(cluster):
    """One namespace for each thing that a namespace can hold a pod to."""

    def create(kind, name, **fields):
        cluster.create({key: v for key, v in (resource(kind, name) | fields).items() if v != {}})

    create("scheduling.k8s.io/PriorityClass", "high", value=77, preemptionPolicy="Never")
    scheduling = {"nodeSelector": {"sandbox": "yes"}, "tolerations": [{"key": "sandbox"}]}
    overhead = {"podFixed": {"cpu": "250m"}}
    create(
        "node.k8s.io/RuntimeClass",
        "boxed",
        handler="kata",
        overhead=overhead,
        scheduling=scheduling,
    )
    namespaces = [cluster.add_namespace({ENFORCE: level}) for level in ("baseline", "restricted")]
    for limits in RANGES.values():
        namespaces.append(cluster.add_namespace())
        metadata = {"name": "it", "namespace": namespaces[-1]}
        create("LimitRange", "", metadata=metadata, spec={"limits": limits})
    create("ResourceQuota", "it", spec={"hard": {"limits.cpu": 99, "cpu": 99}})
    eventually(lambda: cluster.client.get(QUOTAS, "it", cluster.namespace)["status"].get("used"))
    return [*namespaces, cluster.namespace]


def random_workload(rng, namespace):
    def container(name):
        request, limit = sorted(rng.choices([250, 500, 1000, 2000, 3000], k=2))
        amounts = {"requests": {"cpu": f"{request}m"}, "limits": {"cpu": f"{limit}m"}}
        context = HARDENED | (rng.choice(SLIPS) if rng.random() < 0.3 else {})
        resources = {key: amount for key, amount in amounts.items() if rng.random() < 0.7}
        return {"name": name, "image": "pause", "resources": resources, "securityContext": context}

    fields = rng.choice(POD_FIELDS) if rng.random() < 0.6 else {}
    manifest = app("web", 1, rng.choice(["Deployment", "DaemonSet"]), namespace, **fields)
    spec = manifest["spec"]["template"]["spec"]
    spec["containers"] = [container(name) for name in "ab"[: rng.randint(1, 2)]]
    if rng.random() < 0.3:
        spec["initContainers"] = [container("init") | rng.choice([{}, {"restartPolicy": "Always"}])]
    return workload_of(Document("-", manifest))


def outcome(pod):
    if pod.refusals:
        return "refused"
    demand, placement = pod.record.demand, pod.record.placement
    tolerated = {(each.key, each.effect) for each in placement.rules.tolerations}
    ranks = placement.priority, placement.preempts
    return demand.requests, demand.limits, ranks, placement.rules.selector, tolerated


def test_the_pod_or_the_refusal_is_the_api_servers(cluster, seed):
    rng, namespaces = random.Random(seed), furnish(cluster)
    around, seen = Surroundings(client=cluster.client), Counter()

    def agree(workload):
        own, real = admit(workload, around), admit(workload, around, server_side=True)
        assert outcome(own) == outcome(real), (workload.document.body, own.refusals, real.refusals)
        return "refused" if own.refusals else "admitted"

    for _ in range(CASES):
        # For a moment, admission's own caches may lack an object that was just created.
        seen[
            eventually(partial(agree, random_workload(rng, rng.choice(namespaces))), timeout=10)
        ] += 1
    assert min(seen["refused"], seen["admitted"]) > CASES / 10
