"""Valid input of every kind, with as many of the fields that Ballast reads as will go together."""

import json

from webhook.culling.notebook import Key
from webhook.sandbox import objects
from webhook.sandbox.objects import HOSTNAME, ZONE, spread_by

GPU = "nvidia.com/gpu"
SELECTOR = {
    "matchLabels": {"app": "web"},
    "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["db"]}],
}
SPREAD_POLICY = {
    "topologyKey": "pool",
    "podSelector": SELECTOR,
    "namespaceSelector": {},
    "domains": [{"name": "spot", "weight": 7}, {"name": "on-demand", "weight": 3, "min": 2}],
    "maxSkew": 1,
    "fallbackAfter": "2m",
}
CAPACITY_POLICY = {
    "nodeSelector": {},
    "headroom": {"cpu": "10%", "memory": "2Gi"},
    "maxLimitRatio": {"memory": 1.5},
    "keepPerFree": {GPU: {"cpu": 4, "memory": "16Gi"}},
    "pack": [GPU],
    "exempt": {"minPriority": 1000, "podSelector": {"matchLabels": {"tier": "critical"}}},
}
CLUSTER_INFO = {"refreshInterval": "30s", "nodeSelector": SELECTOR, "excludePods": SELECTOR}
CATALOG = (
    "instance_type,region,on_demand_usd_per_hour,vcpu,memory_mib,arch,gpu_count,gpu_manufacturer,"
    "gpu_model,max_pods,burstable,bare_metal,current_generation\n"
    "m.large,r-1,0.096,2,8192,x86_64,0,,,29,0,0,1\n"
    "g.xlarge,r-1,0.526,4,16384,i386|x86_64,1,NVIDIA,T4,29,0,0,1\n"
)
REPORT_QUERY = {"selector": "pool in (spot),rank!=3", "groupBy": "pool", "excludePods": "app=web"}
PODS_EXPRESSION = '(pod(cpu: 1, memory: "1Gi") * 3 + pod(cpu: "500m", gpu: 1)) * 2'

_NODE_TERMS = [
    {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a", "b"]}]},
    {"matchExpressions": [{"key": "rank", "operator": "Gt", "values": ["1"]}]},
    {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["c-0"]}]},
]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_NOTE = {
    "id": "copied",
    "nodeSelector": {ZONE: "a"},
    "constraints": [{"topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "minDomains": 3}],
}
_SIDECAR = {"name": "proxy", "image": "pause", "restartPolicy": "Always"}
_FEATURES = [
    {"nodeSelector": {"kubernetes.io/os": "linux"}},
    {"nodeSelector": {ZONE: "a"}, "annotations": {"kubeballast.io/pin": json.dumps(_NOTE)}},
    {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": _NODE_TERMS}}}},
    {
        "affinity": {
            "podAntiAffinity": {_REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {}}]}
        }
    },
    {"tolerations": [{"key": "pool", "operator": "Equal", "value": "a", "effect": "NoSchedule"}]},
    {"initContainers": [_SIDECAR | {"resources": {"requests": {"cpu": "50m"}}}]},
    {"requests": {GPU: 1}, "limits": {GPU: 1, "memory": "1Gi"}},
    {"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}},
    {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
    {"labels": {"tier": "critical", "pod-template-hash": "abc"}, "priority": 0},
]
_SPREADS = [
    [],
    [spread_by(ZONE)],
    [spread_by(ZONE, hard=False, labelSelector=SELECTOR)],
    [spread_by(ZONE, minDomains=3, nodeAffinityPolicy="Ignore", nodeTaintsPolicy="Honor")],
    [spread_by(ZONE, matchLabelKeys=["pod-template-hash"]), spread_by(HOSTNAME)],
    [spread_by("pool"), spread_by(ZONE), spread_by(ZONE, hard=False)],
]


def node(index):
    zone = "abc"[index % 3]
    return objects.node(
        f"{zone}-{index // 3}",
        zone,
        labels={"pool": "spot" if index < 4 else "on-demand", "rank": str(index)},
        allocatable={GPU: 2} if index % 2 else None,
        taints=[{"key": "pool", "value": "a", "effect": "NoSchedule"}] * (index == 0),
    )


def pod(rng, namespace="default", owner=None):
    details = {"spread": rng.choice(_SPREADS), "app": rng.choice(["web", "api"])}
    for feature in rng.sample(_FEATURES, rng.randint(0, 3)):
        details |= feature
    made = objects.pod(namespace, f"pod-{rng.randrange(1000)}", **details)
    if not made["metadata"]["annotations"]:
        del made["metadata"]["annotations"]
    if owner and rng.random() < 0.7:
        made["metadata"] |= {"generateName": made["metadata"].pop("name")}
        made["metadata"]["ownerReferences"] = [owner]
    return made


def deployment(rng):
    made = objects.deployment("default", "web", 3)
    template = pod(rng)
    made["spec"]["template"] = {"metadata": template["metadata"], "spec": template["spec"]}
    return made


def notebook(_):
    container = {"name": "lab", "resources": {"limits": {GPU: 1, "memory": "1Gi"}}}
    notes = {Key.IDLE_TIME: "2h", Key.MAX_AGE: "7d", Key.LAST_ACTIVITY: "2030-01-02T03:04:05Z"}
    return {
        "metadata": {"name": "lab", "namespace": "team", "annotations": notes},
        "spec": {"template": {"spec": {"containers": [container]}}},
        "status": {"containerState": {"running": {"startedAt": "2030-01-02T03:04:05Z"}}},
    }


def quota(_):
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}
    amounts = {"requests.cpu": "4", "limits.memory": "8Gi", "count/pods": "10"}
    return {
        "metadata": {"name": "quota"},
        "spec": {"scopes": ["NotBestEffort"], "scopeSelector": {"matchExpressions": [scope]}},
        "status": {"hard": amounts, "used": amounts},
    }


def volume(_):
    return {
        "metadata": {"name": "volume", "labels": {ZONE: "a__b"}},
        "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": _NODE_TERMS}}},
    }


def kubeconfig(_):
    """It names no file and no command, and nothing is sent to its server."""
    context = {"cluster": "a", "user": "a", "namespace": "a"}
    return {
        "current-context": "a",
        "contexts": [{"name": "a", "context": context}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "a", "user": {"token": "a", "as": "b", "as-groups": ["c"]}}],
    }


def instances(_):
    size = {"vCPU": 4, "memory": 16.0, "GPU": 1, "GPU_model": "NVIDIA T4", "arch": ["x86_64"]}
    network = {"vpc": {"max_enis": 3, "ips_per_eni": 10}}
    price = {"pricing": {"r-1": {"linux": {"ondemand": "0.526"}}}}
    return [{"instance_type": "g.xlarge"} | size | network | price]
