"""A move outlives the process that began it, and no pod is left behind."""

import time

import pytest

from tests.support.rebalancing import (
    ENFORCE,
    EVEN,
    Witness,
    add_budget,
    controllers,
    deploy,
    lose_zone_c,
    messages,
    regain_zone_c,
    released,
)
from tests.support.waiting import eventually
from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import Kind
from webhook.cluster.live import LiveView
from webhook.cluster.sync import snapshot
from webhook.spread.rebalancing.finishing import Finisher
from webhook.spread.rebalancing.pacing import Pacing
from webhook.spread.rebalancing.telling import Announcer

pytestmark = [pytest.mark.usefixtures("may_move"), pytest.mark.serve(*ENFORCE)]


def test_after_a_crash_the_move_is_finished(cluster, ballast):
    lose_zone_c(cluster)
    web, gone = deploy(cluster).wait(), deploy(cluster, "gone")
    with Witness(cluster) as witness:
        regain_zone_c(cluster, gone, starts_pods=False)
        eventually(lambda: [each.pins().get("c") for each in (web, gone)], [1, 1])
        ballast.kill()
        cluster.sandbox.kubelet.start()
        cluster.kubectl("delete", "deployment", "gone", "--wait=false")
        eventually(gone.pods, [])
        assert sorted(controllers(web)) == ["Deployment", *["ReplicaSet"] * 3]
        ballast.start(*ENFORCE)
        eventually(web.pods_by_zone, EVEN)
    assert (witness.fewest_ready, witness.created) == (3, 1)


def test_after_a_switch_to_off_it_is_undone(cluster, ballast):
    lose_zone_c(cluster)
    web = deploy(cluster).wait()
    before = {pod["metadata"]["uid"]: pod["metadata"] for pod in web.pods()}
    regain_zone_c(cluster, starts_pods=False)
    eventually(lambda: web.pins().get("c"))
    ballast.kill()
    cluster.sandbox.kubelet.start()
    eventually(lambda: len(web.running()), 4)
    ballast.start("--rebalance=Off")

    eventually(lambda: {pod["metadata"]["uid"] for pod in web.pods()}, set(before))
    for after in (pod["metadata"] for pod in web.pods()):
        for field in ("labels", "ownerReferences"):
            assert after[field] == before[after["uid"]][field]
    assert "turned off" in eventually(lambda: messages(cluster, "MoveUndone"))[0]
    assert released(cluster) == []


def test_an_eviction_that_is_refused_for_a_minute_undoes_the_move(cluster, ballast):
    """The move is carried on by a finisher in this process, whose clock can be put forward."""
    lose_zone_c(cluster)
    web = deploy(cluster).wait()
    before = {pod["metadata"]["uid"] for pod in web.pods()}
    regain_zone_c(cluster, starts_pods=False)
    eventually(lambda: web.pins().get("c"))
    ballast.kill()
    add_budget(cluster, minAvailable=4)
    cluster.sandbox.kubelet.start()
    eventually(lambda: len(web.running()), 4)

    live, client = LiveView(snapshot(cluster.client, Kind)), cluster.client
    finisher = Finisher(client, live, Settings(rebalance=Mode.ENFORCE), Pacing(), Announcer(client))
    for later, still_released in ((5, 1), (30, 1), (70, 0)):
        live.clock = lambda later=later: time.time() + later
        finisher.step()
        assert len(released(cluster)) == still_released
    assert "the eviction was refused" in eventually(lambda: messages(cluster, "MoveUndone"))[0]
    eventually(lambda: {pod["metadata"]["uid"] for pod in web.pods()}, before)
