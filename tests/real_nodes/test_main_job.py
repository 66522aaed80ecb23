"""Each job of Ballast, through its Service, with the shipped rights, probes and restrictions."""

from tests.real_nodes.harness import images
from tests.real_nodes.harness.bring_up import NOTEBOOK_NODE, ZONES
from tests.support.cluster import by_hostname, by_zone
from tests.support.waiting import eventually
from tests.support.workload import unschedulable
from webhook.api.annotations import DELETION_COST, IGNORE
from webhook.kube.resources import NODES
from webhook.sandbox import notebooks
from webhook.sandbox.objects import HOSTNAME


def test_pods_are_pinned_and_run(cluster, ballast):
    web = cluster.deploy(replicas=4, spread=by_zone())
    assert web.pins() == web.pods_by_zone() == {"a": 2, "b": 2}
    name = web.pods()[0]["metadata"]["name"]
    assert cluster.kubectl("exec", name, "--", "/busybox", "hostname") == f"{name}\n"


def test_a_scale_down_keeps_each_zone_where_stock_loses_one(cluster, ballast):
    # Stock deletes from the fullest node first. Spreading by host makes that the one in zone b.
    details = {"replicas": 8, "spread": [by_zone(), by_hostname(hard=False)]}
    stock = cluster.deploy("stock", labels={IGNORE: "true"}, **details)
    web = cluster.deploy(**details)
    assert stock.pods_by_zone() == web.pods_by_zone() == {"a": 4, "b": 4}
    eventually(lambda: all(DELETION_COST in pod["metadata"]["annotations"] for pod in web.pods()))

    assert web.scale(2).pods_by_zone() == {"a": 1, "b": 1}
    assert len(stock.scale(2).pods_by_zone()) == 1


def test_the_second_scheduler_holds_a_headroom_policy(cluster, ballast):
    seats = "example.com/seats"
    for node in ZONES:
        status = {"status": {"capacity": {seats: "4"}, "allocatable": {seats: "4"}}}
        cluster.client.patch(NODES, node, status, subresource="status")
    cluster.capacity_policy(headroom={seats: "50%"})
    cluster.kubectl("wait", "capacitypolicy/policy", "--for=condition=Valid", "--timeout=120s")

    seated = {"requests": {seats: 1}, "limits": {seats: 1}, "schedulerName": "ballast-scheduler"}
    web = cluster.deploy(replicas=8, wait=False, **seated).wait(running=6)
    assert web.pods_by_node() == dict.fromkeys(ZONES, 2)
    eventually(lambda: all("headroom" in unschedulable(pod).lower() for pod in web.pending()))


def test_an_idle_jupyter_server_is_warned_and_then_stopped(cluster, ballast):
    cluster.create(notebooks.notebook(cluster.namespace, "idle"))
    start_server(cluster, "idle")

    def annotations():
        notebook = cluster.client.get(notebooks.NOTEBOOKS, "idle", cluster.namespace)
        return notebook["metadata"].get("annotations", {})

    eventually(lambda: "kubeballast.io/notebook-warning" in annotations(), timeout=180)
    assert "kubeflow-resource-stopped" not in annotations()
    eventually(lambda: "kubeflow-resource-stopped" in annotations())
    assert annotations()["kubeballast.io/notebook-stop-reason"].lower().startswith("idle")
    eventually(lambda: cluster.events("idle", "Culled"))


def start_server(cluster, name):
    """The pod and the Service that Kubeflow's controller would make for a Notebook."""
    labels = {"notebook-name": name, "statefulset": name}
    server = {
        "name": name,
        "image": images.NOTEBOOK,
        "env": [{"name": "NB_PREFIX", "value": f"/notebook/{cluster.namespace}/{name}"}],
        "readinessProbe": {"tcpSocket": {"port": 8888}, "periodSeconds": 1},
    }
    cluster.create_pod(
        f"{name}-0", labels=labels, containers=[server], nodeSelector={HOSTNAME: NOTEBOOK_NODE}
    )
    service = {"selector": labels, "ports": [{"port": 80, "targetPort": 8888}]}
    cluster.create(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service}
    )
