"""What a drain does to workloads, on the real control plane."""

import contextlib
import json
import re
import shlex

import pytest

from tests.support.commands import run_ballast
from tests.support.drains import BUDGETS, SURGE, draining, evict, on_the_old_node, wait_for_budgets
from tests.support.installs import CHECKOUT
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
from webhook.sandbox.objects import ZONE

pytestmark = pytest.mark.serve(*SURGE)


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


def test_a_hold_ends_as_soon_as_the_replacement_is_refused(cluster, surging):
    apps = on_the_old_node(cluster, "web", "cart", "mail")
    too_large = {"limits": [{"type": "Container", "min": {"cpu": "1"}}]}
    limits = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "large"}}
    cluster.create(limits | {"spec": too_large})
    cluster.cordon("old")
    cluster.catch_up()
    pods = [pod for app in apps for pod in app.pods()]
    assert all(evict(cluster, pod) for pod in pods)
    eventually(lambda: all(messages(cluster, "MoveUndone", app.name) for app in apps))
    eventually(lambda: [evict(cluster, pod) for pod in pods], [None] * 3, timeout=20)


def test_a_dry_run_moves_nothing(cluster, surging):
    (web,) = on_the_old_node(cluster, "web")
    before, counted = web.pods(), surging.metric("ballast_evictions_total", reason="DryRun")
    assert "drained (server dry run)" in cluster.kubectl("drain", "old", "--dry-run=server")
    assert surging.metric("ballast_evictions_total", reason="DryRun") == counted + 1
    assert (uids(web.pods()), released(cluster)) == (uids(before), [])


@pytest.mark.parametrize(
    ("taint", "annotation", "lasts"),
    [
        ("karpenter.sh/disrupted", DO_NOT_DISRUPT, 90),
        ("ToBeDeletedByClusterAutoscaler", SCALE_UP_DELAY, 600),
    ],
)
def test_an_autoscaler_is_told_to_buy_nothing_for_the_old_pod(
    cluster, surging, taint, annotation, lasts
):
    (web,) = on_the_old_node(cluster, "web")
    (old,) = web.pods()
    cluster.taint("old", taint)
    cluster.catch_up()
    cluster.sandbox.kubelet.stop()
    assert evict(cluster, old)
    (held,) = eventually(lambda: released(cluster))
    assert 0 <= int(held["metadata"]["annotations"][annotation].removesuffix("s")) - lasts < 60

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


def test_the_game_day_of_the_manual(cluster, surging):
    """Predict, drain a zone, compare, uncordon, and watch it heal."""
    cluster.add_zones(a=1, b=1, c=1)
    in_c = {"preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["c"]}]}}
    liking = {"preferredDuringSchedulingIgnoredDuringExecution": [in_c | {"weight": 100}]}
    apps = {
        "web": deploy(cluster, replicas=6).wait(),
        "cart": deploy(cluster, "cart").wait(),
        "mail": deploy(cluster, "mail", replicas=1, spread=(), affinity={"nodeAffinity": liking}),
    }
    assert apps["mail"].wait().pods_by_zone() == {"c": 1}
    add_budget(cluster, "cart", maxUnavailable=0)
    wait_for_budgets(cluster)
    predict, drain, uncordon = game_day_commands()

    (scenario,) = ballast_json(cluster, *predict[1:], "--check")["scenarios"]
    predicted = {row["name"]: (row["keptServing"], row["pending"]) for row in scenario["workloads"]}
    assert predicted == {"web": (4, 0), "cart": (3, 0), "mail": (1, 0)}

    with contextlib.ExitStack() as stack:
        witnesses = {name: stack.enter_context(Witness(cluster, name)) for name in apps}
        cluster.kubectl(*drain[1:])
        assert all("c" not in app.wait().pods_by_zone() for app in apps.values())
        seen = {name: (witnesses[name].fewest_ready, len(apps[name].pending())) for name in apps}
        assert seen == predicted

        cluster.kubectl(*uncordon[1:])
        eventually(apps["web"].pods_by_zone, dict.fromkeys("abc", 2))
        eventually(apps["cart"].pods_by_zone, dict.fromkeys("abc", 1))
    assert {name: each.fewest_ready for name, each in witnesses.items()} == {
        name: kept for name, (kept, _) in predicted.items()
    }


def game_day_commands():
    page = (CHECKOUT / "docs" / "drains.md").read_text().partition("## Rehearse")[2]
    lines = re.findall(r"^\$ (.*)", page.partition("\n## ")[0], re.MULTILINE)
    return [shlex.split(line) for line in lines][:3]


def test_doctor_and_workloads_know_that_it_is_on(cluster, surging):
    on_the_old_node(cluster, "web")
    add_budget(cluster, minAvailable=1)
    (check,) = ballast_json(cluster, "doctor", "--only=drains")["checks"]
    assert (check["verdict"], check["detail"][:23]) == ("ok", "evictions reach Ballast")
    answer = ballast_json(cluster, "workloads", "-n", cluster.namespace)
    assert [(each["name"], each["canGo"]) for each in answer["singleReplicaBudgets"]] == [
        ("web", True)
    ]
    assert "They can now go" in answer["notes"][-1]


def ballast_json(cluster, *arguments):
    done = run_ballast(*arguments, f"--kubeconfig={cluster.kubeconfig}", "-o", "json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)
