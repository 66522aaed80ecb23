"""GPUs allocated under the real scheduler: stock, MostAllocated, and Ballast's `pack`.

    python -m tests.bench.packing DATA [--seeds 1 2 3] [--traces cpu250] [--schedulers ballast]

DATA is a folder with the openb_*.csv files of Alibaba's 2023 GPU trace (Weng et al., "Beware of
Fragmentation", USENIX ATC 2023). Each seed samples the nodes and shuffles the pods. Pods are then
created one after another until their GPU requests reach the cluster's total, and never deleted.
Exits 1 if on any seed Ballast is under 98%, and under that sample's ceiling too.
"""

import argparse
import csv
import operator
import random
import statistics
import sys
from functools import partial
from pathlib import Path

from tests.support import scheduling
from webhook.kube.resources import CAPACITY_POLICIES, NODES, PODS
from webhook.sandbox import launcher, objects
from webhook.sandbox.control_plane import Sandbox

GPU = "nvidia.com/gpu"
NAMESPACE = "default"
TRACES = ("default", "multigpu20", "multigpu50", "cpu250")
MUST = 98.0

_EVERY_NODE = {"percentageOfNodesToScore": 100}
_WEIGHTS = [{"name": name, "weight": w} for name, w in (("cpu", 1), ("memory", 1), (GPU, 5))]
_STRATEGY = {"scoringStrategy": {"type": "MostAllocated", "resources": _WEIGHTS}}
PEERS = {
    "stock": _EVERY_NODE,
    "MostAllocated": _EVERY_NODE
    | {"profiles": [{"pluginConfig": [{"name": "NodeResourcesFit", "args": _STRATEGY}]}]},
}


def read(path, gpu_column):
    """Millicores, MiB and GPUs of each row."""
    try:
        with path.open(newline="") as file:
            rows = list(csv.DictReader(file))
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    return [(int(r["cpu_milli"]), int(r["memory_mib"]), int(r[gpu_column])) for r in rows]


def sample(data, trace, seed, size):
    chance = random.Random(seed)
    nodes = chance.sample(read(data / "openb_node_list_gpu_node.csv", "gpu"), size)
    shuffled = read(data / f"openb_pod_list_{trace}.csv", "num_gpu")
    chance.shuffle(shuffled)
    pods, left = [], sum(gpus for _, _, gpus in nodes)
    for pod in shuffled:
        if left > 0:
            pods.append(pod)
            left -= pod[2]
    return nodes, pods


def ceiling(nodes, pods):
    """No scheduler beats this: pods that fit only some nodes get at most those nodes' GPUs."""
    total, asked = (sum(gpus for _, _, gpus in each) for each in (nodes, pods))
    homes = {
        pod: frozenset(n for n, node in enumerate(nodes) if all(map(operator.le, pod, node)))
        for pod in set(pods)
    }
    shortfalls = (
        sum(pod[2] for pod in pods if homes[pod] <= some) - sum(nodes[n][2] for n in some)
        for some in set(homes.values())
    )
    return 100 * min(total, asked - max(0, *shortfalls)) / total


def allocated(sandbox, nodes, pods, replica=None):
    """The percentage of GPUs that end up requested."""
    client = sandbox.client
    manifests = (
        objects.node(f"node-{n}", cpu=f"{cpu}m", memory=f"{memory}Mi", allocatable={GPU: gpus})
        for n, (cpu, memory, gpus) in enumerate(nodes)
    )
    scheduling.create_all(client, NODES, manifests)
    if replica:
        replica.catch_up()
    with scheduling.Outcomes(client, NAMESPACE) as outcomes:
        for n, (cpu, memory, gpus) in enumerate(pods):
            details = {"cpu": f"{cpu}m", "memory": f"{memory}Mi", "limits": gpus and {GPU: gpus}}
            client.create(PODS, objects.pod(NAMESPACE, str(n), app="trace", **details))
        outcomes.wait_for(len(pods))
    scheduling.clear(client, NAMESPACE)
    return 100 * sum(pods[int(n)][2] for n in outcomes.nodes) / sum(gpus for _, _, gpus in nodes)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--nodes", type=int, default=150)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1001, 1011))
    parser.add_argument("--traces", nargs="+", choices=TRACES, default=TRACES)
    everyone = [*PEERS, "ballast"]
    parser.add_argument("--schedulers", nargs="+", choices=everyone, default=everyone)
    args = parser.parse_args(argv)
    samples = {t: [sample(args.data, t, s, args.nodes) for s in args.seeds] for t in args.traces}

    def measure(name, share):
        shares = {}
        for trace, cases in samples.items():
            results = shares[trace] = [share(*case) for case in cases]
            summary = f"mean {statistics.mean(results):6.2f}%, worst {min(results):5.1f}%"
            each = " ".join(f"{result:.1f}" for result in results)
            print(f"{name:14} {trace:11} {summary}   by seed: {each}", flush=True)
        return shares

    ceilings = measure("ceiling", ceiling)
    with Sandbox() as sandbox:
        sandbox.kubelet.stop()
        replica = launcher.install(sandbox)
        with scheduling.without_ballast(replica):
            for name in filter(PEERS.__contains__, args.schedulers):
                sandbox.configure_scheduler(PEERS[name])
                measure(name, partial(allocated, sandbox))
        if "ballast" not in args.schedulers:
            return 0
        policy = {"metadata": {"name": "pack"}, "spec": {"pack": [GPU]}}
        sandbox.client.create(CAPACITY_POLICIES, policy)
        scheduling.with_ballast(replica)
        shares = measure("ballast", partial(allocated, sandbox, replica=replica))
    missed = [
        f"{trace} {seed}"
        for trace in samples
        for seed, share, most in zip(args.seeds, shares[trace], ceilings[trace], strict=True)
        if share < min(MUST, most)
    ]
    print(f"under {MUST}% and the ceiling: {', '.join(missed) or 'none'}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
