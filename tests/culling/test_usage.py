"""Silent jobs, which only CPU and GPU use can show.

Prometheus is real. No kubelet runs here, so neither can metrics-server: the API server holds
PodMetrics as a custom resource, at the real path and under the shipped RBAC.
"""

import json

import pytest
import yaml

from tests.culling.servers import DAY, Recorded
from tests.support.waiting import eventually
from webhook.culling.notebook import POD_LABEL
from webhook.culling.usage import POD_METRICS
from webhook.kube.client import ApiError, NotFound
from webhook.sandbox import loopback, programs
from webhook.sandbox.notebooks import CRDS, Response, install_crd
from webhook.sandbox.processes import Processes, free_port


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items()}


def metrics_api(cluster):
    try:
        cluster.client.request("GET", f"/apis/{POD_METRICS.api_version}")
    except ApiError as error:
        return "absent" if isinstance(error, NotFound) else "failing"
    return "served"


@pytest.fixture
def prometheus(kubeflow, gateway):
    """It scrapes what the DCGM exporter would say of two notebooks."""

    def series(pod, gpu, percent):
        labels = f'namespace="{kubeflow.namespace}",pod="{pod}-0",gpu="{gpu}"'
        return f"DCGM_FI_DEV_GPU_UTIL{{{labels}}} {percent}\n"

    exported = series("training", 0, 97) + series("training", 1, 0) + series("parked", 2, 0)
    gateway.backends["/metrics"] = lambda _: Response(200, exported.encode())
    target = {
        "targets": [f"127.0.0.1:{gateway.server_port}"],
        # As in a cluster, these push the workload's own labels aside to `exported_*`.
        "labels": {"namespace": "gpu-operator", "pod": "dcgm-exporter-x"},
    }
    job = {"job_name": "dcgm", "scrape_interval": "1s", "static_configs": [target]}
    with Processes() as processes:
        port, config = free_port(), processes.directory / "prometheus.yaml"
        config.write_text(yaml.safe_dump({"scrape_configs": [job]}))
        argv = [
            programs.install(["prometheus"]) / "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={processes.directory / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        process = processes.start("prometheus", argv)
        process.wait_until(lambda: loopback.answers(port, "/-/ready"))
        query = "/api/v1/query?query=DCGM_FI_DEV_GPU_UTIL"
        process.wait_until(lambda: json.loads(loopback.get(port, query)[1])["data"]["result"])
        yield process, f"http://127.0.0.1:{port}"


def test_gpu_use_protects_a_silent_job_and_a_failing_query_protects_all_gpus(kubeflow, prometheus):
    process, url = prometheus
    for name in ("training", "parked", "unexported"):
        kubeflow.add(name, Recorded(2 * DAY), gpus=2)
    kubeflow.add("no-gpu", Recorded(2 * DAY))
    blind = dict.fromkeys(("training", "parked", "unexported"), "keep (unknown)")
    blind["no-gpu"] = "would stop (Idle)"

    assert verdicts(kubeflow.once("--dry-run", PROMETHEUS_URL=url)) == blind | {
        "training": "keep (active)",
        "parked": "would stop (Idle)",
    }
    assert verdicts(kubeflow.once("--dry-run", PROMETHEUS_URL=url, GPU_QUERY="sum(")) == blind

    process.kill()
    kubeflow.once(PROMETHEUS_URL=url)
    assert kubeflow.stopped() == {"no-gpu"}
    assert kubeflow.events("parked") == ["GpuUseUnknown"]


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
    cluster.client.delete(CRDS, "pods.metrics.k8s.io")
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
