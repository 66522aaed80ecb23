"""Every wait for a node ends, and one wait teaches all workloads. On virtual time."""

from collections import Counter

import msgspec
import pytest

from tests.spread.pools import add_pool, autoscaled
from tests.support.builders import LOST, World, bare, pin_of, replica
from tests.support.cluster import by_hostname, by_zone
from tests.support.published import autoscaler_status, node_group, node_pool
from webhook.api import objects as api
from webhook.api.annotations import REASON
from webhook.api.selectors import ZONE
from webhook.api.timestamps import format_timestamp
from webhook.cluster.kinds import Kind
from webhook.cluster.node_record import node_record_of
from webhook.sandbox import objects
from webhook.spread import stockouts
from webhook.spread.rescue import RescueCause, assess
from webhook.spread.stockouts import ScaleUpAnswer, StockoutCause

SOFT, HARD = (replica(spread=by_zone(hard=hard), cpu=1) for hard in (False, True))
OTHER = replica("other", spread=by_zone(hard=False), cpu="500m")
IN_C = ((ZONE, "c"),)
STARTING = [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]


def full(pod=SOFT):
    """Zones a and b are full of the workload's own pods, so that the next one asks for zone c."""
    world = autoscaled("ab", 9)
    world.place(pod, a=4, b=4)
    return world


def ask(world, pod=SOFT):
    record = world.see(world.admit(pod), unschedulable=True)
    assert (record.pin, record.wait.reason) == (IN_C, "NodeRequested")
    return record


def boot(world, name, zone, **details):
    node = objects.node(name, zone, **{"cpu": 4} | details)
    node["metadata"]["creationTimestamp"] = format_timestamp(world.now)
    node["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    world.view.add_node(node_record_of(msgspec.convert(node, api.Node)))


def verdict(world, pod, waited, answer):
    return stockouts.why_no_node(world.view, pod, waited, answer, world.settings)


def refuse(world, pod, cause=StockoutCause.REFUSED):
    stockouts.remember(world.view, pod, world.settings, cause)


def rescue_of(world, pod):
    rescue = assess(world.view, pod, world.settings)
    return rescue and (rescue.cause, rescue.could_use_a_node)


@pytest.mark.parametrize(
    ("answer", "waited", "cause"),
    [
        (ScaleUpAnswer.NO_NODE, 0, StockoutCause.REFUSED),
        (ScaleUpAnswer.NOTHING, 59, None),
        (ScaleUpAnswer.NOTHING, 60, StockoutCause.UNANSWERED),
        (ScaleUpAnswer.NODE_CLAIMED, 299, None),
        (ScaleUpAnswer.NODE_CLAIMED, 300, StockoutCause.OVERDUE),
        (ScaleUpAnswer.NODE_GROUP_GROWS, 300, StockoutCause.OVERDUE),
    ],
)
def test_a_wait_for_a_node_has_a_deadline_whatever_the_autoscaler_says(answer, waited, cause):
    world = full()
    assert verdict(world, ask(world), waited, answer) is cause


def test_a_node_that_is_starting_is_waited_for_until_the_deadline():
    world = full()
    pod = ask(world)
    boot(world, "c-0", "c", taints=STARTING)
    world.now += 100
    assert (verdict(world, pod, 100, ScaleUpAnswer.NO_NODE), rescue_of(world, pod)) == (None, None)
    assert verdict(world, pod, 300, ScaleUpAnswer.NODE_CLAIMED) is StockoutCause.OVERDUE


@pytest.mark.parametrize(
    ("wanted_by", "answer", "cause"),
    [
        (None, ScaleUpAnswer.NODE_GROUP_GROWS, StockoutCause.ELSEWHERE),
        (None, ScaleUpAnswer.NODE_CLAIMED, None),  # Karpenter puts no node in the wrong zone.
        (bare("waiting"), ScaleUpAnswer.NODE_GROUP_GROWS, None),
        (bare("waiting", nodeSelector={ZONE: "a"}), ScaleUpAnswer.NODE_GROUP_GROWS, None),
        (
            bare("waiting", nodeSelector={ZONE: "b"}),
            ScaleUpAnswer.NODE_GROUP_GROWS,
            "NodeCameUpElsewhere",
        ),
    ],
)
def test_two_nodes_that_nobody_wants_came_up_in_the_wrong_zone(wanted_by, answer, cause):
    world = full()
    pod = ask(world)
    if wanted_by:
        world.see(wanted_by, unschedulable=True)
    boot(world, "next", "c", taints=STARTING)
    boot(world, "a-1", "a", taints=STARTING)
    assert verdict(world, pod, 5, answer) is None
    boot(world, "a-2", "a", taints=STARTING)
    assert verdict(world, pod, 5, answer) == cause


def test_one_wait_frees_every_workload_until_the_zone_is_tried_again():
    world = full()
    pod = ask(world)
    world.now += 2
    assert rescue_of(world, pod) is None
    refuse(world, pod)
    assert rescue_of(world, pod) == (RescueCause.NO_NODE, False)
    assert world.burst(OTHER, 4) == {"a": 2, "b": 2}

    world.view.stockouts.expire(world.now + 599)
    assert stockouts.waits_in_vain(world.view, pod)
    world.view.stockouts.expire(world.now + 600)
    assert pin_of(world.admit(OTHER)) == "c"
    world.now += 600
    assert verdict(world, pod, 602, ScaleUpAnswer.NODE_CLAIMED) is None


def test_a_zone_that_fails_again_is_left_alone_for_twice_as_long():
    world = full()
    pod = ask(world)
    for pause in (600, 1200, 2400):
        refuse(world, pod)
        world.view.stockouts.expire(world.now + pause - 1)
        assert world.view.stockouts
        world.view.stockouts.expire(world.now + pause)
        assert not world.view.stockouts


def test_a_node_that_comes_after_all_clears_its_zone():
    world = full()
    refuse(world, ask(world))
    boot(world, "c-0", "c", taints=STARTING)
    assert world.view.stockouts
    boot(world, "c-0", "c")
    assert not world.view.stockouts


def test_a_pod_that_is_too_large_for_every_node_stops_no_other_from_asking():
    world, huge = full(), replica(spread=by_zone(hard=False), cpu=64)
    refuse(world, ask(world, huge))
    assert "c" in world.burst(OTHER, 3)


def test_once_no_zone_grows_the_pod_is_left_to_the_autoscaler():
    world, asked = full(), []
    while pin_of(admitted := world.admit(SOFT)):
        pod = world.see(admitted, unschedulable=True)
        asked.append(pin_of(admitted))
        world.now += 2
        refuse(world, pod)
        rescue = assess(world.view, pod, world.settings)
        rescue.remember(world.view, pod, world.settings)
        assert (rescue.cause, rescue.pauses_pins) == (RescueCause.NO_NODE, False)
        world.view.remove_pod("default", pod.name)
    assert sorted(asked) == ["a", "b", "c"]


def test_a_hard_constraint_goes_on_waiting_for_a_zone_that_has_nodes():
    world = full(HARD)
    world.add_node("c-0", "c", cpu="500m")
    pod = ask(world, HARD)
    refuse(world, pod)
    world.now += 1000
    assert rescue_of(world, pod) is None


def test_fallback_after_is_a_deadline_and_teaches_other_workloads():
    world = full()
    world.add_policy(fallbackAfter="20s", domains=[{"name": zone} for zone in "abc"])
    pod = ask(world)
    boot(world, "c-0", "c", taints=STARTING)
    world.now += 20
    assert rescue_of(world, pod) is None
    world.now += 1
    assert rescue_of(world, pod) == (RescueCause.FALLBACK, False)
    assess(world.view, pod, world.settings).remember(world.view, pod, world.settings)
    assert world.burst(OTHER, 4) == {"a": 2, "b": 2}


def test_a_teams_fallback_after_teaches_no_other_workload():
    world = full()
    world.add_policy(team="default", fallbackAfter="1ms", domains=[{"name": z} for z in "abc"])
    pod = ask(world)
    world.now += 20
    rescue = assess(world.view, pod, world.settings)
    rescue.remember(world.view, pod, world.settings)
    assert rescue.cause is RescueCause.FALLBACK
    assert "c" in world.burst(OTHER, 4)


@pytest.mark.parametrize(("zone", "rescue"), [("a", None), ("d", (RescueCause.FULL, False))])
def test_a_pod_gives_up_its_node_only_for_room_that_keeps_the_spread(zone, rescue):
    world = full()
    pod = ask(world)
    for index in (1, 2):
        boot(world, f"{zone}-{index}", zone)
    world.now += 30
    assert rescue_of(world, pod) == rescue


def test_a_pod_whose_own_node_took_the_pool_to_its_limit_waits_for_that_node():
    world = full()
    pod = ask(world)
    boot(world, "a-1", "a")
    add_pool(world, limits={"cpu": 16}, used={"cpu": "16"})
    world.now += 30
    assert rescue_of(world, pod) == (RescueCause.FULL, True)


def test_pods_that_were_pending_before_an_outage_get_a_pin_that_passes_it():
    world = autoscaled("abc", 12)
    world.set_replicas(12, "web", kind=Kind.DEPLOYMENTS)
    world.place(HARD, a=4, b=4)
    world.add_node("c-0", "c", taints=LOST)
    pod = world.see(HARD, unschedulable=True, annotations={REASON: "WatchBehind"})
    world.now += 16
    assert rescue_of(world, pod) == (RescueCause.MISSED, True)
    world.view.remove_pod("default", pod.name)
    assert Counter(pin_of(world.admit(HARD)) for _ in range(4)) == {"a": 2, "b": 2}


def test_a_pod_whose_zone_filled_under_it_has_the_same_deadlines():
    world = autoscaled("ab", 3, zones="ab")
    world.place(OTHER, b=8)
    pod = world.see(world.admit(SOFT), unschedulable=True)
    world.place(OTHER, a=8)
    assert (pod.wait.reason, stockouts.could_show_a_stockout(world.view, pod)) == (
        "LeastLoaded",
        True,
    )
    refuse(world, pod)
    assert rescue_of(world, pod) == (RescueCause.NO_NODE, False)


def test_one_pools_refusal_teaches_nothing_to_a_workload_that_has_another_pool():
    world = full()
    world.put(Kind.NODE_POOLS, node_pool("arm", labels={"arch": "arm"}))
    arm = replica("arm", spread=by_zone(hard=False), nodeSelector={"arch": "arm"})
    for _ in range(3):
        refuse(world, world.see(world.admit(arm), unschedulable=True))
    assert (pin_of(world.admit(arm)), pin_of(world.admit(SOFT))) == (None, "c")


def test_a_short_fallback_after_takes_no_other_workload_from_its_starting_node():
    world = full()
    patient = ask(world)
    boot(world, "c-0", "c", taints=STARTING)
    refuse(world, patient, cause=None)
    world.now += 22
    assert (rescue_of(world, patient), stockouts.could_show_a_stockout(world.view, patient)) == (
        None,
        True,
    )


@pytest.mark.parametrize("terms", [{"whenUnsatisfiable": "DoNotSchedule"}, {"fallbackAfter": "9m"}])
def test_a_pod_that_a_policy_holds_to_a_zone_stops_a_wide_group_from_buying_in_vain(terms):
    world, web = World(a=1, b=1), replica(cpu=1)
    world.add_node("c-0", "c", cpu="500m")
    world.put(Kind.AUTOSCALER_STATUS, autoscaler_status(node_group("workers", 3), at=world.now))
    world.add_policy(**terms)
    world.place(web, a=1, b=1)
    pod = world.see(world.admit(web), unschedulable=True)
    assert (pod.pin, stockouts.could_show_a_stockout(world.view, pod)) == (IN_C, True)
    boot(world, "a-1", "a")
    refuse(world, pod, verdict(world, pod, 5, ScaleUpAnswer.NODE_GROUP_GROWS))
    assert stockouts.buys_elsewhere_until(world.view, pod) == world.now + 600
    boot(world, "c-1", "c")
    assert stockouts.buys_elsewhere_until(world.view, pod) is None


def test_a_pod_whose_room_a_sibling_took_stops_a_wide_group_from_buying_in_vain_too():
    world, web = World(a=1, b=1), replica(cpu=1)
    world.add_node("c-0", "c", cpu=1)
    world.put(Kind.AUTOSCALER_STATUS, autoscaler_status(node_group("workers", 3), at=world.now))
    world.add_policy(whenUnsatisfiable="DoNotSchedule")
    world.place(web, a=1, b=1)
    overtaken = world.see(world.admit(web), unschedulable=True)
    assert (overtaken.pin, overtaken.wait.reason) == (IN_C, "LeastLoaded")
    world.place(web, c=1)
    refuse(world, overtaken, StockoutCause.ELSEWHERE)
    assert stockouts.buys_elsewhere_until(world.view, overtaken) == world.now + 600


def test_a_hostname_constraint_does_not_hide_a_wait_for_a_node():
    world, web = autoscaled("aaab", 4, zones="ab"), replica(spread=[by_zone(), by_hostname()])
    for node in ("a-0", "a-1", "b-0"):
        world.see(web, node)
    pod = world.see(world.admit(web), unschedulable=True)
    assert (pod.pin, stockouts.could_show_a_stockout(world.view, pod)) == (((ZONE, "b"),), True)
