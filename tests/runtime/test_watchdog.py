"""`ballast supervise cull`: whatever befalls the culler, the container's first process stays."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.commands import run_ballast
from tests.support.waiting import consistently, eventually
from webhook.sandbox import loopback
from webhook.sandbox.processes import Processes, free_port

pytestmark = pytest.mark.slow

IMPATIENT = {"PROBE_EVERY": 0.1, "PROBE_TIMEOUT": 1, "SILENCE_LIMIT": 8, "GRACE": 0.1}


class Sidecar:
    """The real command, with `constants` in place of the watchdog's own."""

    def __init__(self, processes, *arguments, env=None, constants=None):
        script = (
            "from pathlib import PosixPath; from webhook.runtime import watchdog;"
            f"vars(watchdog).update({constants or {}}); from webhook.cli import main; main()"
        )
        argv = [sys.executable, "-c", script, "supervise", *arguments]
        self.process = processes.start("sidecar", argv, {"ENABLE_CULLING": ""} | (env or {}))

    def child(self):
        pid = self.process.pid
        return int(eventually(Path(f"/proc/{pid}/task/{pid}/children").read_text))

    def restarts(self):
        lines = self.process.output().split("\n")[:-1]
        return [json.loads(line)["message"] for line in lines if "runtime.watchdog" in line]


@pytest.fixture
def processes():
    with Processes() as processes:
        yield processes


@pytest.fixture
def port():
    return free_port()


def healthy(port):
    return eventually(lambda: loopback.answers(port, "/healthz"))


def test_a_killed_culler_comes_back_and_sigterm_ends_both(processes, port):
    sidecar = Sidecar(processes, "cull", f"--ops-listen=127.0.0.1:{port}")
    healthy(port)
    os.kill(sidecar.child(), signal.SIGKILL)
    eventually(sidecar.restarts, ["the command was ended by signal 9; starting it again in 1 s"])
    healthy(port)

    child = sidecar.child()
    os.kill(sidecar.process.pid, signal.SIGTERM)
    eventually(lambda: sidecar.process.returncode, 0)
    assert not Path(f"/proc/{child}").exists()
    assert len(sidecar.restarts()) == 1


@pytest.mark.parametrize(
    ("arguments", "env", "status", "cause"),
    [
        (["cull", "--colour"], {}, 2, "No such option: --colour"),
        (["cull", "--ops-listen=nowhere"], {}, 1, "'nowhere' is not HOST:PORT"),
        (["cull"], {"BALLAST_DRY_RUN": "perhaps"}, 2, "BALLAST_DRY_RUN"),
        (["--dry-run", "cull"], {}, 2, "No such option: --dry-run"),
    ],
)
def test_a_mistake_is_logged_and_tried_again_ever_later(processes, arguments, env, status, cause):
    sidecar = Sidecar(processes, *arguments, env=env, constants={"FIRST_BACKOFF": 0.1})
    eventually(
        lambda: sidecar.restarts()[:2],
        [
            f"the command exited with status {status}; starting it again in {s} s"
            for s in (0.1, 0.2)
        ],
    )
    assert cause in sidecar.process.output()
    assert "Traceback" not in sidecar.process.output()
    assert sidecar.process.terminate() == 0


def test_sigterm_does_not_wait_for_the_back_off(processes):
    sidecar = Sidecar(processes, "cull", "--colour", constants={"FIRST_BACKOFF": 3600})
    eventually(sidecar.restarts)
    assert sidecar.process.terminate() == 0


def test_a_culler_is_replaced_when_it_hangs_and_not_before(processes, port):
    env = {"BALLAST_OPS_LISTEN": f"127.0.0.1:{port}"}
    sidecar = Sidecar(processes, "cull", env=env, constants=IMPATIENT)
    healthy(port)
    consistently(sidecar.restarts, [], seconds=IMPATIENT["SILENCE_LIMIT"])

    hung = sidecar.child()
    os.kill(hung, signal.SIGSTOP)
    assert "did not pass /healthz" in eventually(sidecar.restarts)[0]
    healthy(port)
    assert not Path(f"/proc/{hung}").exists()


def test_a_culler_near_the_memory_limit_is_killed_before_the_kernel_would(
    processes, port, tmp_path
):
    (limit := tmp_path / "memory.max").write_text("max\n")
    flag = f"--ops-listen=127.0.0.1:{port}"
    sidecar = Sidecar(processes, "cull", flag, constants={"MEMORY_LIMIT_FILE": limit})
    healthy(port)
    assert sidecar.restarts() == []

    used = int(Path(f"/proc/{sidecar.child()}/statm").read_text().split()[1])
    limit.write_text(f"{int(1.1 * used * os.sysconf('SC_PAGE_SIZE'))}\n")
    assert "of the container's memory limit" in eventually(sidecar.restarts)[0]
    limit.write_text(f"{512 << 20}\n")
    healthy(port)


def test_the_first_process_loads_none_of_the_cullers_libraries(processes, port):
    sidecar = Sidecar(processes, "cull", f"--ops-listen=127.0.0.1:{port}")
    healthy(port)

    def loaded(pid):
        mapped = Path(f"/proc/{pid}/maps").read_text()
        return {name for name in ("aiohttp", "numpy", "yaml") if f"/{name}/" in mapped}

    assert loaded(sidecar.child()) > loaded(sidecar.process.pid) == set()


def test_with_nothing_to_run_it_says_so():
    done = run_ballast("supervise")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "Missing argument" in done.stderr
