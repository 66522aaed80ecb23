"""However its owner ends, a sandbox leaves no process and no folder."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import eventually
from webhook.api.errors import BallastError
from webhook.sandbox import programs
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.processes import Processes

pytestmark = pytest.mark.slow

OWNER = """
import json, sys
from webhook.sandbox.processes import Processes

with Processes() as processes:
    shell = processes.start("shell", ["sh", "-c", "sleep 600 & echo $!; wait"])
    shell.wait_until(shell.output)
    print(json.dumps([str(processes.directory), shell.pid, int(shell.output())]), flush=True)
    sys.stdin.read()
"""


def alive(pid):
    """A zombie is dead: in a container there may be no init process to collect it."""
    try:
        os.kill(pid, 0)
        return sys.platform != "linux" or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_children_and_grandchildren_end_with_their_owner(ending):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as owner:
        directory, *pids = json.loads(owner.stdout.readline())
        assert all(map(alive, pids))
        os.killpg(owner.pid, ending)  # As a terminal does it: to the whole foreground group.
        eventually(lambda: not any(map(alive, pids)) and not Path(directory).exists())


def test_a_failed_start_says_why_and_stops_what_had_started():
    sandbox = Sandbox(api_server_flags=["--no-such-flag"])
    with pytest.raises(BallastError, match=r"kube-apiserver did not start.*no-such-flag"), sandbox:
        pass
    assert not sandbox.etcd.running
    assert not sandbox.directory.exists()


def test_children_do_not_inherit_the_users_cluster(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "production")
    monkeypatch.setenv("BALLAST_CONTEXT", "production")
    with Processes() as processes:
        child = processes.start("echo", ["sh", "-c", 'echo "[$KUBECONFIG$BALLAST_CONTEXT]"'])
        eventually(child.output, f"[{os.devnull}]\n")


def test_without_the_extra_one_line_names_it(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(BallastError, match=r"pip install '\.\[sandbox\]'"):
        programs.install(programs.CONTROL_PLANE)


def test_a_cache_that_cannot_be_written_names_the_fix(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(BallastError, match="set XDG_CACHE_HOME"):
        programs.install(programs.CONTROL_PLANE)
