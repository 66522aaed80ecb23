"""The objects that Karpenter and Cluster Autoscaler publish, as the real ones write them."""

import time

import yaml

from tests.support.waiting import eventually
from webhook.api.selectors import ZONE
from webhook.api.timestamps import format_timestamp
from webhook.cluster.node_groups import STATUS_NAME
from webhook.kube.resources import DEFINITIONS, EC2_NODE_CLASSES, NODE_POOLS


def one_of(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def node_pool(
    name="default", zones="abc", *, requirements=(), labels=None, taints=(), used=None, **spec
):
    """With no `zones`, the pool has those of its node class."""
    node = {
        "requirements": [*requirements, *([one_of(ZONE, *zones)] if zones else [])],
        "taints": list(taints),
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
    }
    return {
        "apiVersion": NODE_POOLS.api_version,
        "kind": NODE_POOLS.kind,
        "metadata": {"name": name},
        "spec": {"template": {"metadata": {"labels": labels or {}}, "spec": node}, **spec},
        "status": {"conditions": [{"type": "Ready", "status": "True"}], "resources": used or {}},
    }


def node_class(*zones):
    return {
        "apiVersion": EC2_NODE_CLASSES.api_version,
        "kind": EC2_NODE_CLASSES.kind,
        "metadata": {"name": "default"},
        "status": {"subnets": [{"zone": zone, "zoneID": f"id-{zone}"} for zone in zones]},
    }


def zonal_shift(zone, *, active=True, at=None):
    at = time.time() if at is None else at
    reason = "ZonalShiftActive" if active else "ZonalShiftCleared"
    verb, state = ("detected", "unavailable") if active else ("cleared", "restored")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{reason.lower()}.{zone}.{at}", "namespace": "default"},
        "involvedObject": {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "default"},
        "reason": reason,
        "message": f"Zonal shift {verb}: offerings in zone {zone} (id-{zone}) are {state}",
        "lastTimestamp": format_timestamp(at),
    }


def node_group(name, target=1, most=20, *, backoff="", healthy=True):
    health = {"cloudProviderTarget": target, "minSize": 0, "maxSize": most}
    failed = {"status": "Backoff", "backoffInfo": {"errorCode": backoff}}
    return {
        "name": name,
        "health": {"status": "Healthy" if healthy else "Unhealthy", **health},
        "scaleUp": failed if backoff else {"status": "NoActivity"},
    }


def autoscaler_status(*groups, at=None, halted=False, namespace="kube-system"):
    """Each group is a name, or a `node_group`."""
    status = {
        "time": time.strftime("%Y-%m-%d %H:%M:%S.000000001 +0000 UTC", time.gmtime(at)),
        "autoscalerStatus": "Running",
        "clusterWide": {"health": {"status": "Unhealthy" if halted else "Healthy"}},
        "nodeGroups": [node_group(each) if isinstance(each, str) else each for each in groups],
    }
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": STATUS_NAME, "namespace": namespace},
        "data": {"status": yaml.dump(status, Dumper=yaml.CSafeDumper)},
    }


def autoscaler_binding(namespace, name="cluster-autoscaler", role="cluster-autoscaler", **labels):
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name, "labels": labels},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": "autoscaler", "namespace": namespace}],
    }


def define(client, resource):
    """A CRD that accepts anything, and whose objects are written with their status."""
    group, _, version = resource.api_version.partition("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Cluster",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    name = f"{resource.plural}.{group}"
    client.apply(DEFINITIONS, {"metadata": {"name": name}, "spec": spec})

    def is_established():
        conditions = client.get(DEFINITIONS, name).get("status", {}).get("conditions") or ()
        return any((c["type"], c["status"]) == ("Established", "True") for c in conditions)

    eventually(is_established)
