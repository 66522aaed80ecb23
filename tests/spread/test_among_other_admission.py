"""Pins beside volumes, quotas, validation, other webhooks and `kubectl apply`."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from tests.support.workload import Workload
from webhook.api.selectors import ZONE
from webhook.kube.client import ApiError
from webhook.kube.resources import CLAIMS, DEPLOYMENTS, PODS, QUOTAS, STATEFUL_SETS
from webhook.sandbox import objects
from webhook.tls import authority

pytestmark = pytest.mark.usefixtures("ballast")


@pytest.fixture
def later_webhook(cluster, tmp_path):
    """Installs a mutating webhook that runs after Ballast's and answers as `respond` says."""
    ca = authority.new_authority()
    bundle = base64.b64encode(ca.certificate_pem).decode()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue_server(ca, ["127.0.0.1"]).write(tmp_path, "later"))
    servers = []

    def install(respond):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = review.pop("request")
                probe = request["object"]["metadata"].get("name") == "probe"
                answer = {"allowed": False} if probe else respond(request["object"])
                body = json.dumps(review | {"response": {"uid": request["uid"]} | answer}).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(body)

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        servers.append(server)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        hook = {
            "name": "later.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle},
            "rules": [rule | {"operations": ["CREATE"]}],
            "namespaceSelector": {
                "matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}
            },
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        kind = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
        }
        cluster.create(kind | {"metadata": {"name": "zz-later"}, "webhooks": [hook]})
        eventually(lambda: is_refused(cluster, "probe"))

    yield install
    for server in servers:
        server.shutdown()
        server.server_close()


def is_refused(cluster, name):
    try:
        cluster.create_pod(name, dry_run=True)
    except ApiError:
        return True
    return False


def test_an_injected_sidecar_moves_the_pin_to_a_zone_that_fits(cluster, later_webhook):
    cluster.add_zone("a", 4, cpu=4)
    cluster.add_zone("b", 2, cpu=8)
    sidecar = {"name": "proxy", "image": "pause", "resources": {"requests": {"cpu": "6"}}}
    patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]).encode()
    later_webhook(
        lambda _: {
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(patch).decode(),
        }
    )
    web = cluster.deploy(replicas=2, spread=by_zone(hard=False))
    assert web.pins() == web.pods_by_zone() == {"b": 2}


def test_pods_refused_by_a_later_webhook_skew_nothing(cluster, later_webhook):
    cluster.add_zones(a=1, b=1, c=1)
    refusals = iter(range(6))

    def refuse_zone_c_at_first(pod):
        in_c = pod["spec"].get("nodeSelector") == {ZONE: "c"}
        return {"allowed": not in_c or next(refusals, None) is None}

    later_webhook(refuse_zone_c_at_first)
    web = cluster.deploy(replicas=12, spread=by_zone())
    assert cluster.events(reason="FailedCreate")
    assert web.pods_by_zone() == {"a": 4, "b": 4, "c": 4}


@pytest.mark.parametrize("resource", [DEPLOYMENTS, STATEFUL_SETS], ids=lambda each: each.kind)
def test_a_rule_against_node_selectors_keeps_no_pod_from_running(cluster, later_webhook, resource):
    cluster.add_zones(a=1, b=1, c=1)
    later_webhook(lambda pod: {"allowed": "nodeSelector" not in pod["spec"]})
    manifest = objects.deployment(cluster.namespace, "web", 6, spread=by_zone(hard=False))
    cluster.create(manifest | {"kind": resource.kind})
    assert Workload(cluster, "web", 6, resource).wait().pins() == {None: 6}
    eventually(lambda: cluster.events(reason="PinnedPodsRefused"))


def test_pods_refused_by_a_quota_skew_nothing(cluster):
    cluster.add_zones(a=1, b=1, c=1)
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods"}}
    cluster.create(quota | {"spec": {"hard": {"pods": "6"}}})
    eventually(lambda: cluster.client.get(QUOTAS, "pods", cluster.namespace)["status"].get("used"))
    web = cluster.deploy(replicas=12, spread=by_zone(), wait=False)
    eventually(lambda: cluster.events(reason="FailedCreate"))
    eventually(web.pods_by_zone, {"a": 2, "b": 2, "c": 2})
    cluster.client.patch(QUOTAS, "pods", {"spec": {"hard": {"pods": "12"}}}, cluster.namespace)
    assert web.wait().pods_by_zone() == {"a": 4, "b": 4, "c": 4}


@pytest.mark.parametrize("how", [(), ("--server-side",)])
@pytest.mark.parametrize(
    ("details", "pinned"),
    [
        ({"spread": by_zone()}, True),
        ({"spread": by_zone(minDomains=2)}, True),
        ({"spread": by_zone(nodeAffinityPolicy="Honor")}, False),
        ({"spread": by_zone(), "nodeSelector": {"kubernetes.io/os": "linux"}}, False),
    ],
)
def test_a_bare_pods_manifest_can_be_applied_again(cluster, details, pinned, how):
    cluster.add_zones(a=1, b=1)
    cluster.catch_up()
    manifest = json.dumps(objects.pod(cluster.namespace, "bare", **details))
    for _ in range(2):
        cluster.kubectl("apply", *how, "-f", "-", stdin=manifest)
    assert (ZONE in cluster.pod("bare")["spec"].get("nodeSelector", {})) == pinned


def test_a_bare_pod_with_an_empty_selector_can_be_applied_again_on_the_server(cluster):
    cluster.add_zones(a=1, b=1)
    cluster.catch_up()
    manifest = json.dumps(objects.pod(cluster.namespace, "bare", spread=by_zone(), nodeSelector={}))
    for _ in range(2):
        cluster.kubectl("apply", "--server-side", "-f", "-", stdin=manifest)
    notes = cluster.pod("bare")["metadata"]["annotations"]
    assert notes["kubeballast.io/reason"] == "WouldBreakReapply"


def add_volume(cluster, claim, zone):
    name = f"{cluster.namespace}-{claim}"
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    volume = size | {
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": "/unused"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    wanted = size | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    core = {"apiVersion": "v1"}
    cluster.create(core | {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume})
    cluster.create(
        core | {"kind": "PersistentVolumeClaim", "metadata": {"name": claim}, "spec": wanted}
    )
    eventually(
        lambda: cluster.client.get(CLAIMS, claim, cluster.namespace)["status"]["phase"], "Bound"
    )
    return {"metadata": {"name": "data"}, "spec": size | {"resources": wanted["resources"]}}


def test_stateful_pods_return_to_their_volumes_although_skew_forbids_it(cluster):
    cluster.add_zones(a=1, b=1, c=1)
    for ordinal, zone in enumerate("abcab"):
        template = add_volume(cluster, f"data-db-{ordinal}", zone)
    cluster.catch_up()
    manifest = objects.deployment(cluster.namespace, "db", 5, spread=by_zone())
    manifest["spec"]["volumeClaimTemplates"] = [template]
    cluster.create(manifest | {"kind": "StatefulSet"})
    db = Workload(cluster, "db", 5, STATEFUL_SETS).wait()

    hold = {"metadata": {"finalizers": ["example.com/hold"]}}
    cluster.client.patch(PODS, "db-0", hold, cluster.namespace)
    for name in ("db-0", "db-2"):
        cluster.client.delete(PODS, name, cluster.namespace)
    eventually(lambda: len(cluster.pods()), 4)
    cluster.client.patch(PODS, "db-0", {"metadata": {"finalizers": None}}, cluster.namespace)
    eventually(db.pods_by_zone, {"a": 2, "b": 2, "c": 1})
    assert cluster.pod("db-0")["metadata"]["annotations"]["kubeballast.io/reason"] == "VolumeDomain"


def test_fit_names_a_webhook_and_sees_its_sidecar_in_a_dry_run(cluster, later_webhook):
    cluster.add_zones(a=1, b=1)
    cluster.deploy(replicas=0, cpu=1, spread=by_zone())
    sidecar = {"name": "proxy", "image": "pause", "resources": {"requests": {"cpu": "3"}}}
    patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]).encode()
    added = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
    later_webhook(lambda _: added)

    def fit(*flags):
        target = f"--kubeconfig={cluster.kubeconfig}", "-n", cluster.namespace, "-o", "json"
        answer = json.loads(run_ballast("fit", "deployment/web", *target, *flags).stdout)
        return answer["fits"], answer["notModelled"]

    assert fit() == (32, ["what the webhook zz-later would add or refuse; see --server-side"])
    # Ballast pins the dry run's pod too, which must not keep the count to one zone.
    assert fit("--server-side") == (8, [])
