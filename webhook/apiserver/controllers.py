"""The pod that a workload's controller would send to the API server."""

from zlib import crc32

from webhook.cluster.pod_identity import PodIdentity
from webhook.inputs.fields import Field, Json
from webhook.inputs.workloads import Workload

_GROUPS = {"ReplicationController": "v1", "Job": "batch/v1"}  # The other kinds are in apps/v1.
_JOB_NAMES = ("job-name", "batch.kubernetes.io/job-name")
_ADDED_LABELS = {
    "ReplicaSet": ("pod-template-hash",),
    "StatefulSet": ("controller-revision-hash",),
    "DaemonSet": ("controller-revision-hash",),
    "Job": (*_JOB_NAMES, "controller-uid", "batch.kubernetes.io/controller-uid"),
}
_OTHER_HASHES = {"ReplicaSet": (), "Rollout": ("rollouts-pod-template-hash",)}
_DAEMON_TOLERATIONS = {
    "NoExecute": ("not-ready", "unreachable"),
    "NoSchedule": ("unschedulable", "disk-pressure", "memory-pressure", "pid-pressure"),
}


def submitted_pod(workload: Workload, sibling: PodIdentity | None) -> Json:
    """The pod as JSON. It joins the revision of a running `sibling`, or else starts a new one."""
    template = Field(workload.pods.template)
    spec, written = template.at("spec").json(), workload.pod.metadata
    metadata: Json = {
        "generateName": f"{workload.name}-",
        "namespace": workload.namespace,
        "labels": written.labels or {},
        "annotations": written.annotations or {},
    }
    if workload.kind == "Pod":
        metadata |= template.at("metadata").only("ownerReferences")
        # The pod was read back from a cluster, so its author did not choose its node.
        if written.uid:
            spec.pop("nodeName", None)
    else:
        added, owner = _labels_and_owner(workload, sibling)
        metadata |= {"labels": added | metadata["labels"], "ownerReferences": [owner]}
    if workload.kind == "DaemonSet":
        spec["tolerations"] = [*(spec.get("tolerations") or ()), *_daemon_tolerations(workload)]
    if claims := _claims(workload):
        spec["volumes"] = [*(spec.get("volumes") or ()), *claims]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _labels_and_owner(workload: Workload, sibling: PodIdentity | None) -> tuple[Json, Json]:
    kind, name = workload.pods.controller, workload.name
    # Any value will do that no other workload has.
    own = f"{crc32(str(workload).encode()):08x}"
    keys = _OTHER_HASHES.get(workload.kind, _ADDED_LABELS.get(kind, ()))
    running = sibling.labels if sibling else {}
    labels = {key: running.get(key, name if key in _JOB_NAMES else own) for key in keys}
    if sibling and sibling.owner:
        version, kind, name, uid = sibling.owner[:4]
    else:
        version = _GROUPS.get(kind, "apps/v1") if kind else workload.document.api_version
        name = f"{name}-{own}" if kind == "ReplicaSet" and keys else name
        kind, uid = kind or workload.kind, f"new/{workload}"
    owner = {"apiVersion": version, "kind": kind, "name": name, "uid": uid, "controller": True}
    return labels, owner


def _daemon_tolerations(workload: Workload) -> list[Json]:
    network = ("network-unavailable",) if workload.pod.spec.host_network else ()
    return [
        {"key": f"node.kubernetes.io/{condition}", "operator": "Exists", "effect": effect}
        for effect, conditions in _DAEMON_TOLERATIONS.items()
        for condition in conditions + (network if effect == "NoSchedule" else ())
    ]


def _claims(workload: Workload) -> list[Json]:
    """A StatefulSet's new claims as ephemeral volumes, which the scheduler treats alike."""
    return [
        {
            "name": each.at("metadata", "name").text("data"),
            "ephemeral": {"volumeClaimTemplate": each.only("spec")},
        }
        for each in workload.claim_templates
    ]
