"""After a default install, a pod of the cluster gets nothing from Ballast's port."""

import json
from base64 import b64encode

from tests.real_nodes.harness.stranger import CLOSED, REPORT, Stranger
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.kube.resources import MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS
from webhook.tls.authority import issue_server, new_authority, service_hosts

GROUP = "cert-manager.io"


def test_a_tenant_is_refused_and_reads_the_report_only_with_the_right(cluster, ballast):
    stranger = Stranger(cluster, ballast)
    assert stranger.statuses() == CLOSED
    assert stranger.statuses(with_its_token=True) == CLOSED | {REPORT: 403}

    binding = ("clusterrolebinding", cluster.namespace)
    account = f"--serviceaccount={cluster.namespace}:default"
    cluster.kubectl("create", *binding, "--clusterrole=ballast-report-reader", account)
    eventually(lambda: stranger.statuses(with_its_token=True), CLOSED | {REPORT: 200})
    cluster.kubectl("delete", *binding)


def test_the_routes_are_closed_with_cert_manager_too(cluster, release):
    """The test plays cert-manager: it fills in the Secret and the caBundles."""
    for kind in ("Issuer", "Certificate"):
        cluster.create(definition_of(kind))
    cluster.kubectl("wait", "crd", "--all", "--for=condition=Established")
    authority = new_authority()
    serving = issue_server(authority, service_hosts("ballast", release.namespace))
    pems = {"ca.crt": authority, "tls.crt": serving}
    data = {key: b64encode(pair.certificate_pem).decode() for key, pair in pems.items()}
    data["tls.key"] = b64encode(serving.key_pem).decode()
    metadata = {"name": "ballast-tls", "namespace": release.namespace}
    cluster.client.create(SECRETS, {"metadata": metadata, "data": data})

    def inject_the_ca():
        for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            entries = cluster.client.get(kind, "ballast")["webhooks"]
            bundle = {"clientConfig": {"caBundle": data["ca.crt"]}}
            patch = {"webhooks": [bundle | {"name": entry["name"]} for entry in entries]}
            cluster.kubectl("patch", kind.plural, "ballast", f"--patch={json.dumps(patch)}")

    try:
        release.install("--set=certManager.enabled=true", once_applied=inject_the_ca)
        assert Stranger(cluster, release).statuses() == CLOSED
        assert cluster.deploy(replicas=2, spread=by_zone()).pins() == {"a": 1, "b": 1}
        doctor = run_ballast("doctor", "--only=extender", f"--kubeconfig={cluster.kubeconfig}")
        assert "ballast-scheduler asked Ballast about a pod" in doctor.stdout
    finally:
        release.uninstall()


def definition_of(kind):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
