"""The loss of every zone of a large cluster, with Ballast and without, at three sizes.

    python -m tests.bench.whatif [--nodes 5000] [--cpu 32]

Times are CPU seconds after loading, and include the remedies. Exits 1 if the largest size takes
over 30 s, or if a pod costs half as much again there as at a quarter of the size.
"""

import argparse
import gc
import random
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count, cycle
from multiprocessing import get_context

import msgspec
from msgspec.structs import replace

from tests.bench.scale.inventory import ZONES
from tests.reports.whatif.seeded import term
from tests.support.builders import World, replica
from tests.support.cluster import by_zone
from tests.support.volumes import bound_pair
from webhook.api.objects import Pod
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.cli.whatif.disruption import progress_bar
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import record_of
from webhook.reports.whatif.assessment import assess
from webhook.reports.whatif.disruptions import losses

SECONDS, GROWTH = 30, 1.5
TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": "NoExecute"}
    | {"tolerationSeconds": 300}
    for name in ("not-ready", "unreachable")
]


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def load(nodes, cpu):
    """A node has 3 DaemonSets' pods, 2 of StatefulSets with zonal volumes, and 25 of Deployments.

    Of those, half have a hard zone constraint, and a tenth a soft one and anti-affinity by host.
    """
    world, draw = World(), random.Random(0)
    for index in range(nodes):
        world.add_node(f"node-{index}", ZONES[index % 3], cpu=cpu, memory="128Gi")
    turns = [cycle(range(zone, nodes, 3)) for zone in range(3)]

    def deploy(name, replicas, kind="ReplicaSet", **details):
        manifest = replica(name, kind=kind, tolerations=TOLERATIONS, **details)
        manifest["metadata"]["namespace"] = namespace = f"team-{draw.randrange(nodes // 50 + 1)}"
        pod, first = record_of(msgspec.convert(manifest, Pod)), draw.randrange(3)
        for index in range(replicas):
            zone = (first + index) % 3
            node = f"node-{index if kind == 'DaemonSet' else next(turns[zone])}"
            own = replace(pod, name=f"{name}-{index}", uid=f"{name}-{index}", node=node, ready=True)
            if kind == "StatefulSet":
                disk, claim = bound_pair(namespace, own.name, (ZONE, ZONES[zone]))
                world.put(Kind.VOLUMES, disk)
                world.put(Kind.CLAIMS, claim)
                labels = {**pod.identity.labels, "pod-name": own.name}
                own = replace(
                    own, claims=(own.name,), identity=replace(pod.identity, labels=labels)
                )
            world.view.add_pod(own)

    for index in range(3):
        deploy(f"agent-{index}", nodes, "DaemonSet")
    for index in range(2 * nodes // 9):
        deploy(f"db-{index}", 9, "StatefulSet", cpu=1, memory="4Gi", spread=by_zone())
    for index in count():
        if not (left := 30 * nodes - len(world.view.pods)):
            break
        name, size = f"service-{index}", min(left, draw.choice([3, 6, 10, 20, 36, 75]))
        apart = {
            "spread": by_zone(hard=False),
            "affinity": {"podAntiAffinity": term(HOSTNAME, name)},
        }
        [rules] = draw.choices([{"spread": by_zone()}, apart, {}], [5, 1, 4])
        deploy(name, size, cpu=f"{100 + 25 * draw.randrange(20)}m", memory="512Mi", **rules)
    gc.disable()  # As the command does.
    return world.view


def measure(nodes, cpu):
    view = load(nodes, cpu)
    loaded, began = peak_mib(), time.process_time()
    zones = losses(view.nodes, ZONE)
    with progress_bar(len(zones)) as advance:
        scenarios = assess(view, zones, DEFAULTS, advance).scenarios
    seconds, mib = time.process_time() - began, peak_mib() - loaded
    lost, pending = (sum(getattr(s.totals, n) for s in scenarios) for n in ("lost", "pending"))
    print(
        f"{nodes} nodes, {len(view.pods)} pods: {seconds:.1f} s, {mib:.0f} MiB over {loaded:.0f}; "
        f"{lost} lost, {pending} Pending, {sum(s.stock.pending for s in scenarios)} under stock",
        flush=True,
    )
    return seconds, mib


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--cpu", type=int, default=32, help="of a node; its pods ask for about 11")
    args = parser.parse_args(argv)

    # A process for each size, so that each has a peak of its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        small, _, large = (
            pool.submit(measure, args.nodes // n, args.cpu).result() for n in (4, 2, 1)
        )
    growth = [much / (4 * little) for little, much in zip(small, large, strict=True)]
    print("A pod costs {:.2f} times the time and {:.2f} times the memory.".format(*growth))
    return int(large[0] > SECONDS or max(growth) > GROWTH)


if __name__ == "__main__":
    sys.exit(main())
