"""With no certificate flags: the Secret, the caBundles and their renewal, on a real API server."""

import ssl
import time
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from tests.support.serving import Pair, forget
from tests.support.waiting import eventually
from webhook.kube.client import NotFound, connect
from webhook.kube.resources import DEPLOYMENTS, MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS
from webhook.runtime.certificates import BUNDLE_ANNOTATION, Managed
from webhook.sandbox import objects
from webhook.sandbox.shipped import NAMESPACE, SERVICE_HOST
from webhook.tls.authority import is_signed_by, new_authority
from webhook.tls.keychain import Keychain
from webhook.tls.rotation import Certificates, Lifetimes


@pytest.fixture(autouse=True)
def _from_nothing(cluster):
    forget(cluster.sandbox, secret=True)
    yield
    forget(cluster.sandbox, secret=True)


@pytest.fixture
def manager(installed):
    def make(namespace=NAMESPACE, kubeconfig=installed.kubeconfig):
        keychain = Keychain([SERVICE_HOST])
        return Managed(keychain, connect(kubeconfig), namespace, [SERVICE_HOST], Lifetimes())

    return make


def stored_bundle(cluster):
    return b64decode(cluster.client.get(SECRETS, "ballast-tls", NAMESPACE)["data"]["ca.crt"])


def bundles(cluster):
    return {
        b64decode(hook["clientConfig"].get("caBundle", ""))
        for resource in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
        for hook in cluster.client.get(resource, "ballast")["webhooks"]
    }


def served_by(port):
    return x509.load_pem_x509_certificate(ssl.get_server_certificate(("127.0.0.1", port)).encode())


def test_replicas_that_start_together_agree_on_one_ca(cluster, manager):
    managers = [manager() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(Managed.refresh, managers))
    secret = cluster.client.get(SECRETS, "ballast-tls", NAMESPACE)
    assert bundles(cluster) == {stored_bundle(cluster)}

    for each in managers:
        each.refresh()
    assert cluster.client.get(SECRETS, "ballast-tls", NAMESPACE) == secret


def test_a_blanked_bundle_is_mended_with_the_same_ca(cluster, manager):
    manager().refresh()
    before = bundles(cluster)
    blank = [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]
    cluster.client.patch(MUTATING_WEBHOOKS, "ballast", blank)
    manager().refresh()
    assert bundles(cluster) == before


def test_a_deleted_configuration_stays_deleted(cluster, manager):
    running = manager()
    running.refresh()
    saved = cluster.client.get(VALIDATING_WEBHOOKS, "ballast")
    cluster.client.delete(VALIDATING_WEBHOOKS, "ballast")
    try:
        running.refresh()
        with pytest.raises(NotFound):
            cluster.client.get(VALIDATING_WEBHOOKS, "ballast")
    finally:
        del saved["metadata"]["resourceVersion"]
        cluster.client.create(VALIDATING_WEBHOOKS, saved)


def test_a_copy_in_another_namespace_leaves_the_bundles_alone(cluster, manager):
    manager().refresh()
    manager(cluster.namespace, cluster.kubeconfig).refresh()
    assert bundles(cluster) == {stored_bundle(cluster)}


def test_cert_managers_secret_is_not_overwritten(cluster, manager):
    annotations = {"cert-manager.io/certificate-name": "ballast"}
    metadata = {"name": "ballast-tls", "namespace": NAMESPACE, "annotations": annotations}
    theirs = cluster.client.create(SECRETS, {"metadata": metadata})
    ours = manager()
    ours.step()
    assert "cert-manager owns the Secret" in ours.problem
    assert cluster.client.get(SECRETS, "ballast-tls", NAMESPACE) == theirs


def test_a_missing_right_is_named(cluster, manager):
    ours = manager(cluster.namespace)
    ours.step()
    assert 'cannot get resource "secrets"' in ours.problem
    assert not ours.has_certificate


def test_the_shipped_scheduler_is_rolled_once_for_each_bundle(cluster, manager):
    cluster.create(objects.deployment(cluster.namespace, "ballast-scheduler", 0))
    ours = manager(cluster.namespace, cluster.kubeconfig)

    def stamp_after_a_round():
        ours.refresh()
        scheduler = cluster.client.get(DEPLOYMENTS, "ballast-scheduler", cluster.namespace)
        return scheduler["spec"]["template"]["metadata"]["annotations"][BUNDLE_ANNOTATION]

    first = stamp_after_a_round()
    assert stamp_after_a_round() == first
    cluster.client.delete(SECRETS, "ballast-tls", cluster.namespace)
    assert stamp_after_a_round() != first


def test_every_handshake_verifies_while_two_replicas_change_ca(cluster, installed):
    """The shortest overlap there can be: a successor that is overdue as soon as it appears."""

    def store(data):
        encoded = {name: b64encode(pem).decode() for name, pem in data.items()}
        metadata = {"name": "ballast-tls", "namespace": NAMESPACE}
        cluster.client.apply(SECRETS, {"metadata": metadata, "data": encoded})

    aged = {"now": datetime.now(UTC) - timedelta(days=600), "lifetime": timedelta(days=1000)}
    old, new = new_authority(**aged), new_authority(**aged)
    store(Certificates(old).to_secret())
    with Pair(cluster.sandbox, installed.port) as pair:
        seen = []

        def issuers():
            """A caller is up to a second behind the webhook configurations."""
            seen.append((time.monotonic(), bundles(cluster)))
            served = [served_by(replica.port) for replica in pair.replicas]
            for bundle in {b for at, held in seen if at > time.monotonic() - 1 for b in held}:
                trusted = x509.load_pem_x509_certificates(bundle)
                if not all(any(is_signed_by(leaf, ca) for ca in trusted) for leaf in served):
                    pytest.fail("a replica serves a certificate that a caller cannot verify yet")
            return {leaf.issuer for leaf in served}

        assert issuers() == {old.certificate.subject}
        store(Certificates(old, successor=new).to_secret())
        eventually(issuers, {new.certificate.subject})
        for replica in pair.replicas:
            assert replica.request("GET", "/api/v1/cluster")[0] == 200
            assert "PRIVATE KEY" not in replica.process.output()
