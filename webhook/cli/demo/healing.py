"""Scene two: a zone is lost and comes back, without Ballast and with it."""

from webhook.api import annotations
from webhook.api.objects import Pod
from webhook.cli.demo import spread
from webhook.cli.output import print_table
from webhook.kube.resources import DEPLOYMENTS, EVENTS, NAMESPACES, PODS
from webhook.sandbox import objects
from webhook.sandbox.control_plane import Sandbox

FLAGS = ("--rebalance=Enforce", "--rebalance-after=1s")

_REPLICAS = 9
_LOST = "c"
_NAMESPACES = {"stock": "outage-stock", "Ballast": "outage"}


def show(sandbox: Sandbox) -> None:
    rows: dict[str, list[tuple[object, ...]]] = {name: [] for name in _NAMESPACES}

    def count(moment: str) -> None:
        for name, namespace in _NAMESPACES.items():
            by_zone = spread.settle(sandbox, namespace, _REPLICAS, with_costs=False).by_zone
            moved = len(sandbox.client.list(EVENTS, namespace, fields="reason=Moved"))
            rows[name].append((name, moment, *(by_zone[zone] for zone in spread.ZONES), moved))

    for name, namespace in _NAMESPACES.items():
        sandbox.add_namespace(namespace, {annotations.IGNORE: "true"} if name == "stock" else {})
        by_zone = objects.spread_by(objects.ZONE, hard=False)
        web = objects.deployment(namespace, "web", _REPLICAS, spread=by_zone)
        sandbox.client.create(DEPLOYMENTS, web)
    count("at first")
    _lose_zone(sandbox)
    count(f"{_LOST} is lost")
    sandbox.kubectl("uncordon", f"--selector={objects.ZONE}={_LOST}")
    sandbox.scheduler.wait_until(lambda: _has_healed(sandbox), f"move pods back to {_LOST}")
    count(f"{_LOST} is back")

    print("\n2. Pods by zone through an outage. Each move starts the new pod first\n")
    print_table(
        ("cluster", "moment", *spread.ZONES, "moves"),
        (row for each in rows.values() for row in each),
    )
    for namespace in _NAMESPACES.values():
        sandbox.client.delete(DEPLOYMENTS, "web", namespace)
        sandbox.client.delete(NAMESPACES, namespace)


def _lose_zone(sandbox: Sandbox) -> None:
    sandbox.kubectl("cordon", f"--selector={objects.ZONE}={_LOST}")
    for namespace in _NAMESPACES.values():
        for pod in filter(_is_in_lost_zone, sandbox.client.list(PODS, namespace, into=Pod)):
            sandbox.client.delete(PODS, pod.metadata.name, namespace, grace_seconds=0)


def _has_healed(sandbox: Sandbox) -> bool:
    namespace, share = _NAMESPACES["Ballast"], _REPLICAS // len(spread.ZONES)
    returned = sum(map(_is_in_lost_zone, sandbox.client.list(PODS, namespace, into=Pod)))
    return returned == share <= len(sandbox.client.list(EVENTS, namespace, fields="reason=Moved"))


def _is_in_lost_zone(pod: Pod) -> bool:
    return pod.spec.node_name.startswith(f"{_LOST}-")
