"""Work that only GPU use can show. Prometheus is real, and scrapes what a DCGM exporter says."""

import json
import ssl
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.culling.harness import verdicts
from tests.culling.servers import DAY, Recorded
from webhook.sandbox import loopback, programs
from webhook.sandbox.notebooks import Response, notebook
from webhook.sandbox.processes import Processes, free_port
from webhook.tls.rotation import Lifetimes, renew

UTILIZATION, ENGINE = "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
WHOLE, SLICE, SHARED = "nvidia.com/gpu", "nvidia.com/mig-1g.5gb", "nvidia.com/gpu.shared"
ACTIVE, IDLE, UNKNOWN = "keep (active)", "would stop (Idle)", "keep (unknown)"

# A notebook's resource, its verdict, and its series: a metric, a GPU, a MIG instance, a value.
CASES = {
    "training": (WHOLE, ACTIVE, [(UTILIZATION, "a", "", 97), (UTILIZATION, "b", "", 0)]),
    "parked": (WHOLE, IDLE, [(UTILIZATION, "c", "", 0), (ENGINE, "c", "", 0.001)]),
    "unexported": (WHOLE, UNKNOWN, []),
    "mig-training": (SLICE, ACTIVE, [(UTILIZATION, "d", "1", 0), (ENGINE, "d", "1", 0.6)]),
    "mig-parked": (SLICE, IDLE, [(ENGINE, "d", "2", 0)]),
    "mig-unprofiled": (SLICE, UNKNOWN, [(UTILIZATION, "e", "", 0)]),
    "mig-under-the-plain-name": (WHOLE, UNKNOWN, [(UTILIZATION, "f", "1", 0)]),
    "slice-named-now": (SHARED, ACTIVE, [(UTILIZATION, "g", "", 80)]),
    "slice-named-earlier": (SHARED, ACTIVE, [(UTILIZATION, "g", "", 0)]),
    "slice-never-named": (SHARED, UNKNOWN, []),
    "share-of-memory": ("aliyun.com/gpu-mem", UNKNOWN, []),
    "no-gpu": ("memory", IDLE, []),
}


@pytest.fixture
def prometheus(kubeflow, gateway):
    exported = sorted(
        f'{metric}{{namespace="{kubeflow.namespace}",pod="{name}-0",UUID="{gpu}",'
        f'GPU_I_ID="{instance}"}} {value}\n'
        for name, (_, _, series) in CASES.items()
        for metric, gpu, instance, value in series
    )
    gateway.backends["/metrics"] = lambda _: Response(200, "".join(exported).encode())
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
        query = f"/api/v1/query?query={UTILIZATION}"
        process.wait_until(lambda: json.loads(loopback.get(port, query)[1])["data"]["result"])
        yield port


@pytest.fixture
def as_on_openshift(prometheus, tmp_path):
    """The same Prometheus behind TLS from a private CA, for the bearer of one token."""

    class Guard(BaseHTTPRequestHandler):
        def do_GET(self):
            is_let_in = self.headers["Authorization"] == "Bearer s3cret"
            status, body = loopback.get(prometheus, self.path) if is_let_in else (403, b"")
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    issued = renew(None, ["127.0.0.1"], Lifetimes(), datetime.now(UTC), published=True)
    for name, content in issued.to_secret().items():
        (tmp_path / name).write_bytes(content)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "tls.crt", tmp_path / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Guard) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_work_on_any_kind_of_gpu_is_seen_or_else_unknown(kubeflow, as_on_openshift, tmp_path):
    for name, (resource, _, _) in CASES.items():
        manifest = notebook(kubeflow.namespace, name)
        manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {resource: 1}
        kubeflow.cluster.create(manifest)
        kubeflow.gateway.route(kubeflow.namespace, name, Recorded(2 * DAY))
    (tmp_path / "token").write_text("s3cret\r\n")
    login = {
        "PROMETHEUS_URL": as_on_openshift,
        "PROMETHEUS_CA_FILE": str(tmp_path / "ca.crt"),
        "PROMETHEUS_TOKEN_FILE": str(tmp_path / "token"),
    }

    def preview(**env):
        return verdicts(kubeflow.once("--dry-run", **login | env))

    assert preview() == {name: verdict for name, (_, verdict, _) in CASES.items()}
    assert preview(GPU_QUERY=UTILIZATION)["mig-training"] == UNKNOWN
    blind = dict.fromkeys(CASES, UNKNOWN) | {"no-gpu": IDLE}
    assert preview(GPU_QUERY="sum(") == blind
    assert preview(PROMETHEUS_TOKEN_FILE="", PROMETHEUS_TOKEN="wrong") == blind

    rows = kubeflow.once(**login | {"PROMETHEUS_CA_FILE": ""})
    assert "certificate is not trusted" in rows["parked"]["evidence"]
    assert kubeflow.stopped() == {"no-gpu"}
    assert kubeflow.events("parked") == ["GpuUseUnknown"]
