"""Every kind of blocker and remedy for a drain, on the real control plane.

Each case is asked about, its remedy is followed word for word, and it is asked about again. Then
zone c is really drained, and the workload must come through.
"""

import pytest

from tests.reports.whatif.applying import (
    EVERYTHING,
    LOST,
    ask,
    await_remedy,
    bare_pod,
    findings,
    in_c,
    on_c,
    quota,
    running_elsewhere,
    size_of,
    started,
    tolerates_everything,
    web,
)
from tests.reports.whatif.rehearsal import take_down
from tests.support.advice import follow, is_rolled_out
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.kube.client import ApiError, NotFound, connect
from webhook.kube.resources import BUDGETS, NODES, PODS
from webhook.sandbox import objects


def budget(cluster, name="guard", **spec):
    spec["selector"] = {"matchLabels": {"app": "web"}}
    metadata = {"name": name, "namespace": cluster.namespace}
    cluster.client.create(BUDGETS, {"metadata": metadata, "spec": spec})


def set_status(cluster, pod, **status):
    name = pod["metadata"]["name"]
    cluster.client.patch(PODS, name, {"status": status}, cluster.namespace, subresource="status")


def is_evicted(cluster, pod):
    name, client = pod["metadata"]["name"], connect(cluster.kubeconfig, patience=0)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        client.request("POST", PODS.path(cluster.namespace, name, "eviction"), eviction)
    except ApiError as error:
        return isinstance(error, NotFound)
    return True


def drain_c(cluster):
    take_down(cluster.client, ["c-0"], is_drain=True)
    for pod in on_c(cluster):
        eventually(lambda pod=pod: is_evicted(cluster, pod))


def budget_allows_nothing(cluster):
    budget(cluster, minAvailable="100%")
    return in_c(cluster, web(cluster, 2)), "set minAvailable: 1"


def two_budgets(cluster):
    budget(cluster, "one", maxUnavailable=0)
    budget(cluster, "two", minAvailable=2)
    words = "take them out of the budget two, and set maxUnavailable: 1 in the budget one"
    return in_c(cluster, web(cluster, 2)), words


def budget_cannot_be_counted(cluster):
    """Its counts are left from when it had a minimum, and say that a pod may go."""
    budget(cluster, minAvailable=1)
    manifest = in_c(cluster, web(cluster, 2))
    eventually(
        lambda: cluster.client.get(BUDGETS, "guard", cluster.namespace)["status"][
            "disruptionsAllowed"
        ]
    )
    owner = {"apiVersion": "v1", "kind": "Node", "name": "a-0", "controller": True}
    owner["uid"] = cluster.client.get(NODES, "a-0")["metadata"]["uid"]
    odd = objects.pod(cluster.namespace, "odd", labels={"app": "odd"}, nodeName="a-0")
    odd["metadata"]["ownerReferences"] = [owner]
    cluster.create(odd)
    cluster.node_of("odd")
    spec = {"selector": {"matchLabels": None}, "minAvailable": None, "maxUnavailable": 1}
    cluster.client.patch(BUDGETS, "guard", {"spec": spec}, cluster.namespace)
    return manifest, "set minAvailable: 2 in place of maxUnavailable"


def pod_is_not_ready(cluster):
    budget(cluster, minAvailable=1)
    manifest = in_c(cluster, web(cluster, 1))
    set_status(cluster, on_c(cluster)[0], conditions=[{"type": "Ready", "status": "False"}])
    return manifest, "set unhealthyPodEvictionPolicy: AlwaysAllow"


@pytest.mark.parametrize(
    "case", [budget_allows_nothing, two_budgets, budget_cannot_be_counted, pod_is_not_ready]
)
def test_a_budget_refuses_an_eviction_until_its_remedy_is_followed(cluster, case):
    manifest, words = case(cluster)
    action = await_remedy(cluster, True, words)
    assert not is_evicted(cluster, on_c(cluster)[0])
    follow(cluster, manifest, action, budget="guard")
    eventually(lambda: findings(ask(cluster, True)), [], interval=0.2)
    drain_c(cluster)
    eventually(lambda: running_elsewhere(cluster), size_of(manifest))


def budget_runs_out(cluster):
    budget(cluster, maxUnavailable=1)
    manifest = web(cluster, 2, cpu=8)
    cluster.add_zone("c", 1)
    started(cluster, manifest)
    cluster.add_zone("a", 1, cpu=8)
    cluster.create_pod("filler", cpu=8, nodeName="a-0")
    return manifest, "add 2 nodes like a-0"


def no_budget(cluster):
    return in_c(cluster, web(cluster, 2)), "add a PodDisruptionBudget with maxUnavailable: 1"


def budget_allows_too_much(cluster):
    budget(cluster, maxUnavailable="100%")
    return in_c(cluster, web(cluster, 2)), "set maxUnavailable: 1 in the budget guard"


def names_its_node(cluster):
    return in_c(cluster, web(cluster, 1, nodeName="c-0")), "remove nodeName from its template"


def opts_out(cluster):
    notes = {"karpenter.sh/do-not-disrupt": "true"}
    notes["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
    return in_c(cluster, web(cluster, 1, annotations=notes)), "remove the annotation karpenter.sh"


def quota_was_lowered(cluster):
    manifest = in_c(cluster, web(cluster, 1, cpu=2))
    quota(cluster, {"requests.cpu": "1"})
    return manifest, "raise requests.cpu to 2 in the ResourceQuota team"


def quota_demands_a_limit(cluster):
    manifest = in_c(cluster, web(cluster, 1))
    quota(cluster, {"limits.cpu": "8"})
    return manifest, "set limits.cpu in each of its containers"


@pytest.mark.parametrize(
    "case",
    [
        *(budget_runs_out, no_budget, budget_allows_too_much, names_its_node, opts_out),
        *(bare_pod, tolerates_everything, quota_was_lowered, quota_demands_a_limit),
    ],
)
def test_a_remedy_gets_a_workload_through_a_drain(cluster, case):
    manifest, words = case(cluster)
    manifest = follow(cluster, manifest, await_remedy(cluster, True, words), budget="guard")
    eventually(lambda: is_rolled_out(cluster, manifest))
    eventually(lambda: findings(ask(cluster, True)), [], interval=0.2)
    drain_c(cluster)
    eventually(lambda: running_elsewhere(cluster), size_of(manifest))


def test_a_pod_that_tolerates_the_cordon_does_come_back(cluster):
    cluster.add_zones(a=1, c=1)
    cluster.create_pod("filler", cpu=15, memory="60Gi", nodeName="a-0")
    started(cluster, web(cluster, 1, tolerations=EVERYTHING))
    assert [each.reason for each in ask(cluster, True).blockers] == ["ComesBack"]
    old = on_c(cluster)[0]["metadata"]["uid"]
    drain_c(cluster)
    eventually(lambda: {each["metadata"]["uid"] for each in on_c(cluster)} - {old})


def test_no_budget_holds_a_pod_that_has_yet_to_start(cluster):
    budget(cluster, minAvailable=1)
    cluster.add_zone("c", 1)
    cluster.sandbox.kubelet.stop()
    cluster.create(web(cluster, 1))
    [pod] = eventually(lambda: [p for p in cluster.pods() if p["spec"].get("nodeName")])
    cluster.add_zone("a", 1)
    assert (ask(cluster, True).blockers, is_evicted(cluster, pod)) == ([], True)


def test_the_flag_for_an_empty_dir_is_one_that_both_commands_have(cluster):
    in_c(cluster, web(cluster, 1, volumes=[{"name": "cache", "emptyDir": {}}]))
    flag = "--delete-emptydir-data"
    await_remedy(cluster, True, f"pass {flag}")
    asked = ("whatif", "drain", "-l", LOST, "--check", f"--kubeconfig={cluster.kubeconfig}")
    done = run_ballast(*asked, flag)
    assert (done.returncode, "emptyDir volumes would be deleted" in done.stdout) == (0, True)
    cluster.kubectl("drain", "c-0", flag)
    eventually(lambda: running_elsewhere(cluster), 1)
