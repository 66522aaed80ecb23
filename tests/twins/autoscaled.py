"""Histories of a full cluster beside an autoscaler's stand-in, played with and without Ballast.

Cluster Autoscaler's status speaks for a whole cluster, so these twins take turns on one control
plane. Every timer is the shipped or the usual one, divided by the same factor.
"""

import contextlib
import random
import time
from collections import Counter
from typing import NamedTuple

from tests.support.autoscalers import Cloud, ClusterAutoscaler, Karpenter
from tests.support.cluster import Cluster, by_zone
from tests.support.waiting import eventually
from tests.twins import timers
from webhook.api.annotations import IGNORE
from webhook.api.selectors import ZONE
from webhook.kube.resources import NAMESPACES

AUTOSCALERS = {"cluster-autoscaler": ClusterAutoscaler, "karpenter": Karpenter}
ZONES = "abc"
SCAN, BOOT = 10 / timers.SPEEDUP, 60 / timers.SPEEDUP
# Nothing happens for this long only if nothing more will: a boot, or Ballast's wait for an answer.
_QUIET = BOOT + 2 * SCAN + 1
_UNNEEDED = 1.0
# Cluster Autoscaler grows one group in each scan, and a rescue takes two seconds at any speed.
ALLOWANCE = 2 * SCAN + 3


class AutoscaledHistory(NamedTuple):
    """An event is a method of `_Twin` and its arguments."""

    autoscaler: str
    nodes: str  # A letter for each node at the start.
    rules: dict[str, str]  # By workload: "hard", "soft", "policy" or "declared".
    events: tuple[tuple, ...]
    is_one_group: bool = False  # Cluster Autoscaler has one group over all zones.


class Step(NamedTuple):
    running: list[tuple[float, int]]  # The seconds after which so many pods ran.
    skew: int  # Added up over the workloads, among the zones that are not lost.
    nodes: int
    bought: int

    @property
    def at_rest(self):
        return self.running[-1][1]

    def seconds_until(self, pods):
        """From then on, at least so many pods ran."""
        short = [index for index, (_, running) in enumerate(self.running) if running < pods]
        return self.running[short[-1] + 1][0] if short else 0.0


def autoscaled_history(seed):
    chance = random.Random(seed)
    autoscaler = list(AUTOSCALERS)[seed % 2]
    is_one_group = autoscaler == "cluster-autoscaler" and chance.random() < 0.25
    kinds = ["hard", "hard", "soft", "policy", "declared"]
    rules = {f"app{index}": chance.choice(kinds) for index in range(chance.randint(1, 2))}
    events = [("run_out", chance.choice(ZONES))] * (chance.random() < 0.3)
    events += [("scale", name, chance.randint(5, 14)) for name in rules]
    for verb in chance.sample(["scale", "lose", "roll"], 2):
        size = [chance.randint(3, 20)] * (verb == "scale")
        events.append((verb, chance.choice(ZONES if verb == "lose" else list(rules)), *size))
    nodes = "abc" if is_one_group else chance.choice(["a", "ab", "abc", "abc", "aab"])
    return AutoscaledHistory(autoscaler, nodes, rules, (*events, ("recover",)), is_one_group)


def faults(history, ballast, stock):
    """Fewer pods running, or more nodes kept than one more in each zone."""
    steps = zip(history.events, ballast, stock, strict=True)
    found = [
        f"after {event}: {ours.at_rest} pods run, and {theirs.at_rest} under stock"
        for event, ours, theirs in steps
        if ours.at_rest < theirs.at_rest
    ]
    if ballast[-1].nodes > stock[-1].nodes + len(ZONES):
        found.append(f"{ballast[-1].nodes} nodes are kept, and {stock[-1].nodes} under stock")
    return found


def delays(history, ballast, stock):
    """For each event, how much later Ballast had as many pods running as both twins end with."""
    for event, ours, theirs in zip(history.events, ballast, stock, strict=True):
        pods = min(ours.at_rest, theirs.at_rest)
        yield event, ours.seconds_until(pods) - theirs.seconds_until(pods)


@contextlib.contextmanager
def autoscaled(cluster, ballast, autoscaler, nodes, *, cpu=4, boot=0.5, scan=0.3, **details):
    """A cloud with a node for each letter of `nodes`, whose autoscaler Ballast has found."""
    with (
        Cloud(cluster.client, cluster.namespace, cpu=cpu, boot=boot) as cloud,
        autoscaler(cloud, scan=scan, **details) as cloud.autoscaler,
    ):
        # A node that comes up makes Ballast forget what it has learnt of that zone.
        cloud.add_nodes(**Counter(ZONES) | Counter(nodes))
        eventually(lambda: ballast.metric("ballast_autoscaler_present"), 1)
        ballast.catch_up()
        for node in cloud.nodes():
            if cloud.zone_of(node) not in nodes:
                cloud.terminate(node.metadata.name)
        yield cloud


def play(sandbox, ballast, history, with_ballast):
    """One Step for each event."""
    cluster = Cluster(sandbox)
    cluster.catch_up = ballast.catch_up
    if not with_ballast:
        opted_out = {"metadata": {"labels": {IGNORE: "true"}}}
        cluster.client.patch(NAMESPACES, cluster.namespace, opted_out)
    details = {"boot": BOOT, "scan": SCAN, "backoff": 300 / timers.SPEEDUP}
    details |= {"template_zone": "c"} if history.is_one_group else {}
    autoscaler = AUTOSCALERS[history.autoscaler]
    try:
        with autoscaled(cluster, ballast, autoscaler, history.nodes, **details) as cloud:
            twin = _Twin(cluster, cloud, history.rules, with_ballast)
            return [twin.step(*event) for event in history.events]
    finally:
        cluster.clean_up()
        eventually(lambda: ballast.metric("ballast_autoscaler_present"), 0)


class _Twin:
    def __init__(self, cluster, cloud, rules, with_ballast):
        self._cloud, self._rules, self._apps = cloud, rules, {}
        self._is_bent = False
        self._with_ballast = with_ballast
        for name, rule in rules.items():
            if rule in ("policy", "declared"):
                domains = [{"name": zone} for zone in ZONES if rule == "declared"]
                spec = {"topologyKey": ZONE, "podSelector": {"matchLabels": {"app": name}}}
                cluster.spread_policy(name, **spec | ({"domains": domains} if domains else {}))
            spread = {"spread": by_zone(hard=rule == "hard")} if rule in ("hard", "soft") else {}
            self._apps[name] = cluster.deploy(name, replicas=0, cpu=1, **spread)

    def step(self, verb, *arguments):
        began = time.monotonic()
        getattr(self, verb)(*arguments)
        running, changes, changed_at = [], None, began
        while time.monotonic() < changed_at + self._quiet():
            if changes != (changes := self._cloud.changes):
                changed_at = time.monotonic()
                running.append((changed_at - began, sum(self._zones().values())))
            assert changed_at < began + 600, "pods or nodes kept coming and going"
            time.sleep(0.05)
        skew = sum(map(self._skew, self._apps))
        return Step(running, skew, len(self._cloud.nodes()), self._cloud.bought.total())

    def scale(self, name, replicas):
        self._apps[name].scale(replicas, wait=False)

    def roll(self, name):
        self._apps[name].roll_out(wait=False)

    def run_out(self, zone):
        self._cloud.out_of_stock.add(zone)

    def lose(self, zone):
        self._cloud.lose(zone)

    def recover(self):
        """Every zone is back, and the autoscaler begins to remove nodes."""
        self._is_bent = self._with_ballast and bool(self._cloud.lost)
        for zone in list(self._cloud.lost):
            self._cloud.regain(zone)
        self._cloud.out_of_stock.clear()
        self._cloud.autoscaler.unneeded = _UNNEEDED

    def _quiet(self):
        hard = (name for name, rule in self._rules.items() if rule == "hard")
        if self._is_bent and any(self._skew(name) > 1 for name in hard):
            return timers.TO_STRAIGHTEN
        is_waiting = any(not pod.spec.node_name for pod in self._cloud.pods())
        return _QUIET if is_waiting or self._cloud.autoscaler.unneeded else 2.0

    def _zones(self, name=None):
        zone_of = {node.metadata.name: self._cloud.zone_of(node) for node in self._cloud.nodes()}
        return Counter(
            zone_of.get(pod.spec.node_name)
            for pod in self._cloud.pods()
            if pod.status.phase == "Running"
            and not pod.metadata.deletion_timestamp
            and name in (None, pod.metadata.labels["app"])
        )

    def _skew(self, name):
        counts = [self._zones(name)[zone] for zone in ZONES if zone not in self._cloud.lost]
        return max(counts) - min(counts)
