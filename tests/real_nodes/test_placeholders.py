"""Placeholders under real kubelets, in a namespace that enforces the restricted level."""

from tests.real_nodes.harness.bring_up import ZONES
from tests.support.waiting import eventually
from tests.support.workload import is_running, unschedulable
from webhook.api.annotations import PLACEHOLDER
from webhook.kube.resources import NODES

SEATS = "example.com/seats"
ONE_SEAT = {"cpu": "1m", "requests": {SEATS: 1}, "limits": {SEATS: 1}}


def test_they_run_hold_room_from_the_scheduler_and_the_kubelet_and_go_with_the_release(
    cluster, ballast
):
    def placeholders():
        return cluster.pods(PLACEHOLDER, ballast.namespace)

    for node in ZONES:
        status = {"status": {"capacity": {SEATS: "2"}, "allocatable": {SEATS: "2"}}}
        cluster.client.patch(NODES, node, status, subresource="status")
    headroom = {SEATS: "50%", "cpu": "5%", "memory": "1%"}
    cluster.capacity_policy(enforcement="Placeholders", headroom=headroom)
    cluster.kubectl(
        "wait", "capacitypolicy/policy", "--for=condition=HeadroomHeld", "--timeout=120s"
    )
    eventually(lambda: sum(map(is_running, placeholders())), len(ZONES))

    web = cluster.deploy(replicas=4, wait=False, **ONE_SEAT).wait(running=3)
    assert web.pods_by_node() == dict.fromkeys(ZONES, 1)
    eventually(lambda: f"Insufficient {SEATS}" in (unschedulable(web.pending()[0]) or ""))
    cluster.create_pod("direct", nodeName="a-0", **ONE_SEAT)
    eventually(lambda: cluster.pod("direct")["status"].get("reason"), f"OutOf{SEATS}")

    ballast.helm("uninstall", "ballast")
    ballast.flags = ("uninstalled",)

    eventually(placeholders, [])
    web.wait()
