"""Real servers that call a kernel idle in the middle of a cell."""

import pytest

from tests.culling.harness import verdicts
from tests.support.waiting import eventually
from webhook.sandbox import programs
from webhook.sandbox.jupyter import Jupyter
from webhook.sandbox.notebooks import Response
from webhook.sandbox.processes import Processes

DEBUG_INFO = {"type": "request", "seq": 1, "command": "debugInfo"}


@pytest.fixture
def old_jupyters():
    python = programs.install(["jupyter_server ==2.14.2", "ipykernel 6.*"]) / "python"
    with Processes() as processes:
        yield [server.wait() for server in [Jupyter(processes, python=python) for _ in range(2)]]


def await_idle(server):
    eventually(lambda: [kernel["execution_state"] for kernel in server.peek("kernels")], ["idle"])


def without_websockets(server):
    return lambda path: Response(400) if "/channels" in path else server.forward(path)


def test_2_14_2_after_a_debug_request(kubeflow, old_jupyters):
    busy, idle = old_jupyters
    assert b"2.14.2" in busy.forward("/api").body
    busy.send(busy.start_cell(), "control", "debug_request", DEBUG_INFO, until="debug_reply")
    await_idle(busy)
    idle.run_cell(idle.start_kernel())
    kubeflow.add("mid-cell", busy.forward)
    kubeflow.add("cannot-be-asked", without_websockets(busy))
    kubeflow.add("idle", idle.forward)

    before = idle.peek("kernels")
    kubeflow.once("--dry-run", IDLE_TIME="1ms")
    kubeflow.once()
    assert idle.peek("kernels") == before, "only the last look before a stop may ask a kernel"

    assert verdicts(kubeflow.once(IDLE_TIME="1ms", PROBE_TIMEOUT="6s")) == {
        "mid-cell": "keep (active)",
        "cannot-be-asked": "keep (unknown)",
        "idle": "stopped (Idle)",
    }
    assert kubeflow.events("cannot-be-asked") == ["KernelStateUnknown"]


def test_the_current_version_after_a_message_on_a_subshell(kubeflow, jupyter, jupyters):
    cells = {
        "sleeping": "import time; time.sleep(999)",
        "awaiting": "import asyncio; await asyncio.sleep(999)",
    }
    for server, (name, code) in zip(jupyters, cells.items(), strict=False):
        kernel = server.start_cell(code)
        made = server.send(
            kernel, "control", "create_subshell_request", {}, "create_subshell_reply"
        )
        message = {"comm_id": "slider", "data": {}}
        server.send(
            kernel,
            "shell",
            "comm_msg",
            message,
            "status",
            subshell_id=made["content"]["subshell_id"],
        )
        await_idle(server)
        kubeflow.add(name, server.forward)
    jupyters[2].run_cell(jupyters[2].start_kernel())
    kubeflow.add("cannot-be-asked", without_websockets(jupyters[2]))

    assert verdicts(kubeflow.once(IDLE_TIME="1ms", PROBE_TIMEOUT="4s")) == {
        "sleeping": "keep (active)",
        "awaiting": "keep (active)",
        "cannot-be-asked": "stopped (Idle)",
    }
