"""Child processes that log to files and never outlive their parent."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from webhook.api.errors import BallastError

T = TypeVar("T")

# Starting takes seconds; the rest is for a machine that is busy with other things.
START_TIMEOUT = 120.0

# Below every system's ephemeral range, so that no outgoing connection takes a port between
# choosing it and binding it, or while its server restarts.
_PORTS = range(12_000, 32_000)
_next_port = itertools.count(random.SystemRandom().randrange(len(_PORTS)))


def free_port() -> int:
    """A loopback port that nothing listens on, and that this process has not handed out."""
    for _ in _PORTS:
        port = _PORTS[next(_next_port) % len(_PORTS)]
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise BallastError("no loopback port is free; check that 127.0.0.1 is up")


class Process:
    """One program, in a process group of its own along with whatever it forks."""

    def __init__(
        self, name: str, child: subprocess.Popen[bytes], log: Path, on_exit: Callable[[], None]
    ) -> None:
        self.name = name
        self.log = log
        self.pid = child.pid
        self._child = child
        self._on_exit = on_exit
        self._reaped = False

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def returncode(self) -> int | None:
        return self._child.poll()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, probe: Callable[[], T], what: str = "start") -> T:
        """Wait until `probe` returns something true, and give up early if the process dies."""
        deadline = time.monotonic() + START_TIMEOUT
        while True:
            hopeless = not self.running or time.monotonic() > deadline
            if found := probe():
                return found
            if hopeless:
                last = self.output().strip().rpartition("\n")[2]
                raise BallastError(f"{self.name} did not {what}; its log ends: {last[-400:]}")
            time.sleep(0.05)

    def send_signal(self, number: int) -> None:
        """Signal the whole group, as SIGSTOP and SIGKILL need."""
        if not self._reaped:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def terminate(self, grace: float = 30.0) -> int | None:
        """End it as a kubelet does: SIGTERM to the first process, then SIGKILL to all."""
        self._child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(grace)
        self.kill()
        return self.returncode

    def kill(self) -> None:
        if not self._reaped:
            self.send_signal(signal.SIGKILL)
            self._child.wait()
            self._reaped = True
            self._on_exit()


class Processes:
    """A private temporary folder and the processes that work in it. Closing removes both."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="ballast-"))
        self._started: list[Process] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(
        self, name: str, argv: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        """Start a program with `env` added to a copy of this process's own environment."""
        log = self.directory / f"{len(self._started)}-{name}.log"
        try:
            with log.open("wb") as output:
                child = subprocess.Popen(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env={**_inherited_environment(), **(env or {})},
                    start_new_session=True,
                )
        except OSError as error:
            raise BallastError(
                f"cannot run {argv[0]}: {error.strerror}; "
                "set XDG_CACHE_HOME to an empty folder from which programs may run"
            ) from None
        self._tell_reaper(child.pid)
        process = Process(name, child, log, on_exit=lambda: self._tell_reaper(-child.pid))
        self._started.append(process)
        return process

    def close(self) -> None:
        while self._started:
            self._started.pop().kill()
        assert self._reaper.stdin
        self._reaper.stdin.close()
        self._reaper.wait()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _tell_reaper(self, group: int) -> None:
        assert self._reaper.stdin
        self._reaper.stdin.write(b"%+d\n" % group)


def _inherited_environment() -> dict[str, str]:
    """The environment without the user's settings for these programs, and with no proxy."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("BALLAST_", "ETCD_", "KUBE"))
    }
    # Left unset, KUBECONFIG would mean the user's ~/.kube/config.
    return inherited | {"KUBECONFIG": os.devnull, "NO_PROXY": "*", "no_proxy": "*"}
