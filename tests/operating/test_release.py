"""After Ballast is gone, `ballast release` ends its moves and frees the pods that it pinned."""

from contextlib import ExitStack

from tests.dashboard.running import reader
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.rebalancing import (
    Witness,
    add_budget,
    controllers,
    leave_in_mid_move,
    messages,
    released,
    uids,
)
from tests.support.waiting import eventually
from webhook.api.annotations import DELETION_COST, RELEASED
from webhook.kube.client import ApiError
from webhook.kube.resources import PODS
from webhook.sandbox import objects


def release(cluster, *flags):
    done = run_ballast("release", f"--kubeconfig={cluster.kubeconfig}", *flags)
    assert done.returncode == 0, done.stderr
    return {line.split()[1]: line for line in done.stdout.splitlines()[1:]}


def test_only_waiting_pods_that_come_back_for_free_are_deleted(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    running = cluster.deploy("running", replicas=2, spread=by_zone())
    cluster.sandbox.scheduler.kill()  # So that the zone can fail between the pins and the bindings.
    web = cluster.deploy(replicas=4, spread=by_zone(nodeTaintsPolicy="Honor"), wait=False)
    eventually(web.pins, {"a": 2, "b": 2})
    cluster.spread_policy(  # A Job's pods are pinned only for a policy.
        topologyKey=objects.ZONE,
        podSelector={"matchLabels": {"app": "job"}},
        domains=[{"name": "a"}, {"name": "b"}],
    )
    template = objects.pod_template("job", spread=by_zone(), restartPolicy="Never")
    cluster.create(
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "job"},
            "spec": {"template": template, "parallelism": 2},
        }
    )
    eventually(lambda: len(cluster.pods("app=job")), 2)
    jobs = cluster.pods("app=job")
    bare = cluster.create_pod("bare", spread=by_zone())
    own = cluster.create_pod("own-choice", nodeSelector={objects.ZONE: "b"})
    ballast.kill()
    cluster.taint("b-0", "failed")
    before = uids(cluster.pods())

    assert len(release(cluster, "-n", cluster.namespace, "-l", "app=web", "--dry-run")) == 4
    assert release(cluster, "-n", "default") == {}
    as_reader = reader(cluster)
    refused = run_ballast("release", f"--kubeconfig={as_reader}", "--all-namespaces")
    assert (refused.returncode, refused.stdout.count(" failed\n")) == (1, 4)
    assert "grant that right" in refused.stderr
    assert uids(cluster.pods()) == before

    outcomes = release(cluster, "--all-namespaces")
    assert sum(line.endswith(" released") for line in outcomes.values()) == 4
    assert "nothing would replace it" in outcomes["bare"]
    assert "its Job may count a deletion" in outcomes[jobs[0]["metadata"]["name"]]
    assert len(outcomes) == 7

    cluster.sandbox.restart_scheduler()
    assert web.wait().pods_by_zone() == {"a": 4}
    assert uids(cluster.pods()) & before == uids([*jobs, bare, own, *running.pods()])


def test_a_move_in_any_state_is_undone_and_its_workload_never_runs_short(cluster):
    cluster.add_zones(a=1)
    names = ("ready", "budgeted", "damaged", "orphaned", "starting", "recreated", "refused")
    apps = {name: cluster.deploy(name, replicas=2) for name in names}
    before = {name: uids(app.pods()) for name, app in apps.items()}
    add_budget(cluster, "budgeted", minAvailable=3)

    def move(name, running, record=None):
        old = leave_in_mid_move(apps[name], record)
        eventually(lambda: (len(apps[name].pods()), len(apps[name].running())), (3, running))
        return old

    for name in ("ready", "budgeted", "orphaned"):
        move(name, running=3)
    move("damaged", running=3, record="{")
    cluster.kubectl("delete", "deployment/orphaned", "--cascade=orphan")
    cluster.sandbox.kubelet.stop()
    move("starting", running=2)
    only_one_serving = move("recreated", running=2)
    cluster.kubectl("delete", "replicaset", "--selector=app=recreated")
    eventually(lambda: (len(apps["recreated"].pods()), len(apps["recreated"].running())), (3, 1))
    cluster.kubectl("create", "quota", "full", "--hard=pods=1")
    eventually(lambda: "used" in cluster.kubectl("get", "quota/full", "-o=jsonpath={.status}"))
    leave_in_mid_move(apps["refused"])

    with ExitStack() as stack:
        witnesses = {name: stack.enter_context(Witness(cluster, name)) for name in names}
        # The context's namespace is `default`, and no flag has to say that the moves are elsewhere.
        outcomes = release(cluster)
        for app in apps.values():
            eventually(lambda app=app: controllers(app), ["ReplicaSet"] * 2)

    assert [line.endswith(" move undone") for line in outcomes.values()] == [True] * len(names)
    assert released(cluster) == []
    fewest = {name: witness.fewest_ready for name, witness in witnesses.items()}
    assert fewest == dict.fromkeys(names, 2) | {"recreated": 1}
    assert uids(apps["recreated"].running()) == {only_one_serving}
    for name in set(names) - {"damaged", "recreated"}:
        assert uids(apps[name].pods()) == before[name], name
        assert DELETION_COST not in str(apps[name].pods()), name
    assert "`ballast release` was run" in messages(cluster, "MoveUndone", "ready")[0]


def test_an_old_pod_that_its_deployment_has_outgrown_is_deleted(cluster):
    cluster.add_zones(a=1)
    wanted = {"rolled": 2, "pruned": 2, "damaged": 2, "zero": 0, "deleted": 0}
    apps = {name: cluster.deploy(name, replicas=2) for name in wanted}
    old = {leave_in_mid_move(app, "{" if name == "damaged" else None) for name, app in apps.items()}
    for name in ("pruned", "damaged"):
        apps[name].patch({"spec": {"revisionHistoryLimit": 0}})
    for name in ("rolled", "pruned", "damaged"):
        apps[name].roll_out(wait=False)
    apps["zero"].scale(0, wait=False)
    cluster.kubectl("delete", "deployment/deleted")
    cluster.kubectl("rollout", "status", "deployment")
    eventually(lambda: len(cluster.kubectl("get", "replicasets", "-o=name").split()), 5)
    eventually(lambda: len(released(cluster)), 4)

    assert len(release(cluster)) == 4
    eventually(lambda: uids(cluster.pods()) & old, set())
    assert {name: len(app.running()) for name, app in apps.items()} == wanted


def refuse_updates(cluster, app):
    """As a policy engine does to a pod that was created before one of its rules."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"]}
    match = {
        "resourceRules": [rule | {"resources": ["pods"]}],
        "objectSelector": {"matchLabels": {"app": app}},
    }
    refusal = {"expression": "false", "message": "this pod is frozen"}
    known = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": app}}
    spec = {"matchConstraints": match, "validations": [refusal]}
    cluster.create(known | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    spec = {"policyName": app, "validationActions": ["Deny"]}
    cluster.create(known | {"kind": "ValidatingAdmissionPolicyBinding", "spec": spec})
    name = cluster.pods(f"app={app}")[0]["metadata"]["name"]

    def is_refused():
        try:
            cluster.client.patch(PODS, name, {}, cluster.namespace)
        except ApiError:
            return True
        return False

    eventually(is_refused)


def test_flags_narrow_the_moves_that_end_and_a_refused_pod_holds_up_no_other(cluster):
    cluster.add_zones(a=1)
    other = cluster.add_namespace()
    apps = [cluster.deploy(name, replicas=1) for name in ("a-frozen", "chosen", "web")]
    for app in (*apps, cluster.deploy("far", replicas=1, namespace=other)):
        leave_in_mid_move(app)
    refuse_updates(cluster, "a-frozen")

    def moving():
        pods = cluster.client.list(PODS, labels=RELEASED)
        return sorted(pod["metadata"]["labels"]["app"] for pod in pods)

    listed = release(cluster, "--dry-run").values()
    assert [line.endswith(" move would be undone") for line in listed] == [True] * 4
    assert release(cluster, "-n", "default") == {}
    assert moving() == ["a-frozen", "chosen", "far", "web"]
    release(cluster, "-l", "app=chosen")
    assert moving() == ["a-frozen", "far", "web"]
    release(cluster, "-n", other)
    assert moving() == ["a-frozen", "web"]

    done = run_ballast("release", f"--kubeconfig={cluster.kubeconfig}")
    assert (done.returncode, moving()) == (1, ["a-frozen"])
    assert "a-frozen" in done.stderr
    assert "this pod is frozen" in done.stderr
