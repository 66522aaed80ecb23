"""No move outlives a release of the chart. `make test-cluster` runs the hook on real nodes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.shipping.releases import Release
from tests.support import helm
from tests.support.cluster import Cluster, by_zone
from tests.support.commands import run_ballast
from tests.support.rebalancing import (
    deploy,
    leave_in_mid_move,
    lose_zone_c,
    regain_zone_c,
    released,
    stop_in_a_hurry,
    uids,
)
from tests.support.waiting import eventually
from tests.support.workload import is_running
from webhook.kube.resources import PODS
from webhook.sandbox.control_plane import Sandbox

pytestmark = pytest.mark.slow

MOVES = {"rebalance": {"mode": "Enforce", "after": "0s"}}


def delete_hooks(values, namespace="ballast-system"):
    objects = helm.by_name(helm.template(values, namespace=namespace)).values()
    hook = ("helm.sh/hook", "post-delete")
    return [item for item in objects if hook in item["metadata"].get("annotations", {}).items()]


def test_only_an_installation_that_may_move_pods_has_the_hook():
    assert delete_hooks({"mode": "Audit"}) == delete_hooks({"rebalance": {"mode": "Off"}}) == []
    values = {"tolerations": [{"operator": "Exists"}]}
    (job,) = (item for item in delete_hooks(values) if item["kind"] == "Job")
    assert job["spec"]["template"]["spec"]["tolerations"] == values["tolerations"]


def test_the_hooks_pod_is_restricted_and_has_the_rights_to_end_a_move(cluster):
    cluster.add_zones(a=1)
    home = cluster.add_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    for item in delete_hooks(MOVES, home):
        cluster.create(item)
    web = cluster.deploy(replicas=2)
    before = uids(web.pods())
    leave_in_mid_move(web)
    eventually(lambda: len(web.running()), 3)

    (pod,) = eventually(lambda: cluster.pods(namespace=home))
    kubeconfig = cluster.sandbox.kubeconfig_for(home, pod["spec"]["serviceAccountName"])
    done = run_ballast(*pod["spec"]["containers"][0]["args"], f"--kubeconfig={kubeconfig}")
    assert (done.returncode, done.stderr, released(cluster)) == (0, "", [])
    eventually(lambda: uids(web.pods()), before)


def hooks_of(release):
    flags = "get", "hooks", "ballast", f"--namespace={release.namespace}"
    return helm.helm(*flags, kubeconfig=release.sandbox.kubeconfig)


@pytest.fixture
def own_cluster():
    """Not the session's, which has Ballast installed already."""
    with Sandbox() as sandbox:
        yield Cluster(sandbox)


def test_a_release_that_moves_pods_from_install_to_uninstall(own_cluster, tmp_path):
    cluster, sandbox = own_cluster, own_cluster.sandbox
    lose_zone_c(cluster)
    web = deploy(cluster, spread=by_zone(hard=False)).wait()
    before = uids(web.pods())
    release = Release(sandbox, tmp_path, "platform")
    release.apply("install", MOVES, "--create-namespace")

    # Leaving Enforce mode takes the right to patch pods away only once the move is undone.
    release.start()
    assert release.doctor("--only=connection", "--wait=30s")["connection"]["verdict"] == "ok"
    regain_zone_c(cluster, starts_pods=False)
    eventually(lambda: web.pins().get("c"))
    release.processes[0].kill()
    release.apply("upgrade", {"mode": "Audit"})
    eventually(lambda: release.may("delete", "pods"), False)
    assert (len(released(cluster)), release.may("patch", "pods")) == (1, True)
    assert "ballast-release" in hooks_of(release)
    release.start()
    eventually(lambda: uids(web.pods()), before)
    eventually(lambda: release.may("patch", "pods"), False)
    release.stop()
    sandbox.kubelet.start()

    leave_in_mid_move(web)
    stop_in_a_hurry(sandbox, release.namespace)
    assert released(cluster) == []
    eventually(lambda: uids(web.pods()), before)

    # Helm waits for the hook's pod, which nothing runs here. This process stands in for it.
    release.apply("upgrade", MOVES, "--force-conflicts")
    with ThreadPoolExecutor() as pool:
        uninstalling = pool.submit(release.helm, "uninstall", "--timeout=60s")
        label = "app.kubernetes.io/name=ballast-release"
        (pod,) = eventually(lambda: list(filter(is_running, cluster.pods(label, "platform"))))
        assert sandbox.kubectl("get", "mutatingwebhookconfigurations", "-o=name") == ""
        ended = {"status": {"phase": "Succeeded"}}
        cluster.client.patch(PODS, pod["metadata"]["name"], ended, "platform", subresource="status")
    uninstalling.result()
    kinds = "clusterroles,clusterrolebindings,serviceaccounts,jobs,mutatingwebhookconfigurations"
    assert "ballast" not in sandbox.kubectl("get", kinds, "--namespace=platform", "-o=name")
