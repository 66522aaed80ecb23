"""A move outlives the process that began it, and no pod is left behind."""

import signal
import time

import pytest

from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.rebalancing import (
    ENFORCE,
    EVEN,
    Witness,
    add_budget,
    controllers,
    deploy,
    leave_in_mid_move,
    lose_zone_c,
    messages,
    regain_zone_c,
    released,
    uids,
)
from tests.support.serving import Pair
from tests.support.waiting import consistently, eventually
from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import Kind
from webhook.cluster.live import LiveView
from webhook.cluster.sync import snapshot
from webhook.kube.client import Conflict
from webhook.spread.rebalancing import undoing, writes
from webhook.spread.rebalancing.events import Announcer
from webhook.spread.rebalancing.finishing import Finisher
from webhook.spread.rebalancing.pacing import Pacing
from webhook.spread.rebalancing.planning import plan
from webhook.spread.rebalancing.starting import Starter
from webhook.spread.rebalancing.undo_right import UndoRight

pytestmark = pytest.mark.serve(*ENFORCE)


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


@pytest.mark.parametrize("flag", ["--rebalance=Off", "--mode=Off"])
def test_after_a_switch_to_off_it_is_undone(cluster, ballast, flag):
    lose_zone_c(cluster)
    web = deploy(cluster).wait()
    before = {pod["metadata"]["uid"]: pod["metadata"] for pod in web.pods()}
    regain_zone_c(cluster, starts_pods=False)
    eventually(lambda: web.pins().get("c"))
    ballast.kill()
    cluster.sandbox.kubelet.start()
    eventually(lambda: len(web.running()), 4)
    ballast.start(flag)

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


def test_a_move_goes_on_under_a_successor_and_the_last_replica_undoes_it(cluster, installed):
    lose_zone_c(cluster)
    web = deploy(cluster, spread=by_zone(hard=False)).wait()
    before = uids(web.pods())
    with Pair(cluster.sandbox, installed.port, *ENFORCE, "--drain=1s") as pair:
        pair.wait_until_called()
        regain_zone_c(cluster, starts_pods=False)
        moving = uids(eventually(lambda: released(cluster)))
        first, last = pair.leader(), pair.follower()
        assert first.process.terminate() == 0
        assert (uids(released(cluster)), messages(cluster, "MoveUndone")) == (moving, [])
        assert last.process.terminate() == 0
    assert released(cluster) == []
    eventually(lambda: uids(web.pods()), before)


def test_the_last_replica_undoes_a_move_although_a_dead_leader_holds_the_lease(cluster, installed):
    lose_zone_c(cluster)
    deploy(cluster, spread=by_zone(hard=False)).wait()
    with Pair(cluster.sandbox, installed.port, *ENFORCE) as pair:
        pair.wait_until_called()
        regain_zone_c(cluster, starts_pods=False)
        eventually(lambda: released(cluster))
        leader, last = pair.leader(), pair.follower()
        leader.kill()
        assert last.process.terminate() == 0
    assert released(cluster) == []


def test_a_running_ballast_starts_no_move_straight_after_a_release(cluster, ballast):
    lose_zone_c(cluster)
    web = deploy(cluster)
    regain_zone_c(cluster, web, starts_pods=False)
    eventually(lambda: web.pins().get("c"))
    assert run_ballast("release", f"--kubeconfig={cluster.kubeconfig}").returncode == 0
    eventually(lambda: ballast.metric("ballast_rebalance_planned_moves"))
    consistently(lambda: len(messages(cluster, "MoveStarted")), 1, seconds=2)


def test_a_pod_whose_move_was_undone_meanwhile_is_not_evicted(cluster):
    """The undo deletes the replacement, so the eviction would leave the workload with no pod."""
    cluster.add_zones(a=1)
    web = cluster.deploy(replicas=1)
    old = leave_in_mid_move(web)
    eventually(lambda: len(web.running()), 2)
    (about_to_be_evicted,) = writes.list_released(cluster.client, cluster.namespace)
    undoing.undo(cluster.client, about_to_be_evicted)
    with pytest.raises(Conflict):
        writes.evict(cluster.client, about_to_be_evicted)
    eventually(lambda: uids(web.pods()), {old})


def start_from(cluster, view):
    """Offer each skewed workload once to a starter that sees `view`. Returns the apps it moved."""
    settings, pacing, due = Settings(rebalance=Mode.ENFORCE, rebalance_after=0), Pacing(), {}
    view.clock = lambda: time.time() + 5  # By then, every Ready pod is available.
    pacing.see_nodes(view.nodes.records, 0)
    for planned in plan(view.fork(), settings):
        pacing.see_skewed(planned.workload.name, 0)
        due[planned.workload.name] = planned.workload.owner
    client = cluster.client
    starter = Starter(
        client, LiveView(view), settings, pacing, Announcer(client), UndoRight(client, settings)
    )
    for _ in range(len(due)):
        starter.step(due)
    return [pod["metadata"]["labels"]["app"] for pod in released(cluster)]


def test_no_move_starts_while_a_controllers_watch_is_behind(cluster, request):
    lose_zone_c(cluster)
    apps = ("s", "r", "z", "quiet")
    scaled, rolled, resized, quiet = (deploy(cluster, n, spread=by_zone(hard=False)) for n in apps)
    regain_zone_c(cluster, scaled, rolled, resized, quiet)
    cluster.kubectl("rollout", "status", "deployment")
    behind = snapshot(cluster.client, Kind)
    # The pods stay as the view has them, as they do for a moment after any edit.
    cluster.sandbox.controller_manager.send_signal(signal.SIGSTOP)
    request.addfinalizer(lambda: cluster.sandbox.controller_manager.send_signal(signal.SIGCONT))
    scaled.scale(2, wait=False)
    rolled.roll_out(wait=False)
    cluster.kubectl("scale", "replicaset", "--selector=app=z", "--replicas=2")
    assert start_from(cluster, behind) == ["quiet"]
