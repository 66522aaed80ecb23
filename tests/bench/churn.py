"""Everyday churn: stock, stock at its best settings, and Ballast.

    python -m tests.bench.churn [--seeds 3] [--steps 40]

Six Deployments run in zones of 4, 3 and 2 nodes, three with a hard zone constraint and three with
a soft one. Each step scales one of them, rolls one out, or drains a node with kubectl and
uncordons it. Every side plays the same steps. After each step, every Deployment is measured.
"""

import argparse
import random
from statistics import mean

from tests.bench.spread import PER_REVISION, shape
from tests.support.cluster import Cluster, by_zone
from tests.support.drains import draining
from webhook.cli.output import print_table, progress
from webhook.sandbox import launcher
from webhook.sandbox.control_plane import Sandbox

ZONES = {"a": 4, "b": 3, "c": 2}
NODES = [f"{zone}-{index}" for zone, count in ZONES.items() for index in range(count)]
REPLICAS = range(3, 25)


def constraint(side, is_hard):
    if side != "stock at its best":
        return by_zone(hard=is_hard)
    return by_zone(hard=is_hard, **PER_REVISION, **({"minDomains": 3} if is_hard else {}))


def drain(cluster, node):
    with draining(cluster.sandbox, node) as process:
        said, _ = process.communicate()
        assert process.returncode == 0, said
    cluster.uncordon(node)


def play(cluster, side, seed, steps):
    """The pods in each zone, of each Deployment after each step."""
    chance = random.Random(seed)
    workloads = [
        cluster.deploy(f"web-{n}", replicas=chance.choice(REPLICAS), spread=constraint(side, n < 3))
        for n in range(6)
    ]
    for _ in range(steps):
        match chance.choices(["scale", "roll out", "drain"], weights=[6, 3, 1]):
            case ["scale"]:
                chance.choice(workloads).scale(chance.choice(REPLICAS))
            case ["roll out"]:
                chance.choice(workloads).roll_out()
            case ["drain"]:
                drain(cluster, chance.choice(NODES))
        yield from (shape(workload.wait()) for workload in workloads)


def figures(shapes):
    skews = [each[0] - each[-1] for each in shapes]
    return (
        f"{mean(skews):.2f}",
        f"{mean(skew > 1 for skew in skews):.1%}",
        f"{mean(each[-1] == 0 for each in shapes):.1%}",
        f"{mean(each[0] / sum(each) for each in shapes):.1%}",
    )


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=40)
    args, rows = parser.parse_args(argv), []
    with Sandbox() as sandbox:
        replica = launcher.install(sandbox)
        for side in ("stock", "stock at its best", "ballast"):
            if side == "ballast":
                replica.start()
                launcher.connect(replica)
            shapes = []
            for seed in range(args.seeds):
                progress(f"{side}: seed {seed}")
                cluster = Cluster(sandbox)
                cluster.catch_up = replica.catch_up
                cluster.add_zones(**ZONES)
                shapes += play(cluster, side, seed, args.steps)
                cluster.clean_up()
            rows.append((side, *figures(shapes)))
    print_table(("", "mean skew", "above maxSkew", "a zone empty", "in the largest zone"), rows)
