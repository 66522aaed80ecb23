"""The commands against the real control plane, and their answers against what then happens."""

import json

import pytest

from tests.reports.whatif.rehearsal import SERVE_FLAGS, Rehearsal, evict, take_down
from tests.reports.whatif.seeded import SeededCluster, stateful_set
from tests.support.autoscalers import ClusterAutoscaler, Karpenter
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from tests.support.workload import Workload
from tests.twins.autoscaled import autoscaled
from webhook.api.errors import BallastError
from webhook.api.selectors import ZONE
from webhook.kube.resources import BUDGETS, STATEFUL_SETS
from webhook.sandbox import objects


def whatif(kubeconfig, *arguments):
    return run_ballast("whatif", *arguments, "--kubeconfig", kubeconfig)


def rehearse(cluster, seeds, replica=None):
    rehearsal = Rehearsal(cluster.sandbox, [SeededCluster(each) for each in seeds], replica)
    try:
        found = rehearsal.run()
        assert [(each, rehearsal.explain(each)) for each in found if not each.agrees] == []
        assert any(each.lost for each in found)
    finally:
        rehearsal.clear()


def test_seeded_clusters_end_as_predicted_under_stock(cluster, seed):
    rehearse(cluster, range(seed, seed + 4))


@pytest.mark.serve(*SERVE_FLAGS)
def test_seeded_clusters_end_as_predicted_with_ballast(cluster, ballast, seed):
    rehearse(cluster, range(seed + 4, seed + 7), ballast)
    cluster.add_zones(a=1, b=1, c=1)
    cluster.deploy(replicas=3, spread=by_zone())
    eventually(lambda: ballast.metric("ballast_zone_loss_survives", zone="a"), 1)
    done = whatif(cluster.kubeconfig, "lose", ZONE, "--check")
    assert (done.returncode, done.stdout.startswith("Ballast enforces")) == (0, True)


def test_a_stateful_pod_on_a_lost_node_waits_as_predicted(cluster):
    cluster.add_zone("c", 1)
    cluster.create(stateful_set(objects.deployment(cluster.namespace, "db", 1)))
    db, web = Workload(cluster, "db", 1, STATEFUL_SETS).wait(), cluster.deploy(replicas=1)
    cluster.add_zone("a", 1)
    done = whatif(cluster.kubeconfig, "lose", f"{ZONE}=c", "--check", "-o", "json")
    [scenario] = json.loads(done.stdout)["scenarios"]
    rows = [
        (r["name"], r["replicas"], r["pending"], r["unreplaced"]) for r in scenario["workloads"]
    ]
    assert (done.returncode, rows) == (1, [("db", 1, 0, 1), ("web", 1, 0, 0)])

    take_down(cluster.client, ["c-0"])
    for pod in db.pods() + web.pods():
        evict(cluster.client, pod, stays_terminating=True)
    eventually(web.pods_by_zone, {"a": 1})
    assert db.pods() == []


def test_kubectl_drain_is_stopped_by_the_blocker_and_passes_with_its_remedy(cluster):
    cluster.add_zone("c", 1)
    web = cluster.deploy(replicas=1, spread=by_zone(nodeTaintsPolicy="Honor", maxSkew=2))
    cluster.add_zone("a", 1)
    cluster.kubectl("create", "pdb", "web", "--selector=app=web", "--max-unavailable=0")

    def status():
        return cluster.client.get(BUDGETS, "web", cluster.namespace)["status"]

    eventually(lambda: status()["currentHealthy"], 1)
    done = whatif(cluster.kubeconfig, "drain", "-l", f"{ZONE}=c", "--check")
    assert done.returncode == 1
    assert "maxUnavailable: 0 allows no eviction, even with every pod Ready" in done.stdout
    assert "/web: set maxUnavailable: 1" in done.stdout
    with pytest.raises(BallastError, match="disruption budget"):
        cluster.kubectl("drain", "c-0", "--dry-run=server", "--timeout=1s")

    cluster.client.patch(BUDGETS, "web", {"spec": {"maxUnavailable": 1}}, cluster.namespace)
    eventually(lambda: status()["disruptionsAllowed"], 1)
    assert whatif(cluster.kubeconfig, "drain", "-l", f"{ZONE}=c", "--check").returncode == 0
    cluster.kubectl("drain", "c-0", "--timeout=60s")
    eventually(web.pods_by_zone, {"a": 1})


def test_a_kind_that_may_not_be_read_is_named_and_fails_the_check(cluster):
    cluster.add_zones(a=1, b=1)
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}]
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}]
    common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "half-blind"}}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "half-blind"}
    cluster.create(common | {"kind": "ClusterRole", "rules": rules})
    cluster.create(common | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": subjects})
    kubeconfig = cluster.sandbox.kubeconfig_for(cluster.namespace, "default")
    done = whatif(kubeconfig, "drain", "-l", f"{ZONE}=a", "--check")
    assert (done.returncode, "poddisruptionbudgets" in done.stderr) == (1, True)
    assert "every workload meets its requirement, as far as could be read" in done.stdout


def test_with_no_ballast_running_the_check_is_for_stock_unless_told(cluster):
    cluster.add_zones(a=1, b=1, c=1)
    cluster.deploy(replicas=9, spread=by_zone())
    done = whatif(cluster.kubeconfig, "lose", f"{ZONE}=c", "--check", "-n", cluster.namespace)
    assert (done.returncode, "3 today, 0 if Ballast enforced" in done.stdout) == (1, True)
    assert whatif(cluster.kubeconfig, "lose", ZONE, "--check", "--with-ballast").returncode == 0


@pytest.mark.parametrize("autoscaler", [ClusterAutoscaler, Karpenter])
def test_an_autoscaler_buys_the_nodes_that_were_predicted(cluster, ballast, autoscaler):
    with autoscaled(cluster, ballast, autoscaler, "abc", cpu=2) as cloud:
        web = cluster.deploy(replicas=6, cpu=1, spread=by_zone())
        done = whatif(cluster.kubeconfig, "lose", f"{ZONE}=c", "--check", "-o", "json")
        [scenario] = json.loads(done.stdout)["scenarios"]
        assert (done.returncode, scenario["workloads"][0]["recovery"]) == (0, "IfCloudHasCapacity")
        cloud.lose("c")
        eventually(web.pods_by_zone, {"a": 3, "b": 3})
        assert cloud.bought == {each["zone"]: each["count"] for each in scenario["newNodes"]}
