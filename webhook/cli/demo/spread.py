"""Scene one: the same scale-down, with the same hard constraint, without Ballast and with it."""

from collections import Counter
from typing import NamedTuple

from webhook.api import annotations
from webhook.api.objects import Object, Pod
from webhook.cli.output import print_table
from webhook.kube.resources import DEPLOYMENTS, NODES, PODS
from webhook.sandbox import objects
from webhook.sandbox.control_plane import Sandbox

ZONES = {"a": 4, "b": 3, "c": 2}
_BEFORE, _AFTER = 30, 6


class ZoneCounts(NamedTuple):
    by_zone: Counter[str]
    pinned: int


def add_zones(sandbox: Sandbox) -> None:
    for zone, count in ZONES.items():
        for index in range(count):
            sandbox.add_node(f"{zone}-{index}", zone, cpu=8, memory="32Gi")


def scale_down(sandbox: Sandbox, namespace: str, *, with_ballast: bool) -> list[ZoneCounts]:
    # The label keeps the stock Deployment as Kubernetes left it, for the dashboard to show.
    sandbox.add_namespace(namespace, {} if with_ballast else {annotations.IGNORE: "true"})
    by_zone = objects.spread_by(objects.ZONE)
    web = objects.deployment(namespace, "web", _BEFORE, spread=by_zone, cpu="500m", memory="1Gi")
    sandbox.client.create(DEPLOYMENTS, web)
    before = settle(sandbox, namespace, _BEFORE, with_costs=with_ballast)
    sandbox.client.patch(DEPLOYMENTS, "web", {"spec": {"replicas": _AFTER}}, namespace)
    return [before, settle(sandbox, namespace, _AFTER, with_costs=False)]


def start_during_an_outage(sandbox: Sandbox) -> None:
    """Leaves a Deployment with no constraint in one zone, for the dashboard to offer a policy."""
    elsewhere = f"--selector={objects.ZONE}!=a"
    sandbox.add_namespace("payments")
    sandbox.kubectl("cordon", elsewhere)
    api = objects.deployment("payments", "api", _AFTER, cpu="250m", memory="256Mi")
    sandbox.client.create(DEPLOYMENTS, api)
    settle(sandbox, "payments", _AFTER, with_costs=False)
    sandbox.kubectl("uncordon", elsewhere)


def show(stock: list[ZoneCounts], ballast: list[ZoneCounts]) -> None:
    print(f"\n1. Pods by zone, scaling from {_BEFORE} to {_AFTER} under a hard maxSkew of 1\n")
    print_table(
        ("cluster", "replicas", *(f"{zone} ({n} nodes)" for zone, n in ZONES.items()), "pinned"),
        (
            (name, by_zone.total(), *(by_zone[zone] for zone in ZONES), pinned)
            for name, counts in (("stock", stock), ("Ballast", ballast))
            for by_zone, pinned in counts
        ),
    )


def settle(sandbox: Sandbox, namespace: str, replicas: int, *, with_costs: bool) -> ZoneCounts:
    def pods() -> list[Pod]:
        return sandbox.client.list(PODS, namespace, into=Pod)

    def is_settled(pod: Pod) -> bool:
        costed = annotations.DELETION_COST in (pod.metadata.annotations or {})
        return pod.status.phase == "Running" and (costed or not with_costs)

    sandbox.scheduler.wait_until(
        lambda: [is_settled(pod) for pod in pods()] == [True] * replicas, f"run {replicas} pods"
    )
    zone_of = {
        node.metadata.name: (node.metadata.labels or {})[objects.ZONE]
        for node in sandbox.client.list(NODES, into=Object)
    }
    settled = pods()
    return ZoneCounts(
        Counter(zone_of[pod.spec.node_name] for pod in settled),
        pinned=sum(objects.ZONE in (pod.spec.node_selector or {}) for pod in settled),
    )
