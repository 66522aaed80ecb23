"""Where order decides, the answer says so and gives the worst. Where it does not, it is exact."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from tests.reports.whatif.imagined import Imagined, row_of
from tests.reports.whatif.seeded import term
from tests.support import devices
from tests.support.builders import replica
from tests.support.cluster import by_hostname, by_zone
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.reports.whatif import disruptions
from webhook.reports.whatif.displacement import Displacement
from webhook.reports.whatif.forecast import Forecast
from webhook.reports.whatif.outcomes import Headcounts, Outcome
from webhook.reports.whatif.recovery import Recovery
from webhook.scheduling import evaluate

HONOR = {"nodeTaintsPolicy": "Honor"}


def counts(scenario):
    return {r.name: (r.likely_pending, r.pending, r.depends_on_order) for r in scenario.workloads}


def test_either_of_two_workloads_may_be_the_one_left_out():
    world = Imagined(a=1, c=1)
    world.run("filler", "a-0", cpu=8)
    world.run("api", "c-0 c-0", cpu=4)
    world.run("web", "c-0 c-0", cpu=4)
    assert counts(world.lose()) == {"api": (0, 2, True), "web": (2, 2, True)}


@pytest.mark.parametrize("stock", [False, True])
def test_room_for_exactly_all_is_enough(stock):
    world = Imagined(a=1, b=1, c=2)
    world.run("filler", "a-0 b-0", cpu=4)
    for name in ("api", "web"):
        world.run(name, "a-0 b-0 c-0 c-1", cpu=3, spread=by_zone(hard=False))
    assert counts(world.lose(stock=stock)) == {"api": (0, 0, False), "web": (0, 0, False)}


def test_small_pods_may_break_up_the_room_of_a_large_one():
    world = Imagined(a=1, b=1, c=2)
    world.run("large", "c-0", cpu=16)
    world.run("small", "c-1 c-1", cpu=1)
    assert counts(world.lose()) == {"large": (0, 1, True), "small": (0, 0, False)}


def test_a_pod_that_fits_no_node_of_a_zone_is_no_rival_there():
    world = Imagined(a=2, b=1, c=1)
    world.run("web", "a-0 a-0 b-0 b-0 c-0 c-0", cpu=1, spread=by_zone())
    world.run("large", "a-0 b-0 c-0", cpu=8)
    assert world.lose().survives


def test_workloads_in_separate_pools_do_not_compete():
    world = Imagined()
    for pool in "xy":
        world.add_node(f"a-{pool}", "a", labels={"pool": pool})
        world.add_node(f"c-{pool}", "c", labels={"pool": pool}, cpu=32)
        world.run(pool, f"c-{pool} " * 3, cpu=8, nodeSelector={"pool": pool})
    assert counts(world.lose()) == {"x": (1, 1, False), "y": (1, 1, False)}


@pytest.mark.parametrize(("free", "worst"), [(1, 1), (2, 0)])
def test_workloads_compete_for_devices_too(free, worst):
    world, gpu = Imagined(a=1, c=1), devices.template("gpu")
    devices.show(world, devices.device_class(), devices.resource_slice("a-0", free), gpu)
    for name in ("api", "web"):
        world.run(name, "c-0", resourceClaims=devices.using(gpu))
    assert counts(world.lose()) == {"api": (0, worst, worst > 0), "web": (worst, worst, worst > 0)}


def test_a_replacement_may_slip_in_before_the_last_pod_has_left():
    world = Imagined(a=1, b=1, c=1)
    world.run("web", "a-0 b-0 c-0 c-0", spread=by_zone())
    assert counts(world.lose(stock=True)) == {"web": (2, 2, True)}


def test_a_cluster_that_is_sized_for_the_loss_gets_no_false_alarm():
    world = Imagined(a=10, b=10, c=10)
    for index in range(48):  # 60% of every node, and so 90% once a zone is lost.
        nodes = " ".join(f"{zone}-{(2 * index + n) % 10}" for zone in "abc" for n in range(2))
        world.run(f"w{index}", nodes, cpu=1, **({"spread": by_zone()} if index % 8 else {}))
    assert world.lose().survives


def random_world(draw, cpus=(4, 6, 8)):
    world = Imagined()
    names = [f"{zone}-{index}" for zone in "abc" for index in range(draw.randint(1, 3))]
    for name in names:
        world.add_node(name, name[0], cpu=draw.choice(cpus), memory=f"{2 * cpus[1]}Gi")
    for name in ("w0", "w1", "w2", "w3")[: draw.randint(1, 4)]:
        rules = [
            {},
            {"spread": by_zone(**HONOR, maxSkew=draw.choice([1, 2]))},
            {"spread": by_zone(**HONOR, labelSelector={"matchLabels": {"team": "x"}})},
            {"spread": by_zone(minDomains=draw.choice([1, 3]))},
            {"spread": by_hostname(**draw.choice([{}, HONOR]))},
            {"spread": [by_zone(**HONOR), by_hostname(**HONOR)]},
            {"affinity": {"podAntiAffinity": term(draw.choice([HOSTNAME, ZONE]), "w0")}},
            {"affinity": {"podAffinity": term(draw.choice([HOSTNAME, ZONE]), "w0")}},
        ]
        size = {"cpu": draw.choice(["500m", 1, 2]), "memory": draw.choice(["1Gi", "3Gi"])}
        nodes = " ".join(draw.choices(names, k=draw.randint(2, 7)))
        world.run(name, nodes, labels={"team": draw.choice("xy")}, **size, **draw.choice(rules))
    return world


def pending_in_some_order(displacement, draw):
    """As a scheduler that takes the pods in any order, and any node that passes."""
    view = displacement.view.fork()
    queue = [(batch.workload[2], pod) for batch in displacement.batches for pod in batch.pods]
    while True:
        draw.shuffle(queue)
        left = []
        for name, pod in queue:
            if rows := np.flatnonzero(evaluate(view, pod).passing()).tolist():
                view.add_pod(replace(pod, uid=pod.name, node=view.nodes.names[draw.choice(rows)]))
            else:
                left.append((name, pod))
        if len(left) == len(queue):
            return [name for name, _ in left]
        queue = left


@pytest.mark.slow
def test_no_order_is_worse_than_the_answer_and_none_differs_from_an_exact_one(seed):
    bounded = 0
    for case in range(seed, seed + 40):
        world = random_world(draw := random.Random(case))
        asked = disruptions.drain(world.view.nodes, f"{ZONE}=c")
        displacement = Displacement(world.view, asked)
        rows = Outcome(displacement, Headcounts(world.view), None).workloads.values()
        bounded += sum(row.depends_on_order for row in rows)
        for _ in range(6):
            pending = pending_in_some_order(displacement, draw)
            for row in rows:
                seen = pending.count(row.name)
                assert seen <= row.pending if row.depends_on_order else seen == row.pending, case
    assert bounded


def test_a_pod_that_waits_in_a_full_zone_may_let_a_sibling_take_another_workloads_room():
    world = Imagined(a=1, b=1, c=1)
    world.run("web", "a-0 b-0 b-0 c-0 c-0", cpu=1, spread=by_zone(nodeTaintsPolicy="Honor"))
    world.run("in-a", "a-0", cpu=15)
    world.run("in-b", "b-0", cpu=10)
    world.run("large", "c-0", cpu=4)
    scenario = world.lose()
    rows = [row_of(scenario, name) for name in ("web", "large")]
    assert [(row.pending, row.depends_on_order) for row in rows] == [(2, True), (1, True)]


def test_while_a_zone_is_lost_a_pod_is_pinned_where_it_can_preempt():
    world = Imagined(a=1, b=1, c=1)
    world.set_replicas(12)
    world.run("web", "a-0 b-0 c-0 " * 4, cpu=2, spread=by_zone())
    world.run("pause", "a-0 b-0 c-0 " * 4, cpu=2, priority=-10)
    row = row_of(scenario := world.lose())
    assert (row.pending, row.stock_pending, scenario.survives) == (0, 4, True)


@pytest.mark.parametrize("stock", [False, True])
def test_what_the_bound_settles_unplayed_is_what_a_play_gives(seed, stock):
    unplayed = 0
    for case in range(seed, seed + 30):
        world, settings = (
            random_world(random.Random(case), cpus=[16, 64]),
            None if stock else DEFAULTS,
        )
        displacement = Displacement(world.view, disruptions.losses(world.view.nodes, ZONE)[2])
        view, batches = displacement.view, displacement.batches
        before = set(view.pods), dict(view.pods.held_resources.requests)
        forecast = Forecast(view, batches, settings, explains=False)
        assert (set(view.pods), view.pods.held_resources.requests) == before
        if forecast._recovery is None:
            unplayed += 1
            played = Recovery(view.fork(), batches, settings, explains=False).results
            counts = [
                [len(each[b].pending) for b in batches] for each in (forecast.results, played)
            ]
            assert counts[0] == counts[1], case
    assert unplayed


def test_a_pending_pod_may_be_rescued_before_the_lost_ones_are_evicted():
    world, rules = Imagined(a=2, c=1), [by_zone(), by_hostname()]
    world.run("web", "a-0 a-1 c-0", spread=rules)
    reason = {"kubeballast.io/reason": "NoViableDomain"}
    world.see(replica(spread=rules), unschedulable=True, annotations=reason)
    row = row_of(world.lose())
    assert (row.pending, row.depends_on_order) == (2, True)


def test_under_weights_every_replacement_may_wait_for_a_full_zone():
    world = Imagined(a=1, b=1, c=1)
    world.add_policy(domains=[{"name": z} for z in "abc"], whenUnsatisfiable="DoNotSchedule")
    world.run("web", "a-0 b-0 c-0 c-0", cpu=1)
    world.run("filler", "a-0", cpu=15)
    row = row_of(world.lose())
    assert (row.likely_pending, row.pending, row.depends_on_order) == (1, 2, True)
