"""A hand-filled cluster state, asked in the scheduler's and the API server's own wire formats."""

import json

import msgspec

from tests.support.builders import World, bare
from webhook.api.capacity_policy import CapacityPolicyObject, capacity_policy_of
from webhook.api.objects import Pod
from webhook.cluster.pod_record import record_of
from webhook.server.extender import Extender

GPU = "nvidia.com/gpu"


def pod(app="web", **details):
    """A pod as the scheduler has it. `details` are those of `objects.pod_template`."""
    manifest = bare(app, **details)
    manifest["metadata"]["uid"] = f"uid-{manifest['metadata']['name']}"
    return manifest


def owned_by(kind, manifest):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "x", "uid": "x", "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def record(manifest):
    return record_of(msgspec.convert(manifest, Pod))


def policy_of(name="policy", **spec):
    manifest = {"metadata": {"name": name}, "spec": spec}
    return capacity_policy_of(msgspec.convert(manifest, CapacityPolicyObject))


def binding_review(manifest, node, dry_run=False):
    metadata = {key: manifest["metadata"].get(key) for key in ("name", "namespace", "uid")}
    request = {
        "uid": "review",
        "operation": "CREATE",
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "subResource": "binding",
        "dryRun": dry_run,
        "object": {"metadata": metadata, "target": {"kind": "Node", "name": node}},
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


class Scheduling(World):
    def __init__(self, settings=None, **zones):
        super().__init__(settings, **zones)
        self.extender = Extender(self.live, self.settings)

    def capacity_policy(self, name="policy", **spec):
        policy = policy_of(name, **spec)
        assert not policy.error
        self.view.capacity_policies.set(name, policy)

    def ask(self, verb, body):
        return json.loads(getattr(self.extender, verb)(json.dumps(body).encode()))

    def offer(self, manifest, nodes=None):
        names = [node.name for _, node in self.view.nodes] if nodes is None else nodes
        return {"Pod": manifest, "Nodes": None, "NodeNames": names}

    def passing(self, manifest, nodes=None):
        return self.ask("filter", self.offer(manifest, nodes))["NodeNames"]

    def reasons(self, manifest):
        reply = self.ask("filter", self.offer(manifest))
        return reply["FailedNodes"] | reply["FailedAndUnresolvableNodes"]

    def scores(self, manifest, nodes=None):
        reply = self.ask("prioritize", self.offer(manifest, nodes))
        return {each["Host"]: each["Score"] for each in reply}

    def favourites(self, manifest):
        scores = self.scores(manifest)
        return [node for node, score in scores.items() if score == max(scores.values())]

    def bind(self, manifest, node, dry_run=False):
        """Whether the binding is admitted."""
        reply = self.ask("validate_binding", binding_review(manifest, node, dry_run))
        return reply["response"]["allowed"]

    def requested(self, node, resource="cpu"):
        nodes = self.view.nodes
        return int(nodes.requested[resource][nodes.row_of[node]])
