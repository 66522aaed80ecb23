"""Every kind of remedy for an outage, on the real control plane.

Each case is asked about, its remedy is followed word for word, and it is asked about again. Then
zone c is really lost, and the workload must come through.
"""

import pytest

from tests.reports.whatif.applying import (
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
from tests.reports.whatif.rehearsal import evict, take_down
from tests.reports.whatif.seeded import stateful_set, term
from tests.support import volumes
from tests.support.advice import follow, is_rolled_out
from tests.support.cluster import by_zone
from tests.support.waiting import eventually
from webhook.api.annotations import SURVIVE
from webhook.api.selectors import ZONE
from webhook.kube.resources import QUOTAS, VOLUMES
from webhook.sandbox import objects


def job(pods, **spec):
    template = objects.pod_template("web", restartPolicy="Never")
    spec |= {"parallelism": pods, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "web"}, "spec": spec}


def in_each(cluster, manifest, **node):
    for zone in "abc":
        cluster.add_zone(zone, 1, **node)
    return started(cluster, manifest)


def lose_c(cluster):
    take_down(cluster.client, ["c-0"])
    for pod in on_c(cluster):
        evict(cluster.client, pod, stays_terminating=True)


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
