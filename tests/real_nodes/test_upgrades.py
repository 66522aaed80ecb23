"""Ballast replaced while it works."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
import yaml

from tests.real_nodes.harness import images, tools
from tests.real_nodes.harness.stranger import CLOSED, Stranger
from tests.support.cluster import by_zone
from tests.support.helm import CHART
from tests.support.waiting import eventually
from tests.support.workload import Workload
from webhook.api.annotations import PIN, REASON
from webhook.kube import resources
from webhook.kube.errors import ApiError

# The kubelet waits for this volume and starts nothing, so that hundreds of pods cost little.
NEVER_STARTS = {
    "containers": [
        {"name": "app", "image": "none", "volumeMounts": [{"name": "absent", "mountPath": "/x"}]}
    ],
    "volumes": [{"name": "absent", "configMap": {"name": "absent"}}],
}
# OpenShift picks a user that the image has never heard of, in the root group.
AS_A_STRANGER = "--set=podSecurityContext.runAsUser=54321,podSecurityContext.runAsGroup=0"


@contextmanager
def stream_of_creations(cluster):
    """Yields two workloads that grow in turn: bare pods, and a Deployment."""
    details = {"spread": by_zone(), **NEVER_STARTS}
    bare, web = Workload(cluster, "bare", 0), cluster.deploy(replicas=2, wait=False, **details)
    done = threading.Event()

    def grow():
        # Ever slower, so that on a busy machine a long upgrade does not fill the nodes.
        while not done.wait(0.25 * 2 ** (bare.replicas // 100)):
            cluster.create_pod(f"bare-{bare.replicas}", app="bare", **details)
            bare.replicas += 1
            web.scale(web.replicas + 1, wait=False)

    with ThreadPoolExecutor() as pool:
        growing = pool.submit(grow)
        try:
            yield bare, web
        finally:
            done.set()
    growing.result()


def calls_that_failed_open(cluster):
    metrics = cluster.client.request("GET", "/metrics").decode()
    return re.findall(r"^apiserver_admission_webhook_fail_open_count(\S*) (\d+)", metrics, re.M)


@contextmanager
def losing_no_pin(cluster, ballast):
    """For a block that replaces every replica."""
    old = {pod["metadata"]["name"] for pod in ballast.pods()}
    failed_before = calls_that_failed_open(cluster)
    with stream_of_creations(cluster) as workloads:
        yield
    assert not old & {pod["metadata"]["name"] for pod in ballast.pods()}

    for workload in workloads:
        eventually(lambda workload=workload: len(workload.pods()), workload.replicas)
        notes = [pod["metadata"].get("annotations", {}) for pod in workload.pods()]
        assert [note.get(REASON, "no answer") for note in notes if PIN not in note] == []
        pins = workload.pins()
        assert abs(pins["a"] - pins["b"]) <= 1 < min(pins.values())
    assert cluster.events(reason="FailedCreate") == []
    assert calls_that_failed_open(cluster) == failed_before
    print(f"{sum(workload.replicas for workload in workloads)} pods were created")


def upgrade_crds(client):
    """The API server ends the watches of a CRD that changes, and the last release pins no pod until
    it has listed those objects again. No later release can help that, so it is done beforehand.
    """
    for resource in (resources.SPREAD_POLICIES, resources.CAPACITY_POLICIES):
        crd = yaml.safe_load((CHART / "files/crds" / f"{resource.plural}.yaml").read_text())
        version = json.loads(client.request("GET", resource.path()))["metadata"]["resourceVersion"]
        client.patch(resources.DEFINITIONS, crd["metadata"]["name"], {"spec": crd["spec"]})
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 10}
        with suppress(ApiError):
            list(client.lines(resource.path(), query, 20))  # It returns once the watch has ended.


def test_an_upgrade_from_the_last_release_closes_the_routes_and_loses_no_pin(cluster, release):
    repository, _, tag = images.LAST_RELEASE.partition(":")
    chart = tools.last_release() / "manifests/chart"
    release.install(f"--set=image.repository={repository},image.tag={tag}", chart=chart)
    upgrade_crds(cluster.client)
    stranger = Stranger(cluster, release)
    assert set(stranger.statuses().values()) == {200}

    with losing_no_pin(cluster, release):
        release.install()
        eventually(stranger.statuses, CLOSED, timeout=120)


def test_an_upgrade_fails_no_creation_and_leaves_none_unpinned(cluster, ballast):
    with losing_no_pin(cluster, ballast):
        ballast.install(AS_A_STRANGER)


@pytest.mark.helm(AS_A_STRANGER)
def test_any_user_can_run_the_image(cluster, ballast):
    for pod in ballast.pods():
        assert ballast.run_in(pod, "webhook", "id") == "uid=54321 gid=0(root) groups=0(root)\n"
        assert "ballast" in ballast.run_in(pod, "culler", "ballast", "--version")
    assert cluster.deploy(replicas=2, spread=by_zone()).pins() == {"a": 1, "b": 1}
