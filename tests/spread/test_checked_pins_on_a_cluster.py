"""Wrong counts, drains and outages, against real controllers and the real scheduler."""

import pytest

from tests.support.cluster import by_hostname, by_zone
from tests.support.rebalancing import Witness, messages
from tests.support.serving import made_up_review
from tests.support.waiting import eventually
from webhook.kube.resources import PODS
from webhook.sandbox import objects

pytestmark = [pytest.mark.usefixtures("ballast"), pytest.mark.serve("--rebalance-after=0s")]

EVEN = {"a": 1, "b": 1, "c": 1}


def delete_pods_on(workload, node):
    for pod in workload.pods():
        if pod["spec"].get("nodeName") == node:
            workload.cluster.client.delete(PODS, pod["metadata"]["name"], workload.namespace)


def test_made_up_reservations_break_no_constraint(cluster, ballast):
    cluster.add_zones(a=1, b=1, c=1)
    web = cluster.deploy(replicas=0, spread=by_zone())
    for index in range(12):
        pod = objects.pod(cluster.namespace, f"made-up-{index}", app="web", spread=by_zone())
        ballast.post("/mutate", made_up_review(pod, objects.ZONE, "bc"))
    web.scale(6, wait=False)
    assert list(eventually(web.pins)) == ["a"]

    def by_zone_once_all_run():
        counts = web.pods_by_zone()
        bound = [counts.get(zone, 0) for zone in "abc"]
        if max(bound) - min(bound) > 1:
            pytest.fail(f"the hard constraint is broken: {counts}")
        return counts

    eventually(by_zone_once_all_run, {"a": 2, "b": 2, "c": 2}, timeout=90)


def test_a_rolling_upgrade_leaves_every_zone_its_pod(cluster):
    cluster.add_zones(a=1, b=1, c=1)
    web = cluster.deploy(replicas=3, spread=by_zone(minDomains=3))
    for node in ("a-0", "b-0", "c-0"):
        cluster.cordon(node)
        cluster.catch_up()
        delete_pods_on(web, node)
        web.wait(running=2)
        cluster.uncordon(node)
        assert web.wait().pods_by_zone() == EVEN
    assert cluster.events(reason="Rescued") == messages(cluster, "MoveStarted") == []


def test_what_was_bent_for_a_lost_zone_is_moved_back_with_no_gap_by_default(cluster):
    cluster.add_zones(a=2, b=2, c=1)
    web = cluster.deploy(replicas=9, spread=by_zone())
    soft = cluster.deploy("soft", replicas=3, spread=by_zone(hard=False))
    cluster.lose("c-0")
    cluster.catch_up()
    for workload in (web, soft):
        delete_pods_on(workload, "c-0")
        eventually(
            lambda each=workload: sum(each.pods_by_zone().get(z, 0) for z in "ab"),
            workload.replicas,
        )
    assert sorted(web.wait().pods_by_zone().values()) == [4, 5]

    with Witness(cluster) as witness:
        cluster.regain("c-0")
        eventually(lambda: len(messages(cluster, "Moved")), 3)
        eventually(web.pods_by_zone, {"a": 3, "b": 3, "c": 3})
    assert witness.fewest_ready == 9
    assert "c" not in soft.pods_by_zone()  # Ballast bent nothing there, so Audit only reports it.


@pytest.mark.parametrize(("max_skew", "replicas"), [(2, 12), (3, 21)])
def test_a_zone_pin_keeps_a_hostname_constraint_on_nodes_of_mixed_sizes(
    cluster, max_skew, replicas
):
    nodes = [
        f"{zone}-{index}"
        for zone, size in zip("abc", (2, 3, 4), strict=True)
        for index in range(size)
    ]
    for node in nodes:
        cluster.add_node(node, node[0], cpu=64 if node.endswith("0") else 8)
    spread = [by_zone(hard=False), by_hostname(maxSkew=max_skew)]
    by_node = cluster.deploy(replicas=replicas, spread=spread, cpu=1).pods_by_node()
    counts = [by_node.get(node, 0) for node in nodes]
    assert max(counts) - min(counts) <= max_skew
    assert cluster.events(reason="Rescued") == []


def test_a_pod_that_is_moved_back_may_preempt_as_stocks_pending_pod_would(cluster):
    cluster.add_zones(a=1, b=1, c=1)
    cluster.create(
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": "pause"},
            "value": -10,
        }
    )
    cluster.create_pod("pause", app="pause", cpu=16, nodeName="c-0", priorityClassName="pause")
    cluster.lose("c-0")
    cluster.catch_up()
    web = cluster.deploy(replicas=6, spread=by_zone())
    assert web.pods_by_zone() == {"a": 3, "b": 3}
    with Witness(cluster) as witness:
        cluster.regain("c-0")
        eventually(lambda: len(messages(cluster, "Moved")), 2)
    assert (web.wait().pods_by_zone(), witness.fewest_ready) == ({"a": 2, "b": 2, "c": 2}, 6)
