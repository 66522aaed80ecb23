"""Zone c comes back after an outage, on a real control plane."""

import pytest

from tests.support.cluster import by_zone
from tests.support.rebalancing import (
    ENFORCE,
    EVEN,
    Witness,
    add_budget,
    apart_by_node,
    controllers,
    deploy,
    lose_zone_c,
    messages,
    regain_zone_c,
    released,
)
from tests.support.waiting import consistently, eventually
from tests.support.workload import Workload
from webhook.api.timestamps import parse_timestamp
from webhook.kube.resources import STATEFUL_SETS
from webhook.sandbox import objects

pytestmark = pytest.mark.serve(*ENFORCE)


def test_three_workloads_heal_in_the_fewest_moves_and_never_run_short(cluster, ballast):
    cluster.add_zones(a=4, b=3, c=2)
    cluster.lose("c-0", "c-1")
    web = cluster.deploy("web", replicas=9, spread=by_zone())
    api = cluster.deploy("api", replicas=6, spread=by_zone())
    db = cluster.deploy("db", replicas=3, spread=by_zone(), affinity=apart_by_node("db"))
    add_budget(cluster, "api", maxUnavailable=0)

    with Witness(cluster, "web") as a, Witness(cluster, "api") as b, Witness(cluster, "db") as c:
        cluster.regain("c-0", "c-1")
        for workload in (web, api, db):
            eventually(workload.pods_by_zone, dict.fromkeys("abc", workload.replicas // 3))
        eventually(lambda: ballast.metric("ballast_rebalance_planned_moves"), 0)
        consistently(lambda: [each.created for each in (a, b, c)], [3, 2, 1])

    assert [each.fewest_ready for each in (a, b, c)] == [9, 6, 3]
    assert controllers(web) == ["ReplicaSet"] * 9
    assert len(messages(cluster, "Moved")) == 3


def test_the_old_pod_outlasts_min_ready_seconds_and_others_need_a_policy(cluster, ballast):
    lose_zone_c(cluster)
    selector = {"matchLabels": {"app": "db"}}
    cluster.spread_policy(
        topologyKey=objects.ZONE, podSelector=selector, rebalance={"evictFirst": True}
    )
    web = deploy(cluster, spec={"minReadySeconds": 2})
    once = deploy(
        cluster, "once", spread=by_zone(hard=False), spec={"strategy": {"type": "Recreate"}}
    )
    manifest = objects.deployment(cluster.namespace, "db", 3, spread=by_zone())
    manifest["spec"]["podManagementPolicy"] = "Parallel"
    cluster.create(manifest | {"kind": "StatefulSet"})
    db = Workload(cluster, "db", 3, STATEFUL_SETS)
    regain_zone_c(cluster, web, once, db)

    (moved,) = eventually(lambda: cluster.events("web", "Moved"))
    (new,) = [pod for pod in web.pods() if pod["spec"]["nodeName"] == "c-0"]
    ready_at, evicted_at = map(
        parse_timestamp, (new["status"]["startTime"], moved["lastTimestamp"])
    )
    assert evicted_at - ready_at > 2
    eventually(db.pods_by_zone, EVEN)
    assert "c" not in once.pods_by_zone()
    assert ballast.metric("ballast_rebalance_stuck_workloads", reason="CannotSurge") == 1


def test_a_move_is_undone_if_its_replacement_is_late_or_its_workload_changes(cluster, ballast):
    lose_zone_c(cluster)
    late = deploy(cluster, "late", spec={"progressDeadlineSeconds": 2})
    scaled, deleted = deploy(cluster, "scaled"), deploy(cluster, "deleted")
    before = {pod["metadata"]["uid"] for pod in late.wait().pods()}
    regain_zone_c(cluster, scaled, deleted, starts_pods=False)
    eventually(lambda: messages(cluster, "MoveStarted", "scaled"))
    scaled.scale(2, wait=False)
    eventually(lambda: messages(cluster, "MoveStarted", "deleted"))
    cluster.kubectl("delete", "deployment", "deleted", "--wait=false")

    (message,) = eventually(lambda: messages(cluster, "MoveUndone", "late"))
    assert message.endswith("within progressDeadlineSeconds. No move for 1m")
    eventually(lambda: {pod["metadata"]["uid"] for pod in late.pods()}, before)
    eventually(lambda: controllers(scaled), ["ReplicaSet"] * 2)
    eventually(deleted.pods, [])
    assert (controllers(late), len(scaled.running())) == (["ReplicaSet"] * 3, 2)
    assert len(messages(cluster, "MoveStarted", "late")) == 1


def test_no_move_follows_at_once_on_one_that_scaling_undid(cluster, ballast):
    """Whichever pod the ReplicaSet deletes, the workload is still skewed."""
    lose_zone_c(cluster)
    web = deploy(cluster, replicas=5)
    regain_zone_c(cluster, web, starts_pods=False)
    eventually(lambda: ballast.metric("ballast_rebalance_moves_in_progress"))
    eventually(lambda: web.pins().get("c"))
    web.scale(4, wait=False)
    eventually(lambda: messages(cluster, "MoveUndone"))
    eventually(lambda: ballast.metric("ballast_rebalance_planned_moves"))
    consistently(lambda: len(messages(cluster, "MoveStarted")), 1, seconds=2)


def test_a_move_is_undone_at_once_if_its_replacement_is_refused(cluster, ballast):
    lose_zone_c(cluster)
    web = deploy(cluster).wait()
    # It has room, but refuses any new pod that sets no CPU limit.
    spec = {"hard": {"limits.cpu": "100"}}
    cluster.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": spec}
    )
    eventually(lambda: "used" in cluster.kubectl("get", "quota/q", "-o=jsonpath={.status}"))
    with Witness(cluster) as witness:
        regain_zone_c(cluster)
        (message,) = eventually(lambda: messages(cluster, "MoveUndone"), timeout=20)
        eventually(lambda: controllers(web), ["ReplicaSet"] * 3)
    assert "could not create a replacement" in message
    assert (witness.fewest_ready, witness.created, released(cluster)) == (3, 0, [])


def test_a_move_is_undone_if_its_replacement_lands_where_it_does_no_good(cluster, ballast):
    lose_zone_c(cluster)
    web = deploy(cluster).wait()
    before = web.pods_by_zone()
    regain_zone_c(cluster, starts_pods=False)
    eventually(lambda: "c-0" in [pod["spec"].get("nodeName") for pod in web.pods()])
    cluster.kubectl(
        "label", "node/c-0", "--overwrite", f"{objects.ZONE}={max(before, key=before.get)}"
    )
    cluster.catch_up()
    cluster.sandbox.kubelet.start()
    assert "does not lower the skew" in eventually(lambda: messages(cluster, "MoveUndone"))[0]
    eventually(lambda: controllers(web), ["ReplicaSet"] * 3)
    assert "c-0" not in web.pods_by_node()


@pytest.mark.serve(*ENFORCE, "--rebalance-at-once=2")
def test_the_cluster_has_only_so_many_moves_at_once(cluster, ballast):
    lose_zone_c(cluster)
    workloads = [deploy(cluster, f"web-{index}") for index in range(3)]
    regain_zone_c(cluster, *workloads, starts_pods=False)
    eventually(lambda: len(released(cluster)), 2)
    consistently(lambda: len(released(cluster)), 2)
    cluster.sandbox.kubelet.start()
    for workload in workloads:
        eventually(workload.pods_by_zone, EVEN)
