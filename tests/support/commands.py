"""Running `ballast` as a user does."""

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from webhook.sandbox.launcher import COMMAND

# Python or a library reads these as it starts.
_READ_AT_START = ("PYTHON", "SSL_", "TZ", "LC_", "LANG")


def run_ballast(*arguments, timeout=120, **variables):
    """The finished process, with its output as text. Whatever happens, no traceback is shown."""
    arguments, environment = list(map(str, arguments)), os.environ | variables
    done = _forks.run(arguments, environment, timeout) or subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, timeout=timeout, env=environment
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


class _Forks:
    """The other end of forking.py."""

    def __init__(self):
        self._lock, self._parent = threading.Lock(), None
        self._environment = dict(os.environ)
        atexit.register(self._stop)

    def run(self, arguments, environment, timeout):
        """None if this command needs a process that starts from nothing."""
        is_alike = _read_at_start(environment) == _read_at_start(self._environment)
        if not (is_alike and self._lock.acquire(blocking=False)):
            return None
        try:
            with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
                request = {"arguments": arguments, "environment": environment, "timeout": timeout}
                request |= {"directory": str(Path.cwd()), "outputs": [out.name, err.name]}
                status = self._ask(request)
                if status == -signal.SIGALRM:
                    raise subprocess.TimeoutExpired(arguments, timeout, out.read(), err.read())
                return subprocess.CompletedProcess(arguments, status, out.read(), err.read())
        finally:
            self._lock.release()

    def _ask(self, request):
        self._parent = self._parent or subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("forking.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=self._environment,
            start_new_session=True,
        )
        try:
            print(json.dumps(request, default=str), file=self._parent.stdin, flush=True)
            return int(self._parent.stdout.readline())
        except BaseException:  # Its answer would otherwise be taken for that of the next run.
            self._stop()
            raise

    def _stop(self):
        if parent := self._parent:
            self._parent = None
            with parent:
                os.killpg(parent.pid, signal.SIGKILL)


_forks = _Forks()
