"""Resource claims from end to end: the commands, the webhook and the extender."""

import json
from pathlib import Path

from tests.support import devices as dra
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.devices import DRIVER
from tests.support.waiting import eventually
from webhook.kube.resources import CLUSTER_INFOS

EXAMPLES = Path(__file__).parents[2] / "examples" / "capacity"
ONE = dra.template("one")


def add_gpus(cluster, **counts):
    """A node in each of these zones."""
    cluster.create(dra.device_class())
    cluster.create(ONE)
    for zone, count in counts.items():
        cluster.create(dra.resource_slice(cluster.add_node(f"{zone}-0", zone), count))


def test_pins_reports_fit_and_whatif_all_count_the_same_devices(cluster, ballast):
    def ask(*command):
        flags = f"--kubeconfig={cluster.kubeconfig}", "-o", "json"
        return json.loads(run_ballast(*command, *flags).stdout)

    add_gpus(cluster, a=1, b=5, c=2)

    web = cluster.deploy(replicas=6, spread=by_zone(hard=False), resourceClaims=dra.using(ONE))

    assert web.pins() == web.pods_by_zone() == {"a": 1, "b": 3, "c": 2}
    cluster.apply((EXAMPLES / "cluster-info.yaml").read_text())
    status = eventually(lambda: cluster.client.get(CLUSTER_INFOS, "batch").get("status"))
    assert status["devices"] == [
        {"name": DRIVER, "kind": "DeviceClass", "total": 8, "allocated": 6, "free": 2}
    ]
    answer = ask("fit", str(EXAMPLES / "trainer.yaml"))
    assert (answer["fits"], answer["notModelled"]) == (1, [])
    scenarios = ask("whatif", "lose", "topology.kubernetes.io/zone")["scenarios"]
    assert [sum(row["pending"] for row in each["workloads"]) for each in scenarios] == [3, 0, 0]


def test_packing_a_class_leaves_a_whole_node_that_stock_breaks_into(cluster, ballast):
    def nodes_used(prefix):
        names = [f"{prefix}-{n}" for n in range(2)]
        nodes = set()
        for name in names:
            cluster.create_pod(name, cpu=2, resourceClaims=dra.using(ONE))
            nodes.add(cluster.node_of(name))
        cluster.kubectl("delete", "pods", *names)
        return len(nodes)

    add_gpus(cluster, a=4, b=4)
    assert nodes_used("stock") == 2

    cluster.capacity_policy(pack=[DRIVER])
    assert nodes_used("packed") == 1
