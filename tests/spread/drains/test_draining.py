"""What a drain does to workloads, on the real control plane."""

import contextlib

import pytest

from tests.support.drains import BUDGETS, SURGE, draining, evict, wait_for_budgets
from tests.support.rebalancing import (
    Witness,
    add_budget,
    controllers,
    deploy,
    messages,
    released,
    uids,
)
from tests.support.waiting import eventually
from webhook.api.annotations import DO_NOT_DISRUPT, SCALE_UP_DELAY
from webhook.kube.resources import DEPLOYMENTS, PODS

pytestmark = pytest.mark.serve(*SURGE, "--rebalance-after=0s")


def on_the_old_node(cluster, *names, replicas=1, **details):
    """Running Deployments on the node `old`, and an empty node `new`."""
    cluster.add_node("old", "a")
    apps = [deploy(cluster, name, replicas=replicas, spread=(), **details) for name in names]
    for app in apps:
        app.wait()
    cluster.add_node("new", "a")
    cluster.catch_up()
    return apps


def test_kubectl_moves_single_replicas_under_any_budget_with_no_gap(cluster, surging):
    apps = on_the_old_node(cluster, *BUDGETS)
    for name, budget in BUDGETS.items():
        if budget:
            add_budget(cluster, name, **budget)
    wait_for_budgets(cluster)
    moved = surging.metric("ballast_drain_moves_total", outcome="Moved")

    with contextlib.ExitStack() as stack:
        witnesses = [stack.enter_context(Witness(cluster, name)) for name in BUDGETS]
        printed = cluster.kubectl("drain", "old", "--timeout=60s")

    assert "node/old drained" in printed
    assert [(each.fewest_ready, each.created) for each in witnesses] == [(1, 1)] * 4
    assert [(app.pods_by_node(), controllers(app)) for app in apps] == [
        ({"new": 1}, ["ReplicaSet"])
    ] * 4
    stored = cluster.client.list(DEPLOYMENTS, cluster.namespace)
    assert [each["metadata"]["generation"] for each in stored] == [1] * 4
    eventually(lambda: surging.metric("ballast_drain_moves_total", outcome="Moved"), moved + 4)
    for reason in ("EvictionHeld", "Moved"):
        eventually(lambda reason=reason: len(messages(cluster, reason, "plain")), 1)


def test_the_refusal_names_what_is_awaited_and_an_uncordon_undoes_the_move(cluster, surging):
    (web,) = on_the_old_node(cluster, "web")
    (old,) = web.pods()
    cluster.sandbox.kubelet.stop()
    with draining(cluster.sandbox, "old") as kubectl:
        refusal = next(line for line in kubectl.stdout if "will retry" in line)
    assert "Ballast is waiting for a replacement to be created, because too few" in refusal
    (new,) = eventually(lambda: [p for p in web.pods() if p["spec"].get("nodeName") == "new"])
    eventually(lambda: f"{new['metadata']['name']} to be Ready on new" in evict(cluster, old))

    cluster.uncordon("old")
    eventually(lambda: (uids(web.pods()), controllers(web)), (uids([old]), ["ReplicaSet"]))
    assert web.pods()[0]["metadata"]["labels"] == old["metadata"]["labels"]
    assert "no longer being drained" in eventually(lambda: messages(cluster, "MoveUndone"))[0]

    cluster.sandbox.kubelet.start()
    cluster.cordon("old")
    cluster.catch_up()
    with Witness(cluster) as witness:
        eventually(lambda: evict(cluster, old), None)
        eventually(web.pods_by_node, {"new": 1})
    assert witness.fewest_ready == 1


def test_of_replicas_that_are_evicted_together_only_the_last_is_held(cluster, surging):
    (web,) = on_the_old_node(cluster, "web", replicas=12)
    cluster.cordon("old")
    cluster.sandbox.kubelet.stop()
    with Witness(cluster) as witness:
        refusals = [evict(cluster, pod) for pod in web.pods()]
        assert [bool(each) for each in refusals] == [False] * 11 + [True]
        cluster.sandbox.kubelet.start()
        eventually(web.pods_by_node, {"new": 12})
    assert (witness.fewest_ready, witness.created) == (1, 12)


def test_a_dry_run_moves_nothing(cluster, surging):
    (web,) = on_the_old_node(cluster, "web")
    before, counted = web.pods(), surging.metric("ballast_evictions_total", reason="DryRun")
    assert "drained (server dry run)" in cluster.kubectl("drain", "old", "--dry-run=server")
    assert surging.metric("ballast_evictions_total", reason="DryRun") == counted + 1
    assert (uids(web.pods()), released(cluster)) == (uids(before), [])


@pytest.mark.parametrize(
    ("taint", "annotation"),
    [
        ("karpenter.sh/disrupted", DO_NOT_DISRUPT),
        ("ToBeDeletedByClusterAutoscaler", SCALE_UP_DELAY),
    ],
)
def test_an_autoscaler_is_told_to_buy_nothing_for_the_old_pod(cluster, surging, taint, annotation):
    (web,) = on_the_old_node(cluster, "web")
    (old,) = web.pods()
    cluster.taint("old", taint)
    cluster.catch_up()
    cluster.sandbox.kubelet.stop()
    assert evict(cluster, old)
    (held,) = eventually(lambda: released(cluster))
    assert 90 <= int(held["metadata"]["annotations"][annotation].removesuffix("s")) < 150

    cluster.regain("old")
    eventually(lambda: controllers(web), ["ReplicaSet"])
    assert annotation not in web.pods()[0]["metadata"].get("annotations", {})


def test_ballast_finishes_for_a_caller_that_asks_once_and_keeps_its_grace_period(cluster, surging):
    (web,) = on_the_old_node(cluster, "web", spec={"minReadySeconds": 1})
    (old,) = web.pods()
    name, keep = old["metadata"]["name"], '{"metadata": {"finalizers": ["example.com/test"]}}'
    cluster.kubectl("patch", "pod", name, "-p", keep)
    with cluster.scheduler_held():
        assert evict(cluster, old, gracePeriodSeconds=7)
        cluster.sandbox.kubelet.stop()
        cluster.cordon("old")
        eventually(web.pending)
    (new,) = eventually(lambda: [p for p in web.pods() if p["spec"].get("nodeName") == "new"])
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    status = {"status": {"phase": "Running", "conditions": [ready]}}
    cluster.client.patch(
        PODS, new["metadata"]["name"], status, cluster.namespace, subresource="status"
    )
    eventually(lambda: cluster.pod(name)["metadata"].get("deletionGracePeriodSeconds"), 7)


def test_replacements_leave_a_drained_zone_and_come_back(cluster, surging):
    cluster.add_zones(a=1, b=1, c=1)
    web, guarded = deploy(cluster, replicas=6).wait(), deploy(cluster, "guarded").wait()
    add_budget(cluster, "guarded", maxUnavailable=0)
    wait_for_budgets(cluster)
    with Witness(cluster, "guarded") as witness:
        cluster.kubectl("drain", "c-0", "--timeout=60s")
        eventually(web.pods_by_zone, {"a": 3, "b": 3})
        assert sorted(guarded.pods_by_zone().values()) == [1, 2]
        cluster.uncordon("c-0")
        eventually(web.pods_by_zone, dict.fromkeys("abc", 2))
        eventually(guarded.pods_by_zone, dict.fromkeys("abc", 1))
    assert witness.fewest_ready == 3
