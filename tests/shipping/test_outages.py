"""Ways in which other admission webhooks have taken clusters down."""

import json
import socket
from base64 import b64decode

import jsonpatch
import pytest

from tests.support.cluster import by_zone
from tests.support.serving import review
from webhook.kube.resources import LEASES, PODS, VALIDATING_WEBHOOKS
from webhook.sandbox import objects, shipped

OWNER = {
    "apiVersion": "apps/v1",
    "kind": "ReplicaSet",
    "name": "web",
    "uid": "1",
    "controller": True,
}


class StalledBackend:
    """Takes connections on Ballast's port, and never says a word."""

    def __init__(self, listener):
        self._listener = listener
        self._listener.setblocking(False)
        self.connections = []

    def calls(self):
        try:
            while True:
                self.connections.append(self._listener.accept()[0])
        except BlockingIOError:
            return len(self.connections)


@pytest.fixture
def stalled(cluster, installed):
    guard_on = [{"op": "add", "path": "/webhooks/-1/matchConditions", "value": []}]
    cluster.client.patch(VALIDATING_WEBHOOKS, shipped.NAME, guard_on)
    with socket.create_server(("127.0.0.1", installed.port)) as listener:
        backend = StalledBackend(listener)
        yield backend
        for connection in backend.connections:
            connection.close()


@pytest.mark.parametrize(
    ("kind", "resource"),
    [("MutatingWebhookConfiguration", "pods"), ("ValidatingWebhookConfiguration", "pods/binding")],
)
def test_each_webhook_sees_one_kind_of_creation_and_fails_open(control_plane, kind, resource):
    (configuration,) = (item for item in shipped.render(control_plane) if item["kind"] == kind)
    (webhook,) = configuration["webhooks"]
    (rule,) = webhook["rules"]
    assert (rule["operations"], rule["resources"]) == (["CREATE"], [resource])
    assert (webhook["failurePolicy"], webhook["timeoutSeconds"]) == ("Ignore", 2)
    assert webhook["sideEffects"] == "NoneOnDryRun"


def test_a_stalled_ballast_is_not_asked_about_its_own_pods_the_systems_or_leases(cluster, stalled):
    for namespace in (shipped.NAMESPACE, "kube-system"):
        (deployment,) = (i for i in shipped.render(cluster.sandbox) if i["kind"] == "Deployment")
        pod = objects.pod(namespace, "replacement")
        if namespace == shipped.NAMESPACE:
            pod["spec"] = deployment["spec"]["template"]["spec"]
        cluster.client.create(PODS, pod, dry_run=True)
    lease = cluster.client.create(
        LEASES, {"metadata": {"name": "x", "namespace": cluster.namespace}}
    )
    cluster.client.replace(LEASES, lease | {"spec": {"holderIdentity": "somebody"}})
    assert stalled.calls() == 0


def test_a_stalled_ballast_delays_a_pod_but_it_runs(cluster, stalled):
    cluster.add_zones(a=1)
    admitted = cluster.create_pod("web", spread=by_zone())
    assert "nodeSelector" not in admitted["spec"]
    assert cluster.node_of("web") == "a-0"
    assert stalled.calls() >= 2  # Its creation and its binding.


def test_a_policy_never_adds_to_a_pods_constraints_however_often_it_is_asked(cluster, ballast):
    """Two constraints with the same key and action make a pod invalid."""

    def mutated(pod):
        response = ballast.post("/mutate", review(pod, dry_run=True))["response"]
        return jsonpatch.apply_patch(pod, json.loads(b64decode(response.get("patch", "")) or "[]"))

    cluster.add_zones(a=1, b=1)
    cluster.spread_policy(topologyKey=objects.ZONE, whenUnsatisfiable="DoNotSchedule")
    cluster.catch_up()
    field = "topologySpreadConstraints"
    for given in (None, [], [by_zone(labelSelector={})]):
        pod = objects.pod(cluster.namespace, "web")
        pod["spec"].pop(field, None)
        pod["spec"] |= {} if given is None else {field: given}
        pod["metadata"]["ownerReferences"] = [OWNER]
        once = mutated(pod)
        assert objects.ZONE in once["spec"]["nodeSelector"]
        checked = given and [each | {"nodeAffinityPolicy": "Ignore"} for each in given]
        assert once["spec"].get(field) == checked
        assert mutated(once) == once
        stored = cluster.client.create(PODS, once, dry_run=True)
        assert len(stored["spec"].get(field, ())) == len(given or ())


def test_two_renders_are_identical_and_hold_no_certificate(control_plane):
    folder = shipped.MANIFESTS / "overlays" / "second-scheduler"
    first, second = (control_plane.kubectl("kustomize", folder) for _ in range(2))
    assert first == second
    assert "caBundle" not in first
    assert "kind: Secret" not in first
