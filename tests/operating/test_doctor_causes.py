"""`ballast doctor` tells apart the faults that all look like a webhook that does nothing."""

import socket

import pytest

from tests.support.waiting import eventually
from webhook.cli.doctor.connection import check_connection
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import Installation
from webhook.cli.doctor.live import check_pinning
from webhook.cli.doctor.schedulers import check_schedulers
from webhook.cli.doctor.service import check_service
from webhook.kube.resources import MUTATING_WEBHOOKS, PODS
from webhook.sandbox import objects, shipped
from webhook.tls.authority import issue_server, new_authority


@pytest.fixture
def installation(cluster):
    return Installation(cluster.client, shipped.NAMESPACE, pod_namespace=cluster.namespace)


@pytest.fixture
def misconfigure(cluster, ballast):
    """Change a field of the webhook's clientConfig, until the test ends."""

    def patch(path, value):
        change = {"op": "add", "path": f"/webhooks/0/clientConfig{path}", "value": value}
        cluster.client.patch(MUTATING_WEBHOOKS, "ballast", [change])

    original = cluster.client.get(MUTATING_WEBHOOKS, "ballast")["webhooks"]
    yield patch
    cluster.client.patch(MUTATING_WEBHOOKS, "ballast", {"webhooks": original})


def await_cause(installation, cause):
    def is_named():
        try:
            said = check_connection(installation)
        except Fault as fault:
            said = str(fault)
        assert cause in said
        return True

    eventually(is_named, timeout=20)
    left = [each["metadata"]["name"] for each in installation.client.list(MUTATING_WEBHOOKS)]
    assert left == ["ballast"]


def test_a_wrong_port_path_or_service_is_named(ballast, installation, misconfigure):
    assert "in Enforce mode" in check_connection(installation)
    misconfigure("/service/port", ballast.ops_port)
    await_cause(installation, "does not speak TLS")
    misconfigure("/service/port", ballast.port)
    misconfigure("/service/path", "/mutated")
    await_cause(installation, "a path that Ballast does not serve")
    misconfigure("/service/name", "renamed")
    await_cause(installation, "there is no Service ballast-system/renamed")


def test_a_closed_port_a_silent_path_and_a_wrong_ca_are_told_apart(ballast, installation, tmp_path):
    ballast.kill()
    await_cause(installation, "nothing listens")
    with socket.create_server(("127.0.0.1", ballast.port)):
        await_cause(installation, "the network path drops them")
    certificate, key = issue_server(new_authority(), [shipped.SERVICE_HOST]).write(tmp_path, "tls")
    ballast.start(f"--tls-cert-file={certificate}", f"--tls-key-file={key}")
    await_cause(installation, "the caBundle holds the wrong CA")


def test_a_refused_client_certificate_is_named(ballast, installation, tmp_path):
    authority, _ = new_authority().write(tmp_path, "clients")
    ballast.start(f"--client-ca-file={authority}")
    await_cause(installation, "turns away the API server's client certificate")


def test_a_service_is_followed_to_the_port_of_a_ready_pod(cluster, installation):
    """No webhook names this Service, so nothing dials it."""

    def check(port=443):
        check_service(installation, {"namespace": cluster.namespace, "name": "it", "port": port})

    spec = {"selector": {"app": "it"}, "ports": [{"port": 443, "targetPort": "https"}]}
    cluster.create(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "it"}, "spec": spec}
    )
    with pytest.raises(Fault, match=r"calls port 8443, and the Service .* has 443"):
        check(8443)
    with pytest.raises(Fault, match="no ready endpoints, since no pod matches app=it"):
        check()

    pod = objects.pod(cluster.namespace, "it")
    pod["spec"]["containers"][0] |= {
        "args": ["serve", "--listen", ":10250"],
        "ports": [{"name": "https", "containerPort": 8443}],
    }
    cluster.client.create(PODS, pod)
    cluster.why_pending("it")
    with pytest.raises(Fault, match="no ready endpoints: it is unschedulable"):
        check()
    cluster.add_node("only")
    cluster.node_of("it")
    with pytest.raises(Fault, match="sends calls to port 8443, and Ballast listens on 10250"):
        check()
    cluster.kubectl(
        "patch", "service/it", '-p={"spec":{"ports":[{"port":443,"targetPort":10250}]}}'
    )
    check()


def test_a_scheduler_that_is_not_served_or_not_installed_is_named(cluster, ballast, installation):
    cluster.create_pod("plain")
    assert check_schedulers(installation).endswith("in use: default-scheduler")
    cluster.create_pod("on-gke", schedulerName="gke.io/optimize-utilization-scheduler")
    assert check_schedulers(installation).endswith("gke.io/optimize-utilization-scheduler")
    cluster.create_pod("batch", schedulerName="volcano")
    with pytest.raises(Doubt, match=r"not serve volcano, used by test-\d+/batch") as doubt:
        check_schedulers(installation)
    assert doubt.value.fix.endswith("-scheduler,volcano")
    cluster.create_pod("waiting", schedulerName="ballast-scheduler")
    with pytest.raises(Doubt, match="ballast-scheduler is not installed"):
        check_schedulers(installation)


@pytest.mark.serve("--scheduler-name=another", "--mode=Off")
def test_the_webhook_says_how_it_is_set_even_when_off(cluster, ballast, installation):
    assert "in Off mode" in check_connection(installation)
    with pytest.raises(Fault, match="default-scheduler, which Ballast does not serve"):
        check_pinning(installation)
