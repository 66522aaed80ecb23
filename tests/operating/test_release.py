"""After Ballast is gone, `ballast release` frees the pods that its pins would strand."""

from tests.dashboard.running import reader
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.sandbox import objects


def release(cluster, *flags):
    done = run_ballast("release", f"--kubeconfig={cluster.kubeconfig}", *flags)
    assert done.returncode == 0, done.stderr
    return {line.split()[1]: line for line in done.stdout.splitlines()[1:]}


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_only_waiting_pods_that_come_back_for_free_are_deleted(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    running = cluster.deploy("running", replicas=2, spread=by_zone())
    cluster.sandbox.scheduler.kill()  # So that the zone can fail between the pins and the bindings.
    web = cluster.deploy(replicas=4, spread=by_zone(nodeTaintsPolicy="Honor"), wait=False)
    eventually(web.pins, {"a": 2, "b": 2})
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
