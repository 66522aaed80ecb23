"""Owners and manifests in the shapes of real ones, against the real controllers and scheduler."""

from collections import Counter

import pytest

from tests.support import volumes
from tests.support.cluster import by_zone
from tests.support.waiting import eventually
from tests.support.workload import Workload, is_running
from webhook.api.annotations import ALLOW_PIN, DELETION_COST
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.kube.resources import DEFINITIONS, PODS, SPREAD_POLICIES, STATEFUL_SETS
from webhook.sandbox import objects, shipped

pytestmark = pytest.mark.usefixtures("ballast")

EVEN = {"a": 2, "b": 2, "c": 2}


def test_small_workloads_fill_the_zones_in_proportion(cluster):
    cluster.add_zones(a=4, b=3, c=2)
    cluster.spread_policy(topologyKey=ZONE)
    cluster.catch_up()
    for index in range(9):
        for replicas in (1, 2):
            name, labels = f"app-{replicas}-{index}", {"replicas": str(replicas)}
            cluster.create(objects.deployment(cluster.namespace, name, replicas, labels=labels))
    eventually(lambda: sum(map(is_running, cluster.pods())), 27)
    assert not any("nodeSelector" in pod["spec"] for pod in cluster.pods("replicas=1"))
    pairs = Counter(pod["spec"]["nodeSelector"][ZONE] for pod in cluster.pods("replicas=2"))
    assert pairs == pytest.approx({"a": 8, "b": 6, "c": 4}, abs=2)


@pytest.mark.parametrize(("labels", "created"), [({}, 3), ({ALLOW_PIN: "true"}, 12)])
def test_an_operator_that_replaces_any_changed_pod_comes_to_rest(cluster, labels, created):
    cluster.add_zones(a=1, b=1, c=1)
    owner = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "controller": True}
    template = objects.pod(cluster.namespace, "", app="db", spread=by_zone(), labels=labels)
    template["metadata"]["ownerReferences"] = [reference | {"uid": owner["metadata"]["uid"]}]
    cluster.catch_up()
    kept, made = 0, 0
    while kept < 3 and made < 30:
        name, made = f"db-{made}", made + 1
        pod = cluster.client.create(
            PODS, template | {"metadata": template["metadata"] | {"name": name}}
        )
        cluster.node_of(name)
        if "nodeSelector" in pod["spec"]:
            cluster.client.delete(PODS, name, cluster.namespace, grace_seconds=0)
            cluster.create_pod(f"marker-{made}", nodeName="a-0")  # For `catch_up` to wait for.
            cluster.catch_up()
        else:
            kept += 1
    assert made == created
    if labels:
        (event,) = eventually(lambda: cluster.events("db", "OwnerReplacesPinnedPods"))
        assert "kept replacing healthy pods" in event["message"]


def test_a_scale_down_leaves_the_virtual_node_first(cluster):
    for zone in "abc":
        cluster.add_zone(zone, 1, cpu=4)
    cluster.add_node("virtual", cpu=1000)
    web = cluster.deploy(replicas=9, spread=by_zone(hard=False), cpu=1).scale(20)
    assert web.pods_by_zone() == {"a": 4, "b": 4, "c": 4, None: 8}

    def cheapest_eight():
        pods = web.pods()
        pods.sort(key=lambda pod: int(pod["metadata"]["annotations"].get(DELETION_COST, 0)))
        return {pod["spec"]["nodeName"] for pod in pods[:8]}

    eventually(cheapest_eight, {"virtual"})
    assert web.scale(12).pods_by_zone() == {"a": 4, "b": 4, "c": 4}


def test_a_stateful_set_that_grows_while_a_zones_pods_terminate_ends_even(cluster):
    cluster.add_zones(a=2, b=2, c=2)
    cluster.create(volumes.storage_class("zonal"))
    cluster.catch_up()
    manifest = objects.deployment(cluster.namespace, "db", 6, spread=by_zone())
    manifest["spec"]["volumeClaimTemplates"] = [volumes.claim_template("data", "zonal")]
    manifest["spec"]["podManagementPolicy"] = "Parallel"
    with volumes.provisioner(cluster.client, ZONE):
        cluster.create(manifest | {"kind": "StatefulSet"})
        db = Workload(cluster, "db", 6, STATEFUL_SETS).wait()
        assert db.pods_by_zone() == EVEN
        in_a = [pod["metadata"]["name"] for pod in db.pods() if pod["spec"]["nodeName"][0] == "a"]
        for name in in_a:
            held = {"metadata": {"finalizers": ["example.com/hold"]}}
            cluster.client.patch(PODS, name, held, cluster.namespace)
            cluster.client.delete(PODS, name, cluster.namespace)
        db.scale(8, wait=False)
        eventually(lambda: len(db.running()), 6)
        for name in in_a:
            cluster.client.patch(PODS, name, {"metadata": {"finalizers": None}}, cluster.namespace)
        eventually(lambda: sorted(db.pods_by_zone().values()), [2, 3, 3])


def test_pods_with_affinity_and_ephemeral_volumes_are_pinned_under_one_policy(cluster):
    cluster.add_zones(a=4, b=3, c=2)
    cluster.create(volumes.storage_class("scratch"))
    cluster.spread_policy(topologyKey=ZONE)
    cluster.deploy("cache", replicas=6)
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "cache"}}}
    beside = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    with volumes.provisioner(cluster.client, ZONE):
        api = cluster.deploy("api", replicas=6, affinity=beside)
        worker = cluster.deploy("worker", replicas=6, volumes=[volumes.ephemeral("tmp", "scratch")])
    assert api.pins() == api.pods_by_zone() == worker.pins() == worker.pods_by_zone() == EVEN


def test_a_policy_that_comes_with_its_crd_governs_the_first_pods(cluster, ballast):
    for name in ("spot", "on-demand"):
        cluster.add_node(name, labels={"capacity": name})
    crd = f"{SPREAD_POLICIES.plural}.kubeballast.io"
    (definition,) = [
        each for each in shipped.render(cluster.sandbox) if each["metadata"]["name"] == crd
    ]
    cluster.kubectl("delete", "crd", crd)
    try:
        ballast.start()
    finally:
        cluster.client.create(DEFINITIONS, definition)
    cluster.kubectl("wait", "--for=condition=Established", "crd", crd)
    domains = [{"name": "spot", "weight": 7}, {"name": "on-demand", "weight": 3}]
    spec = {"topologyKey": "capacity", "domains": domains}
    cluster.client.create(SPREAD_POLICIES, {"metadata": {"name": "ratio"}, "spec": spec})
    cluster.create(objects.deployment(cluster.namespace, "web", 30))
    web = Workload(cluster, "web", 30).wait()
    assert web.pods_by("capacity") == {"spot": 21, "on-demand": 9}
