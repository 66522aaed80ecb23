"""A real Jupyter server on loopback, and the things that a user does with one."""

import asyncio
import http.client
import json
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aiohttp

from webhook.api.errors import BallastError
from webhook.sandbox import loopback
from webhook.sandbox.notebooks import Response, Tunnel
from webhook.sandbox.processes import START_TIMEOUT, Process, Processes, free_port

_PROBED = ("/api", "/api/status", "/api/kernels", "/api/terminals", "/api/metrics/v1", "/healthz")


class JupyterUser:
    """The server under `prefix` at a loopback port, whoever started it."""

    def __init__(self, process: Process, port: int, token: str, prefix: str = "") -> None:
        self.process, self.port = process, port
        self._token, self._prefix = token, prefix

    def api(self, method: str, path: str, body: object = None) -> Any:
        """Call the API as JupyterLab does. The server counts that as activity."""
        response = self._request(method, f"/api/{path}", body)
        if response.status >= 300:
            raise BallastError(f"Jupyter answered {response.status} to {method} /api/{path}")
        return json.loads(response.body or "null")

    def peek(self, path: str) -> Any:
        """A GET that the server does not count as activity."""
        return self.api("GET", f"{path}?no_track_activity=1")

    def start_kernel(self) -> str:
        return str(self.api("POST", "kernels", {})["id"])

    def start_cell(self, code: str = "import time; time.sleep(86400)") -> str:
        """Start a cell in a new kernel, close the tab, and return the busy kernel's id."""
        kernel = self.start_kernel()
        self._execute(kernel, code, until="execute_input")
        self._await_state(kernel, "busy")
        return kernel

    def run_cell(self, kernel: str, code: str = "1 + 1") -> None:
        """Run a cell to its end."""
        self._execute(kernel, code, until="execute_reply")
        self._await_state(kernel, "idle")

    def start_terminal(self, command: str) -> str:
        """Type a command into a new terminal, close the tab, and return the terminal's name."""
        name = str(self.api("POST", "terminals", {})["name"])
        line = f"echo under''way; {command}\r"
        self._talk(f"/terminals/websocket/{name}", ["stdin", line], lambda m: "underway" in str(m))
        return name

    def _await_state(self, kernel: str, state: str) -> None:
        self.process.wait_until(
            lambda: self.peek(f"kernels/{kernel}")["execution_state"] == state, f"become {state}"
        )

    def send(
        self, kernel: str, channel: str, kind: str, content: object, until: str, **header: str
    ) -> Any:
        """Send one message, and return the first of the kind `until` that it causes."""
        request_id = uuid.uuid4().hex
        header |= {"msg_id": request_id, "msg_type": kind, "session": request_id}
        request = {
            "channel": channel,
            "header": header | {"username": "", "version": "5.3"},
            "parent_header": {},
            "metadata": {},
            "content": content,
        }

        def is_answer(message: Any) -> bool:
            is_own = message["parent_header"].get("msg_id") == request_id
            return bool(is_own and message["msg_type"] == until)

        return self._talk(f"/api/kernels/{kernel}/channels", request, is_answer)

    def _execute(self, kernel: str, code: str, until: str) -> None:
        self.send(kernel, "shell", "execute_request", {"code": code, "silent": False}, until)

    def _talk(self, path: str, message: object, is_answer: Callable[[Any], bool]) -> Any:
        async def talk() -> Any:
            url = f"http://127.0.0.1:{self.port}{self._prefix}{path}"
            session = aiohttp.ClientSession(headers={"Authorization": f"token {self._token}"})
            async with asyncio.timeout(START_TIMEOUT), session, session.ws_connect(url) as socket:
                await socket.send_json(message)
                while not is_answer(answer := await socket.receive_json()):
                    pass
                return answer

        return asyncio.run(talk())

    def _request(self, method: str, path: str, body: object = None) -> Response:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=START_TIMEOUT)
        try:
            content = None if body is None else json.dumps(body)
            headers = {"Authorization": f"token {self._token}"}
            connection.request(method, self._prefix + path, content, headers)
            response = connection.getresponse()
            return Response(response.status, response.read(), response.getheader("Location", ""))
        finally:
            connection.close()


class Jupyter(JupyterUser):
    """A Jupyter process. It starts at once, and `wait` blocks until it serves.

    Several can therefore start side by side. Anyone on this machine could run code on an open
    server, so the server has a token. `forward` adds the token, so that to the culler the server
    looks as open as Kubeflow's.
    """

    def __init__(
        self, processes: Processes, *flags: str, python: str | Path = sys.executable
    ) -> None:
        port, token = free_port(), uuid.uuid4().hex
        home = processes.directory / f"jupyter-{port}"
        home.mkdir()
        argv = [
            python,
            "-m",
            "jupyter_server",
            "--allow-root",
            "--ip=127.0.0.1",
            f"--port={port}",
            "--ServerApp.port_retries=0",
            f"--ServerApp.root_dir={home}",
            "--ServerApp.terminado_settings=shell_command=['/bin/sh']",
            *flags,
        ]
        folders = ("HOME", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")
        env = dict.fromkeys((*folders, "IPYTHONDIR"), str(home)) | {"JUPYTER_TOKEN": token}
        super().__init__(processes.start("jupyter", argv, env), port, token)

    def wait(self) -> "Jupyter":
        self.process.wait_until(lambda: loopback.answers(self.port, "/api"))
        return self

    def forward(self, path: str) -> Response:
        """This server as a Gateway's backend. It serves no files and no pages."""
        endpoint = path.partition("?")[0]
        if endpoint.startswith("/api/kernels/") and endpoint.endswith("/channels"):
            return Response(101, tunnel=Tunnel(self.port, f"{path}&token={self._token}"))
        if endpoint not in _PROBED:
            return Response(404)
        return self._request("GET", path)
