"""Creating pods through the real API server: with Ballast, an empty webhook, and no webhook.

    python -m tests.bench.creation [single] [burst] [--pods 300] [--replicas 450] [--rounds 5]
                                   [--unlimited]

Each side has a namespace of one control plane. `single` times one creation after another, for the
sides in a shuffled order. `burst` times a Deployment from its creation to its last binding, on
empty nodes and then beside pods of low priority. Ballast runs only for its own bursts.

Exits 1 if a creation takes over 1.15 times the empty webhook's, a burst takes over 1.2 times the
empty webhook's, under 99% of pods are pinned, or Ballast's burst preempts a pod.
"""

import argparse
import math
import os
import random
import sys
import time
from statistics import median
from typing import NamedTuple

from tests.bench import empty_webhook
from tests.support import scheduling
from tests.support.cluster import by_zone
from tests.support.waiting import eventually
from webhook.api.settings import Settings
from webhook.kube import resources
from webhook.kube.resources import DEPLOYMENTS, NODES, PODS
from webhook.sandbox import launcher, objects, shipped
from webhook.sandbox.control_plane import Sandbox
from webhook.server.narrowing import MatchCondition

SIDES = STOCK, EMPTY, BALLAST = "stock", "empty", "ballast"
MAX_CREATION, MAX_BURST, MIN_PINNED = 1.15, 1.2, 0.99
NODE_NAMES = [f"node-{n:02}" for n in range(30)]
NODE_MILLICORES, POD_MILLICORES = 64_000, 500
LOW = "low"  # A PriorityClass, and the namespace of its pods.


class Burst(NamedTuple):
    seconds: float
    pinned: int
    preempted: int


def only(namespace):
    return {"matchLabels": {"kubernetes.io/metadata.name": namespace}}


def set_up(sandbox, policies):
    replica, client = launcher.install(sandbox), sandbox.client
    for namespace in (*SIDES, LOW):
        sandbox.add_namespace(namespace)
    for n, name in enumerate(NODE_NAMES):
        client.create(NODES, objects.node(name, f"zone-{n % 3}", cpu=f"{NODE_MILLICORES}m"))
    client.create(resources.PRIORITY_CLASSES, {"metadata": {"name": LOW}, "value": -10})
    for n in range(policies):
        spec = {"topologyKey": objects.ZONE, "podSelector": {"matchLabels": {"app": f"other-{n}"}}}
        client.create(resources.SPREAD_POLICIES, {"metadata": {"name": f"p-{n}"}, "spec": spec})
    empty_webhook.install(sandbox, only(EMPTY))
    others = {
        "key": "kubernetes.io/metadata.name",
        "operator": "NotIn",
        "values": [STOCK, EMPTY, LOW],
    }
    path = "/webhooks/0/namespaceSelector/matchExpressions/-"
    patch = [{"op": "add", "path": path, "value": others}]
    client.patch(resources.MUTATING_WEBHOOKS, shipped.NAME, patch)
    return replica


def start(replica):
    replica.start()
    launcher.wait_until_called(replica)


def is_pinned(pod):
    return objects.ZONE in pod["spec"].get("nodeSelector", {})


def compare(title, turns, ours, theirs):
    """Prints and returns the median of the rounds' ratios."""
    ratios = [a / b for a, b in zip(turns[ours], turns[theirs], strict=True)]
    print(f"{title}: {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")
    return median(ratios)


def single(replica, args):
    client, shuffle = replica.sandbox.client, random.Random(0).shuffle
    start(replica)
    condition = MatchCondition(client, Settings())
    eventually(
        lambda: (now := condition.change(lambda same: same)).notices_policies and not now.opening
    )
    kinds = {"spread": {"spread": by_zone()}, "plain": {}}
    turns = {(side, kind): [] for side in SIDES for kind in kinds}
    pinned = 0
    for _ in range(args.rounds):
        took, order = {each: [] for each in turns}, list(turns)
        for n in range(args.pods):
            shuffle(order)
            for side, kind in order:
                pod = objects.pod(side, f"{kind}-{n}", app=kind, **kinds[kind])
                started = time.perf_counter()
                created = client.create(PODS, pod)
                took[side, kind].append(1000 * (time.perf_counter() - started))
                pinned += is_pinned(created)
        for each, times in took.items():
            turns[each].append(median(times))
        for side in SIDES:
            scheduling.delete_all(client, PODS, side)
        replica.catch_up()
        medians = ", ".join(f"{side} {kind} {ms[-1]:.2f}" for (side, kind), ms in turns.items())
        print(f"ms: {medians}; load {os.getloadavg()[0]:.1f}", flush=True)

    ratio = compare(
        "A spread pod, over the empty webhook", turns, (BALLAST, "spread"), (EMPTY, "spread")
    )
    compare("A spread pod, over no webhook", turns, (BALLAST, "spread"), (STOCK, "spread"))
    compare("A plain pod, over no webhook", turns, (BALLAST, "plain"), (STOCK, "plain"))
    compare("The empty webhook, over no webhook", turns, (EMPTY, "plain"), (STOCK, "plain"))
    share = pinned / (args.pods * args.rounds)
    calls = replica.metric("ballast_admissions_total", reason="NothingToSpread")
    print(f"Spread pods pinned: {share:.1%}. Plain pods sent to Ballast: {calls:.0f}")
    return ratio <= MAX_CREATION and share >= MIN_PINNED and not calls


def fill_nodes(client, replicas):
    """Leave each node room for its share of the burst, and for one pod more."""
    room = (math.ceil(replicas / len(NODE_NAMES)) + 1) * POD_MILLICORES
    details = {"cpu": f"{(NODE_MILLICORES - room) // 2}m", "priorityClassName": LOW}
    pods = [
        objects.pod(LOW, f"{node}-{n}", nodeName=node, **details)
        for node in NODE_NAMES
        for n in range(2)
    ]
    scheduling.create_all(client, PODS, pods)
    return len(pods)


def one_burst(replica, side, replicas, crowded):
    client = replica.sandbox.client
    low = fill_nodes(client, replicas) if crowded else 0
    if side == BALLAST:
        start(replica)
    else:
        replica.kill()
    manifest = objects.deployment(side, "web", replicas, spread=by_zone(), cpu=f"{POD_MILLICORES}m")
    with scheduling.Outcomes(client, side) as outcomes:
        started = time.perf_counter()
        client.create(DEPLOYMENTS, manifest)
        eventually(lambda: len(outcomes.bound_at) >= replicas, timeout=600)
    left = sum("deletionTimestamp" not in pod["metadata"] for pod in client.list(PODS, LOW))
    pinned = sum(map(is_pinned, client.list(PODS, side)))

    replica.kill()
    for resource in (DEPLOYMENTS, resources.REPLICA_SETS):
        scheduling.delete_all(client, resource, side)
    for namespace in (side, LOW):
        eventually(
            lambda at=namespace: scheduling.delete_all(client, PODS, at) or client.list(PODS, at),
            [],
        )
    return Burst(outcomes.bound_at[replicas - 1] - started, pinned, low - left)


def burst(replica, args):
    verdicts = []
    for title, crowded in (("on empty nodes", False), ("beside pods of low priority", True)):
        turns = {side: [] for side in SIDES}
        for number in range(args.rounds):
            # The control plane slows as its history grows, so no side always goes last.
            for side in SIDES[:: -1 if number % 2 else 1]:
                turns[side].append(one_burst(replica, side, args.replicas, crowded))
            times = ", ".join(f"{side} {each[-1].seconds:.2f}" for side, each in turns.items())
            print(f"seconds: {times}; load {os.getloadavg()[0]:.1f}", flush=True)
        seconds = {side: [each.seconds for each in bursts] for side, bursts in turns.items()}
        ratio = compare(f"A burst {title}, over the empty webhook", seconds, BALLAST, EMPTY)
        compare(f"A burst {title}, over no webhook", seconds, BALLAST, STOCK)
        share = min(each.pinned for each in turns[BALLAST]) / args.replicas
        preempted = {side: sum(each.preempted for each in bursts) for side, bursts in turns.items()}
        print(f"Pinned in the worst round: {share:.1%}. Preempted: {preempted}")
        verdicts.append(ratio <= MAX_BURST and share >= MIN_PINNED and not preempted[BALLAST])
    return all(verdicts)


def main(argv=None):
    parts = {"single": single, "burst": burst}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="single, burst, or by default both")
    parser.add_argument("--pods", type=int, default=300, help="of each kind and side, in a round")
    parser.add_argument("--replicas", type=int, default=450)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--policies", type=int, default=5, help="that select none of the pods")
    parser.add_argument("--unlimited", action="store_true", help="lift the clients' rate limits")
    args = parser.parse_args(argv)
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    with Sandbox(shortcuts=False, rate_limited=not args.unlimited) as sandbox:
        replica = set_up(sandbox, args.policies)
        verdicts = [parts[name](replica, args) for name in args.parts or parts]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
