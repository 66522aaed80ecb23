"""What an operator checks after `helm install`."""

from base64 import b64decode

import pytest
from cryptography import x509

from tests.support.cluster import by_zone
from tests.support.installs import IMAGE_PYTHON
from tests.support.waiting import eventually
from webhook.kube.resources import SECRETS
from webhook.tls.authority import hosts_of

# The image has no `kill` but the shell's.
KILL_THE_CULLER = ("sh", "-c", "kill -9 $(cat /proc/1/task/1/children)")


def test_helm_test_passes(ballast):
    assert "Succeeded" in ballast.helm("test", "ballast", "--logs", "--timeout=300s")


def test_no_call_of_a_healthy_install_is_refused(control_plane, ballast):
    """The log also has the pods of earlier installs, which outlived their rights."""
    pods = [[pod["metadata"]["name"]] for pod in ballast.pods()]
    calls = [
        call
        for call in control_plane.audit_events()
        if call["user"].get("extra", {}).get("authentication.kubernetes.io/pod-name") in pods
    ]
    asked_for = {call.get("objectRef", {}).get("resource") for call in calls}
    assert {"pods", "secrets", "leases", "notebooks"} <= asked_for
    assert [c["requestURI"] for c in calls if c["responseStatus"]["code"] in (401, 403)] == []


def test_a_crashing_culler_leaves_the_webhook_in_its_service(cluster, ballast):
    def health():
        """An endpoint that left and came back would give its slice a new generation."""
        endpoints = ballast.kubectl(
            *("get", "endpointslices", "--selector=kubernetes.io/service-name=ballast"),
            "--output=jsonpath={..generation} {..ready}",
        )
        statuses = [each for pod in ballast.pods() for each in pod["status"]["containerStatuses"]]
        return endpoints, [status["restartCount"] for status in statuses]

    def crash(pod, times):
        eventually(lambda: ballast.run_in(pod, "culler", *KILL_THE_CULLER), "")
        log = ("logs", pod["metadata"]["name"], "--container=culler")
        eventually(lambda: ballast.kubectl(*log).count("was ended by signal 9"), times)

    eventually(lambda: health()[0].endswith(" true true"))
    before = health()
    for times in (1, 2):
        for pod in ballast.pods():
            crash(pod, times)
    assert cluster.deploy(replicas=2, spread=by_zone()).pins() == {"a": 1, "b": 1}
    assert health() == before


def test_the_image_has_no_compiler_and_none_of_the_extras(ballast):
    pod = ballast.pods()[0]
    assert ballast.run_in(pod, "webhook", "sh", "-c", "command -v cc gcc clang || true") == ""
    with pytest.raises(AssertionError, match=r"error: the sandbox is an optional extra"):
        ballast.run_in(pod, "webhook", "env", "HOME=/tmp", "ballast", "demo")


def test_it_trusts_a_ca_that_the_images_python_would_refuse(ballast):
    pod = ballast.pods()[0]
    assert ballast.run_in(pod, "webhook", "python", "-V").startswith(f"Python {IMAGE_PYTHON}.")
    plain_request = (
        "import os, urllib3;"
        "ca = '/var/run/secrets/kubernetes.io/serviceaccount/ca.crt';"
        "host = os.environ['KUBERNETES_SERVICE_HOST'];"
        "urllib3.PoolManager(ca_certs=ca, retries=False).request('GET', f'https://{host}/version')"
    )
    with pytest.raises(AssertionError, match=r"Missing \w+ Key Identifier"):
        ballast.run_in(pod, "webhook", "python", "-c", plain_request)
    assert "b-0" in ballast.run_in(pod, "webhook", "ballast", "capacity")


def test_a_moved_install_keeps_the_name_that_kustomizes_scheduler_checks(cluster, ballast):
    issued = cluster.client.get(SECRETS, "ballast-tls", ballast.namespace)["data"]["tls.crt"]
    names = hosts_of(x509.load_pem_x509_certificate(b64decode(issued)))
    assert {"ballast.platform.svc", "ballast.ballast-system.svc"} <= names
