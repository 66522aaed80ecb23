"""Stand-ins for the servers that cannot be installed here, and for faults in front of any."""

import json
import time
from datetime import UTC, datetime

from webhook.culling.notebook import Key
from webhook.sandbox.notebooks import Response

MINUTE, HOUR, DAY = 60, 3600, 86400
# As Kubeflow's web app marks one.
AS_CODE_SERVER = {Key.SERVER_TYPE: "group-one", Key.REWRITE_URI: "/"}
PAGE = Response(200, b"\n<!DOCTYPE html><title>Sign in</title>")
APP = Response(200, b"<!DOCTYPE html><title>Sales</title><div id=root></div>")


def stamp(ago=0.0):
    return datetime.fromtimestamp(time.time() - ago, UTC).isoformat().replace("+00:00", "Z")


def ok(body):
    return Response(200, json.dumps(body).encode())


def refused(path):
    return Response(403, b"RBAC: access denied")


class Recorded:
    """Jupyter's answers about a past that a test cannot wait for: days of idleness."""

    def __init__(self, idle, state="idle"):
        self.started = stamp(30 * DAY)
        self.worked = self.touched = stamp(idle)
        self.state = state
        self.requests = []

    def __call__(self, path):
        endpoint = path.partition("?")[0]
        self.requests.append(endpoint)
        if endpoint == "/api/status":
            return ok({"started": self.started, "last_activity": self.touched})
        if endpoint == "/api/kernels":
            return ok([{"execution_state": self.state, "last_activity": self.worked}])
        return ok([]) if endpoint == "/api/terminals" else Response(404)

    @property
    def probes(self):
        return self.requests.count("/api/kernels")


class CodeServer:
    """Like the real one, it takes every request but a bare /healthz for a heartbeat."""

    def __init__(self, idle):
        self.beat = 0 if idle is None else time.time() - idle

    def __call__(self, path):
        if path not in ("/healthz", "/healthz/"):
            self.beat = time.time()
            return Response(404)
        status = "alive" if time.time() - self.beat < 60 else "expired"
        return ok({"status": status, "lastHeartbeat": int(self.beat * 1000)})


class OpenDataHub:
    """The nginx in front of its code-server: one made-up kernel, behind a relative redirect."""

    def __init__(self, idle, health="../codeserver/healthz/"):
        self.server, self.health = CodeServer(idle), health

    def __call__(self, path):
        endpoint = path.partition("?")[0]
        if endpoint == "/api/kernels":
            return Response(302, location="kernels/")
        if endpoint == "/api/kernels/":
            beat = self.server.beat and datetime.fromtimestamp(int(self.server.beat), UTC)
            kernel = {"id": "code-server", "name": "code-server", "execution_state": "idle"}
            return ok([kernel | {"last_activity": beat.isoformat() if beat else ""}])
        if endpoint.startswith("/api/"):
            return Response(302, location=self.health)
        if endpoint.startswith("/codeserver/"):
            return self.server(endpoint.removeprefix("/codeserver"))
        return Response(302, location="codeserver/")


class KernelsOnly:
    """A web app that answers Kubeflow's culler. Any other path is its page, and counts as use."""

    def __init__(self, idle, kernel="editor-activity"):
        self.beat, self.kernel = time.time() - idle, kernel

    def __call__(self, path):
        if path.partition("?")[0] != "/api/kernels":
            self.beat = time.time()
            return PAGE
        state = "busy" if time.time() - self.beat < 60 else "idle"
        last = datetime.fromtimestamp(self.beat, UTC).isoformat(timespec="milliseconds")
        return ok(
            [{"id": self.kernel, "name": "editor", "execution_state": state, "last_activity": last}]
        )
