"""Every kind of remedy and blocker, on the real control plane.

Each case is asked about, its remedy is followed word for word, and it is asked about again. Then
zone c is really lost or drained, and the workload must come through.
"""

import pytest

from tests.reports.whatif.rehearsal import evict, take_down
from tests.reports.whatif.seeded import stateful_set, term
from tests.support import volumes
from tests.support.advice import follow, is_rolled_out
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from tests.support.workload import is_running
from webhook.api.annotations import SURVIVE
from webhook.api.selectors import ZONE
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import snapshot
from webhook.kube.client import ApiError, NotFound, connect
from webhook.kube.resources import BUDGETS, NODES, PODS, QUOTAS, VOLUMES
from webhook.reports.whatif import disruptions
from webhook.reports.whatif.assessment import assess
from webhook.sandbox import objects

LOST = f"{ZONE}=c"
EVERYTHING = [{"operator": "Exists", "effect": each} for each in ("NoSchedule", "NoExecute")]


def web(cluster, replicas, **details):
    return objects.deployment(cluster.namespace, "web", replicas, **details)


def job(pods, **spec):
    template = objects.pod_template("web", restartPolicy="Never")
    spec |= {"parallelism": pods, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "web"}, "spec": spec}


def started(cluster, manifest):
    cluster.create(manifest)
    eventually(lambda: is_rolled_out(cluster, manifest))
    return manifest


def in_c(cluster, manifest, **node):
    """Zones a and b come only once it runs."""
    cluster.add_zone("c", 1, **node)
    started(cluster, manifest)
    cluster.add_zones(a=1, b=1)
    return manifest


def in_each(cluster, manifest, **node):
    for zone in "abc":
        cluster.add_zone(zone, 1, **node)
    return started(cluster, manifest)


def budget(cluster, name="guard", **spec):
    spec["selector"] = {"matchLabels": {"app": "web"}}
    metadata = {"name": name, "namespace": cluster.namespace}
    cluster.client.create(BUDGETS, {"metadata": metadata, "spec": spec})


def quota(cluster, hard):
    metadata = {"name": "team", "namespace": cluster.namespace}
    cluster.client.create(QUOTAS, {"metadata": metadata, "spec": {"hard": hard}})
    eventually(lambda: cluster.client.get(QUOTAS, "team", cluster.namespace)["status"].get("used"))


def set_status(cluster, pod, **status):
    name = pod["metadata"]["name"]
    cluster.client.patch(PODS, name, {"status": status}, cluster.namespace, subresource="status")


def on_c(cluster):
    pods = cluster.pods("app=web")
    return [p for p in pods if p["spec"].get("nodeName") == "c-0" and is_running(p)]


def ask(cluster, is_drain):
    view = snapshot(cluster.client, Kind)
    asked = (
        [disruptions.drain(view.nodes, LOST)] if is_drain else disruptions.losses(view.nodes, LOST)
    )
    return assess(view, asked, None).scenarios[0]


def findings(scenario):
    failing = [row for row in scenario.workloads if not row.passes]
    return [each.remedy and each.remedy.action for each in (*scenario.blockers, *failing)]


def await_remedy(cluster, is_drain, words):
    """Budgets and quotas are counted a moment after each change."""

    def offered():
        actions = set(findings(ask(cluster, is_drain)))
        assert len(actions) == 1, actions
        [action] = actions
        assert words in str(action)
        return action

    return eventually(offered, interval=0.2)


def running_elsewhere(cluster):
    pods = (p for p in cluster.pods("app=web") if "deletionTimestamp" not in p["metadata"])
    return sum(is_running(p) and p["spec"]["nodeName"] != "c-0" for p in pods)


def size_of(manifest):
    return manifest["spec"].get("replicas") or manifest["spec"].get("parallelism", 1)


def lose_c(cluster):
    take_down(cluster.client, ["c-0"])
    for pod in on_c(cluster):
        evict(cluster.client, pod, stays_terminating=True)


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


# Outages


def hard_spread(cluster):
    return in_each(cluster, web(cluster, 3, spread=by_zone(minDomains=3))), "set minDomains: 2"


def zone_anti_affinity(cluster):
    apart = {"podAntiAffinity": term(ZONE, "web")}
    return in_each(cluster, web(cluster, 3, affinity=apart)), "maxSurge: 0 and maxUnavailable: 1"


def pod_affinity(cluster):
    cluster.add_zone("c", 1)
    cluster.create_pod("cache", nodeName="c-0", annotations={SURVIVE: "Ignore"})
    manifest = started(cluster, web(cluster, 1, affinity={"podAffinity": term(ZONE, "cache")}))
    cluster.add_zone("a", 1)
    return manifest, "make its pod affinity preferred"


def full_nodes(cluster):
    return in_each(cluster, web(cluster, 3, cpu=3), cpu=4), "add 1 node like"


def selects_one_zone(cluster):
    manifest = web(cluster, 2, nodeSelector={ZONE: "c"})
    return in_c(cluster, manifest), f"remove {ZONE} from its nodeSelector"


def paused_in_one_zone_under_a_full_quota(cluster):
    manifest = in_c(cluster, web(cluster, 3, spread=by_zone(hard=False)))
    cluster.kubectl("rollout", "pause", "deployment/web")
    manifest["spec"]["paused"] = True
    quota(cluster, {"pods": "3"})
    return manifest, "resume its rollout, and set maxSurge: 0"


def skewed_since_an_outage(cluster):
    spread = by_zone(nodeTaintsPolicy="Honor", matchLabelKeys=["pod-template-hash"])
    return in_c(cluster, web(cluster, 2, spread=spread)), "restart its rollout"


def too_few_replicas(cluster):
    return in_c(cluster, web(cluster, 1, annotations={SURVIVE: "1"})), "run 2 replicas"


def zonal_volume(cluster):
    for each in volumes.bound_pair(cluster.namespace, "data", (ZONE, "c")):
        cluster.create(each)
    disk = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    return in_c(cluster, web(cluster, 1, volumes=disk)), "keep its data on storage"


def tolerates_everything(cluster):
    manifest = web(cluster, 1, tolerations=EVERYTHING)
    pool = {"taints": [{"key": "pool", "value": "x", "effect": "NoSchedule"}]}
    return in_c(cluster, manifest, **pool), "and let it tolerate pool=x:NoSchedule"


def bare_pod(cluster):
    return in_c(cluster, objects.pod(cluster.namespace, "web")), "run it under a Deployment"


def counted_by_a_quota_while_stuck(cluster):
    manifest = in_c(cluster, web(cluster, 1))
    quota(cluster, {"count/pods": "1"})
    return manifest, "raise count/pods to 2 in the ResourceQuota team"


@pytest.mark.parametrize(
    "case",
    [
        *(hard_spread, zone_anti_affinity, pod_affinity, full_nodes, selects_one_zone),
        *(paused_in_one_zone_under_a_full_quota, skewed_since_an_outage, too_few_replicas),
        *(zonal_volume, tolerates_everything, bare_pod, counted_by_a_quota_while_stuck),
    ],
)
def test_a_remedy_gets_a_workload_through_an_outage(cluster, case):
    manifest, words = case(cluster)
    manifest = follow(cluster, manifest, await_remedy(cluster, False, words))
    eventually(lambda: is_rolled_out(cluster, manifest))
    eventually(lambda: findings(ask(cluster, False)), [], interval=0.2)
    assert running_elsewhere(cluster) or size_of(manifest) == 1
    if case is paused_in_one_zone_under_a_full_quota:  # It is recounted only every five minutes.
        cluster.client.delete(QUOTAS, "team", cluster.namespace)
    lose_c(cluster)
    eventually(lambda: running_elsewhere(cluster), size_of(manifest))


def test_a_job_with_a_higher_backoff_limit_outlives_its_pod(cluster):
    manifest = in_c(cluster, job(1, backoffLimit=0))
    follow(cluster, manifest, await_remedy(cluster, False, "raise its backoffLimit by 1"))
    assert ask(cluster, False).survives
    lose_c(cluster)
    eventually(lambda: running_elsewhere(cluster), 1)


def test_a_stateful_pod_is_released_by_the_out_of_service_taint(cluster):
    in_c(cluster, stateful_set(web(cluster, 1)))
    key, value, effect = "node.kubernetes.io/out-of-service", "nodeshutdown", "NoExecute"
    await_remedy(cluster, False, f"taint them {key}={value}:{effect}")
    cluster.sandbox.kubelet.stop()  # The lost node's is gone, so the deletion is never finished.
    take_down(cluster.client, ["c-0"])
    evict(cluster.client, on_c(cluster)[0], stays_terminating=False)
    cluster.taint("c-0", key, value, effect)
    eventually(lambda: {p["spec"].get("nodeName") for p in cluster.pods()} & {"a-0", "b-0"})


def test_a_quorum_is_won_by_giving_one_member_a_volume_in_another_zone(cluster):
    cluster.create(volumes.storage_class("zonal"))
    cluster.add_zones(a=1, c=1)
    with volumes.provisioner(cluster.client, ZONE):
        manifest = stateful_set(web(cluster, 2), storage_class="zonal")
        cluster.cordon("a-0")
        started(cluster, manifest)
        cluster.uncordon("a-0")
        cluster.cordon("c-0")
        manifest = follow(cluster, manifest, "run 3 replicas")
        eventually(lambda: is_rolled_out(cluster, manifest))
        cluster.uncordon("c-0")
        cluster.add_zone("b", 1)
        follow(cluster, manifest, await_remedy(cluster, False, "delete that pod with its claim"))
        eventually(lambda: is_rolled_out(cluster, manifest))
    assert (ask(cluster, False).survives, running_elsewhere(cluster)) == (True, 2)
    cluster.client.request("DELETE", VOLUMES.path())


# Drains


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
