"""A webhook that admits every pod unread, on the same Flask, gunicorn and TLS as Ballast."""

import base64
import ssl
import sys
from pathlib import Path

from flask import Flask, Response, request

from webhook.kube.resources import MUTATING_WEBHOOKS
from webhook.runtime.interpreter import tune_interpreter
from webhook.sandbox import loopback, shipped
from webhook.sandbox.processes import free_port
from webhook.server.address import Address
from webhook.server.review import admit_unchanged
from webhook.server.runner import HttpServer
from webhook.tls.authority import issue_server, new_authority
from webhook.tls.keychain import Keychain, Material


def install(sandbox, selector, resource=MUTATING_WEBHOOKS):
    """Start it, and register it as Ballast's first entry is. Ballast must not have run yet."""
    port, authority = free_port(), new_authority()
    files = issue_server(authority, ["127.0.0.1"]).write(sandbox.directory, "empty")
    process = sandbox.processes.start("empty", [sys.executable, "-m", __name__, str(port), *files])
    tls = ssl.create_default_context(cadata=authority.certificate_pem.decode())
    process.wait_until(lambda: loopback.answers(port, "/healthz", tls))
    entry, *_ = sandbox.client.get(resource, shipped.NAME)["webhooks"]
    bundle = base64.b64encode(authority.certificate_pem).decode()
    entry |= {
        "name": "empty.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": bundle},
        "namespaceSelector": selector,
        "failurePolicy": "Fail",  # A skipped call would look like speed.
        "timeoutSeconds": 30,
    }
    sandbox.client.create(resource, {"metadata": {"name": "empty"}, "webhooks": [entry]})


def serve(port, certificate, key):
    tune_interpreter()
    keychain, app = Keychain(()), Flask(__name__)
    keychain.load(Material(Path(certificate).read_bytes(), Path(key).read_bytes()))

    app.add_url_rule("/healthz", "healthz", lambda: "ok")

    @app.post("/")
    def admit():
        return Response(admit_unchanged(request.get_data()), content_type="application/json")

    HttpServer(app, Address.parse(f"127.0.0.1:{port}").listen(), handshake=keychain.accept).run()


if __name__ == "__main__":
    serve(*sys.argv[1:])
