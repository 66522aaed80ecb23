"""On made-up clusters with every kind of trouble, the search for advice meets no fault."""

import random

import pytest
from msgspec.structs import replace

from tests.reports.whatif.imagined import Imagined
from tests.reports.whatif.seeded import term
from tests.support.builders import replica
from tests.support.cluster import by_hostname, by_zone
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.kinds import Kind
from webhook.reports.explain import explain

TAINTS = ["node.kubernetes.io/unreachable", "node-role.kubernetes.io/control-plane", "pool"]


def some_rules(draw, name):
    choices = {
        "spread": [
            by_zone(),
            by_zone(minDomains=3),
            [by_zone(), by_hostname()],
            by_zone(hard=False),
        ],
        "affinity": [
            *({"podAntiAffinity": term(key, name)} for key in (ZONE, HOSTNAME)),
            {"podAffinity": term(ZONE, "w0")},
        ],
        "nodeSelector": [{ZONE: "c"}, {HOSTNAME: "c-0"}, {"pool": "none"}],
        "tolerations": [[{"operator": "Exists"}]],
        "cpu": [1, 4, 7, 40],
        "priority": [-1, 100],
        "annotations": [{"karpenter.sh/do-not-disrupt": "true"}],
    }
    return {field: draw.choice(each) for field, each in choices.items() if draw.random() < 0.3}


def made_up(seed):
    draw = random.Random(seed)
    world = Imagined(a=draw.randint(0, 2), b=draw.randint(0, 2), c=draw.randint(1, 3))
    taints = [{"key": draw.choice(TAINTS), "effect": "NoSchedule"}]
    world.add_node("b-9", "b", taints=taints, cordoned=draw.random() < 0.3)
    names = [node.name for _, node in world.view.nodes]
    for name in ("w0", "w1", "w2"):
        size, rules = draw.randint(1, 4), some_rules(draw, name)
        hosts = " ".join(draw.choices([*names, "c-0"], k=size))
        survive = draw.choice([None, None, "2", "Quorum", "50%"])
        if draw.random() < 0.2:
            world.run_on_disks(name, hosts, survive=survive, **rules)
        else:
            kind = draw.choice(["ReplicaSet", "ReplicaSet", "StatefulSet", "Job", None])
            world.run(name, hosts, kind, survive, **rules)
        for number in range(draw.choice([0, 1, 1, 2])):
            most = draw.randint(0, 2)
            world.budget(f"{name}-{number}", name, pods=size, allowed=most, maxUnavailable=most)
    if draw.random() < 0.3:
        limited = draw.choice(["pods", "count/pods", "limits.cpu"])
        status = {"hard": {limited: 5}, "used": {limited: draw.randint(4, 7)}}
        world.put(
            Kind.QUOTAS, {"metadata": {"name": "q", "namespace": "default"}, "status": status}
        )
    return world, draw


@pytest.mark.parametrize("offset", range(30))
def test_advice_is_found_for_any_trouble(seed, offset):
    world, draw = made_up(seed + offset)
    stock = draw.random() < 0.5
    for scenario in (world.lose(stock=stock), world.drain(stock=stock)):
        for row in scenario.workloads:
            assert not (row.passes and row.remedy)
    pod = world.see(replica("w0", **some_rules(draw, "w0")), unschedulable=True)
    world.view.add_pod(pod := replace(pod, pin=draw.choice([(), (), ((ZONE, "a"),)])))
    step = explain(world.view, pod).cause.next_step
    assert not any(key in step for key in TAINTS[:2])
    assert world.view.skipped.failures == []
