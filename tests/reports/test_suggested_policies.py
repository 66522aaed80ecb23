"""What `ballast capacity -o policies` prints goes through kubectl, and then does what it says."""

import json
import time

import yaml

from tests.dashboard.running import Dashboard
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.api.timestamps import format_timestamp
from webhook.culling.notebook import Key
from webhook.culling.variables import read_settings
from webhook.kube.resources import PODS
from webhook.sandbox import notebooks, shipped

GPU = "nvidia.com/gpu"


def test_each_suggested_policy_applies_and_mends_its_finding(cluster, ballast, request):
    cluster.add_zone("a", 1)
    # kubectl reads a bare `y` as true, and `1e3` as a number.
    odd = {"app.kubernetes.io/instance": "y", "app.kubernetes.io/component": "1e3"}
    web = cluster.deploy(replicas=4, labels=odd)
    cluster.add_zone("b", 1)
    cluster.add_node("gpu-0", "b", allocatable={GPU: 2})
    cluster.taint("gpu-0", "gpu")
    on_gpus = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}
    hog = {"cpu": 12, "nodeSelector": {"kubernetes.io/hostname": "gpu-0"}, **on_gpus}
    cluster.create_pod("train", cpu=4, limits={GPU: 1}, **on_gpus)
    cluster.create_pod("hog", **hog)
    assert {cluster.node_of("train"), cluster.node_of("hog")} == {"gpu-0"}
    notebooks.install_crd(cluster.sandbox)
    idle = {Key.LAST_ACTIVITY: format_timestamp(time.time() - 3 * 3600)}
    cluster.create(notebooks.notebook(cluster.namespace, "draft", gpus=1, annotations=idle))

    capacity = ("capacity", f"--kubeconfig={cluster.kubeconfig}")
    with Dashboard(cluster.sandbox) as dashboard:
        shown = dashboard.view()["whole"]["findings"]
    assert [(each["kind"], each["count"]) for each in shown] == [
        ("SkewedWorkloads", 1),
        ("UnusableGpus", 1),
        ("IdleNotebooks", 1),
    ]
    assert json.loads(run_ballast(*capacity, "-o", "json").stdout)["findings"] == shown
    table = run_ballast(*capacity).stdout
    assert all(each["title"] in table and each["cases"][0]["fact"] in table for each in shown)

    policies = run_ballast(*capacity, "-o", "policies").stdout
    kubectl = cluster.sandbox.kubectl
    own = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"IDLE_TIME": "3d", "MAX_AGE": "9d"}}
    own = json.dumps(own | {"metadata": {"name": "ballast-culler", "namespace": shipped.NAMESPACE}})
    kubectl("apply", "-f", "-", stdin=own)
    request.addfinalizer(lambda: kubectl("delete", "-f", "-", stdin=own))
    kubectl("apply", "-f", "-", stdin=policies)
    request.addfinalizer(lambda: kubectl("delete", "-f", "-", stdin=policies))
    ballast.catch_up()

    assert web.roll_out().pins() == {"a": 2, "b": 2}

    cluster.client.delete(PODS, "hog", cluster.namespace, grace_seconds=0)
    cluster.create_pod("next-hog", **hog)
    eventually(lambda: "keepPerFree" in cluster.why_pending("next-hog"))

    deployment = next(m for m in shipped.render(cluster.sandbox) if m["kind"] == "Deployment")
    culler = deployment["spec"]["template"]["spec"]["containers"][1]
    data = {}
    for source in culler["envFrom"]:
        get = ("get", "-n", shipped.NAMESPACE, "configmap", source["configMapRef"]["name"])
        data |= yaml.safe_load(kubectl(*get, "-o", "yaml"))["data"]
    settings, _ = read_settings(data)
    assert (settings.enabled, settings.gpu_idle_time) == (True, 2 * 3600)
    assert (settings.idle_time, settings.max_age) == (3 * 86400, 9 * 86400)
