"""Cleans up after a parent process that was killed or has crashed.

This file runs as a script. The parent writes `+PID` and `-PID` lines as its process groups come and
go. The kernel closes that pipe however the parent ends, and this script then kills the groups that
are still listed.
"""

import contextlib
import os
import shutil
import signal
import sys


def main(directory: str) -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        if (group := int(line)) > 0:
            groups.add(group)
        else:
            groups.discard(-group)
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
    # A dying process may still add a file while the first pass runs.
    for _ in range(3):
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
