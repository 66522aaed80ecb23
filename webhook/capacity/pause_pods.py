"""What placeholders and reserves have in common: an idle pod, and a PriorityClass that owns it."""

from collections.abc import Iterable

from webhook.api.quantity import format_amount
from webhook.api.selectors import NodeTerm, Selector
from webhook.api.settings import Settings
from webhook.kube.client import Client, Json, NotFound
from webhook.kube.resources import NAMESPACES, PRIORITY_CLASSES, Resource

NO_SIDECAR = {"sidecar.istio.io/inject": "false"}
# The scheduler and the kubelet let these be requested with no limit. One would do harm: under the
# static CPU manager, a Guaranteed pod has its cores to itself.
_OVERCOMMITTED = ("cpu", "memory", "ephemeral-storage")


def pod_spec(amounts: Iterable[tuple[str, int]], priority_class: str, settings: Settings) -> Json:
    requests = {resource: format_amount(resource, amount) for resource, amount in amounts}
    if any(name.startswith("hugepages-") for name in requests) and "memory" not in requests:
        requests.setdefault("cpu", "0")  # The API server wants one of the two beside huge pages.
    limits = {name: amount for name, amount in requests.items() if name not in _OVERCOMMITTED}
    container = {
        "name": "pause",
        "image": settings.placeholder_image,
        "resources": {"requests": requests} | ({"limits": limits} if limits else {}),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    secrets = [{"name": name} for name in settings.placeholder_pull_secrets]
    return {
        "containers": [container],
        "priorityClassName": priority_class,
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # It names no user: the pause image has its own, and OpenShift assigns one.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": secrets or None,
    }


def affinity(terms: list[NodeTerm]) -> Json | None:
    """None for every node, since an empty term would match none."""
    written = [
        {"matchExpressions": _expressions(labels), "matchFields": _expressions(fields)}
        for labels, fields in terms
    ]
    written = [{field: tests for field, tests in term.items() if tests} for term in written]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": written}}
    return {"nodeAffinity": required} if all(written) else None


def reference(resource: Resource, name: str, uid: str) -> Json:
    return {"apiVersion": resource.api_version, "kind": resource.kind, "name": name, "uid": uid}


def owning_class(client: Client, own: Json) -> Json:
    """A reference to the PriorityClass, so that an uninstall, which deletes it, takes the pods.

    Where no install has brought one, Ballast makes its `own`, which goes with the last policy.
    """
    name, owners = own["metadata"]["name"], own["metadata"]["ownerReferences"]
    try:
        found = client.get(PRIORITY_CLASSES, name)["metadata"]
    except NotFound:
        found = client.create(PRIORITY_CLASSES, own)["metadata"]
    is_own = own["metadata"]["labels"].keys() <= found.get("labels", {}).keys()
    if is_own and found.get("ownerReferences") != owners:
        client.patch(PRIORITY_CLASSES, name, {"metadata": {"ownerReferences": owners}})
    return reference(PRIORITY_CLASSES, name, found["uid"])


def create(client: Client, resource: Resource, manifest: Json) -> Json:
    try:
        return client.create(resource, manifest)
    except NotFound:  # Only outside the cluster can Ballast run before its namespace exists.
        client.create(NAMESPACES, {"metadata": {"name": manifest["metadata"]["namespace"]}})
        return client.create(resource, manifest)


def _expressions(selector: Selector) -> list[Json]:
    return [
        {"key": key, "operator": operator} | ({"values": list(values)} if values else {})
        for key, operator, values in selector.requirements
    ]
