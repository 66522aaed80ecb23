"""An API server under load answers 429 with Retry-After. Commands wait, as kubectl does."""

import json
import re
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPSConnection
from urllib.parse import urlsplit

import pytest

from tests.support.cluster import Cluster
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.kube.client import ApiError, connect
from webhook.kube.config import load
from webhook.kube.resources import NODES
from webhook.sandbox.control_plane import Sandbox

pytestmark = pytest.mark.slow

FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"
REJECTED = r'apiserver_flowcontrol_rejected_requests_total\{flow_schema="throttled".*\} (\d+)'


@pytest.fixture(scope="module")
def sandbox():
    """One of its own, since the shared one has API Priority and Fairness off."""
    with Sandbox(shortcuts=False) as sandbox:
        yield sandbox


@pytest.fixture
def cluster(sandbox):
    cluster = Cluster(sandbox)
    yield cluster
    cluster.clean_up()


@pytest.fixture
def throttled(cluster, tmp_path):
    """The kubeconfig of a user who may do anything, but whose priority level is full."""
    user = {"kind": "User", "name": "throttled"}
    limited = {
        "nominalConcurrencyShares": 0,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    anything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": True}
    rule = {"subjects": [{"kind": "User", "user": user}], "resourceRules": [anything]}
    flow = {"priorityLevelConfiguration": {"name": "throttled"}, "rules": [rule]}
    admin = {"kind": "ClusterRole", "name": "cluster-admin"}
    for version, kind, body in [
        (
            FLOW_CONTROL,
            "PriorityLevelConfiguration",
            {"spec": {"type": "Limited", "limited": limited}},
        ),
        (FLOW_CONTROL, "FlowSchema", {"spec": flow}),
        (
            "rbac.authorization.k8s.io/v1",
            "ClusterRoleBinding",
            {"roleRef": admin, "subjects": [user]},
        ),
    ]:
        cluster.create(
            {"apiVersion": version, "kind": kind, "metadata": {"name": "throttled"}} | body
        )

    config = json.loads(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "throttled"
    (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
    with ExitStack() as seats:

        def is_full():
            seats.enter_context(unfinished_request(path))
            return "429" in refusal_of(connect(path, patience=0))

        eventually(is_full)
        yield path


def unfinished_request(kubeconfig):
    """Holds a seat, because its body never comes."""
    access = load(kubeconfig, None)
    tls = ssl.create_default_context(cafile=access.configuration.ssl_ca_cert)
    connection = HTTPSConnection(urlsplit(access.configuration.host).netloc, context=tls)
    headers = dict(access.headers()) | {"Content-Type": "application/json", "Content-Length": "2"}
    connection.request("POST", NODES.path(None), headers=headers)
    return closing(connection)


def refusal_of(client):
    try:
        client.list(NODES)
    except ApiError as error:
        return str(error)
    return ""


def rejections(cluster):
    return sum(map(int, re.findall(REJECTED, cluster.client.request("GET", "/metrics").decode())))


def test_a_command_waits_until_it_is_let_in(cluster, throttled):
    cluster.add_node("only")
    before = rejections(cluster)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_ballast, "capacity", f"--kubeconfig={throttled}", "-o", "json")
        eventually(lambda: rejections(cluster) > before)
        cluster.kubectl("delete", "flowschema", "throttled")
    done = running.result()
    assert done.returncode == 0, done.stderr
    assert [node["name"] for node in json.loads(done.stdout)["nodes"]] == ["only"]


def test_past_its_patience_it_gives_the_servers_answer(cluster, throttled):
    before = rejections(cluster)
    assert "429: Too many requests" in refusal_of(connect(throttled, patience=3))
    assert 1 <= rejections(cluster) - before <= 3  # One a second, at the most.
