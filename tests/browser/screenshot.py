"""Takes docs/dashboard.png, of a small shop with a machine learning team, on the sandbox.

python -m tests.browser.screenshot docs/dashboard.png
"""

import argparse
import json
import time

from playwright.sync_api import sync_playwright

from tests.browser.chromium import launch
from tests.dashboard.running import Dashboard
from tests.support.cluster import Cluster, by_zone
from webhook.api.timestamps import format_timestamp
from webhook.culling.notebook import Key
from webhook.kube.resources import NODES
from webhook.sandbox import launcher, notebooks
from webhook.sandbox.control_plane import Sandbox

GPU = "nvidia.com/gpu"
ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")


def populate(cluster):
    """The real scheduler places every pod. The skew comes of a zone that joined late."""
    sandbox, (a, b, c) = cluster.sandbox, ZONES
    for namespace in ("shop", "platform", "research"):
        sandbox.add_namespace(namespace)

    def add_nodes(zone, general, gpu):
        for index in range(1, general + 1):
            cluster.add_node(f"general-{zone[-1]}{index}", zone, labels={"pool": "general"})
        for index in range(1, gpu + 1):
            size = {"cpu": 48, "memory": "192Gi", "allocatable": {GPU: 8}}
            cluster.add_node(f"gpu-{zone[-1]}{index}", zone, labels={"pool": "gpu"}, **size)

    def deploy(path, replicas, cpu, memory, pool="general", **details):
        namespace, name = path.split("/")
        details |= {"cpu": cpu, "memory": memory, "nodeSelector": {"pool": pool}}
        return cluster.deploy(name, namespace=namespace, replicas=replicas, **details)

    add_nodes(a, general=3, gpu=1)
    deploy("shop/checkout", 4, 2, "6Gi")
    deploy("research/tokenizer", 3, 14, "40Gi", "gpu")
    add_nodes(b, general=3, gpu=1)
    deploy("shop/storefront", 12, 2, "5Gi", spread=by_zone())
    deploy("shop/search", 6, "2500m", "14Gi", spread=by_zone(hard=False))
    deploy("research/finetune", 3, 10, "40Gi", "gpu", limits={GPU: 2})
    add_nodes(c, general=3, gpu=1)
    deploy("research/inference", 5, 6, "24Gi", "gpu", limits={GPU: 1})
    deploy("platform/ingress", 6, 1, "2Gi", spread=by_zone())
    deploy("shop/catalog", 9, "1500m", "6Gi", spread=by_zone())
    deploy("platform/metrics", 1, 3, "24Gi")
    deploy("shop/reindex", 2, 15, "48Gi", spread=by_zone(), wait=False).wait(running=0)
    cluster.capacity_policy(
        nodeSelector={"matchLabels": {"pool": "general"}}, headroom={"cpu": "15%"}
    )
    cluster.cordon("general-b3")
    down = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    cluster.client.patch(NODES, "general-c3", down, subresource="status")

    notebooks.install_crd(sandbox)
    for name, gpus, hours in (
        ("embeddings", 2, 31),
        ("ranking", 1, 5.5),
        ("churn", 0, 3.2),
        ("eval", 1, 0),
    ):
        seen = {Key.LAST_ACTIVITY: format_timestamp(time.time() - hours * 3600)}
        cluster.create(notebooks.notebook("research", name, gpus=gpus, annotations=seen))


def named(sandbox, context):
    """The administrator's kubeconfig, with its context renamed."""
    config = json.loads(sandbox.kubectl("config", "view", "--raw", "-o", "json"))
    config["contexts"][0]["name"] = config["current-context"] = context
    path = sandbox.directory / f"{context}.kubeconfig"
    path.write_text(json.dumps(config))
    return path


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    path = parser.parse_args(argv).path
    with Sandbox() as sandbox, sync_playwright() as playwright:
        launcher.install(sandbox)
        populate(Cluster(sandbox))
        with Dashboard(sandbox, named(sandbox, "sandbox"), "--context=sandbox") as dashboard:
            page = launch(playwright).new_page(
                viewport={"width": 1360, "height": 1558},
            )
            page.goto(dashboard.url)
            page.get_by_text("Live").wait_for()
            page.screenshot(path=path)


if __name__ == "__main__":
    main()
