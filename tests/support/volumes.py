"""Manifests for storage, and a stand-in for a CSI driver's provisioner."""

import contextlib
import threading

from webhook.kube.client import ApiError
from webhook.kube.resources import CLAIMS, NODES, STORAGE_CLASSES, VOLUMES

DRIVER = "disk.example.com"
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def storage_class(name, *, is_manual=False, allowed=None, is_default=False):
    """`allowed` is a label and the values that it may have."""
    terms = (
        [{"matchLabelExpressions": [{"key": allowed[0], "values": allowed[1]}]}] if allowed else []
    )
    default = {"storageclass.kubernetes.io/is-default-class": str(is_default).lower()}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": default},
        "provisioner": "kubernetes.io/no-provisioner" if is_manual else DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": terms,
    }


def csi_node(name, limit):
    driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": limit}}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": name},
        "spec": {"drivers": [driver]},
    }


def volume(name, storage_class, home=None, **spec):
    """`home` is the label and value of the nodes that reach it. Without `claimRef` it is local."""
    if home:
        test = {"key": home[0], "operator": "In", "values": [home[1]]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [test]}]}}
    source = {"csi": {"driver": DRIVER, "volumeHandle": name}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "storageClassName": storage_class,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            **(source if "claimRef" in spec else {"local": {"path": "/disk"}}),
            **spec,
        },
    }


def claim_template(name, storage_class=None):
    return {"metadata": {"name": name}, "spec": _CLAIM | {"storageClassName": storage_class}}


def ephemeral(name, storage_class=None):
    template = {"spec": claim_template(name, storage_class)["spec"]}
    return {"name": name, "ephemeral": {"volumeClaimTemplate": template}}


def bound_pair(namespace, name, home):
    """A volume, and a claim that the scheduler takes for bound to it already."""
    reference = {"namespace": namespace, "name": name}
    claim = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": reference | {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": _CLAIM | {"storageClassName": "", "volumeName": f"{namespace}-{name}"},
    }
    return [volume(f"{namespace}-{name}", "", home, claimRef=None), claim]


@contextlib.contextmanager
def provisioner(client, key=None, period=0.2):
    """Makes a volume for each claim whose pod has been given a node, tied to that node's `key`."""
    stop, served = threading.Event(), set()

    def provision(claim):
        metadata, name = claim["metadata"], claim["spec"].get("storageClassName")
        node = metadata.get("annotations", {}).get("volume.kubernetes.io/selected-node")
        if node and metadata["uid"] not in served and not claim["spec"].get("volumeName"):
            if client.get(STORAGE_CLASSES, name)["provisioner"] == DRIVER:
                home = key and (key, client.get(NODES, node)["metadata"]["labels"][key])
                reference = {field: metadata[field] for field in ("namespace", "name", "uid")}
                wanted = {"accessModes": claim["spec"]["accessModes"], "claimRef": reference}
                wanted["capacity"] = claim["spec"]["resources"]["requests"]
                client.create(VOLUMES, volume(f"pvc-{metadata['uid']}", name, home, **wanted))
            served.add(metadata["uid"])

    def run():
        while not stop.wait(period):
            with contextlib.suppress(ApiError):
                for claim in client.list(CLAIMS):
                    provision(claim)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
