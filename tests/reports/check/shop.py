"""A small, sound cluster: the one in examples/check/shop.json, and the base of the 40 changes."""

from pathlib import Path

import yaml

from tests.support import volumes
from tests.support.in_process import json_from
from webhook.sandbox import objects
from webhook.sandbox.objects import HOSTNAME, ZONE

EXAMPLE = Path(__file__).parents[3] / "examples/check/shop.json"
ZONES = ("zone-a", "zone-b", "zone-c")
POOL = "example.com/pool"
STORAGE_CLASS = volumes.storage_class("zonal", is_default=True)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def by_zone(**fields):
    usual = {"nodeTaintsPolicy": "Honor", "matchLabelKeys": ["pod-template-hash"]}
    return objects.spread_by(ZONE, **usual | fields)


def near(app, key, kind="podAffinity"):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {kind: {_REQUIRED: [term]}}


def apart(app, key):
    return near(app, key, "podAntiAffinity")


class Shop:
    """Its pods keep to its own nodes, so that many shops can share a control plane.

    Each method gives a manifest as it is in the cluster, but for the arguments.
    """

    def __init__(self, name="shop"):
        self.name = name
        self.nodes = {zone: [f"{name}-{zone[-1]}{n}" for n in (1, 2)] for zone in ZONES}

    def node_objects(self):
        return [
            objects.node(name, zone, cpu=8, memory="32Gi", labels={POOL: self.name})
            for zone, names in self.nodes.items()
            for name in names
        ]

    def manifests(self):
        budgets = [self.budget(app, maxUnavailable=1) for app in ("web", "db")]
        budgets.append(self.budget("api", minAvailable=2))
        workloads = [self.agent(), self.db(), self.api(), self.web(), self.worker(), self.admin()]
        return [*workloads, *budgets, self.autoscaler("worker", 2, 4)]

    def web(self, replicas=6, **changes):
        return self.app("web", replicas, **{"cpu": "500m", "spread": by_zone()} | changes)

    def api(self, replicas=3, **changes):
        usual = {"cpu": 1, "spread": by_zone(), "affinity": apart("api", HOSTNAME)}
        return self.app("api", replicas, **usual | changes)

    def worker(self, **changes):
        return self.app("worker", 2, **{"cpu": "500m", "spread": by_zone()} | changes)

    def admin(self, **changes):
        return self.app("admin", 1, **{"cpu": "250m"} | changes)

    def db(self, replicas=3, name="db", **changes):
        made = self.app(name, replicas, **{"cpu": 1, "spread": objects.spread_by(ZONE)} | changes)
        made["spec"] |= {
            "serviceName": name,
            "volumeClaimTemplates": [volumes.claim_template("data", "zonal")],
        }
        return made | {"kind": "StatefulSet"}

    def agent(self, **changes):
        made = self.app("agent", 1, **changes)
        del made["spec"]["replicas"]
        return made | {"kind": "DaemonSet"}

    def app(self, name, replicas, *, image=None, host_port=0, strategy=None, survive=None, **pod):
        pod["nodeSelector"] = {POOL: self.name} | pod.get("nodeSelector", {})
        made = objects.deployment(self.name, name, replicas, **pod)
        [container] = made["spec"]["template"]["spec"]["containers"]
        container |= {"image": image} if image else {}
        container |= {"ports": [{"containerPort": 80, "hostPort": host_port}]} if host_port else {}
        made["spec"] |= {"strategy": strategy} if strategy else {}
        made["metadata"] |= {"annotations": {"kubeballast.io/survive": survive}} if survive else {}
        return made

    def budget(self, app, name=None, **spec):
        spec["selector"] = {"matchLabels": {"app": app}}
        return self.other("policy/v1", "PodDisruptionBudget", name or app, spec)

    def autoscaler(self, app, least, most):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": app}
        spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
        return self.other("autoscaling/v2", "HorizontalPodAutoscaler", app, spec)

    def quota(self, cpu):
        return self.other("v1", "ResourceQuota", "cpu", {"hard": {"requests.cpu": cpu}})

    def other(self, api_version, kind, name, spec):
        metadata = {"name": name, "namespace": self.name}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def verdict_on(manifests, *flags, snapshot=EXAMPLE):
    source = ("--snapshot", snapshot) if snapshot else ()
    return json_from("check", "-", *source, *flags, stdin=yaml.safe_dump_all(manifests))


def ids_in(verdict, group="findings"):
    return [each["id"] for each in verdict[group]]


def named(items, name):
    return [each for each in items if each["metadata"]["name"].startswith(name)]


def with_spec(manifest, **fields):
    return manifest | {"spec": manifest["spec"] | fields}


def pods_of(verdict, name):
    return next([*each["pods"].values()] for each in verdict["workloads"] if each["name"] == name)
