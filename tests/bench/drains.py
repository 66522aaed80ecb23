"""How long a drain takes with surge evictions, and what an eviction that is not held costs.

    python -m tests.bench drains [--pods 100] [--start 30] [--evictions 300] [--only PART]

`node` drains a node of single replicas, whose pods each take --start seconds to become Ready. It
does so with kubectl, which sends five requests a second, and with a client that has no such limit.
`cost` evicts a large Deployment's pods, in turn past Ballast and past an empty webhook.
Exits 1 if a replica had a gap, or a figure is over its limit.
"""

import argparse
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from time import monotonic, perf_counter, sleep

from tests.bench import empty_webhook
from tests.support.cluster import Cluster
from tests.support.drains import Gaps, evict, slow_starts
from tests.support.scheduling import create_all
from tests.support.waiting import eventually
from webhook.kube.resources import DEPLOYMENTS, PODS, VALIDATING_WEBHOOKS
from webhook.sandbox import launcher, objects, shipped
from webhook.sandbox.control_plane import Sandbox

RETRY = 5.0  # kubectl's.
SLOWEST_DRAIN = 1.5  # Times one pod's start, before the retry is added.
DEAREST_EVICTION = 1.15


def with_kubectl(cluster):
    cluster.kubectl("drain", "old", "--timeout=600s")


def with_no_rate_limit(cluster):
    def insist(pod):
        while evict(cluster, pod):
            sleep(RETRY)

    cluster.cordon("old")
    pods = cluster.pods()
    with ThreadPoolExecutor(len(pods)) as pool:
        list(pool.map(insist, pods))
    eventually(lambda: cluster.client.list(PODS, fields="spec.nodeName=old"), [], interval=0.2)


def drain_a_node(sandbox, ballast, drainer, pods, start, *, surging):
    """Seconds until the drain returned and until all replicas served, and how many had a gap."""
    cluster = Cluster(sandbox)
    if not surging:
        cluster.kubectl("label", "namespace", cluster.namespace, "kubeballast.io/ignore=true")
    cluster.add_node("old", "a", pods=pods, cpu=pods, memory="1Ti")
    apps = [objects.deployment(cluster.namespace, f"app-{n}", 1) for n in range(pods)]
    create_all(cluster.client, DEPLOYMENTS, apps)
    with Gaps(cluster) as gaps:
        eventually(gaps.serving, pods, timeout=600)
        cluster.add_node("new", "a", pods=pods, cpu=pods, memory="1Ti")
        ballast.catch_up()
        with slow_starts(sandbox, start):
            began = monotonic()
            drainer(cluster)
            returned = monotonic() - began
            eventually(gaps.serving, pods, timeout=600)
            served = monotonic() - began
    cluster.clean_up()
    return returned, served, len(gaps.apps)


def time_to_start_one(sandbox, start):
    cluster = Cluster(sandbox)
    cluster.add_node("only", "a")
    with slow_starts(sandbox, start):
        began = monotonic()
        cluster.deploy(replicas=1)
        seconds = monotonic() - began
    cluster.clean_up()
    return seconds


def node(sandbox, ballast, options):
    one = time_to_start_one(sandbox, options.start)
    limit, is_met = SLOWEST_DRAIN * one + RETRY, True
    print(f"one pod starts in {one:.1f} s, so the limit is {limit:.1f} s")
    for drainer in (with_kubectl, with_no_rate_limit):
        for surging in (False, True):
            returned, served, gaps = drain_a_node(
                sandbox, ballast, drainer, options.pods, options.start, surging=surging
            )
            print(
                f"{drainer.__name__.replace('_', ' ')}, {'Ballast' if surging else 'stock'}: "
                f"drained in {returned:.1f} s, all serve after {served:.1f} s, "
                f"{gaps} of {options.pods} had a gap",
                flush=True,
            )
            is_met &= not surging or (returned <= limit and not gaps)
    return is_met


def cost(sandbox, ballast, options):
    """The controllers stand still meanwhile, so that no replacement competes for the CPU."""
    sides, count = {"Ballast": Cluster(sandbox), "empty": Cluster(sandbox)}, options.evictions
    sides["empty"].kubectl("label", "namespace", sides["empty"].namespace, "webhook=empty")
    sides["empty"].add_node("large", "a", pods=2 * count + 2, cpu=count, memory="1Ti")
    pods = {}
    for name, side in sides.items():
        web = side.deploy(replicas=count + 1, wait=False).wait(timeout=900)
        pods[name] = web.pods()[:count]
    ballast.catch_up()
    spared = ballast.metric("ballast_evictions_total", reason="WorkloadCanSpareIt")
    sandbox.kubelet.stop()
    sandbox.controller_manager.send_signal(signal.SIGSTOP)
    seconds = {name: [] for name in sides}
    try:
        for index in range(count):
            for name in sorted(sides, reverse=bool(index % 2)):
                began = perf_counter()
                refusal = evict(sides[name], pods[name][index])
                seconds[name].append(perf_counter() - began)
                assert refusal is None, refusal
                sleep(0.02)  # Ballast's watch is at work on every eviction, whoever was asked.
    finally:
        sandbox.controller_manager.send_signal(signal.SIGCONT)
        sandbox.kubelet.start()
    assert ballast.metric("ballast_evictions_total", reason="WorkloadCanSpareIt") == spared + count
    ours, empty = (median(seconds[name]) for name in sides)
    print(
        f"median eviction: {ours * 1000:.2f} ms past Ballast, {empty * 1000:.2f} ms past an empty "
        f"webhook, a ratio of {ours / empty:.3f}; the limit is {DEAREST_EVICTION}"
    )
    return ours <= DEAREST_EVICTION * empty


def add_empty_webhook(sandbox):
    """For the namespaces labelled webhook=empty, in place of Ballast's."""
    empty_webhook.install(sandbox, {"matchLabels": {"webhook": "empty"}}, VALIDATING_WEBHOOKS)
    others = {"key": "webhook", "operator": "DoesNotExist"}
    path = "/webhooks/0/namespaceSelector/matchExpressions/-"
    patch = [{"op": "add", "path": path, "value": others}]
    sandbox.client.patch(VALIDATING_WEBHOOKS, shipped.NAME, patch)


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--pods", type=int, default=100)
    parser.add_argument("--start", type=float, default=30.0, help="seconds for a pod to be Ready")
    parser.add_argument("--evictions", type=int, default=300)
    parser.add_argument("--only", choices=("node", "cost"))
    options = parser.parse_args(argv)
    with Sandbox() as sandbox:
        ballast = launcher.install(sandbox)
        with launcher.evictions_sent_to(ballast):
            add_empty_webhook(sandbox)
            ballast.start("--surge-evictions")
            launcher.wait_until_called(ballast)
            launcher.wait_until_evictions_are_held(ballast)
            parts = (part for part in (node, cost) if options.only in (None, part.__name__))
            results = [part(sandbox, ballast, options) for part in parts]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
