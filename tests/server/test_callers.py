"""Ballast answers no stranger, and the callers that it is meant for need no set-up."""

import contextlib
import http.client
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster import by_zone
from tests.support.serving import JSON, Pair, exchange, pin_of, review
from tests.support.waiting import eventually
from webhook.api.webhook_entries import token_of
from webhook.kube.resources import EVENTS, MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS
from webhook.sandbox import loopback, objects, shipped
from webhook.server.address import Address
from webhook.tls.authority import issue_client, issue_server, new_authority

REPORT = "/api/v1/cluster"
POSTS = ["/mutate", "/validate-binding", "/validate-eviction", "/filter", "/prioritize", "/preempt"]
REFUSED = "ballast_callers_refused_total"
FILTER = {"Pod": objects.pod("default", "web"), "NodeNames": []}


def published_token(cluster):
    return token_of(cluster.client.get(MUTATING_WEBHOOKS, "ballast")["webhooks"][-1])


def status_of(connection, path, headers=None):
    body = FILTER if path == "/filter" else review(dry_run=True)
    with contextlib.closing(connection):
        if path == REPORT:
            connection.request("GET", path, headers=headers or {})
            return connection.getresponse().status
        return exchange(connection, json.dumps(body), path, JSON | (headers or {})).status


def showing(replica, certificate, key):
    tls = ssl.create_default_context(cafile=replica.ca_file())
    tls.load_cert_chain(certificate, key)
    return http.client.HTTPSConnection("127.0.0.1", replica.port, context=tls)


def as_the_scheduler(replica):
    files = replica.scheduler_config()["extenders"][0]["tlsConfig"]
    return showing(replica, files["certFile"], files["keyFile"])


def bearer(cluster, account):
    token = cluster.kubectl("create", "token", account).strip()
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("path", [*POSTS, REPORT])
def test_a_stranger_is_refused_before_its_body_is_read_and_is_counted(ballast, path):
    before = ballast.metric(REFUSED, reason="MissingCredential")
    with contextlib.closing(ballast.connection()) as connection:
        connection.putrequest("GET" if path == REPORT else "POST", path)
        connection.putheader("Content-Length", "1000")  # None of it is ever sent.
        connection.endheaders()
        response = connection.getresponse()
        assert (response.status, response.will_close) == (401, True)
        assert response.read().startswith(b"this route needs ")
    assert ballast.metric(REFUSED, reason="MissingCredential") == before + 1


def test_a_wrong_token_is_refused_wherever_it_is_put(cluster, ballast):
    right = published_token(cluster)
    before = ballast.metric(REFUSED, reason="WrongCredential")
    wrong = ["0" * 40, right[:-1], right + "0", right.upper(), "%C3%A9"]
    for token in wrong:
        assert status_of(ballast.connection(), f"/mutate/{token}") == 401
        assert status_of(ballast.connection(), "/filter", {"Ballast-Token": token}) == 401
    assert ballast.metric(REFUSED, reason="WrongCredential") == before + 2 * len(wrong)
    assert status_of(ballast.connection(), "/mutate/") == 401
    assert status_of(ballast.connection(), "/mutate", {"Ballast-Forwarded": "1"}) == 401
    assert status_of(ballast.connection(), f"/mutate/{right}") == 200


def test_made_up_reviews_leave_a_real_workload_even(cluster, ballast):
    cluster.add_zones(a=1, b=1, c=1)
    web = cluster.deploy(replicas=0, spread=by_zone())
    made_up = objects.pod(cluster.namespace, "web", spread=by_zone())
    elsewhere = {
        "matchExpressions": [{"key": objects.ZONE, "operator": "In", "values": ["b", "c"]}]
    }
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [elsewhere]}
    }
    made_up["spec"]["affinity"] = {"nodeAffinity": required}
    for _ in range(12):
        with contextlib.closing(ballast.connection()) as connection:
            assert exchange(connection, json.dumps(review(made_up))).status == 401
    assert web.scale(6).pins() == {"a": 2, "b": 2, "c": 2}


def test_the_schedulers_certificate_opens_the_extender_and_nothing_else(ballast, tmp_path):
    assert status_of(as_the_scheduler(ballast), "/filter") == 200
    assert status_of(as_the_scheduler(ballast), "/mutate") == 401
    assert status_of(as_the_scheduler(ballast), REPORT) == 401

    before = ballast.metric(REFUSED, caller="Scheduler", reason="WrongCredential")
    namesake = issue_client(new_authority("ballast-callers"), "kube-scheduler")
    with pytest.raises(OSError):  # noqa: PT011 (an alert or a reset, whichever arrives first)
        status_of(showing(ballast, *namesake.write(tmp_path, "namesake")), "/filter")
    eventually(
        lambda: ballast.metric(REFUSED, caller="Scheduler", reason="WrongCredential"), before + 1
    )


def test_the_report_takes_a_kubernetes_token_and_a_right(cluster, ballast):
    cluster.kubectl("create", "serviceaccount", "reader")
    reader = bearer(cluster, "reader")
    assert status_of(ballast.connection(), REPORT, {"Authorization": "Bearer made-up"}) == 401
    assert (
        status_of(ballast.connection(), REPORT, {"Ballast-Token": published_token(cluster)}) == 401
    )
    assert status_of(ballast.connection(), REPORT, reader) == 403

    binding = ("clusterrolebinding", cluster.namespace)
    account = f"--serviceaccount={cluster.namespace}:reader"
    cluster.kubectl("create", *binding, "--clusterrole=ballast-report-reader", account)
    eventually(lambda: status_of(ballast.connection(), REPORT, reader), 200)
    assert status_of(ballast.connection(), "/mutate", reader) == 401
    cluster.kubectl("delete", *binding)
    eventually(lambda: status_of(ballast.connection(), REPORT, reader), 403)


@pytest.mark.serve("--log-level=debug")
def test_no_credential_appears_in_a_log_a_metric_an_event_or_an_error(cluster, ballast):
    token, wrong, reader = published_token(cluster), "f" * 40, bearer(cluster, "default")
    said = [
        ballast.request("GET", f"/mutate/{token}")[1],
        ballast.request("POST", f"/x/{token}")[1],
    ]
    for path in (f"/mutate/{token}", f"/mutate/{wrong}", f"/mutate/{token}/more"):
        with contextlib.closing(ballast.connection()) as connection:
            said.append(exchange(connection, "not a review", path).data)
    assert status_of(ballast.connection(), REPORT, reader) == 403
    events = eventually(
        lambda: cluster.client.list(EVENTS, shipped.NAMESPACE, fields="reason=CallerRefused")
    )
    everything = (
        f"{said}{events}{ballast.process.output()}{loopback.get(ballast.ops_port, '/metrics')}"
    )
    for secret in (token, wrong, reader["Authorization"][7:], "PRIVATE KEY"):
        assert secret not in everything


@pytest.mark.parametrize("how", [(), ("--server-side", "--field-manager=gitops")])
def test_applying_the_manifests_again_changes_nothing(cluster, ballast, how):
    kinds = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)

    def entries():
        return [cluster.client.get(kind, "ballast")["webhooks"] for kind in kinds]

    ballast.kill()  # So that nothing could be undone and then mended.
    before = entries()
    items = [shipped.on_loopback(item, ballast.port) for item in shipped.render(cluster.sandbox)]
    manifests = {"apiVersion": "v1", "kind": "List", "items": [i for i in items if "webhooks" in i]}
    cluster.sandbox.kubectl("apply", *how, "-f", "-", stdin=json.dumps(manifests))
    assert entries() == before
    assert all(token_of(each[-1]) for each in before)


def test_certificate_files_leave_the_routes_open_only_on_loopback(cluster, installed, tmp_path):
    """As with cert-manager. The wildcard address is not listened on here, but on real nodes."""
    hosts = {"127.0.0.1": True, "127.8.8.8": True, "::1": True, "localhost": True}
    hosts |= {"": False, "0.0.0.0": False, "::": False, "10.0.0.1": False, "localhost.evil": False}
    assert {host: Address(host, 1).is_loopback for host in hosts} == hosts

    authority = new_authority()
    certificate, key = issue_server(authority, ["127.0.0.1"]).write(tmp_path, "tls")
    installed.start(f"--tls-cert-file={certificate}", f"--tls-key-file={key}")
    tls = ssl.create_default_context(cadata=authority.certificate_pem.decode())
    for path in ("/mutate", "/filter", REPORT):
        connection = http.client.HTTPSConnection("127.0.0.1", installed.port, context=tls)
        assert status_of(connection, path) == 200


def test_both_credentials_are_replaced_with_no_call_refused(cluster, installed):
    cluster.add_zones(a=1, b=1)
    with Pair(cluster.sandbox, installed.port) as pair, ThreadPoolExecutor() as pool:
        leader, follower = pair.leader(), pair.follower()
        pair.wait_until_called()
        eventually(lambda: pin_of(cluster))
        old_token, old_scheduler = published_token(cluster), as_the_scheduler(follower)
        done = threading.Event()

        def call_both_replicas():
            calls = 0
            while not done.wait(0.05):
                assert pin_of(cluster)
                for replica in pair.replicas:
                    assert (
                        status_of(replica.connection(), f"/mutate/{published_token(cluster)}")
                        == 200
                    )
                calls += 1
            return calls

        calling = pool.submit(call_both_replicas)
        try:
            cluster.client.delete(SECRETS, "ballast-callers", shipped.NAMESPACE)
            eventually(lambda: published_token(cluster) != old_token)
            eventually(lambda: status_of(leader.connection(), f"/mutate/{old_token}"), 401)
        finally:
            done.set()
        assert calling.result() > 10
        assert [replica.metric("ballast_fail_open_total") for replica in pair.replicas] == [0, 0]

        # The old certificate still works, and its connection is closed so that the new one is read.
        answer = exchange(old_scheduler, json.dumps(FILTER), "/filter")
        assert (answer.status, answer.will_close) == (200, True)
        assert status_of(as_the_scheduler(follower), "/filter") == 200
