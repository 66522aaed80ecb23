"""Keeps one child process running, so that its container never exits.

A pod is unready while any of its containers is down. If the kubelet had to restart the culler, it
would take the webhook beside it out of the Service. So this does for the culler what a restart
policy, a liveness probe and a memory limit would do. It imports only the standard library.
"""

import contextlib
import http.client
import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

log = logging.getLogger(__name__)

FIRST_BACKOFF = 1.0
MAX_BACKOFF = 60.0
# A child that ran for this long was not in a crash loop, so the back-off starts over.
STABLE_AFTER = 300.0

PROBE_EVERY = 5.0
PROBE_TIMEOUT = 5.0
# This also counts from the child's start, which takes seconds on a throttled CPU.
SILENCE_LIMIT = 60.0
# Time for an unhealthy child to release its Lease, if it still can.
GRACE = 5.0

# Under cgroup v2 the kernel kills every process of a container that reaches its limit. Under v1,
# which has no such file, it kills only the largest.
MEMORY_LIMIT_FILE = Path("/sys/fs/cgroup/memory.max")
# The child's share of the memory limit. The rest is for this process, for `kubectl exec`, and for
# what the child takes between two checks.
MEMORY_SHARE = 0.8
LOOK_EVERY = 0.2


class Watchdog:
    """Runs one child. `health` is the host and port of its /healthz, if it has one."""

    def __init__(self, argv: Sequence[str], health: tuple[str, int] | None) -> None:
        self._argv, self._health = argv, health
        self._stop_signal = 0

    def run(self) -> None:
        """Return after SIGTERM or SIGINT, once the child has had the signal and ended."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        backoff = FIRST_BACKOFF
        while not self._stop_signal:
            started = time.monotonic()
            outcome = self._run_once()
            if self._stop_signal:
                return
            if time.monotonic() - started > STABLE_AFTER:
                backoff = FIRST_BACKOFF
            log.error("the command %s; starting it again in %g s", outcome, backoff)
            self._pause(backoff)
            backoff = min(2 * backoff, MAX_BACKOFF)

    def _on_signal(self, number: int, _frame: object) -> None:
        self._stop_signal = number

    def _pause(self, seconds: float) -> None:
        # Do not wait on an Event: setting one from a signal handler can deadlock with the wait.
        until = time.monotonic() + seconds
        while not self._stop_signal and time.monotonic() < until:
            time.sleep(LOOK_EVERY)

    def _run_once(self) -> str:
        """Run the child to its end, and return how it ended."""
        try:
            child = subprocess.Popen(self._argv)
        except OSError as error:
            return f"could not start ({error.strerror})"
        with child, contextlib.closing(_Liveness(self._health)) as liveness:
            while child.poll() is None:
                if self._stop_signal:
                    child.send_signal(self._stop_signal)
                    child.wait()
                elif excess := _memory_excess(child.pid):
                    child.kill()
                    return excess
                elif liveness.failed:
                    _terminate(child)
                    return f"did not pass /healthz for {SILENCE_LIMIT:g} s"
                else:
                    time.sleep(LOOK_EVERY)
        if child.returncode < 0:
            return f"was ended by signal {-child.returncode}"
        return f"exited with status {child.returncode}"


class _Liveness:
    """Probes on a thread of its own, so that a hung probe delays no signal."""

    def __init__(self, address: tuple[str, int] | None) -> None:
        self._address = address
        self._passed_at = time.monotonic()
        self._closed = threading.Event()
        if address:
            threading.Thread(target=self._probe, args=address, daemon=True).start()

    @property
    def failed(self) -> bool:
        return bool(self._address) and time.monotonic() > self._passed_at + SILENCE_LIMIT

    def close(self) -> None:
        self._closed.set()

    def _probe(self, host: str, port: int) -> None:
        while not self._closed.wait(PROBE_EVERY):
            connection = http.client.HTTPConnection(host, port, timeout=PROBE_TIMEOUT)
            with (
                contextlib.closing(connection),
                contextlib.suppress(OSError, http.client.HTTPException),
            ):
                connection.request("GET", "/healthz")
                if connection.getresponse().status == http.client.OK:
                    self._passed_at = time.monotonic()


def _terminate(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    try:
        child.wait(GRACE)
    except subprocess.TimeoutExpired:
        child.kill()


def _memory_excess(pid: int) -> str | None:
    """A message if the process holds more than its share of the container's memory limit."""
    try:
        limit = int(MEMORY_LIMIT_FILE.read_text())  # Read each time: a pod can be resized.
        resident_pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    except (OSError, ValueError):  # With no limit, the file holds "max".
        return None
    used = resident_pages * os.sysconf("SC_PAGE_SIZE")
    if used <= MEMORY_SHARE * limit:
        return None
    return f"was killed for using {used >> 20}Mi of the container's memory limit of {limit >> 20}Mi"
