"""Changes to pods that have volumes, an operator's included."""

import pytest

from tests.reports.check.shop import POOL, ZONES, Shop, ids_in, named, pods_of, verdict_on
from tests.support.volumes import claim_template, storage_class
from webhook.sandbox.objects import ZONE

SHOP = Shop()
FILES = SHOP.other("v1", "PersistentVolumeClaim", "files", claim_template("files", "zonal")["spec"])
MOUNTED = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "files"}}]}


def postgres(name="pg", instances=3, selector=None, **spec):
    spec |= {"instances": instances, "storage": {"size": "1Gi"}}
    spec["affinity"] = {"nodeSelector": {POOL: "shop"} | (selector or {})}
    return SHOP.other("postgresql.cnpg.io/v1", "Cluster", name, spec)


def operate_db(lists):
    """The shop's database, as CloudNativePG would own it."""
    lists["StatefulSet"].clear()
    lists["PodDisruptionBudget"].remove(*named(lists["PodDisruptionBudget"], "db"))
    for pod in named(lists["Pod"], "db"):
        pod["metadata"]["labels"] = {"cnpg.io/cluster": "db"}
        pod["metadata"]["ownerReferences"][0] |= {
            "apiVersion": "postgresql.cnpg.io/v1",
            "kind": "Cluster",
        }
        del pod["spec"]["topologySpreadConstraints"]


def test_a_disk_serves_the_pods_of_one_node_only():
    [finding] = verdict_on([FILES, SHOP.app("wiki", 2, survive="Ignore", **MOUNTED)])["findings"]
    assert (finding["rule"], "ReadWriteOnce" in finding["message"]) == ("pods-pending", True)


@pytest.mark.parametrize(("strategy", "stalls"), [(None, True), ({"type": "Recreate"}, False)])
def test_a_disk_stalls_a_rollout_that_surges(strategy, stalls):
    verdict = verdict_on(
        [FILES, SHOP.app("wiki", 1, survive="Ignore", strategy=strategy, **MOUNTED)]
    )
    assert ids_in(verdict, "warnings") == ["rollout-stalls/shop/Deployment/wiki"] * stalls


@pytest.mark.parametrize(
    ("hard", "passes"),
    [
        ({"persistentvolumeclaims": "4"}, False),
        ({"persistentvolumeclaims": "5"}, True),
        ({"requests.storage": "4Gi"}, False),
        ({"zonal.storageclass.storage.k8s.io/requests.storage": "4Gi"}, False),
        ({"other.storageclass.storage.k8s.io/requests.storage": "0"}, True),
    ],
)
def test_a_quota_counts_a_stateful_sets_new_claims(hard, passes):
    verdict = verdict_on([SHOP.other("v1", "ResourceQuota", "disks", {"hard": hard}), SHOP.db(5)])
    assert ids_in(verdict)[:1] == ["pods-pending/shop/StatefulSet/db"] * (not passes)


def test_a_class_that_binds_at_once_is_not_taken_to_follow_the_pod():
    eager = storage_class("zonal") | {"volumeBindingMode": "Immediate"}
    assert verdict_on([eager, SHOP.db()])["warnings"] == []
    assert ids_in(verdict_on([eager, SHOP.db(5)]), "warnings") == ["not-judged/shop/StatefulSet/db"]


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("postgresql.cnpg.io/v1/Cluster", {"instances": 1, "storage": {"size": "1Gi"}}),
        ("rabbitmq.com/v1beta1/RabbitmqCluster", {}),
        (
            "elasticsearch.k8s.elastic.co/v1/Elasticsearch",
            {"nodeSets": [{"name": "a", "count": 1}]},
        ),
        ("monitoring.coreos.com/v1/Prometheus", {"storage": {"volumeClaimTemplate": {"spec": {}}}}),
        (
            "kafka.strimzi.io/v1beta2/KafkaNodePool",
            {"storage": {"type": "jbod", "volumes": [{"type": "persistent-claim", "size": "1Gi"}]}},
        ),
    ],
)
def test_an_operators_single_pod_is_tied_to_its_volumes_zone(kind, spec):
    resource = SHOP.other(*kind.rsplit("/", 1), "it", spec)
    [finding] = verdict_on([resource])["findings"]
    assert (finding["rule"], finding["line"]) == ("zone-loss", 1)
    resource["metadata"]["annotations"] = {"kubeballast.io/survive": "Ignore"}
    assert verdict_on([resource])["passes"]


def test_an_operators_new_quorum_needs_three_zones():
    assert verdict_on([postgres()])["passes"]
    assert (
        ids_in(verdict_on([postgres(selector={ZONE: ZONES[0]})]))[0] == "zone-loss/shop/Cluster/pg"
    )


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({}, None),
        ({"resources": {"requests": {"cpu": "2"}}}, None),
        ({"resources": {"requests": {"cpu": "9"}}}, "rollout-stalls"),
        ({"selector": {ZONE: ZONES[0]}}, "rollout-stalls"),
        ({"instances": 2}, "zone-loss"),
        ({"instances": 4}, "zone-loss"),
    ],
)
def test_a_change_to_an_operators_running_pods_is_played(edited, changes, rule):
    verdict = verdict_on([postgres("db", **changes)], snapshot=edited(operate_db))
    assert ids_in(verdict)[:1] == [f"{rule}/shop/Cluster/db"] * bool(rule)
    assert rule or (pods_of(verdict, "db"), verdict["warnings"][1:]) == ([1, 1, 1], [])


def test_an_unknown_operators_volumes_are_not_judged():
    spec = {"replicas": 2, "template": SHOP.web()["spec"]["template"], "storage": {"size": 1}}
    verdict = verdict_on([SHOP.other("example.com/v1", "Store", "it", spec)])
    assert ids_in(verdict, "warnings") == ["not-judged/shop/Store/it"]
