"""The API server's certificate is held to what kubectl holds it to: no more, and no less.

The cluster in tests/real_nodes has the same kind of CA, and runs the image's own Python.
"""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import urllib3

from tests.support.old_authority import without_key_identifiers
from webhook.kube.client import Unreachable, connect
from webhook.tls.authority import new_authority


class Hello(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")


@pytest.fixture(autouse=True)
def _urllib3_as_on_python_3_13(monkeypatch):
    python = SimpleNamespace(
        version_info=(3, 13, 0), implementation=SimpleNamespace(name="cpython")
    )
    monkeypatch.setattr(urllib3.util.ssl_, "sys", python)


@pytest.fixture
def server(tmp_path):
    """A kubeconfig's entry for a TLS server whose CA has no key identifiers."""
    authority, serving = without_key_identifiers("127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*serving.write(tmp_path, "serving"))
    with HTTPServer(("127.0.0.1", 0), Hello) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {
            "server": f"https://127.0.0.1:{server.server_port}",
            "certificate-authority": str(authority.write(tmp_path, "ca")[0]),
        }
        server.shutdown()


@pytest.fixture
def greet(tmp_path):
    def greet(cluster):
        config = {
            "contexts": [{"name": "old", "context": {"cluster": "old"}}],
            "clusters": [{"name": "old", "cluster": cluster}],
        }
        (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
        return connect(path, "old").request("GET", "/")

    return greet


def test_a_ca_with_no_key_identifiers_is_trusted(server, greet):
    with pytest.raises(urllib3.exceptions.SSLError, match="Key Identifier"):
        urllib3.PoolManager(ca_certs=server["certificate-authority"], retries=False).request(
            "GET", server["server"]
        )
    assert greet(server) == b"hello"


def test_another_ca_is_not(server, greet, tmp_path):
    new_authority().write(tmp_path, "ca")
    with pytest.raises(Unreachable, match="certificate verify failed"):
        greet(server)


def test_the_name_must_match(server, greet):
    with pytest.raises(Unreachable, match="mismatch"):
        greet(server | {"tls-server-name": "another.example"})


def test_with_no_ca_of_its_own_the_machines_decide(server, greet, monkeypatch):
    authority = server.pop("certificate-authority")
    with pytest.raises(Unreachable, match="certificate verify failed"):
        greet(server)
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    assert greet(server) == b"hello"


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_the_kubeconfig_can_turn_the_check_off(server, greet):
    assert greet({"server": server["server"], "insecure-skip-tls-verify": True}) == b"hello"
