"""Puts manifests, statuses included, into a World or into a real API server."""

import contextlib
import signal

from tests.isolation.odd_clusters import LONG_AGO
from webhook.api.annotations import MOVE
from webhook.cluster.feeds import feeds_of
from webhook.cluster.kinds import Kind
from webhook.cluster.view import ClusterView
from webhook.kube.errors import Invalid
from webhook.kube.resources import BALLAST_GROUP, DAEMON_SETS

RESOURCES = {feed.resource.kind: feed.resource for feed in feeds_of(ClusterView()).values()}
RESOURCES["DaemonSet"] = DAEMON_SETS


def show(world, manifests):
    world.put(Kind.NAMESPACES, {"metadata": {"name": "default"}})
    for manifest in manifests:
        if (resource := RESOURCES[manifest["kind"]]) is not DAEMON_SETS:
            stored = {"uid": manifest["metadata"]["name"], "creationTimestamp": LONG_AGO}
            world.put(resource.plural, manifest | {"metadata": manifest["metadata"] | stored})


@contextlib.contextmanager
def standing_still(sandbox):
    """No controller, scheduler or kubelet tidies up, so odd objects stay as they were stored."""
    sandbox.kubelet.stop()
    for process in (sandbox.controller_manager, sandbox.scheduler):
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in (sandbox.controller_manager, sandbox.scheduler):
            process.send_signal(signal.SIGCONT)


def store(cluster, manifests):
    client, uids = cluster.client, {}
    for manifest in manifests:
        resource, metadata = RESOURCES[manifest["kind"]], dict(manifest["metadata"])
        name, namespace = metadata["name"], metadata.get("namespace")
        is_terminating = metadata.pop("deletionTimestamp", None)
        metadata["ownerReferences"] = [
            each | {"uid": uids.get((each["kind"], each["uid"]), each["uid"])}
            for each in metadata.get("ownerReferences", ())
        ]
        try:
            uid = cluster.create(manifest | {"metadata": metadata})["metadata"]["uid"]
        except Invalid:
            if resource.api_version.startswith(BALLAST_GROUP):
                continue  # Only an older or edited CRD would have let it in.
            raise
        uids[resource.kind, name] = uid
        if f'"{name}"' in (move := metadata.get("annotations", {}).get(MOVE, "")):
            notes = {MOVE: move.replace(f'"{name}"', f'"{uid}"')}
            client.patch(resource, name, {"metadata": {"annotations": notes}}, namespace)
        if manifest.get("status") and resource.kind != "Node":
            status = {"status": manifest["status"]}
            client.patch(resource, name, status, namespace, subresource="status")
        if is_terminating:
            client.delete(resource, name, namespace)
