"""Ballast reaches the cluster that kubectl would, as the same user, or says why it cannot."""

import json
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml
from kubernetes.config import incluster_config

from tests.support.relay import Relay
from tests.support.serving import kubeconfig_through
from webhook.api.errors import BallastError
from webhook.kube import config
from webhook.kube.client import Unreachable, connect
from webhook.kube.resources import NAMESPACES, Resource

WHO_AM_I = Resource("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", False)
LOGIN = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}


def kubeconfig(name="one", cluster=None, user=None, **context):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name} | context}],
        "clusters": [
            {"name": name, "cluster": {"server": "https://127.0.0.1:1"} | (cluster or {})}
        ],
        "users": [{"name": name, "user": user or {"token": "hunter2"}}],
    }


@pytest.fixture
def save(tmp_path):
    def save(content, name="config", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content), encoding)
        return path

    return save


@pytest.fixture
def admin(control_plane):
    """The cluster's entry, and the administrator's token."""
    given = json.loads(control_plane.kubeconfig.read_text())
    return given["clusters"][0]["cluster"], given["users"][0]["user"]["token"]


def user_of(client):
    return client.create(WHO_AM_I, {"metadata": {}})["status"]["userInfo"]


def test_of_several_files_the_first_to_choose_a_context_wins_as_for_kubectl(
    save, monkeypatch, control_plane
):
    staging = kubeconfig("staging", {"server": "https://127.0.0.1:2"}, namespace="shop")
    files = [
        save("", "empty"),
        save(kubeconfig("unchosen") | {"current-context": ""}, "unchosen"),
        save(staging, "staging"),
        save(kubeconfig("production"), "production"),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["absent", *map(str, files), ""]))
    argv = [control_plane.bin / "kubectl", "config", "current-context"]
    assert subprocess.check_output(argv, text=True) == "staging\n"
    assert (connect().host, connect().namespace) == ("https://127.0.0.1:2", "shop")
    assert connect(context="production").host == "https://127.0.0.1:1"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(save, encoding):
    text = yaml.safe_dump(kubeconfig(namespace=None)).replace("\n", "\r\n")
    assert connect(save(text, encoding=encoding)).namespace == "default"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "no current context; its contexts: none"),
        ("{", "line 2"),
        ("- a list", "Expected `object`"),
        (kubeconfig() | {"current-context": "two"}, "no context called 'two'; its contexts: one"),
        (kubeconfig() | {"users": [{"name": "two", "token": "hunter2"}]}, "no user called 'one'"),
        (kubeconfig() | {"users": [{"token": "hunter2"}]}, "`name` - at `users[0]`"),
        (kubeconfig(cluster={"server": None}), "needs `server: https://"),
        (kubeconfig(cluster={"server": "127.0.0.1:1"}), "needs `server: https://"),
        (kubeconfig(cluster={"certificate-authority": "lost.crt"}), "lost.crt"),
        (kubeconfig(cluster={"proxy-url": "socks5://127.0.0.1:1"}), "pip install PySocks"),
        (kubeconfig(user={"token": "hunter2\nhunter2"}), "line break"),
        (kubeconfig(user={"token": "hunter2…"}), "outside ASCII"),
        (kubeconfig(user={"tokenFile": "lost"}), "lost"),
        (kubeconfig(user={"exec": LOGIN | {"command": "./no-aws"}}), "no-aws"),
        (kubeconfig(user={"exec": LOGIN | {"args": ["-c", "exit('SSO expired')"]}}), "SSO expired"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_gets_one_line_with_the_cause_and_no_token(save, content, said):
    with pytest.raises(BallastError, match=r"\A[^\n]*kubeconfig[^\n]*\Z") as error:
        connect(save(content)).list(NAMESPACES)
    assert said in str(error.value)
    assert "hunter2" not in str(error.value)


def test_a_token_file_is_found_beside_its_kubeconfig_and_read_again(save, admin):
    cluster, token = admin
    save("expired\n", "users/token")
    client = connect(save(kubeconfig(cluster=cluster, user={"tokenFile": "token"}), "users/config"))
    save(f"{token}\n", "users/token")
    assert user_of(client)["username"] == "admin"


def test_a_login_command_supplies_the_token(save, admin):
    cluster, token = admin
    answer = {"apiVersion": LOGIN["apiVersion"], "kind": "ExecCredential"}
    script = f"print({json.dumps(answer | {'status': {'token': token}})!r})"
    user = {"exec": LOGIN | {"args": ["-c", script]}}
    assert user_of(connect(save(kubeconfig(cluster=cluster, user=user))))["username"] == "admin"


def test_a_context_that_gives_up_rights_is_not_used_with_them(save, admin):
    cluster, token = admin
    user = {"token": token, "as": "viewer", "as-groups": ["a", "b"], "as-uid": "7"}
    user["as-user-extra"] = {"example.com/why": ["audit"]}
    assert user_of(connect(save(kubeconfig(cluster=cluster, user=user)))) == {
        "username": "viewer",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"example.com/why": ["audit"]},
    }


def test_in_a_pod_it_uses_the_service_account(save, admin, control_plane, monkeypatch):
    cluster, token = admin
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(save(token, "token")))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", cluster["certificate-authority"])
    monkeypatch.setattr(config, "_POD_NAMESPACE", save("home", "namespace"))
    client = connect()
    assert (user_of(client)["username"], client.namespace) == ("admin", "home")


def test_a_web_server_is_not_taken_for_a_cluster(save, tmp_path):
    (tmp_path / "api/v1/namespaces").mkdir(parents=True)
    (tmp_path / "api/v1/namespaces/default").write_text("<html>Sign in</html>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = {"server": f"http://127.0.0.1:{server.server_port}"}
        with pytest.raises(Unreachable, match="does not answer like a Kubernetes API server"):
            connect(save(kubeconfig(cluster=address))).get(NAMESPACES, "default")


def test_connections_lost_in_silence_cost_one_time_out_in_all(control_plane):
    with Relay([control_plane.port]) as network:
        client = connect(kubeconfig_through(network, control_plane.kubeconfig))
        streams = [client.lines("/version", {}, 30) for _ in range(3)]
        for stream in streams:
            next(stream)  # Open together, so that each needs a connection of its own.
        for stream in streams:
            list(stream)
        network.lose()
        with pytest.raises(Unreachable):
            client.request("GET", "/version", timeout=0.2)
        assert b"gitVersion" in client.request("GET", "/version")


def test_a_password_in_the_servers_address_appears_in_no_error(save):
    client = connect(save(kubeconfig(cluster={"server": "https://me:hunter2@127.0.0.1:1"})))
    with pytest.raises(Unreachable, match=r"the cluster at https://127\.0\.0\.1:1 "):
        client.list(NAMESPACES)
