"""Manifests for the nodes and workloads that fill a sandbox."""

from collections.abc import Mapping, Sequence
from typing import Any

Manifest = dict[str, Any]

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
# With a tag, since a real kubelet would always pull `latest`.
IMAGE = "pause:1"


def node(
    name: str,
    zone: str | None = None,
    *,
    cpu: str | int = 16,
    memory: str = "64Gi",
    pods: int = 110,
    allocatable: Mapping[str, str | int] | None = None,
    labels: Mapping[str, str] | None = None,
    taints: Sequence[Mapping[str, str]] = (),
) -> Manifest:
    """A Ready node. `allocatable` adds further resources, such as GPUs."""
    amounts = {"cpu": cpu, "memory": memory, "pods": pods, "ephemeral-storage": "100Gi"}
    resources = {key: str(amount) for key, amount in {**amounts, **(allocatable or {})}.items()}
    known = {HOSTNAME: name, "kubernetes.io/os": "linux"} | ({ZONE: zone} if zone else {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**known, **(labels or {})}},
        "spec": {"taints": list(taints)},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def spread_by(key: str, *, hard: bool = True, **fields: Any) -> Manifest:
    """A topology spread constraint. Without a `labelSelector` it gets its pod's own labels."""
    return {
        "topologyKey": key,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
        **fields,
    }


def pod_template(
    app: str,
    *,
    spread: Manifest | Sequence[Manifest] = (),
    cpu: str | int = "100m",
    memory: str = "64Mi",
    requests: Mapping[str, str | int] | None = None,
    limits: Mapping[str, str | int] | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: Any,
) -> Manifest:
    """A pod labelled `app`. Any other keyword is a field of its spec, such as `nodeSelector`."""
    amounts = {"requests": {"cpu": cpu, "memory": memory, **(requests or {})}, "limits": limits}
    resources = {
        kind: {name: str(amount) for name, amount in values.items()}
        for kind, values in amounts.items()
        if values
    }
    if constraints := [spread] if isinstance(spread, dict) else spread:
        own = {"labelSelector": {"matchLabels": {"app": app}}}
        spec["topologySpreadConstraints"] = [own | constraint for constraint in constraints]
    return {
        "metadata": {
            "labels": {"app": app, **(labels or {})},
            "annotations": dict(annotations or {}),
        },
        "spec": {"containers": [{"name": "app", "image": IMAGE, "resources": resources}], **spec},
    }


def pod(namespace: str, name: str, *, app: str | None = None, **details: Any) -> Manifest:
    """A bare pod; `details` are those of `pod_template`."""
    template = pod_template(app or name, **details)
    metadata = {"name": name, "namespace": namespace, **template["metadata"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def deployment(namespace: str, name: str, replicas: int, **details: Any) -> Manifest:
    """A Deployment; `details` are those of `pod_template`."""
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": pod_template(name, **details),
        },
    }
