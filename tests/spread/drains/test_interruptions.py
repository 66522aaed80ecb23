"""A hold ends, and leaves no pod behind, whatever becomes of the replacement or of Ballast."""

import signal
import time

import pytest

from tests.support.commands import run_ballast
from tests.support.drains import SURGE, evict, on_the_old_node, wait_for_budgets
from tests.support.rebalancing import Witness, add_budget, controllers, messages, released, uids
from tests.support.serving import Pair
from tests.support.waiting import eventually
from webhook.api.annotations import DO_NOT_DISRUPT
from webhook.api.duration import parse_duration
from webhook.api.timestamps import parse_timestamp
from webhook.kube.evictions import answers_eviction_probe


@pytest.mark.serve(*SURGE, "--surge-timeout=2s")
def test_at_the_deadline_the_eviction_gets_the_stock_answer(cluster, surging):
    plain, guarded = on_the_old_node(cluster, "plain", "guarded")
    add_budget(cluster, "guarded", maxUnavailable=0)
    wait_for_budgets(cluster)
    (doomed,), (kept,) = plain.pods(), guarded.pods()
    cluster.kubectl("label", "node", "old", "karpenter.sh/nodepool=default")
    cluster.cordon("old")
    cluster.catch_up()
    cluster.sandbox.kubelet.stop()
    with Witness(cluster, "plain") as witness, Witness(cluster, "guarded") as other:
        assert all("Ballast is waiting" in evict(cluster, pod) for pod in (doomed, kept))
        eventually(lambda: evict(cluster, doomed), None)
        eventually(lambda: "would violate the pod's disruption budget" in evict(cluster, kept))
        eventually(lambda: messages(cluster, "EvictedFirst", "plain"))
        # The guarded pod's move goes on, so Karpenter must still buy nothing for that pod.
        eventually(lambda: undisrupted_for(cluster, kept) > 20)

        cluster.sandbox.kubelet.start()
        eventually(lambda: [plain.pods_by_node(), guarded.pods_by_node()], [{"new": 1}] * 2)
    assert [(each.fewest_ready, each.created) for each in (witness, other)] == [(0, 1), (1, 1)]


def undisrupted_for(cluster, pod):
    """For how many more seconds Karpenter leaves the pod alone."""
    stored = cluster.pod(pod["metadata"]["name"])
    lasts = parse_duration(stored["metadata"]["annotations"][DO_NOT_DISRUPT])
    return parse_timestamp(stored["status"]["startTime"]) + lasts - time.time()


def test_through_a_leaders_crash_the_pod_is_held_and_then_moved(
    cluster, installed, eviction_webhook
):
    (web,) = on_the_old_node(cluster, "web")
    (old,) = web.pods()
    cluster.cordon("old")
    with Pair(cluster.sandbox, installed.port, *SURGE) as pair, Witness(cluster) as witness:
        eventually(lambda: answers_eviction_probe(cluster.client, "default"))
        leader, follower = pair.leader(), pair.follower()
        cluster.sandbox.kubelet.stop()
        assert evict(cluster, old)
        eventually(lambda: released(cluster))
        follower.catch_up()

        pair.balancer.backends.remove(leader.port)
        leader.process.send_signal(signal.SIGKILL)
        eventually(lambda: answers_eviction_probe(cluster.client, "default"))
        assert "Ballast is waiting" in evict(cluster, old)
        cluster.sandbox.kubelet.start()
        eventually(web.pods_by_node, {"new": 1})
    assert (witness.fewest_ready, witness.created) == (1, 1)


@pytest.mark.serve(*SURGE)
def test_when_ballast_stops_the_move_is_undone_and_evictions_pass(cluster, surging):
    (web,) = on_the_old_node(cluster, "web")
    (old,) = web.pods()
    cluster.cordon("old")
    with cluster.scheduler_held():
        assert evict(cluster, old)
        eventually(web.pending)
        surging.process.send_signal(signal.SIGTERM)
        eventually(lambda: (uids(web.pods()), controllers(web)), (uids([old]), ["ReplicaSet"]))
        eventually(lambda: not surging.running)
    assert evict(cluster, old) is None


@pytest.mark.serve
def test_doctor_names_a_webhook_with_no_flag_behind_it(cluster, eviction_webhook, ballast):
    done = run_ballast("doctor", "--only=drains", f"--kubeconfig={cluster.kubeconfig}")
    assert done.returncode == 1
    assert "runs without --surge-evictions" in done.stdout
