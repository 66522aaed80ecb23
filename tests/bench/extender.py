"""What the extender, the report and the gauges cost as nodes and policies grow.

    python -m tests.bench.extender [--nodes 5000]

Handlers are called in this process, from request bytes to reply bytes, on a state fed from
serialized objects at 30 pods a node. Times are the thread's own CPU time. A pod is charged between
calls, so that none is answered from memory. Then `ballast capacity` is timed against a
sandbox with that many nodes and one pod on each.
"""

import argparse
import json
import random
import statistics
import sys
import time

from prometheus_client import CollectorRegistry, generate_latest

from tests.bench.scale.inventory import Inventory
from tests.support import scheduling
from tests.support.commands import run_ballast
from tests.support.extender import GPU, binding_review, pod, policy_of, record
from webhook.api.settings import Settings
from webhook.capacity.controllers import collector
from webhook.cluster.live import LiveView
from webhook.cluster.sync import watches
from webhook.cluster.view import ClusterView
from webhook.kube.resources import NODES, PODS
from webhook.sandbox import objects
from webhook.sandbox.control_plane import Sandbox
from webhook.server.extender import Extender


def milliseconds(call, before=lambda: None, rounds=31):
    times = []
    for _ in range(rounds):
        before()
        started = time.thread_time()
        call()
        times.append(time.thread_time() - started)
    return 1000 * statistics.median(times)


def large_cluster(size):
    """Every node has 8 GPUs and one of 1,000 pools. Every other node has twice the memory."""
    cluster, chance = ClusterView(), random.Random(1)
    for watch in watches(Inventory(size, 30 * size, size), LiveView(cluster)).values():
        watch.load()
    for row, node in list(cluster.nodes):
        allocatable = {**node.allocatable, GPU: 8, "memory": (128 + row % 2 * 128) << 30}
        labels = {**node.labels, "pool": str(row % 1000)}
        cluster.nodes.put(node._replace(allocatable=allocatable, labels=labels))
        if row % 2:
            user = pod(cpu=chance.randint(1, 10), limits={GPU: chance.choice([1, 2, 4, 8])})
            user["spec"]["nodeName"] = node.name
            cluster.pods.put(record(user))
    return cluster


def costs(cluster, policies):
    nodes, extender = cluster.nodes, Extender(LiveView(cluster), Settings())
    names, tiny = [node.name for _, node in nodes], record(pod(cpu=0, memory=0)).demand

    def set_policies(**more):
        for n in range(policies):
            pool = {"matchLabels": {"pool": str(n)}} if policies > 1 else {}
            policy = policy_of(str(n), nodeSelector=pool, headroom={"cpu": "5%"}, **more)
            cluster.capacity_policies.set(policy.name, policy)

    def charge():
        nodes.charge(names[0], tiny, +1)
        nodes.charge(names[0], tiny, -1)

    def relabel():
        node = nodes.get(names[0])
        nodes.put(node._replace(labels={**node.labels, "stamp": str(nodes.epoch)}))

    def call(handler, before=charge, **details):
        body = json.dumps({"Pod": pod(**details), "Nodes": None, "NodeNames": names}).encode()
        return milliseconds(lambda: handler(body), before, rounds=31 if before is charge else 5)

    web, registry = pod(), CollectorRegistry()
    cluster.pods.put(record(web))
    binding = json.dumps(binding_review(web, names[0])).encode()
    registry.register(collector(LiveView(cluster)))
    set_policies()
    yield "/filter, every node passes", call(extender.filter)
    yield "/filter, half pass", call(extender.filter, memory="150Gi")
    yield "/filter, none passes", call(extender.filter, cpu=100)
    yield "/filter after a node changes", call(extender.filter, relabel)
    yield (
        "/filter after a policy changes",
        call(extender.filter, cluster.capacity_policies.derived.clear),
    )
    yield "/prioritize, headroom only", call(extender.prioritize)
    yield (
        "/validate-binding",
        milliseconds(lambda: extender.validate_binding(binding), cluster.take_over),
    )
    yield "/api/v1/cluster", milliseconds(lambda: extender.cluster_report({}), rounds=3)
    yield "the gauges of /metrics", milliseconds(lambda: generate_latest(registry), rounds=3)
    set_policies(pack=[GPU])
    yield "/prioritize, packing", call(extender.prioritize, limits={GPU: 1})


def time_the_command(size):
    with Sandbox() as sandbox:
        sandbox.kubelet.stop()
        client = sandbox.client
        scheduling.create_all(client, NODES, (objects.node(f"n{n}") for n in range(size)))
        pods = (objects.pod("default", f"p{n}", app="web", nodeName=f"n{n}") for n in range(size))
        scheduling.create_all(client, PODS, pods)
        for name, run in (
            ("kubectl get nodes,pods -A", lambda: sandbox.kubectl("get", "nodes,pods", "-A")),
            (
                "ballast capacity",
                lambda: run_ballast(
                    "capacity", f"--kubeconfig={sandbox.kubeconfig}"
                ).check_returncode(),
            ),
        ):
            started = time.perf_counter()
            run()
            print(f"{name}: {time.perf_counter() - started:.1f} s at {size} nodes and {size} pods")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=5000)
    args = parser.parse_args(argv)

    small, large = large_cluster(args.nodes // 10), large_cluster(args.nodes)
    columns = {
        f"{args.nodes // 10} nodes": dict(costs(small, 1)),
        f"{args.nodes} nodes": dict(costs(large, 1)),
        "1000 policies": dict(costs(large, 1000)),
    }
    print(f"{'ms of CPU':32}", *(f"{title:>14}" for title in columns))
    for name in columns["1000 policies"]:
        print(f"{name:32}", *(f"{column[name]:14.2f}" for column in columns.values()))
    time_the_command(args.nodes)
    return 0


if __name__ == "__main__":
    sys.exit(main())
