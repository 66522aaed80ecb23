"""A workload with a Pending pod waits, and the other workloads go on."""

import json

import pytest

from tests.spread.rebalancing.worlds import plans, run
from tests.support.builders import World, replica
from tests.support.cluster import by_hostname, by_zone
from tests.support.commands import run_ballast
from tests.support.rebalancing import messages
from tests.support.waiting import eventually

SOFTLY = [by_zone(hard=False), by_hostname(hard=False)]


@pytest.mark.parametrize("node", [None, "gone"])
def test_a_workload_that_is_uneven_only_by_host_waits_for_a_pod_with_no_node(node):
    world = World(a=2, b=1)
    run(world, "a-0 a-0 a-0 a-1 b-0 b-0 b-0 b-0", "api", spread=SOFTLY, replicas=9)
    world.see(replica("api", spread=SOFTLY), node, unschedulable=not node)
    run(world, "a-0 a-1 a-0 a-1", "web")

    api, web = plans(world)
    assert (api.moves, api.skip.reason) == ([], "DrainInProgress" if node else "PodsUnready")
    assert (len(web.moves), web.skip) == (2, None)


@pytest.mark.serve("--rebalance-after=0s")
def test_audit_and_whatif_go_on_past_a_workload_with_a_pending_pod(cluster, ballast):
    cluster.add_node("a-0", "a", cpu=3.5)
    cluster.add_node("a-1", "a", cpu=1.5)
    cluster.deploy("web", replicas=4, spread=by_zone(), cpu="10m")
    cluster.add_node("b-0", "b", cpu=4.5)
    api = cluster.deploy("api", replicas=9, spread=SOFTLY, cpu=1, wait=False)
    eventually(api.pods_by_zone, {"a": 4, "b": 4})

    def answer():
        done = run_ballast("whatif", "rebalance", f"--kubeconfig={cluster.kubeconfig}", "-ojson")
        return [(w["name"], w["moves"], w["reason"]) for w in json.loads(done.stdout)["workloads"]]

    eventually(answer, [("api", 0, "PodsUnready"), ("web", 2, None)])
    stuck = "ballast_rebalance_stuck_workloads"
    eventually(lambda: ballast.metric(stuck, reason="PodsUnready"), 1)
    assert ballast.metric("ballast_rebalance_planned_moves", mode="Audit") == 2
    eventually(lambda: messages(cluster, "WouldRebalance"))
