"""SpreadPolicies, fallback and rescue, against real controllers and the real scheduler."""

from datetime import UTC, datetime

import pytest

from tests.support.cluster import by_hostname, by_zone
from tests.support.waiting import eventually
from tests.support.workload import unschedulable
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.kube.client import Invalid
from webhook.kube.resources import EVENTS, NODES, PODS, SPREAD_POLICIES

pytestmark = [pytest.mark.usefixtures("ballast"), pytest.mark.serve("--rescue-after=1s")]

CAPACITY = "karpenter.sh/capacity-type"
ABC = [{"name": name} for name in "abc"]


def sizes(counts):
    return sorted(counts.values(), reverse=True)


def fill(cluster, node, **details):
    cluster.create_pod(f"filler-{node}", cpu=16, nodeName=node, **details)


@pytest.fixture
def resume_scheduler(cluster, ballast):
    """Stops the scheduler, so that a zone can change between a pod's pin and its binding."""
    cluster.sandbox.scheduler.kill()
    return cluster.sandbox.restart_scheduler


@pytest.mark.parametrize(("spot", "on_demand"), [(7, 3), (6, 4)])
def test_a_spot_ratio_holds_through_a_rollout_and_a_scale_down(cluster, spot, on_demand):
    for name in ("spot", "on-demand"):
        cluster.add_node(name, labels={CAPACITY: name})
    domains = [
        {"name": "spot", "weight": spot},
        {"name": "on-demand", "weight": on_demand, "min": 2},
    ]
    cluster.spread_policy(topologyKey=CAPACITY, domains=domains)
    web = cluster.deploy(replicas=30)
    assert web.pods_by(CAPACITY) == {"spot": 3 * spot, "on-demand": 3 * on_demand}
    ten = {"spot": spot, "on-demand": on_demand}
    assert web.scale(10).pods_by(CAPACITY) == ten
    assert web.roll_out().pods_by(CAPACITY) == ten

    def status():
        found = cluster.client.get(SPREAD_POLICIES, "policy").get("status", {})
        valid = [condition["status"] for condition in found.get("conditions", ())]
        return found.get("matchedPods"), found.get("domains"), found.get("skew"), valid

    eventually(status, (10, ten, 0, ["True", "True"]))


def test_hostname_pins_keep_a_restart_even(cluster):
    cluster.add_zones(a=3)
    cluster.spread_policy(topologyKey=HOSTNAME)
    assert sizes(cluster.deploy(replicas=5, spread=by_hostname()).roll_out().pods_by_node()) == [
        2,
        2,
        1,
    ]


def test_a_drained_nodes_pod_runs_elsewhere(cluster):
    cluster.add_zones(a=3)
    cluster.spread_policy(topologyKey=HOSTNAME)
    web = cluster.deploy(replicas=3, spread=by_hostname())
    cluster.cordon("a-2")
    cluster.catch_up()
    cluster.kubectl("drain", "a-2")
    eventually(lambda: sizes(web.pods_by_node()), [2, 1])


def test_a_tainted_control_plane_node_is_no_domain(cluster):
    cluster.add_zones(a=3)
    taint = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
    cluster.add_node("control-plane", "a", taints=[taint])
    cluster.spread_policy(topologyKey=HOSTNAME)
    assert sizes(cluster.deploy(replicas=7, spread=by_hostname()).pods_by_node()) == [3, 2, 2]


def test_a_full_zone_holds_back_only_its_own_share(cluster):
    cluster.add_zones(a=1, b=1, c=1)
    fill(cluster, "c-0")
    web = cluster.deploy(replicas=9, spread=by_zone(), wait=False).wait(running=6)
    assert (web.pods_by_zone(), web.pins()["c"]) == ({"a": 3, "b": 3}, 3)


def test_a_full_zone_is_given_up_and_used_again_once_it_has_room(cluster):
    cluster.add_zones(a=1, b=1, c=1)
    fill(cluster, "c-0")
    cluster.spread_policy(topologyKey=ZONE, fallbackAfter="1s")
    web = cluster.deploy(replicas=9, spread=by_zone())
    assert sizes(web.pods_by_zone()) == [5, 4]
    eventually(lambda: len(cluster.events(reason="Rescued")), 3)
    cluster.add_node("c-1", "c")
    cluster.catch_up()
    assert web.scale(12).pods_by_zone()["c"] == 3


def test_a_zone_is_given_up_at_fallback_after_although_a_node_is_announced(cluster):
    cluster.add_zones(a=1, b=1)
    cluster.spread_policy(topologyKey=ZONE, domains=ABC, fallbackAfter="1h")
    web = cluster.deploy(replicas=6, spread=by_zone(), wait=False).wait(running=4)
    assert web.pins() == {"a": 2, "b": 2, "c": 2}

    claimed = web.pending()[0]["metadata"]
    event = {
        "metadata": {"name": "scale-up", "namespace": cluster.namespace},
        "involvedObject": {"kind": "Pod"} | {k: claimed[k] for k in ("namespace", "name", "uid")},
        "reason": "TriggeredScaleUp",
        "lastTimestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    cluster.client.create(EVENTS, event)
    cluster.client.patch(SPREAD_POLICIES, "policy", {"spec": {"fallbackAfter": "1s"}})
    assert web.wait().pods_by_zone() == {"a": 3, "b": 3}


def test_declared_zones_show_an_autoscaler_all_the_demand_at_once(cluster):
    cluster.spread_policy(topologyKey=ZONE, domains=ABC[:2])
    web = cluster.deploy(replicas=20, spread=by_zone(), cpu=16, wait=False).wait(running=0)
    assert web.pins() == {"a": 10, "b": 10}


def autoscale(cluster, workload):
    """A stand-in autoscaler: a node for each refused pod, in the smallest zone that it allows."""
    zones = [node["metadata"]["labels"][ZONE] for node in cluster.client.list(NODES)]
    for pod in workload.pending():
        if unschedulable(pod) and len(zones) < workload.replicas:
            zone = pod["spec"].get("nodeSelector", {}).get(ZONE) or min("abc", key=zones.count)
            zones.append(zone)
            cluster.add_node(f"{zone}-new-{len(zones)}", zone)
    return workload.pods_by_zone()


@pytest.mark.parametrize("declared", [False, True])
def test_an_autoscaler_that_starts_from_one_zone_opens_the_others(cluster, declared):
    cluster.add_zones(a=1)
    if declared:
        cluster.spread_policy(topologyKey=ZONE, domains=ABC)
    web = cluster.deploy(replicas=3, spread=by_zone(), cpu=1 if declared else 16, wait=False)
    web.wait(running=1)
    eventually(lambda: autoscale(cluster, web), {"a": 1, "b": 1, "c": 1})


def test_a_soft_pin_whose_zone_fills_evicts_nobody_and_runs_elsewhere(cluster, resume_scheduler):
    cluster.add_zones(a=1, b=1)
    web = cluster.deploy(replicas=2, spread=by_zone(hard=False), wait=False)
    eventually(web.pins, {"a": 1, "b": 1})
    fill(cluster, "a-0")
    resume_scheduler()
    eventually(web.pods_by_zone, {"b": 2})
    assert "deletionTimestamp" not in cluster.pod("filler-a-0")["metadata"]


def test_a_soft_pod_that_could_preempt_is_left_free_to_go_where_there_is_room(
    cluster, resume_scheduler
):
    cluster.add_zones(a=1, b=1)
    priority = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 100}
    cluster.create(priority | {"metadata": {"name": "high"}})
    for node in ("a-0", "b-0"):
        cluster.create_pod(f"small-{node}", nodeName=node)
    details = {"spread": by_zone(hard=False), "priorityClassName": "high", "cpu": 8}
    web = cluster.deploy(replicas=2, wait=False, **details)
    eventually(web.pins, {None: 2})
    cluster.create_pod("large", cpu=15, nodeName="a-0")
    cluster.add_node("b-1", "b")
    resume_scheduler()
    assert web.wait().pods_by_zone() == {"b": 2}
    assert len(cluster.pods()) == 5


def test_when_a_zone_fails_its_replica_is_rescued_but_a_bare_pod_is_not(cluster, resume_scheduler):
    cluster.add_zones(a=1)
    cluster.create_pod("bare", spread=by_zone())
    cluster.add_zones(b=1)
    web = cluster.deploy(replicas=2, spread=by_zone(), wait=False)
    eventually(web.pins, {"a": 1, "b": 1})
    cluster.lose("a-0")
    resume_scheduler()
    eventually(web.pods_by_zone, {"b": 2})
    assert cluster.client.get(PODS, "bare", cluster.namespace)["spec"]["nodeSelector"] == {
        ZONE: "a"
    }


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"domains": [{"name": "a", "weight": -1}]}, r"spec.domains\[0\].weight"),
        ({"domains": [{"name": "a"}, {"name": "a"}]}, r"spec.domains\[1\]: Duplicate"),
        ({"fallbackAfter": "soon"}, "spec.fallbackAfter"),
        (
            {"podSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}},
            "spec.podSelector",
        ),
    ],
)
def test_the_crd_refuses_a_bad_policy_and_names_the_field(cluster, spec, field):
    with pytest.raises(Invalid, match=field):
        cluster.spread_policy(topologyKey=ZONE, **spec)


def test_a_bad_policy_that_gets_past_the_crd_says_so_in_its_status(cluster):
    cluster.spread_policy(topologyKey="a" * 260 + "/zone")
    status = eventually(lambda: cluster.client.get(SPREAD_POLICIES, "policy").get("status"))
    assert status["conditions"][0]["status"] == "False"
    assert "spec.topologyKey" in status["conditions"][0]["message"]


def test_pods_that_found_no_room_run_once_there_is_some_though_a_zone_is_down(cluster, ballast):
    for zone in "abc":
        cluster.add_node(f"{zone}-0", zone, cpu=4)
        cluster.create_pod(f"filler-{zone}", cpu=4, nodeName=f"{zone}-0")
    cluster.lose("c-0")
    web = cluster.deploy(replicas=6, spread=by_zone(), cpu=1, wait=False)
    eventually(web.pins, {"a": 3, "b": 3})
    cluster.kubectl("delete", "pods", "filler-a", "filler-b")
    assert web.wait().pods_by_zone() == {"a": 3, "b": 3}  # Stock runs one in each.
