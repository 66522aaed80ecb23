"""What the dashboard gives as the cause, for pods that the real scheduler leaves Pending."""

import pytest

from tests.dashboard.running import Dashboard, reader
from tests.support import volumes
from tests.support.cluster import by_zone
from tests.support.waiting import eventually
from webhook.api.selectors import ZONE
from webhook.sandbox import loopback

GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module")
def dashboard(control_plane, installed):
    with Dashboard(control_plane) as dashboard:
        yield dashboard


def explained(dashboard, cluster, name, kind):
    """The answer, once its cause is of that kind."""
    query = {"namespace": cluster.namespace, "name": name}
    path = f"/api/explain?namespace={cluster.namespace}&name={name}"
    eventually(lambda: loopback.answers(dashboard.port, path))
    eventually(lambda: dashboard.get("explain", **query)["cause"]["kind"], kind)
    return dashboard.get("explain", **query)


def using(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def devices(field):
    return {"resourceClaims": [{"name": "gpu", field: "gpu"}]}


def test_gates_schedulers_and_claims_are_named(cluster, dashboard):
    cluster.add_zone("a", 1)
    cluster.create(volumes.storage_class("now") | {"volumeBindingMode": "Immediate"})
    cluster.create(volumes.storage_class("later"))
    for name in ("now", "later", "typo"):
        claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
        cluster.create(claim | volumes.claim_template(name, name))
    cases = [
        ({"schedulingGates": [{"name": "example.com/queue"}]}, "SchedulingGated", "com/queue"),
        ({"schedulerName": "volcano"}, "NoScheduler", "volcano, has not"),
        (using("absent"), "UnboundClaim", "absent does not exist"),
        (using("now"), "UnboundClaim", "now is not bound"),
        (using("typo"), "UnboundClaim", "StorageClass typo does not exist"),
        (devices("resourceClaimName"), "UnboundClaim", "ResourceClaim gpu does not"),
        (devices("resourceClaimTemplateName"), "UnboundClaim", "ResourceClaimTemplate gpu"),
        # This claim only waits for the pod, and the pod is too large.
        (using("later") | {"cpu": 64}, "NoNodePasses", "a-0: not enough cpu"),
    ]
    for number, (details, _, _) in enumerate(cases):
        cluster.create_pod(f"pod-{number}", **details)
    for number, (_, kind, words) in enumerate(cases):
        assert words in explained(dashboard, cluster, f"pod-{number}", kind)["cause"]["text"]

    with Dashboard(cluster.sandbox, reader(cluster)) as blind:
        blind.view()
        cause = explained(blind, cluster, "pod-3", "Unknown")["cause"]
    assert "unbound immediate PersistentVolumeClaims" in cause["text"]


def test_the_node_that_matters_comes_first_among_many(cluster, dashboard):
    cluster.add_zone("a", 35)
    cluster.add_node("z-gpu", "a", allocatable={GPU: 1}, labels={"pool": "gpu"})
    cluster.taint("z-gpu", "gpu")
    cluster.cordon("z-gpu")
    cluster.create_pod("by-request", limits={GPU: 1})
    cluster.create_pod("by-selector", nodeSelector={"pool": "gpu"})
    for name in ("by-request", "by-selector"):
        answer = explained(dashboard, cluster, name, "NoNodePasses")
        assert "z-gpu: cordoned; untolerated taint (gpu:NoSchedule)" in answer["cause"]["text"]
        assert answer["explanation"]["nodes"][0]["node"] == "z-gpu"
    assert answer["reasonsLeftOut"] == [["node selector or affinity", 6]]


def test_the_policy_that_holds_a_pod_is_named(cluster, ballast, dashboard):
    cluster.add_zone("a", 1, cpu=8)
    cluster.add_zone("b", 1, cpu=1)
    cluster.capacity_policy("reserve", headroom={"cpu": "25%"})
    cluster.capacity_policy("unrelated", headroom={"memory": "1Gi"})
    cluster.create_pod("held", cpu=7)
    cause = explained(dashboard, cluster, "held", "CapacityPolicy")["cause"]
    assert cause["text"].startswith("CapacityPolicy reserve keeps")

    cluster.spread_policy("zones", topologyKey=ZONE, whenUnsatisfiable="DoNotSchedule")
    web = cluster.deploy(replicas=2, cpu=2, spread=by_zone(), wait=False).wait(running=1)
    (waiting,) = eventually(web.pending)
    cause = explained(dashboard, cluster, waiting["metadata"]["name"], "Pinned")["cause"]
    assert f"{ZONE}=b under SpreadPolicy zones" in cause["text"]
    assert "b-0: not enough cpu" in cause["text"]


def test_a_placeholder_is_traced_to_its_policy(cluster, ballast, dashboard):
    cluster.add_zone("a", 1, cpu=8)
    cluster.capacity_policy("spare", headroom={"cpu": 2}, enforcement="Placeholders")
    on_the_node = ("get", "pods", "-A", "--field-selector=spec.nodeName=a-0", "-o", "name")
    eventually(lambda: cluster.kubectl(*on_the_node))
    cluster.create_pod("held", cpu=7)
    cause = explained(dashboard, cluster, "held", "CapacityPolicy")["cause"]
    assert cause["text"].startswith("CapacityPolicy spare keeps")
    cluster.kubectl("delete", "capacitypolicy/spare", "pod/held")
    eventually(lambda: cluster.kubectl(*on_the_node), "")
