"""A real JupyterHub behind its real proxy, on loopback."""

import http.client
import json
import os
import re
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from tests.culling.harness import DEFAULTS, Daemon, cull_once, rows_of
from webhook.sandbox import loopback, programs
from webhook.sandbox.jupyter import JupyterUser
from webhook.sandbox.launcher import COMMAND
from webhook.sandbox.processes import free_port

MANUAL = Path(__file__).parents[2] / "docs/jupyterhub.md"
LEAST = ["list:users", "read:servers", "delete:servers"]
ROLES = {
    "admin": ["admin:users", "admin:servers", "admin:groups", "access:servers", "proxy", "tokens"],
    "culler": json.loads(re.search(r"^scopes = (\[.*\])$", MANUAL.read_text(), re.MULTILINE)[1]),
    "access": [*LEAST, "access:servers"],
    "no-access": LEAST,
    "reader": ["list:users", "read:servers"],
    "groups": [*LEAST, "read:users:groups", "tokens!group=staff"],
    "groups-unread": [*LEAST, "tokens!group=staff"],
    "one-user": ["list:users", "read:servers", "tokens", "delete:servers!user=nobody"],
}


def token(role):
    return f"s3cret-{role}-token"


class Hub:
    def __init__(self, processes, activity_interval=1, longest_token=0):
        self.processes, self.port = processes, free_port()
        self.daemons = []
        self.url = f"http://127.0.0.1:{self.port}/jupyter"
        ports = {"public": self.port, "hub": free_port(), "proxy": free_port()}
        self.api_port_url = f"http://127.0.0.1:{ports['hub']}/jupyter"
        node = programs.install(["configurable-http-proxy 5.*"])
        given = {
            "roles": ROLES,
            "home": str(processes.directory),
            "activity_interval": activity_interval,
            "longest_token": longest_token,
        }
        env = {
            "CONFIGPROXY_AUTH_TOKEN": uuid.uuid4().hex,
            "HUB_UNDER_TEST": json.dumps(ports | given),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(node), os.defpath]),
        }
        flags = [f"--port={self.port}", f"--api-port={ports['proxy']}", "--log-level=warn"]
        argv = [node / "configurable-http-proxy", "--ip=127.0.0.1", "--api-ip=127.0.0.1", *flags]
        proxy = processes.start("proxy", argv, env)
        proxy.wait_until(lambda: loopback.answers(self.port, "/_chp_healthz"))
        config = Path(__file__).with_name("hub_config.py")
        self.process = processes.start(
            "hub", [sys.executable, "-m", "jupyterhub", "-f", config], env
        )
        self.process.wait_until(lambda: loopback.answers(self.port, "/jupyter/hub/api/"))

    def api(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        headers = {"Authorization": f"token {token('admin')}"}
        connection.request(method, f"/jupyter/hub/api/{path}", body and json.dumps(body), headers)
        with connection.getresponse() as response:
            content = response.read()
        connection.close()
        assert response.status < 300, content
        return json.loads(content or "null")

    def spawn(self, *full_names, **options):
        """Start servers named USER or USER/SERVER, and return a user at each."""
        users = {name.partition("/")[0] for name in full_names}
        self.api("POST", "users", {"usernames": sorted(users)})

        def spawn(full_name):
            user, _, name = full_name.partition("/")
            self.api("POST", f"users/{quote(user)}/servers/{name}", options)
            model = self.process.wait_until(lambda: self._ready(user, name), "start a server")
            return JupyterUser(self.process, self.port, token("admin"), model["url"].rstrip("/"))

        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(spawn, full_names))

    def running(self):
        found, offset = {}, 0
        while users := self.api("GET", f"users?state=active&offset={offset}"):
            found |= {s["full_name"].rstrip("/"): s for u in users for s in u["servers"].values()}
            offset += len(users)
        return found

    def minted(self):
        """The culler's tokens that the hub still has, by owner."""
        found = {}
        for user in self._users():
            tokens = self.api("GET", f"users/{quote(user['name'])}/tokens")["api_tokens"]
            if ours := [each for each in tokens if "Ballast" in each["note"]]:
                found[user["name"]] = ours
        return found

    def start(self, *flags, role="culler", **env):
        argv = [*COMMAND, "cull", f"--jupyterhub-url={self.url}", *flags]
        env = DEFAULTS | {"JUPYTERHUB_API_TOKEN": token(role)} | env
        self.daemons.append(Daemon(self.processes, argv, env))
        return self.daemons[-1]

    def traffic(self):
        """When the proxy last counted activity, by route."""
        routes = self.api("GET", "proxy").items()
        return {spec: route["data"]["last_activity"] for spec, route in routes if "/user/" in spec}

    def clear(self):
        while users := self.api("GET", "users"):
            for user in users:
                for name in user["servers"]:
                    self.api("DELETE", f"users/{quote(user['name'])}/servers/{name}")
                self.api("DELETE", f"users/{quote(user['name'])}")

    def run(self, *flags, role="culler", **env):
        env = {"JUPYTERHUB_API_TOKEN": token(role)} | env
        done = cull_once(f"--jupyterhub-url={self.url}", *flags, **env)
        assert "s3cret" not in done.stdout + done.stderr
        return done

    def once(self, *flags, **details):
        return rows_of(self.run("-o", "json", *flags, **details))

    def _ready(self, user, name):
        model = self.api("GET", f"users/{quote(user)}")["servers"].get(name, {})
        return model.get("ready") and model

    def _users(self):
        offset = 0
        while users := self.api("GET", f"users?offset={offset}"):
            yield from users
            offset += len(users)
