"""Pod creations through seeded faults, on a real control plane with two replicas.

    python -m tests.bench.faults [--pods 5000] [--seed 1]

Pods come in waves: a Deployment that grows in bursts, and bare pods created one by one. One fault
strikes each wave while an earlier wave is being deleted, another Deployment is in the middle of a
move, and a node of single replicas is being drained. After each, every pod must run, that
Deployment must end even without having run short, the drain must end with no budget broken, and
both replicas must report what a fresh list says. Exits 1 if anything failed.
"""

import argparse
import itertools
import random
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.bench.faulted_drains import DrainedNode
from tests.bench.faulted_moves import MovingWorkload
from tests.support.cluster import Cluster, by_zone
from tests.support.relay import Relay
from tests.support.serving import Pair, kubeconfig_through, pin_of
from tests.support.waiting import eventually
from tests.support.workload import Workload, is_running
from webhook.api.annotations import REASON
from webhook.kube.client import ApiError, Conflict
from webhook.kube.resources import DEPLOYMENTS, PODS, SECRETS
from webhook.runtime.leader import DURATION
from webhook.sandbox import launcher, objects, shipped
from webhook.sandbox.control_plane import Sandbox

ZONES = {"a": 4, "b": 3, "c": 2}
MILLICORES = 10
BARE_SHARE = 0.2
WAVES_KEPT = 1
NO_CALL = "failed open"


@dataclass
class Wave:
    fault: str
    hard: bool
    pods: int
    unpinned: Counter = field(default_factory=Counter)  # By reason.
    skew: int = 0
    undone: int = 0
    gaps: int = 0  # Of the drained replicas that have no budget.
    failures: list[str] = field(default_factory=list)


class Faults:
    """Each fault returns once what it broke is running again."""

    def __init__(self, pair, network):
        self.pair, self.network, self.sandbox = pair, network, pair.sandbox
        self.api_restarts = 0  # Odd while the API server is down.

    def kill_leader(self):
        self.pair.restart(self.pair.leader(), signal.SIGKILL)

    def kill_follower(self):
        self.pair.restart(self.pair.follower(), signal.SIGKILL)

    def pause_leader(self, seconds=3):
        leader = self.pair.leader()
        leader.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        leader.process.send_signal(signal.SIGCONT)

    def pause_leader_past_its_lease(self):
        self.pause_leader(DURATION + 2)

    def rolling_restart(self):
        for replica in self.pair.replicas:
            assert self.pair.restart(replica) == 0

    def renew_certificate(self):
        def expiries():
            name = "ballast_certificate_expiry_timestamp_seconds"
            return {replica.metric(name, certificate="serving") for replica in self.pair.replicas}

        before = expiries()
        blank = {"data": {"tls.crt": ""}}
        self.sandbox.client.patch(SECRETS, "ballast-tls", blank, shipped.NAMESPACE)
        eventually(lambda: expiries().isdisjoint(before))
        self.pair.balancer.cut()  # So that the new certificate is put to use.

    def restart_api_server(self):
        self.api_restarts += 1
        self.sandbox.restart_api_server()
        self.api_restarts += 1

    def expire_watches(self):
        """The replicas miss events, and the API server then forgets them: 410 Gone."""

        def lists():
            name = "ballast_watch_lists_total"
            return [replica.metric(name, resource="pods") for replica in self.pair.replicas]

        before = lists()
        self.network.stall()
        self.sandbox.client.create(PODS, objects.pod("kube-system", "missed", nodeName="a-0"))
        self.sandbox.client.delete(PODS, "missed", "kube-system", grace_seconds=0)
        time.sleep(2)
        self.restart_api_server()
        self.network.cut()
        self.network.resume()
        eventually(lambda: all(now > then for now, then in zip(lists(), before, strict=True)))


# How many seconds each wave's creations are spread over: from before the fault to after it.
SPANS = {
    Faults.kill_leader: DURATION + 4,
    Faults.kill_follower: 2,
    Faults.pause_leader: 5,
    Faults.pause_leader_past_its_lease: DURATION + 4,
    Faults.rolling_restart: 7,
    Faults.renew_certificate: 3,
    Faults.restart_api_server: 5,
    Faults.expire_watches: 7,
}


class Run:
    def __init__(self, cluster, faults, seed, moves):
        self.cluster, self.client, self.faults = cluster, cluster.client, faults
        self.rng = random.Random(seed)
        self.moves = moves

    def wave(self, number, fault, pods):
        wave = Wave(fault.__name__.replace("_", " "), self.rng.random() < 0.75, pods)
        name, bare, span = f"wave-{number}", round(pods * BARE_SHARE), SPANS[fault]
        eventually(lambda: all(pin_of(self.cluster) for _ in range(4)))
        spread = by_zone(hard=wave.hard)
        self.cluster.deploy(name, replicas=0, spread=spread, cpu=f"{MILLICORES}m", wait=False)
        moving = self.moves and MovingWorkload(self.cluster, f"{name}-moving", f"{MILLICORES}m")
        drained = self.moves and DrainedNode(self.cluster, f"drained-{number}", f"{MILLICORES}m")
        # From 2, since the only pod of a Deployment gets no pin.
        sizes = sorted(self.rng.sample(range(2, pods - bare), min(12, pods - bare - 2)))
        with ThreadPoolExecutor() as pool:
            jobs = [
                pool.submit(self._grow, wave, name, [*sizes, pods - bare], span),
                pool.submit(self._create_bare, wave, f"{name}-bare", bare, span),
            ]
            time.sleep(self.rng.uniform(0.05, 0.2) * span)
            self._delete(f"wave-{number - WAVES_KEPT}")
            if moving:
                moving.start_moving()
                drained.start_draining()
            fault(self.faults)
            for job in jobs:
                job.result()
        if moving:
            wave.undone, failures = moving.judge()
            wave.gaps, of_the_drain = drained.judge()
            wave.failures += failures + of_the_drain
        self._judge(wave, name, {name: pods - bare, f"{name}-bare": bare})
        return wave

    def _insist(self, wave, request):
        """Repeat a request while the API server is down. Any other refusal is a failure."""
        for attempt in itertools.count():
            restarts = self.faults.api_restarts
            try:
                return request()
            except ApiError as error:
                if isinstance(error, Conflict) and attempt:  # Only its answer was lost.
                    return None
                if restarts == self.faults.api_restarts and restarts % 2 == 0:
                    return wave.failures.append(f"refused: {error}")
                time.sleep(0.2)
        return None

    def _grow(self, wave, name, sizes, span):
        workload = Workload(self.cluster, name, 0)
        for size in sizes:
            self._insist(wave, lambda size=size: workload.scale(size, wait=False))
            time.sleep(span / len(sizes))

    def _create_bare(self, wave, app, count, span):
        details = {"app": app, "spread": by_zone(), "cpu": f"{MILLICORES}m"}
        for index in range(count):
            pod = objects.pod(self.cluster.namespace, f"{app}-{index}", **details)
            self._insist(wave, lambda pod=pod: self.client.create(PODS, pod))
            time.sleep(span / count)

    def _delete(self, name):
        namespace = self.cluster.namespace
        if self.client.list(DEPLOYMENTS, namespace, fields=f"metadata.name={name}"):
            self.client.delete(DEPLOYMENTS, name, namespace)
            query = {"labelSelector": f"app={name}-bare"}
            self.client.request("DELETE", PODS.path(namespace), query=query, timeout=120)

    def _judge(self, wave, name, wanted):
        def all_running():
            status = self.client.get(DEPLOYMENTS, name, self.cluster.namespace)["status"]
            assert status.get("readyReplicas") == wanted[name], status
            pods = {app: self.cluster.pods(f"app={app}") for app in wanted}
            return {app: sum(map(is_running, pods[app])) for app in wanted}

        try:
            eventually(all_running, wanted, timeout=180, interval=0.5)
        except AssertionError as error:
            wave.failures.append(f"stranded: {error}")
        for app in wanted:
            workload = Workload(self.cluster, app, 0)
            counts = workload.pods_by_zone()
            zones = [counts.get(zone, 0) for zone in ZONES]
            wave.unpinned.update(
                pod["metadata"].get("annotations", {}).get(REASON, NO_CALL)
                for pod in workload.pods()
                if objects.ZONE not in pod["spec"].get("nodeSelector", ())
            )
            if (wave.hard or app != name) and max(zones) - min(zones) > 1:
                wave.failures.append(f"{app} breaks its hard constraint: {zones}")
            wave.skew = max(wave.skew, max(zones) - min(zones))
        for event in self.cluster.events(reason="FailedCreate"):
            blames_us = any(word in event["message"] for word in ("webhook", "invalid", "patch"))
            if blames_us and event["involvedObject"]["name"].startswith(f"{name}-"):
                wave.failures.append(f"refused: {event['message']}")
        try:
            eventually(self._states_equal_a_fresh_list, interval=1)
            eventually(lambda: self._next_pin_is_least_loaded(f"{name}-bare"))
        except AssertionError as error:
            wave.failures.append(f"state differs: {error}")

    def _states_equal_a_fresh_list(self):
        listed = Counter(pod["spec"].get("nodeName") for pod in self.client.list(PODS))
        expected = {node: (count, count * MILLICORES) for node, count in listed.items()}
        for replica in self.faults.pair.replicas:
            nodes = {n["name"]: n["requested"] for n in replica.get("/api/v1/cluster")["nodes"]}
            held = {name: (r["pods"], r["cpu"]) for name, r in nodes.items() if r.get("pods")}
            assert held == expected, f"{held} != {expected}"
        return True

    def _next_pin_is_least_loaded(self, app):
        zones = Workload(self.cluster, app, 0).pods_by_zone()
        return zones.get(pin_of(self.cluster, app)) == min(zones.values())


def run(cluster, port, *, pods, faults, seed, moves=False, report=lambda wave: None):
    """One wave for each of `faults`, of `pods` in all."""
    sandbox = cluster.sandbox
    for zone, nodes in ZONES.items():
        cluster.add_zone(zone, nodes, pods=1000, memory="1Ti")
    with Relay([sandbox.port]) as network:
        pair = Pair(sandbox, port, "--certificate-lifetime=90s", *["--surge-evictions"] * moves)
        for replica in pair.replicas:
            replica.kubeconfig = kubeconfig_through(network, replica.kubeconfig)
        with pair:
            sandbox.configure_scheduler(pair.leader().scheduler_config(port))
            session, waves = Run(cluster, Faults(pair, network), seed, moves), []
            for number, fault in enumerate(faults):
                size = (pods + number) // len(faults)
                waves.append(session.wave(number, fault, size))
                report(waves[-1])
            return waves


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--pods", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=1, help="times that each fault strikes")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(argv)
    faults = list(SPANS) * options.rounds
    random.Random(options.seed).shuffle(faults)

    def report(wave):
        kind = "hard" if wave.hard else "soft"
        row = f"{wave.fault:<28}{kind:<6}{wave.pods:>5}{wave.unpinned.total():>10}{wave.skew:>6}"
        row += f"{wave.undone:>8}{wave.gaps:>6}"
        print(f"{row}  {dict(wave.unpinned)}", *wave.failures, sep="\n  ", flush=True)

    print(f"{'FAULT':<28}{'KIND':<6}{'PODS':>5}{'UNPINNED':>10}{'SKEW':>6}{'UNDONE':>8}  GAPS")
    with Sandbox() as sandbox:
        port = launcher.install(sandbox).port
        shipped.install_validating_webhooks(sandbox, port, "overlays/surge-evictions")
        waves = run(
            Cluster(sandbox),
            port,
            pods=options.pods,
            faults=faults,
            seed=options.seed,
            moves=True,
            report=report,
        )
    failures = sum(len(wave.failures) for wave in waves)
    unpinned, skew = sum(w.unpinned.total() for w in waves), max(w.skew for w in waves)
    print(f"{options.pods} pods, {unpinned} unpinned, worst skew {skew}, {failures} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
