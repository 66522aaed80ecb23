"""Silent jobs, which only CPU use can show.

No kubelet runs here, so neither can metrics-server: the API server holds
PodMetrics as a custom resource, at the real path and under the shipped RBAC.
"""

import pytest

from tests.culling.harness import verdicts
from tests.culling.servers import DAY, Recorded, ok
from tests.support.waiting import eventually
from webhook.culling.targets.notebooks import POD_LABEL
from webhook.culling.usage import POD_METRICS
from webhook.kube.client import ApiError, NotFound
from webhook.kube.resources import DEFINITIONS
from webhook.sandbox.notebooks import install_crd


def metrics_api(cluster):
    try:
        cluster.client.request("GET", f"/apis/{POD_METRICS.api_version}")
    except ApiError as error:
        return "absent" if isinstance(error, NotFound) else "failing"
    return "served"


@pytest.fixture
def sample(kubeflow, cluster):
    def sample(name, **cpu):
        metadata = {
            "namespace": cluster.namespace,
            "name": f"{name}-0",
            "labels": {POD_LABEL: name},
        }
        containers = [{"name": n.replace("_", "-"), "usage": {"cpu": v}} for n, v in cpu.items()]
        cluster.client.create(POD_METRICS, {"metadata": metadata, "containers": containers})

    install_crd(cluster.sandbox, POD_METRICS)
    yield sample
    cluster.client.delete(DEFINITIONS, "pods.metrics.k8s.io")
    eventually(lambda: metrics_api(cluster), "absent")


def test_cpu_use_protects_a_silent_job_and_a_missing_sample_is_unknown(kubeflow, cluster, sample):
    for name in ("computing", "quiet", "unsampled"):
        kubeflow.add(name, Recorded(2 * DAY))
    sample("computing", server="981234567n")
    sample("quiet", server="2m", istio_proxy="300m")
    cluster.create_pod("unsampled-0", labels={POD_LABEL: "unsampled"})

    assert verdicts(kubeflow.once(IDLE_TIME="1ms")) == {
        "computing": "keep (active)",
        "quiet": "stopped (Idle)",
        "unsampled": "keep (unknown)",
    }


def test_use_comes_from_the_notebooks_own_pod_not_one_that_copied_its_label(kubeflow, sample):
    for name, own in [("computing", "computing"), ("quiet", "nb-x7k2")]:
        kubeflow.add(name, Recorded(2 * DAY))
        kubeflow.add_pod(name, POD_LABEL, own, owner=kubeflow.get(name))
        sample(own, server="900m" if name == "computing" else "1m")
        for copycat in (f"a-{name}-worker", f"z-{name}-worker"):
            kubeflow.add_pod(name, POD_LABEL, copycat)
            sample(copycat, server="1m" if name == "computing" else "4")

    assert verdicts(kubeflow.once(IDLE_TIME="1ms")) == {
        "computing": "keep (active)",
        "quiet": "stopped (Idle)",
    }


def with_a_terminal(cpu_percent=None):
    """`cpu_percent` is what jupyter-resource-usage says."""
    idle = Recorded(2 * DAY)

    def answer(path):
        if path.startswith("/api/terminals"):
            return ok([{"name": "1", "last_activity": idle.worked}])
        if path.startswith("/api/metrics/v1?no_track_activity") and cpu_percent is not None:
            return ok({"rss": 1, "cpu_percent": cpu_percent})
        return idle(path)

    return answer


def test_a_quiet_terminal_is_idle_only_if_its_pods_cpu_use_is_measured(kubeflow, sample):
    kubeflow.add("measured", with_a_terminal())
    sample("measured", server="2m")
    kubeflow.add("unmeasured", with_a_terminal())
    kubeflow.add("says-busy", with_a_terminal(cpu_percent=99.5))
    kubeflow.add("says-zero", with_a_terminal(cpu_percent=0))

    assert verdicts(kubeflow.once(PROBE_TIMEOUT="5s")) == {
        "measured": "stopped (Idle)",
        "unmeasured": "keep (unknown)",
        "says-busy": "keep (active)",
        "says-zero": "keep (unknown)",
    }


def test_a_metrics_api_that_is_registered_but_down_is_unknown(kubeflow, cluster):
    kubeflow.add("idle", Recorded(2 * DAY))
    # Its Service does not exist, so the API server answers 503 without dialling anything.
    spec = {
        "group": "metrics.k8s.io",
        "version": "v1beta1",
        "service": {"namespace": cluster.namespace, "name": "metrics-server"},
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    kind = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    cluster.create(kind | {"metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": spec})
    eventually(lambda: metrics_api(cluster), "failing")

    assert verdicts(kubeflow.once()) == {"idle": "keep (unknown)"}
    assert kubeflow.events("idle") == ["CpuUseUnknown"]

    cluster.kubectl("delete", "apiservice", "v1beta1.metrics.k8s.io")
    eventually(lambda: metrics_api(cluster), "absent")
