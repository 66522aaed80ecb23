"""Lets a ReservePolicy buy its nodes on seeded clusters, loses a zone for real, and compares.

    python -m tests.bench.reserve_proof [--first 0] [--clusters 100] [--together 10]

One cluster in four gets no new node. Exits 1 if a protected pod stays Pending after a loss that the
status called covered, or if a reserve passes the lower bound by over 10% and over a node a zone.
The usual recipes are compared on the same clusters, in what-if's likely order and not for real.
"""

import argparse
import random
import re
import sys
from collections import Counter
from math import ceil
from types import SimpleNamespace
from typing import NamedTuple

from tests.reports.whatif.rehearsal import SERVE_FLAGS, Rehearsal
from tests.reports.whatif.seeded import SeededCluster
from tests.support import volumes
from tests.support.reserves import conditions, status_of
from tests.support.waiting import eventually
from webhook.api.annotations import RESERVE
from webhook.api.quantity import parse_amount
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.kinds import Kind
from webhook.cluster.reserve_pods import Role
from webhook.cluster.sync import snapshot
from webhook.kube.resources import NODES, PODS, RESERVE_POLICIES
from webhook.reports.whatif.assessment import assess
from webhook.reports.whatif.displacement import workload_of
from webhook.reports.whatif.disruptions import losses
from webhook.reports.whatif.new_nodes import with_nodes
from webhook.sandbox import launcher
from webhook.sandbox.control_plane import Sandbox

# Several clusters share one policy, and a node that one never gets must not stop the others.
FLAGS = (*SERVE_FLAGS, "--reserve-shrink-after=2s", "--reserve-cap=1000")
_STRANDED = re.compile(r"(\w+)/\w+/(\w+), .* after the loss of (.*?): ")


class Result(NamedTuple):
    seed: int
    is_covered: bool  # By the status, for the zone that was lost.
    protected: int  # Pods of the workloads that it did not name.
    waiting: int  # Those of them that did not run afterwards.
    reserve: int  # In millicores.
    bound: float
    node_a_zone: int
    nodes: int
    recipes: dict  # For each: the nodes that it adds, the losses that it survives, and all losses.

    @property
    def is_sound(self):
        return not (self.is_covered and self.waiting)

    @property
    def is_lean(self):
        return self.reserve <= max(1.1 * self.bound, self.bound + self.node_a_zone)


def zones_of(cluster):
    return sorted({node["metadata"]["labels"][ZONE] for node in cluster.nodes})


def cpu_of(node):
    return parse_amount("cpu", node["status"]["allocatable"]["cpu"])


def may_grow(cluster):
    return cluster.seed % 4 > 0


class ReserveRehearsal(Rehearsal):
    def run(self):
        client = self._client
        self._added, self._bought = {}, Counter()
        for each in self._clusters:
            each.is_drain = False
        with volumes.provisioner(client, ZONE):
            self._set_up()
            self._settle()
            plain = snapshot(client, Kind)
            policy = {"metadata": {"name": "policy"}, "spec": {"topologyKey": ZONE}}
            client.create(RESERVE_POLICIES, policy)
            last = before = None
            while before is None or before != last:  # A Pending pod may take a new node.
                eventually(self._buy_nodes, timeout=120, interval=1)
                last, before = before, self._settle()
            eventually(self._buy_nodes, timeout=120, interval=1)
            status, view, lost = status_of(client), snapshot(client, Kind), {}
            for each in self._clusters:
                lost[each.name] = zone = random.Random(each.seed).choice(zones_of(each))
                [loss] = losses(view.nodes, f"{ZONE}={zone}")
                self.scenarios[each.name] = SimpleNamespace(nodes=loss.nodes)
            self._disrupt()
            after = self._settle()
        return [
            self._result(each, lost[each.name], status, (plain, view), (before, after))
            for each in self._clusters
        ]

    def _buy_nodes(self):
        """Adds the smallest node that takes each Pending pause pod. True once none is wanted.

        As an autoscaler does, it adds another node if some other pod has taken the first.
        """
        growing = [each for each in self._clusters if may_grow(each)]
        pods = self._client.list(PODS)
        taken = {pod["spec"].get("nodeName") for pod in pods}
        empty = [node for name, node in self._added.items() if name not in taken]
        for spec in (pod["spec"] for pod in pods if _asks_for_a_node(pod)):
            if coming := [node for node in empty if _would_take(node, spec)]:
                empty.remove(min(coming, key=cpu_of))
            elif fitting := [(c, n) for c in growing for n in c.nodes if _would_take(n, spec)]:
                self._add_node(*min(fitting, key=lambda pair: cpu_of(pair[1])))
        zones = {zone for each in growing for zone in zones_of(each)}
        domains = status_of(self._client).get("domains", ())
        is_short = any(not each["covered"] for each in domains if each["name"] in zones)
        is_held = conditions(self._client).get("Held") in ("Held", "NodesToAdd")
        return bool(domains) and is_held and not is_short

    def _add_node(self, cluster, like):
        self._bought[cluster.name] += 1
        name = f"{like['metadata']['name']}-new{self._bought[cluster.name]}"
        metadata = {"name": name, "labels": like["metadata"]["labels"] | {HOSTNAME: name}}
        self._added[name] = self._client.create(NODES, like | {"metadata": metadata})

    def _result(self, cluster, zone, status, views, running):
        (plain, view), (before, after), zones = views, running, zones_of(cluster)
        named = {
            (match[2], each)
            for match in map(_STRANDED.match, status["cannotFollow"])
            for each in zones
            if match[1] == cluster.name and (each in match[3] or "more" in match[3])
        }
        own = [(cluster.name, name) for name in cluster.styles if (name, zone) not in named]
        domains = {each["name"]: each for each in status["domains"] if each["name"] in zones}
        loads = Counter()
        for pod in view.pods.in_namespace(cluster.name):
            home = pod.node and view.nodes.get(pod.node).labels[ZONE]
            if home and (workload_of(view, pod)[2], home) not in named:
                loads[home] += pod.demand.requests["cpu"]
        largest = {z: max(_nodes_in(cluster, z), key=cpu_of) for z in zones}
        return Result(
            seed=cluster.seed,
            is_covered=domains[zone]["covered"],
            protected=sum(len(before[key]) for key in own),
            waiting=sum(max(0, len(before[key]) - len(after[key])) for key in own),
            reserve=sum(parse_amount("cpu", d["reserve"].get("cpu", 0)) for d in domains.values()),
            bound=max([loads.total() / (len(zones) - 1), *loads.values()]),
            node_a_zone=sum(map(cpu_of, largest.values())),
            nodes=len(cluster.nodes),
            recipes=self._recipes(cluster, largest, named, plain, view)
            if may_grow(cluster)
            else {},
        )

    def _recipes(self, cluster, largest, named, plain, view):
        def survived(view):
            asked = [loss for zone in largest for loss in losses(view.nodes, f"{ZONE}={zone}")]
            return sum(
                all(
                    row.likely_pending <= row.already_pending
                    for row in scenario.workloads
                    if row.namespace == cluster.name
                    and (row.name, scenario.name.partition("=")[2]) not in named
                )
                for scenario in assess(view, asked, DEFAULTS, remedies=False).scenarios
            )

        orders = {"no reserve": {}, "a node a zone": {}, "a flat 50%": {}}
        for zone, node in largest.items():
            name, rows = node["metadata"]["name"], plain.nodes.label(ZONE).among((zone,))
            taken = plain.nodes.requested["cpu"][rows]
            free = plain.nodes.usage.free("cpu")[rows]
            orders["a node a zone"][name] = int(free.max() < cpu_of(node))
            orders["a flat 50%"][name] = max(0, ceil((taken.sum() / 2 - free.sum()) / cpu_of(node)))
        found = {
            recipe: (sum(order.values()), survived(with_nodes(plain, order)), len(largest))
            for recipe, order in orders.items()
        }
        return found | {"ReservePolicy": (self._bought[cluster.name], survived(view), len(largest))}


def _nodes_in(cluster, zone):
    return [node for node in cluster.nodes if node["metadata"]["labels"][ZONE] == zone]


def _asks_for_a_node(pod):
    return pod["metadata"]["labels"].get(RESERVE) == Role.NODE and not pod["spec"].get("nodeName")


def _would_take(node, spec):
    required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    labels, offered = node["metadata"]["labels"], node["status"]["allocatable"]
    return all(
        labels.get(test["key"]) in test.get("values", [None])
        for test in required["nodeSelectorTerms"][0]["matchExpressions"]
    ) and all(
        parse_amount(resource, amount) <= parse_amount(resource, offered[resource])
        for resource, amount in spec["containers"][0]["resources"]["requests"].items()
    )


def play(seeds):
    with Sandbox() as sandbox:
        replica = launcher.install(sandbox)
        replica.start(*FLAGS)
        launcher.connect(replica)
        rehearsal = ReserveRehearsal(sandbox, [SeededCluster(seed) for seed in seeds], replica)
        try:
            found = rehearsal.run()
        except AssertionError:
            print(status_of(sandbox.client), replica.process.output()[-3000:], sep="\n")
            raise
        for each in found:
            if not (each.is_sound and each.is_lean):
                print(each, *([] if each.is_sound else [rehearsal.explain(each)]), sep="\n  ")
        return found


def summary(found):
    covered = [each for each in found if each.is_covered]
    others = [each for each in found if not each.is_covered]
    lines = [
        f"Called covered {len(covered)}, with {sum(e.protected for e in covered)} protected pods: "
        f"{sum(not e.is_sound for e in covered)} left one waiting. "
        f"Called short {len(others)}: {sum(e.waiting > 0 for e in others)} left one waiting. "
        f"Within 10% or a node a zone of the bound: {sum(e.is_lean for e in found)}. "
        f"All reserves are {sum(e.reserve for e in found) / sum(e.bound for e in found):.2f} times "
        "their bounds."
    ]
    grown = [each for each in found if each.recipes]
    for recipe in grown[0].recipes if grown else ():
        added, survived, played = map(sum, zip(*(e.recipes[recipe] for e in grown), strict=True))
        nodes = f"{added} nodes on top of {sum(each.nodes for each in grown)}"
        lines.append(f"  {recipe}: {nodes}, survives {survived} of {played} losses")
    return "\n".join(lines)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--together", type=int, default=10, help="clusters on one control plane")
    args = parser.parse_args(argv)

    seeds, found = range(args.first, args.first + args.clusters), []
    for at in range(0, len(seeds), args.together):
        found += play(part := seeds[at : at + args.together])
        print(f"Seeds {seeds[0]} to {part[-1]}. {summary(found)}", flush=True)
    return int(not all(each.is_sound and each.is_lean for each in found))


if __name__ == "__main__":
    sys.exit(main())
