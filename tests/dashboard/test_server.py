"""`ballast dashboard` against the sandbox, as far as no browser is needed."""

import http.client
import json
import os
import re

import pytest

from tests.dashboard.running import Dashboard, reader
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.sandbox import loopback
from webhook.sandbox.processes import free_port


@pytest.fixture(scope="module")
def dashboard(control_plane, installed):
    with Dashboard(control_plane) as dashboard:
        yield dashboard


def ask(dashboard, path, method="GET", host=None):
    connection = http.client.HTTPConnection("127.0.0.1", dashboard.port, timeout=30)
    connection.request(method, path, headers={} if host is None else {"Host": host})
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def groups(dashboard, **query):
    found = dashboard.view(**query)["nodes"]["groups"]
    return {group["value"]: [node["name"] for node in group["nodes"]] for group in found}


def test_nodes_are_grouped_by_zone_or_any_label_with_their_requests_and_headroom(
    cluster, dashboard
):
    cluster.add_node("one", "a", cpu=10, labels={"pool": "blue"})
    cluster.add_node("two", "b")
    cluster.cordon("two")
    cluster.capacity_policy(headroom={"cpu": "10%"})
    cluster.create_pod("pod", cpu=3)

    def tiles():
        found = dashboard.view()["nodes"]["groups"]
        return [(g["value"], n["health"], n["usage"]["cpu"]) for g in found for n in g["nodes"]]

    eventually(
        tiles, [("a", "ready", [10000, 3000, 1000, 0]), ("b", "cordoned", [16000, 0, 1600, 0])]
    )
    assert groups(dashboard, groupBy="pool") == {"blue": ["one"], None: ["two"]}
    assert groups(dashboard, groupBy="no such \0 label") == {None: ["one", "two"]}
    assert groups(dashboard, search=" TW") == {"b": ["two"]}


def test_the_page_names_only_files_that_it_is_served(dashboard):
    page = loopback.get(dashboard.port, "/")[1].decode()
    files = re.findall(r'(?:src|href)="([^"#]+)"', page)
    assert "static/main.js" in files
    assert {ask(dashboard, f"/{file}").status for file in files} == {200}


def test_a_pending_pod_has_the_explanation_of_ballast_explain(cluster, dashboard):
    cluster.add_zones(a=1, b=1)
    cluster.create_pod("huge", cpu=64, spread=by_zone())
    message = cluster.why_pending("huge")
    eventually(lambda: [p["schedulerSays"] for p in dashboard.view()["pending"]["rows"]], [message])
    shown = dashboard.get("explain", namespace=cluster.namespace, name="huge")
    flags = (f"--kubeconfig={cluster.kubeconfig}", "-n", cluster.namespace, "-o", "json")
    assert shown["explanation"] == json.loads(run_ballast("explain", "huge", *flags).stdout)
    assert ask(dashboard, "/api/explain?name=gone").status == 404


def test_the_right_to_list_nodes_and_pods_is_enough(cluster):
    cluster.add_zone("a", 1)
    cluster.deploy(replicas=2)
    cluster.add_zone("b", 1)
    with Dashboard(cluster.sandbox, reader(cluster, verbs=["list"])) as dashboard:
        view = dashboard.view()
        status = dashboard.get("overview")["status"]
    assert [finding["title"] for finding in view["whole"]["findings"]] == ["1 skewed workload"]
    assert view["notebooks"] is None
    assert status["problem"] is None
    assert {"namespaces", "notebooks", "spreadpolicies"} < set(status["unseen"])


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1234", "127.0.0.1:80", "[::1]:8090"])
def test_a_loopback_host_is_answered_on_any_port(dashboard, host):
    assert ask(dashboard, "/", host=host).status == 200


@pytest.mark.parametrize("path", ["/", "/api/overview", "/static/main.js"])
@pytest.mark.parametrize(
    "host", ["example.com", "localhost.example.com", "127.0.0.1.example.com:80"]
)
def test_a_foreign_host_header_is_refused(dashboard, path, host):
    assert ask(dashboard, path, host=host).status == 403


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a socket to another user")
@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_another_user_of_the_machine_is_refused(dashboard, address):
    connection = http.client.HTTPConnection(address, dashboard.port, timeout=30)
    connection.connect()
    os.fchown(connection.sock.fileno(), 12345, -1)
    connection.request("GET", "/api/overview", headers={"Host": "localhost"})
    response = connection.getresponse()
    assert (response.status, b"user who started it" in response.read()) == (403, True)
    connection.close()
    assert ask(dashboard, "/api/overview").status == 200


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/", 200), ("GET", "/static/../routes.py", 404), ("POST", "/api/overview", 405)],
)
def test_every_answer_carries_the_content_security_policy(dashboard, method, path, status):
    response = ask(dashboard, path, method)
    assert response.status == status
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; ")


def test_it_refuses_to_listen_beyond_loopback():
    done = run_ballast("dashboard", "--listen", ":8090")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "use --listen 127.0.0.1:8090" in done.stderr


def test_without_the_right_to_list_pods_it_says_so_and_exits(cluster):
    flags = (f"--kubeconfig={reader(cluster, ['nodes'])}", f"--listen=127.0.0.1:{free_port()}")
    done = run_ballast("dashboard", *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert 'cannot list resource "pods"' in done.stderr
