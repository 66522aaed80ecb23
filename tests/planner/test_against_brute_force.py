"""Random small cases, solved again by trying everything. None of the planner's code helps here."""

import random
from collections import Counter
from itertools import combinations_with_replacement, product
from math import inf
from typing import NamedTuple

import pytest

from tests.support.cluster import by_hostname, by_zone
from tests.support.planning import NO_RESERVE, app, avoiding, machine
from webhook.api.errors import InvalidInput
from webhook.planner.option_values import Loss

pytestmark = pytest.mark.slow

ZONES = 3


class App(NamedTuple):
    name: str
    replicas: int
    cpu: int
    gib: int
    arch: str = ""
    per_node: int = 0
    zone_skew: int = 0
    avoids: str = ""  # The apps whose names are among these letters.

    def manifest(self):
        spread = [by_hostname(maxSkew=self.per_node)] if self.per_node else []
        spread += [by_zone(maxSkew=self.zone_skew)] if self.zone_skew else []
        avoided = [{"key": "app", "operator": "In", "values": list(self.avoids)}]
        affinity = avoiding("", labelSelector={"matchExpressions": avoided})
        return app(
            self.name,
            self.replicas,
            cpu=self.cpu,
            memory=f"{self.gib}Gi",
            spread=spread,
            nodeSelector={"kubernetes.io/arch": self.arch} if self.arch else None,
            affinity=affinity if self.avoids else None,
        )


def random_case(rng, pods, kinds, zonal=True):
    types = [
        machine(
            f"type{at}",
            rng.randint(10, 99) / 100,
            rng.randint(3, 9),
            rng.randint(3, 9),
            arch=rng.choice(["amd64", "amd64", "arm64"]),
            max_pods=rng.randint(2, 5),
        )
        for at in range(kinds)
    ]
    apps = [
        App(
            name,
            replicas,
            rng.randint(1, 4),
            rng.randint(1, 4),
            arch=rng.choice(["", "", "", "amd64"]),
            per_node=rng.choice([0, 0, 0, 1, 2]),
            zone_skew=rng.choice([0, 0, 1, 2]) if zonal else 0,
            avoids=rng.choice(["", "", "", "a", "b", "ab", "ab"]),
        )
        for name, replicas in Counter(rng.choices("abc", k=pods)).items()
    ]
    return types, apps, [each for each in apps for _ in range(each.replicas)]


def holds(kind, pods):
    return (
        sum(pod.cpu for pod in pods) * 1000 <= kind.millicores
        and sum(pod.gib for pod in pods) * 1024 <= kind.memory_mib
        and len(pods) <= kind.max_pods
        and all(pod.arch in ("", kind.arch) for pod in pods)
        and all(pods.count(pod) <= (pod.per_node or inf) for pod in pods)
        and not any(
            other.name in one.avoids
            for at, one in enumerate(pods)
            for other in pods[:at] + pods[at + 1 :]
        )
    )


def partitions(pods):
    if not pods:
        yield []
        return
    for rest in partitions(pods[1:]):
        yield [pods[:1], *rest]
        for at in range(len(rest)):
            yield [*rest[:at], pods[:1] + rest[at], *rest[at + 1 :]]


def can_spread(nodes, apps):
    for zones in product(range(ZONES), repeat=len(nodes)):
        counts = Counter((pod, z) for node, z in zip(nodes, zones, strict=True) for pod in node)
        spread = {each: [counts[each, z] for z in range(ZONES)] for each in apps if each.zone_skew}
        if all(max(n) - min(n) <= each.zone_skew for each, n in spread.items()):
            return True
    return False


def optimum(types, apps, pods, min_nodes):
    best = inf
    for nodes in partitions(pods):
        padded = nodes + [[]] * (min_nodes - len(nodes))
        cost = sum(min((t.price for t in types if holds(t, n)), default=inf) for n in padded)
        if cost < best and can_spread(nodes, apps):
            best = cost
    return best


@pytest.fixture(params=["listing every load", "generating loads"])
def method(request, monkeypatch):
    """Cases this small never reach the methods for large ones, unless listing is made to fail."""
    if request.param == "generating loads":
        monkeypatch.setattr("webhook.planner.solver.patterns._MAX_STEPS", 0)
    return request.param


@pytest.mark.parametrize("seed", range(40))
def test_the_optimum_lies_between_the_bound_and_the_cost(planned, method, seed):
    rng = random.Random(seed)
    types, apps, pods = random_case(rng, pods=rng.randint(3, 7), kinds=3)
    single, min_nodes = rng.random() < 0.3, rng.choice([1, 1, 4])
    choices = [[each] for each in types] if single else [types]
    best = min(optimum(choice, apps, pods, min_nodes) for choice in choices)
    options = {"reserves": NO_RESERVE, "single_type": single, "min_nodes": min_nodes}
    manifests = [each.manifest() for each in apps]

    if best == inf:
        with pytest.raises(InvalidInput, match="instance type"):
            planned(manifests, types, **options)
        return
    report = planned(manifests, types, **options)
    assert report.lower_bound - 1e-6 <= best <= report.hourly_cost + 1e-6
    assert report.optimal or method == "generating loads"


def fits(kinds, pods, nodes=None):
    nodes = nodes or [[] for _ in kinds]
    return not pods or any(
        holds(kind, [*nodes[at], pods[0]])
        and fits(kinds, pods[1:], [*nodes[:at], [*nodes[at], pods[0]], *nodes[at + 1 :]])
        for at, kind in enumerate(kinds)
    )


def survives(loss, places, pods):
    """`places` are (type, zone) for each node."""
    domains = [zone if loss is Loss.ZONE else at for at, (_, zone) in enumerate(places)]
    return all(
        fits([kind for (kind, _), d in zip(places, domains, strict=True) if d != lost], pods)
        for lost in set(domains)
    )


@pytest.mark.parametrize("loss", Loss)
@pytest.mark.parametrize("seed", range(15))
def test_a_fleet_survives_its_loss_and_no_cheaper_one_breaks_the_bound(planned, loss, seed):
    rng = random.Random(seed)
    types, apps, pods = random_case(rng, pods=rng.randint(2, 4), kinds=2, zonal=False)
    types.append(machine("large", 1.2, 9, 9))
    report = planned([each.manifest() for each in apps], types, reserves=NO_RESERVE, survive=loss)

    named = {each.name: each for each in types}
    fleet = [(named[p.instance_type], p.zone) for p in report.placement for _ in range(p.count)]
    assert survives(loss, fleet, pods)
    places = list(product(types, range(ZONES if loss is Loss.ZONE else 1)))
    for size in range(2, 6):
        for rival in combinations_with_replacement(places, size):
            if sum(kind.price for kind, _ in rival) < report.lower_bound - 1e-6:
                assert not survives(loss, rival, pods)
