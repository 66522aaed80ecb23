"""Planning after a zone's return: how it grows, and how long it holds up an admission.

    python -m tests.bench.rebalance [--nodes 5000] [--workloads N] [--seconds S]

There are 30 pods a node, all in Deployments of 30 that run in two zones of three. The loop of
`ballast serve` goes over them once in Audit mode, with none of its usual pauses, while another
thread admits pods. Exits 1 if an admission was held up for more than 50 ms.
"""

import argparse
import itertools
import json
import statistics
import sys
import threading
import time
from dataclasses import replace

from msgspec import structs
from prometheus_client import REGISTRY

from tests.spread.rebalancing.worlds import run
from tests.support.builders import World, replica, review_of
from tests.support.cluster import by_zone
from webhook.runtime.interpreter import tune_interpreter
from webhook.spread.rebalancing.controller import Rebalancer
from webhook.spread.rebalancing.planning import plan

REPLICAS = 30
NAMESPACES = 100
LIMIT_MS = 50


def world_after_an_outage(nodes):
    world = World()
    world.view.clock = world.live.clock = time.time
    world.settings = replace(world.settings, rebalance_after=3600)  # So that no Event is due.
    for index in range(nodes):
        world.add_node(f"node-{index}", "abc"[index % 3], cpu=32, memory="128Gi")
    survivors = [f"node-{index}" for index in range(nodes) if index % 3 < 2]
    for number in range(nodes):
        at, namespace = number * REPLICAS, f"team-{number % NAMESPACES}"
        details = {
            "namespace": namespace,
            "replicas": REPLICAS,
            "cpu": f"{100 + number % 20 * 25}m",
        }
        (first,) = run(world, survivors[at % len(survivors)], f"app-{number}", **details)
        for serial in range(at + 1, at + REPLICAS):
            name, node = f"pod-{serial}", survivors[serial % len(survivors)]
            world.view.add_pod(structs.replace(first, name=name, uid=name, node=node))
    return world


def growth(sizes, workloads):
    print(f"{'NODES':>6}{'PODS':>8}{'MOVES':>7}{'CPU S':>7}{'MS A MOVE':>11}")
    for nodes in sizes:
        world = world_after_an_outage(nodes)
        started = time.thread_time()
        plans = itertools.islice(plan(world.view.fork(), world.settings), workloads)
        moves = sum(len(each.moves) for each in plans)
        spent = time.thread_time() - started
        print(
            f"{nodes:>6}{len(world.view.pods):>8}{moves:>7}"
            f"{spent:>7.1f}{1000 * spent / moves:>11.2f}",
            flush=True,
        )
    return world


def admissions(world, is_over, other_cpu):
    """For each admission in ms: how long it took, and how long the other thread ran meanwhile."""
    review = json.dumps(review_of(replica("probe", spread=by_zone()), dry_run=True)).encode()
    timings = []
    while not is_over():
        # From when it was due, since a thread that wakes must first get the interpreter back.
        cpu, due = other_cpu(), time.perf_counter() + 0.002
        time.sleep(0.002)
        assert b'"patch"' in world.mutator.handle(review)
        timings.append((1000 * (time.perf_counter() - due), 1000 * (other_cpu() - cpu)))
    return timings


def beside_the_loop(world, until):
    rebalancer, stop = Rebalancer(None, world.live, world.settings), threading.Event()

    def loop():
        while not stop.is_set():
            rebalancer.step()

    def is_over():
        planned = REGISTRY.get_sample_value("ballast_rebalance_planned_moves", {"mode": "Audit"})
        return planned or time.monotonic() > until

    thread = threading.Thread(target=loop)
    thread.start()
    clock, checks = time.pthread_getcpuclockid(thread.ident), itertools.count()
    try:
        return admissions(
            world,
            lambda: next(checks) % 100 == 0 and is_over(),
            lambda: time.clock_gettime(clock),
        )
    finally:
        stop.set()
        thread.join()


def report(title, timings):
    took = sorted(wall for wall, _ in timings)
    print(
        f"{title}: {len(took)} admissions, median {statistics.median(took):.2f} ms, "
        f"99.9% {took[int(0.999 * len(took))]:.1f} ms, longest {took[-1]:.1f} ms"
    )


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--workloads", type=int, help="plan only so many at each size")
    parser.add_argument("--seconds", type=float, default=3600, help="cut the loop's pass short")
    options = parser.parse_args(argv)
    nodes = options.nodes
    tune_interpreter()
    world = growth([nodes // 10, nodes], options.workloads)
    started = time.monotonic()
    busy = beside_the_loop(world, started + options.seconds)
    seconds = time.monotonic() - started
    until = time.monotonic() + min(seconds, 30)
    report("Alone", admissions(world, lambda: time.monotonic() > until, float))
    report(f"Beside planning, for {seconds:.0f} s", busy)
    held = max(min(timing) for timing in busy)
    print(f"The most that planning ran during one admission: {held:.1f} ms (must {LIMIT_MS})")
    return int(held > LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
