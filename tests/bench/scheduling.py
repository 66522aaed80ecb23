"""Pods bound a second by the real scheduler, under 20% headroom and as stock, taking turns.

    python -m tests.bench.scheduling [--nodes 1000] [--pods 1500] [--rounds 5] [--shortcuts]
                                     [--ways extender all-verbs placeholders] [--unlimited]

Each turn starts a scheduler in front of pods that already wait, and times the first binding to
the last. Every side scores every node. `extender` leaves out the verb prioritize, as a policy with
only headroom allows; `all-verbs` is the shipped configuration as it stands. Exits 1 if the median
of the rounds' ratios is under 0.95. `--unlimited` lifts the scheduler's rate limit, and then the
bounds are 0.6 for `extender` and 0.9 for `placeholders`.
"""

import argparse
import contextlib
import os
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.support import scheduling
from tests.support.waiting import eventually
from webhook.kube.resources import CAPACITY_POLICIES, NODES, PODS
from webhook.sandbox import launcher, objects
from webhook.sandbox.control_plane import Sandbox

MUST = 0.95
MUST_IF_UNLIMITED = {"extender": 0.6, "all-verbs": 0, "placeholders": 0.9}
NAMESPACE = "default"
EVERY_NODE = {"percentageOfNodesToScore": 100}


class Turn(NamedTuple):
    rate: float
    cpu: dict  # Milliseconds for each pod, by program.


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def take_turn(sandbox, config, args, replica=None):
    client, pods = sandbox.client, args.pods
    sandbox.scheduler.kill()
    manifests = (objects.pod(NAMESPACE, f"pod-{n}", app="web", cpu=1) for n in range(pods))
    scheduling.create_all(client, PODS, manifests)
    if replica:
        replica.catch_up()
    with scheduling.Outcomes(client, NAMESPACE) as outcomes:
        sandbox.configure_scheduler(config)
        programs = {each.name: each for each in (sandbox.scheduler, sandbox.api_server)}
        programs |= {"etcd": sandbox.etcd} | ({"Ballast": replica.process} if replica else {})
        left = pods - eventually(lambda: len(outcomes.nodes))
        before = {name: cpu_seconds(each) for name, each in programs.items()}
        outcomes.wait_for(pods)
        cpu = {name: 1000 * (cpu_seconds(programs[name]) - s) / left for name, s in before.items()}
    if outcomes.unschedulable:
        sys.exit(f"{len(outcomes.unschedulable)} pods did not fit; use fewer pods or more nodes")
    scheduling.delete_all(client, PODS, NAMESPACE)
    return Turn((pods - 1) / (outcomes.bound_at[-1] - outcomes.bound_at[0]), cpu)


def stock_turn(replica, args):
    with scheduling.without_ballast(replica):
        return take_turn(replica.sandbox, EVERY_NODE, args)


def extender_turn(replica, args, prioritize):
    config = scheduling.with_ballast(replica)
    if not prioritize:
        del config["extenders"][0]["prioritizeVerb"]
    turn = take_turn(replica.sandbox, config, args, replica)
    # An extender that fails is skipped in silence, which would look like speed.
    for name in ("ballast_filter_total", "ballast_bindings_total"):
        if replica.metric(name) < args.pods:
            sys.exit(f"{name} is {replica.metric(name):.0f}, so not every pod went through Ballast")
    return turn


@contextlib.contextmanager
def cluster(args, enforcement):
    with Sandbox(shortcuts=args.shortcuts, rate_limited=not args.unlimited) as sandbox:
        sandbox.kubelet.stop()
        replica, client = launcher.install(sandbox), sandbox.client
        nodes = (
            objects.node(f"node-{n:04}", f"zone-{n % 3}", cpu=1 if n < args.closed else 16)
            for n in range(args.nodes)
        )
        scheduling.create_all(client, NODES, nodes)
        spec = {"headroom": {"cpu": "20%"}, "enforcement": enforcement}
        client.create(CAPACITY_POLICIES, {"metadata": {"name": "headroom"}, "spec": spec})
        yield replica


def hold_headroom(replica, nodes):
    def holding():
        policy = replica.sandbox.client.get(CAPACITY_POLICIES, "headroom")
        return policy.get("status", {}).get("placeholders", {}).get("holding")

    replica.start()
    eventually(holding, nodes, timeout=600, interval=1)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=1500)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--ways", nargs="+", choices=MUST_IF_UNLIMITED, default=list(MUST_IF_UNLIMITED)
    )
    parser.add_argument("--unlimited", action="store_true", help="lift the scheduler's rate limit")
    parser.add_argument(
        "--closed", type=int, default=0, help="nodes that are too small for the headroom"
    )
    parser.add_argument(
        "--shortcuts", action="store_true", help="the tests' control plane, which no cluster has"
    )
    args = parser.parse_args(argv)

    with contextlib.ExitStack() as stack:
        replica = stack.enter_context(cluster(args, "Extender"))
        # Placeholders take long to make and remove, so they have a control plane to themselves.
        if "placeholders" in args.ways:
            holder = stack.enter_context(cluster(args, "Placeholders"))
            hold_headroom(holder, args.nodes)
        sides = {
            "stock": lambda: stock_turn(replica, args),
            "extender": lambda: extender_turn(replica, args, prioritize=False),
            "all-verbs": lambda: extender_turn(replica, args, prioritize=True),
            "placeholders": lambda: take_turn(holder.sandbox, EVERY_NODE, args, holder),
        }
        turns = {side: [] for side in ("stock", *args.ways)}
        for number in range(1, args.rounds + 1):
            # The control plane slows as its history grows, so no side always goes last.
            for side in list(turns)[:: 1 if number % 2 else -1]:
                turns[side].append(sides[side]())
            rates = ", ".join(f"{side} {each[-1].rate:.0f}" for side, each in turns.items())
            print(f"round {number}, pods/s: {rates}; load {os.getloadavg()[0]:.1f}", flush=True)
    ratios = {side: report(side, each, turns["stock"]) for side, each in turns.items()}
    bounds = MUST_IF_UNLIMITED if args.unlimited else dict.fromkeys(args.ways, MUST)
    return int(any(ratios[way] < bounds[way] for way in args.ways))


def report(side, turns, stock):
    """Returns the side's rate over stock's."""
    costs = (f"{name} {median(t.cpu[name] for t in turns):.1f}" for name in turns[0].cpu)
    ratios = [ours.rate / theirs.rate for ours, theirs in zip(turns, stock, strict=True)]
    print(
        f"{side}: {median(turn.rate for turn in turns):.0f} pods/s, {median(ratios):.2f} of stock "
        f"({min(ratios):.2f} to {max(ratios):.2f}); ms of CPU a pod: {', '.join(costs)}"
    )
    return median(ratios)


if __name__ == "__main__":
    sys.exit(main())
