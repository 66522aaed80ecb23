"""`ballast plan --verify`: what a real kube-scheduler makes of the planned nodes.

Pods are submitted in the order written, and the scheduler runs with its default, spreading scores.
While pods stay Pending, nodes of the kinds that the plan meant for them are added.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from webhook.api.errors import InvalidInput
from webhook.api.objects import Object, Pod, find_condition
from webhook.cli.output import progress
from webhook.cluster.namespaces import NamespaceTable
from webhook.kube.resources import NAMESPACES, NODES, PODS
from webhook.planner import sandbox_objects
from webhook.planner.fleet import Fleet, FleetSpec, Offer
from webhook.planner.report import Verification, counts, dollars
from webhook.planner.workload import Replicas
from webhook.sandbox.control_plane import Sandbox

# A laptop's control plane creates and binds some 100 pods a second.
_MAX_PODS = 5_000
_MAX_NODES = 2_000
# Waiting after each batch keeps every wait well within the sandbox's time-out.
_BATCH = 200


def refuse_large(pods: int, nodes: int) -> None:
    if pods > _MAX_PODS or nodes > _MAX_NODES:
        raise InvalidInput(f"--verify takes at most {_MAX_PODS:,} pods and {_MAX_NODES:,} nodes")


def verify(spec: FleetSpec, fleet: Fleet, namespaces: NamespaceTable) -> Verification:
    pods = [group for group in spec.groups for _ in range(group.count)]
    refuse_large(len(pods), fleet.size)
    with Sandbox(progress) as sandbox:
        trial = _Trial(sandbox, spec, namespaces)
        progress(f"Submitting {len(pods):,} pods to {fleet.size:,} nodes")
        for batch in fleet.batches:
            for _ in range(batch.count):
                trial.add_node(batch.offer)
        pending = trial.schedule(pods)
        extra, never = _grow(trial, fleet, pending)
    return Verification(
        placed=len(pods) - len(pending),
        pending=len(pending),
        extra_nodes=counts(Counter(offer.instance.name for offer in extra)),
        hourly_cost=dollars(fleet.cost + sum(offer.price for offer in extra)),
        never_placed=never,
    )


def _grow(trial: "_Trial", fleet: Fleet, pending: list[Replicas]) -> tuple[list[Offer], int]:
    """The added nodes that received pods, and the number of pods that no added node helped."""
    extra, never = [], 0
    while pending:
        progress(f"Adding nodes, with {len(pending):,} Pending")
        group, waiting = pending[0], pending.count(pending[0])
        # The kinds of node that the plan gave these pods, cheapest first. Under a zone spread, only
        # some of them help.
        homes = {batch.offer: None for batch in fleet.batches if group in batch.pods}
        for offer in sorted(homes, key=lambda offer: offer.price):
            share = max(n / offer.allocatable[name] for name, n in group.requests.items())
            # Add only as many nodes as these pods must fill, so that the count is not padded.
            added = [trial.add_node(offer) for _ in range(max(int(share * waiting), 1))]
            pending = trial.schedule(pending)
            extra += [offer] * trial.keep_if_used(added)
            if pending.count(group) < waiting:
                break
        else:
            never += waiting
            pending = [each for each in pending if each is not group]
    return extra, never


class _Trial:
    def __init__(self, sandbox: Sandbox, spec: FleetSpec, namespaces: NamespaceTable) -> None:
        self._sandbox, self._client, self._spec = sandbox, sandbox.client, spec
        self._numbers = itertools.count()
        self._zones = itertools.cycle(spec.zones)
        self._nodes: set[str] = set()
        self._used: set[str] = set()
        # Nothing has to run, and a bound pod holds its place either way.
        sandbox.kubelet.stop()
        wanted = {group.record.namespace for group in (*spec.groups, *spec.daemons)}
        present = {each.metadata.name for each in self._client.list(NAMESPACES, into=Object)}
        for name in wanted - present:
            sandbox.add_namespace(name, namespaces[name].labels)

    def add_node(self, offer: Offer) -> str:
        name = f"node-{next(self._numbers)}"
        self._client.create(NODES, sandbox_objects.node_manifest(name, offer, next(self._zones)))
        self._nodes.add(name)
        for at, daemon in enumerate(self._spec.daemons):
            if offer.runs(daemon):
                self._client.create(
                    PODS, sandbox_objects.daemon_manifest(f"{name}-{at}", daemon, name)
                )
        return name

    def keep_if_used(self, nodes: Sequence[str]) -> int:
        for name in set(nodes) - self._used:
            self._client.delete(NODES, name)
            self._nodes.remove(name)
        return len(self._used.intersection(nodes))

    def schedule(self, pods: list[Replicas]) -> list[Replicas]:
        """Submit pods, and submit the refused ones again, until a whole round changes nothing."""
        while pods:
            outcomes = [
                outcome
                for start in range(0, len(pods), _BATCH)
                for outcome in self._submit(pods[start : start + _BATCH])
            ]
            settled = len(outcomes) == len(pods) and all(current for _, current in outcomes)
            pods = [group for group, _ in outcomes]
            if settled:
                break
        return pods

    def _submit(self, groups: Sequence[Replicas]) -> list[tuple[Replicas, bool]]:
        """The pods that were refused, and whether the scheduler knew of all nodes by then."""
        label = str(next(self._numbers))
        for at, group in enumerate(groups):
            manifest = sandbox_objects.pod_manifest(f"pod-{label}-{at}", group)
            manifest["metadata"]["labels"] = {**group.labels, "kubeballast.io/batch": label}
            self._client.create(PODS, manifest)

        def batch() -> list[Pod]:
            return self._client.list(PODS, into=Pod, labels=f"kubeballast.io/batch={label}")

        def decided() -> bool:
            return all(pod.spec.node_name or _refusal(pod) for pod in batch())

        self._sandbox.scheduler.wait_until(decided, "place the pods")
        refused = {}
        for pod in batch():
            if pod.spec.node_name:
                self._used.add(pod.spec.node_name)
                continue
            self._client.delete(PODS, pod.metadata.name, pod.metadata.namespace, grace_seconds=0)
            seen = re.match(r"0/(\d+) nodes", _refusal(pod))
            current = seen is not None and int(seen[1]) == len(self._nodes)
            refused[int(pod.metadata.name.rpartition("-")[2])] = current
        return [(groups[at], current) for at, current in sorted(refused.items())]


def _refusal(pod: Pod) -> str:
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    return scheduled.message if scheduled and scheduled.status == "False" else ""
