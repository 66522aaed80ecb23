"""A cluster state filled by hand, on a clock that tests move, for decisions that need no API."""

import base64
import itertools
import json
from collections import Counter
from datetime import UTC, datetime

import jsonpatch
import msgspec

from webhook.api import objects as api
from webhook.api.pod_fields import decode_pod
from webhook.api.settings import Settings
from webhook.api.spread_policy import SpreadPolicyObject, spread_policy_of
from webhook.cluster.controllers import ControllerRecord
from webhook.cluster.feeds import feeds_of
from webhook.cluster.kinds import Kind
from webhook.cluster.live import LiveView
from webhook.cluster.node_record import node_record_of
from webhook.cluster.view import ClusterView
from webhook.sandbox import objects
from webhook.sandbox.objects import ZONE
from webhook.server.mutate import Mutator

LOST = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]

_serials = itertools.count(1)


def replica(app="web", revision="abc", kind="ReplicaSet", **details):
    """A pod as a controller submits it. `details` are those of `objects.pod_template`."""
    owner = f"{app}-{revision}" if kind == "ReplicaSet" else app
    pod = objects.pod("default", "", app=app, **details)
    version = "batch/v1" if kind == "Job" else "apps/v1"
    reference = {"apiVersion": version, "kind": kind, "name": owner, "uid": owner}
    del pod["metadata"]["name"]
    pod["metadata"]["generateName"] = f"{owner}-"
    pod["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    pod["metadata"]["labels"]["pod-template-hash"] = revision
    return pod


def bare(app="web", **details):
    return objects.pod("default", f"{app}-{next(_serials)}", app=app, **details)


def review_of(pod, dry_run=False):
    request = {
        "uid": f"review-{next(_serials)}",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "operation": "CREATE",
        "namespace": pod["metadata"].get("namespace", "default"),
        "dryRun": dry_run,
        "object": pod,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


def patched(pod, reply):
    response = reply["response"]
    assert response["allowed"]
    pod = json.loads(json.dumps(pod))  # Its constraints may share one label selector.
    return jsonpatch.apply_patch(pod, json.loads(base64.b64decode(response.get("patch", "W10="))))


def pin_of(pod, key=ZONE):
    return (pod["spec"].get("nodeSelector") or {}).get(key)


def preference_of(pod, key=ZONE):
    """The domain that Ballast's preferred node affinity asks for."""
    nodes = (pod["spec"].get("affinity") or {}).get("nodeAffinity", {})
    terms = nodes.get("preferredDuringSchedulingIgnoredDuringExecution", ())
    tests = (
        t for term in terms if term["weight"] == 100 for t in term["preference"]["matchExpressions"]
    )
    return next((test["values"][0] for test in tests if test["key"] == key), None)


def reason_of(pod):
    return (pod["metadata"].get("annotations") or {}).get("kubeballast.io/reason")


class World:
    def __init__(self, settings=None, **zones):
        self.now = 1_800_000_000.0
        self.settings = settings or Settings()
        self.view = ClusterView(clock=lambda: self.now)
        self.live = LiveView(self.view)
        # No watch feeds this view, so there is nothing to wait for.
        self.mutator = Mutator(self.live, self.settings, patience=0)
        for zone, nodes in zones.items():
            for index in range(nodes):
                self.add_node(f"{zone}-{index}", zone)

    def add_node(self, name, zone=None, *, cordoned=False, ready=True, **details):
        node = objects.node(name, zone, **details)
        node["spec"]["unschedulable"] = cordoned
        node["status"]["conditions"] = [{"type": "Ready", "status": str(ready)}]
        self.view.nodes.put(node_record_of(msgspec.convert(node, api.Node)))

    def add_policy(self, name="policy", team="", **spec):
        """With `team`, it is a NamespacedSpreadPolicy of that namespace."""
        policy = {"metadata": {"name": name}, "spec": {"topologyKey": ZONE, **spec}}
        parsed = spread_policy_of(msgspec.convert(policy, SpreadPolicyObject), team)
        self.view.spread_policies.set(parsed.name, parsed)
        return parsed

    def set_replicas(
        self, replicas, name="web-abc", refused=False, kind=Kind.REPLICA_SETS, **fields
    ):
        record = ControllerRecord(name, replicas, refused, **fields)
        self.view.set_controller(kind, "default", name, record)

    def add_job(self, parallelism, name="web", **fields):
        self.set_replicas(parallelism, name, kind=Kind.JOBS, **fields)

    def put(self, kind, manifest):
        """Show any object on its watch."""
        feed = feeds_of(self.view)[kind]
        feed.put(msgspec.convert(manifest, feed.decoded_as))

    def stall(self, *kinds):
        """These watches are down; with none named, all of them."""
        self.live.stale = lambda: frozenset(kinds or Kind)

    def admit(self, pod, dry_run=False):
        """The pod as the webhook leaves it."""
        self.view.reservations.expire(self.now)
        reply = self.mutator.handle(json.dumps(review_of(pod, dry_run)).encode())
        return patched(pod, json.loads(reply))

    def burst(self, pod, count, key=ZONE):
        """Where many such pods are pinned, with none of them reaching the watch."""
        return dict(Counter(pin_of(self.admit(pod), key) for _ in range(count)))

    def see(self, pod, node=None, *, unschedulable=False, **metadata):
        """Show a pod on the watch, and return its record."""
        now = datetime.fromtimestamp(self.now, UTC).isoformat()
        name = pod["metadata"].get("name") or f"{pod['metadata']['generateName']}{next(_serials)}"
        stored = {"name": name, "uid": f"uid-{name}", "creationTimestamp": now, **metadata}
        pod = pod | {"metadata": pod["metadata"] | stored}
        if node:
            pod["spec"] = pod["spec"] | {"nodeName": node}
        if unschedulable:
            refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            pod["status"] = {"conditions": [refusal | {"lastTransitionTime": now}]}
        self.view.see_pod(decode_pod(json.dumps(pod).encode()))
        return self.view.pods.get(pod["metadata"]["namespace"], pod["metadata"]["name"])

    def place(self, pod, **counts):
        """Bound pods, by zone, each on the zone's first node."""
        for zone, count in counts.items():
            for _ in range(count):
                self.see(pod, f"{zone}-0")

    def fill(self, *nodes, **details):
        for node in nodes:
            self.see(bare("filler", cpu=16, **details), node)
