"""`ballast doctor` tells which caller has a wrong credential, and quotes none."""

import signal

import pytest

from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.cli.doctor import live
from webhook.cli.doctor.credentials import check_credentials
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import Installation
from webhook.kube.resources import MUTATING_WEBHOOKS
from webhook.sandbox import launcher, shipped
from webhook.tls.authority import issue_client, new_authority


@pytest.fixture
def installation(cluster, installed):
    """With a replica that has refused nobody yet."""
    installed.start()
    launcher.connect(installed)
    cluster.sandbox.kubectl("delete", "events", "--all", "-n", shipped.NAMESPACE)
    yield Installation(cluster.client, shipped.NAMESPACE, pod_namespace=cluster.namespace)
    cluster.sandbox.kubectl("delete", "events", "--all", "-n", shipped.NAMESPACE)


@pytest.mark.parametrize("shown", ["no credential", "a wrong credential"])
def test_a_scheduler_that_is_turned_away_is_named(
    cluster, installed, installation, tmp_path, shown
):
    cluster.add_zones(a=1)
    assert "no caller was refused" in check_credentials(installation)
    config = installed.scheduler_config()
    tls = config["extenders"][0]["tlsConfig"]
    del tls["certFile"], tls["keyFile"]
    if shown == "a wrong credential":
        files = issue_client(new_authority(), "kube-scheduler").write(tmp_path, "stale")
        tls["certFile"], tls["keyFile"] = map(str, files)
    cluster.sandbox.configure_scheduler(config)

    said = f"a call to the extender from 127.0.0.1 showed {shown}"
    with pytest.raises(Fault, match=said) as fault:
        live.check_extender(installation, None)
    assert "scheduler.crt and scheduler.key from the Secret ballast-callers" in fault.value.fix
    with pytest.raises(Doubt, match=said):
        check_credentials(installation)


def test_a_wrong_token_that_ballast_may_not_mend_is_named(
    cluster, installed, installation, request
):
    right, wrong = installed.headers()["Ballast-Token"], "f" * 40
    rules = cluster.sandbox.kubectl("get", "clusterrole/ballast", "-o", "jsonpath={.rules}")
    without_patch = rules.replace('["get","patch"]', '["get"]')

    def grant(rules):
        cluster.sandbox.kubectl("patch", "clusterrole/ballast", f'-p={{"rules":{rules}}}')

    request.addfinalizer(lambda: grant(rules))
    grant(without_patch)
    path = "/webhooks/-1/clientConfig/service/path"
    patch = [{"op": "add", "path": path, "value": f"/mutate/{wrong}"}]
    eventually(
        lambda: (
            cluster.client.patch(MUTATING_WEBHOOKS, "ballast", patch)
            and "cannot manage the callers' credentials" in installed.process.output()
        )
    )

    def report():
        flags = ("--only=credentials", "--only=connection", f"--kubeconfig={cluster.kubeconfig}")
        done = run_ballast("doctor", *flags)
        return done.returncode, " ".join(done.stdout.split())

    status, said = report()
    assert status == 1
    assert "the MutatingWebhookConfiguration gives the API server a wrong token" in said
    assert "Ballast turns away the API server" in said

    installed.process.send_signal(signal.SIGKILL)
    _, of_a_closed_port = report()
    assert "/mutate/TOKEN" in of_a_closed_port  # The API server's error quotes the URL.
    assert not any(token in said + of_a_closed_port for token in (right, wrong))
