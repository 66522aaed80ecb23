"""`ballast doctor` passes a sound installation, and names the fix for each way of breaking it."""

import contextlib
import json
import re
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.cli.doctor import live, version
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import Installation
from webhook.cli.doctor.rights import check_rights
from webhook.kube.client import NotFound
from webhook.kube.lease import Lease
from webhook.kube.resources import LEASES, MUTATING_WEBHOOKS, PODS, QUOTAS, SECRETS
from webhook.sandbox import shipped
from webhook.sandbox.processes import free_port
from webhook.tls.authority import KeyPair, issue_server, new_authority


@pytest.fixture(autouse=True)
def _no_lease_from_another_test(cluster):
    with contextlib.suppress(NotFound):
        cluster.client.delete(LEASES, "ballast", shipped.NAMESPACE)


@pytest.fixture
def installation(cluster):
    return Installation(cluster.client, shipped.NAMESPACE)


def doctor(cluster, *flags):
    done = run_ballast("doctor", f"--kubeconfig={cluster.kubeconfig}", "-o", "json", *flags)
    return done.returncode, {each["check"]: each for each in json.loads(done.stdout)["checks"]}


def failed(checks):
    return {name for name, check in checks.items() if check["verdict"] == "FAILED"}


def test_a_sound_installation_passes_and_is_left_as_it_was(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    status, checks = doctor(cluster)
    assert (status, failed(checks)) == (0, set()), checks
    assert "was pinned to topology.kubernetes.io/zone=" in checks["pinning"]["detail"]
    assert checks["extender"]["verdict"] == "ok"
    assert cluster.client.list(PODS, shipped.NAMESPACE) == []


def test_a_cluster_without_zones_passes_too(cluster, ballast, installation):
    cluster.add_node("only")
    cluster.catch_up()
    assert "was pinned" in live.check_pinning(installation)


def test_a_scheduler_that_holds_the_wrong_ca_is_found_out(cluster, ballast, installation, tmp_path):
    cluster.add_zones(a=1)
    stale, _ = new_authority().write(tmp_path, "stale")
    config = ballast.scheduler_config()
    config["extenders"][0]["tlsConfig"]["caFile"] = str(stale)
    cluster.sandbox.configure_scheduler(config)
    with pytest.raises(Fault, match="without an answer from Ballast") as fault:
        live.check_extender(installation, None)
    assert "current CA" in fault.value.fix
    assert cluster.client.list(PODS, shipped.NAMESPACE) == []


def test_a_ballast_that_is_down_fails_the_live_checks_with_fixes(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    ballast.kill()
    done = run_ballast("doctor", f"--kubeconfig={cluster.kubeconfig}")
    assert done.returncode == 1
    assert done.stderr == "error: failed checks: connection, pinning, extender\n"
    lines = done.stdout.splitlines()
    assert all("Fix: " in lines[at + 1] for at, line in enumerate(lines) if "FAILED" in line)


def test_a_bundle_that_does_not_match_the_certificate_is_named(cluster, ballast, installation):
    ballast.kill()
    other = b64encode(new_authority().certificate_pem).decode()
    for bundle, complaint in ((other, "does not trust"), ("", "does not hold")):
        patch = [{"op": "add", "path": "/webhooks/-1/clientConfig/caBundle", "value": bundle}]
        cluster.client.patch(MUTATING_WEBHOOKS, "ballast", patch)
        with pytest.raises(Fault, match=complaint):
            installation.check_certificates()


def test_a_certificate_is_judged_by_its_dates_and_through_its_chain(cluster, ballast, installation):
    ballast.kill()
    stored = cluster.client.get(SECRETS, "ballast-tls", shipped.NAMESPACE)["data"]
    signer = KeyPair.from_pem(b64decode(stored["signer.crt"]), b64decode(stored["signer.key"]))

    def check(age, *intermediates):
        issued = datetime.now(UTC) - timedelta(days=age)
        leaf = issue_server([*intermediates, signer][0], [shipped.SERVICE_HOST], now=issued)
        chain = b"".join(each.certificate_pem for each in (leaf, *intermediates))
        data = {"data": {"tls.crt": b64encode(chain).decode()}}
        cluster.client.patch(SECRETS, "ballast-tls", data, shipped.NAMESPACE)
        return installation.check_certificates()

    assert "trusted by both" in check(61, issue_server(signer, ["intermediate"]))
    with pytest.raises(Fault, match="does not trust"):
        check(0, new_authority())
    with pytest.raises(Doubt, match="expires on"):
        check(80)
    with pytest.raises(Fault, match="expired on"):
        check(91)


@pytest.mark.parametrize(
    ("binding", "verdict", "said"),
    [
        ("rolebinding/ballast", Fault, "cannot create secrets, get secrets"),
        ("clusterrolebinding/ballast-culler", Doubt, "cannot list notebooks"),
    ],
)
def test_a_missing_right_is_named(cluster, installation, request, binding, verdict, said):
    def complaint():
        try:
            check_rights(installation)
        except Fault as fault:
            return fault

    def restore():
        cluster.sandbox.kubectl("apply", "-f", shipped.MANIFESTS / "base" / "rbac.yaml")
        eventually(complaint, None)

    request.addfinalizer(restore)
    cluster.sandbox.kubectl("delete", binding, "-n", shipped.NAMESPACE)
    fault = eventually(complaint)
    assert type(fault) is verdict
    assert said in str(fault)


def test_a_wrong_namespace_or_a_missing_service_is_named(cluster, installation, request):
    with pytest.raises(Fault) as fault:
        Installation(cluster.client, "default").check_webhooks()
    assert fault.value.fix == "pass --namespace ballast-system"

    def call(name):
        patch = [{"op": "add", "path": "/webhooks/-1/clientConfig/service/name", "value": name}]
        cluster.client.patch(MUTATING_WEBHOOKS, "ballast", patch)

    request.addfinalizer(lambda: call("ballast"))
    call("renamed")
    with pytest.raises(Fault, match="no such Service"):
        installation.check_webhooks()


def test_a_namespace_that_takes_no_pods_is_passed_over_or_named(cluster, ballast, request):
    cluster.add_zones(a=1, b=1)
    for namespace in ("default", cluster.namespace):
        metadata = {"name": "closed", "namespace": namespace}
        cluster.client.create(QUOTAS, {"metadata": metadata, "spec": {"hard": {"pods": "0"}}})
        request.addfinalizer(partial(cluster.client.delete, QUOTAS, "closed", namespace))
        eventually(lambda at=namespace: cluster.client.get(QUOTAS, "closed", at).get("status"))
    cluster.catch_up()
    installation = Installation(cluster.client, cluster.namespace)
    eventually(lambda: re.search("in (?!default).* was pinned", live.check_pinning(installation)))
    with pytest.raises(Fault, match=r"refused the test pod.*quota") as fault:
        live.check_extender(installation, None)
    assert "administrator" not in fault.value.fix


def test_a_lease_counts_only_while_it_is_renewed(cluster, installed, installation, request):
    request.addfinalizer(lambda: cluster.client.delete(LEASES, "ballast", shipped.NAMESPACE))
    installed.start("--leader-elect", f"--advertise=127.0.0.1:{installed.port}")
    lease = Lease(cluster.client, shipped.NAMESPACE, "ballast")
    eventually(lease.read)
    assert f"renewed by 127.0.0.1:{installed.port}" in installation.check_lease()

    installed.kill()
    cluster.client.patch(
        LEASES, "ballast", {"spec": {"leaseDurationSeconds": 1}}, shipped.NAMESPACE
    )
    with pytest.raises(Fault, match="nobody renewed it"):
        installation.check_lease()


@pytest.mark.serve("--mode=Audit")
def test_audit_mode_is_a_warning(cluster, ballast, installation):
    cluster.add_zones(a=1, b=1)
    cluster.catch_up()
    with pytest.raises(Doubt, match="only audited"):
        live.check_pinning(installation)


def test_a_user_without_rights_is_told_so_check_by_check(cluster):
    nobody = cluster.sandbox.kubeconfig_for(cluster.namespace, "default")
    done = run_ballast("doctor", f"--kubeconfig={nobody}")
    assert done.returncode == 1
    assert done.stdout.count("run this as a cluster administrator") == 15


def test_an_unreachable_cluster_is_one_line(cluster, tmp_path):
    closed = cluster.kubeconfig.read_text().replace(f":{cluster.sandbox.port}", f":{free_port()}")
    (tmp_path / "config").write_text(closed)
    done = run_ballast("doctor", f"--kubeconfig={tmp_path / 'config'}")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "cannot reach the cluster" in done.stderr


def test_a_server_newer_than_those_tested_is_a_warning(cluster, monkeypatch):
    assert version.check_version(cluster.client).startswith("Kubernetes v1.")
    monkeypatch.setattr(version, "NEWEST_TESTED", 20)
    with pytest.raises(Doubt, match=r"is newer than any .* \(1\.20\)"):
        version.check_version(cluster.client)
