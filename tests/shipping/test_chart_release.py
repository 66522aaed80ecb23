"""helm install, test, upgrade and uninstall, against a real API server."""

import json
import shutil

import pytest

from tests.shipping.releases import Release, audit_flags
from tests.support import helm
from tests.support.cluster import Cluster, by_zone
from tests.support.waiting import eventually
from webhook.api import annotations
from webhook.kube import resources
from webhook.sandbox import shipped
from webhook.sandbox.control_plane import Sandbox

pytestmark = pytest.mark.slow

NOTEBOOK_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "notebooks.kubeflow.org"},
    "spec": {
        "group": "kubeflow.org",
        "scope": "Namespaced",
        "names": {"kind": "Notebook", "plural": "notebooks"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }
        ],
    },
}


@pytest.fixture(scope="module")
def audit_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("audit")


@pytest.fixture(scope="module")
def sandbox(audit_folder):
    """Not the session's, which has Ballast installed already."""
    with Sandbox(api_server_flags=audit_flags(audit_folder)) as sandbox:
        yield sandbox


@pytest.fixture
def cluster(sandbox):
    cluster = Cluster(sandbox)
    cluster.add_zones(a=1, b=1)
    yield cluster
    cluster.clean_up()
    everything = "crd,mutatingwebhookconfigurations,validatingwebhookconfigurations"
    sandbox.kubectl("delete", everything, "--all")


def bundles(client, name):
    kinds = (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS)
    return [client.get(kind, name)["webhooks"][0]["clientConfig"]["caBundle"] for kind in kinds]


def await_calls(release):
    assert release.doctor("--only=connection", "--wait=30s")["connection"]["verdict"] == "ok"


def test_a_release_under_other_names_from_audit_to_uninstall(cluster, tmp_path, audit_folder):
    sandbox, client = cluster.sandbox, cluster.client
    release = Release(sandbox, tmp_path, "platform", "keel")
    culler = {"settings": {"ENABLE_CULLING": True}}
    values = {"fullnameOverride": "keel", "mode": "Audit", "culler": culler}
    cluster.create(NOTEBOOK_CRD)

    with pytest.raises(helm.HelmError, match="replicaCont"):
        release.apply("install", values | {"replicaCont": 3}, "--create-namespace")
    assert "platform" not in sandbox.kubectl("get", "namespaces")

    # With nothing behind the Service, pods are admitted as ever, and only the test can tell.
    release.apply("install", values | {"test": {"namespace": "default"}}, "--create-namespace")
    failed = release.test("--wait=0s")
    assert failed.returncode == 1
    assert "caBundle is empty" in failed.stdout

    release.start()
    await_calls(release)
    cluster.spread_policy(topologyKey="topology.kubernetes.io/zone")
    audited = cluster.deploy("audited", replicas=2, spread=by_zone())
    assert all(annotations.AUDIT in pod["metadata"]["annotations"] for pod in audited.pods())
    changes = [("patch", "pods"), ("delete", "pods"), ("create", "pods", "eviction")]
    assert not any(release.may(*change) for change in changes)
    checks = release.doctor("--skip-scheduler")
    faults = {name: check["detail"] for name, check in checks.items() if check["verdict"] != "ok"}
    assert list(faults) == ["pinning"], faults
    assert "cannot change pods" in checks["rights"]["detail"]
    release.stop()

    newer = shutil.copytree(helm.CHART, tmp_path / "newer")
    crd = newer / "files" / "crds" / "spreadpolicies.yaml"
    crd.write_text(crd.read_text().replace("fallbackAfter:", "aNewField:", 1))
    trusted = bundles(client, "keel")
    release.apply("upgrade", values | {"mode": "Enforce"}, chart=newer)
    assert bundles(client, "keel") == trusted
    assert "aNewField" in sandbox.kubectl("get", "crd/spreadpolicies.kubeballast.io", "-ojson")
    release.start()
    web = cluster.deploy(replicas=4, spread=by_zone())
    assert web.pins() == {"a": 2, "b": 2}
    eventually(lambda: annotations.DELETION_COST in json.dumps(web.pods()))
    assert "in Enforce mode" in release.test().stdout
    leases = "get", "leases", "--namespace=platform", "-o=jsonpath={..metadata.name}"
    eventually(lambda: sandbox.kubectl(*leases), "keel keel-culler")
    sandbox.kubectl("apply", "-f", shipped.MANIFESTS.parent / "examples/reserve/zones.yaml")
    pause_pods = "get", "pods", "--namespace=platform", "-o=name"
    eventually(lambda: "keel-reserve" in sandbox.kubectl(*pause_pods))
    release.stop()

    calls = [json.loads(line) for line in (audit_folder / "audit.log").read_text().splitlines()]
    own = [call for call in calls if call["user"]["username"].endswith("platform:keel")]
    assert {"secrets", "notebooks", "pods"} <= {c.get("objectRef", {}).get("resource") for c in own}
    assert [c["requestURI"] for c in own if c["responseStatus"]["code"] in (401, 403)] == []

    # Back in Audit mode, Ballast may delete no pod, and still pays for no reserve.
    release.apply("upgrade", values)
    assert "keel-reserve" in sandbox.kubectl(*pause_pods)
    release.start()
    eventually(lambda: "keel-reserve" in sandbox.kubectl(*pause_pods), False)
    release.stop()

    release.helm("uninstall", "--no-hooks")
    kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,roles"
    kinds += ",clusterrolebindings,rolebindings,priorityclasses,deployments,services,namespaces"
    assert "keel" not in sandbox.kubectl("get", kinds, "-A", "-o=name")
    assert len(client.list(resources.SPREAD_POLICIES)) == 1


def test_the_chart_adopts_a_kustomize_install_and_can_then_upgrade_it(cluster, tmp_path):
    """The steps of docs/install.md."""
    sandbox, client = cluster.sandbox, cluster.client
    release = Release(sandbox, tmp_path, shipped.NAMESPACE)
    items = shipped.render(sandbox, "overlays/second-scheduler")
    # Fields that the first release had, and the chart does not.
    (pod,) = (
        item["spec"]["template"]["spec"]
        for item in items
        if (item["kind"], item["metadata"]["name"]) == ("Deployment", "ballast")
    )
    pod["securityContext"]["runAsUser"] = 65532
    pod["containers"][1]["livenessProbe"] = {"httpGet": {"path": "/healthz", "port": "culler-ops"}}
    old = "\n".join(json.dumps(shipped.on_loopback(item, release.port)) for item in items)
    sandbox.kubectl("apply", "-f", "-", stdin=old)
    release.start()
    await_calls(release)
    cluster.spread_policy(topologyKey="topology.kubernetes.io/zone")
    web = cluster.deploy(replicas=4, spread=by_zone())

    def kept():
        secret = client.get(resources.SECRETS, "ballast-tls", shipped.NAMESPACE)
        objects = [*client.list(resources.SPREAD_POLICIES), *web.pods()]
        objects += client.list(resources.DEPLOYMENTS, shipped.NAMESPACE)
        return secret, bundles(client, "ballast"), [each["metadata"]["uid"] for each in objects]

    before = kept()
    release.stop()  # So that it cannot put back what the move took away.
    values = {"mode": "Audit", "scheduler": {"enabled": True}}
    flags = "--dry-run=server", "--take-ownership", "--no-hooks"
    rendered = release.apply("template", values, *flags)
    hand_over = "apply", "--server-side", "--field-manager=helm", "--force-conflicts", "-f", "-"
    sandbox.kubectl(*hand_over, stdin=rendered)
    release.apply("install", values, "--take-ownership")

    assert kept() == before
    assert web.pins() == {"a": 2, "b": 2}
    assert "runAsUser" not in release.pod_spec()["securityContext"]
    assert "livenessProbe" not in release.pod_spec()["containers"][1]
    assert not release.may("patch", "pods")
    # A field that kubectl still shared would now be a conflict.
    release.apply("upgrade", {"image": {"tag": "next"}, "replicaCount": 3, "hostNetwork": True})
    assert release.pod_spec()["containers"][0]["image"] == "kube-ballast:next"
    assert bundles(client, "ballast") == before[1]
