"""Runs `python -m webhook` many times, and imports its libraries only once.

Each line of standard input asks for one run, and is answered with its exit status. A run is a
process of its own, which imports all of Ballast afresh and exits as usual.
"""

import gc
import json
import os
import runpy
import signal
import sys
from importlib import import_module

# Two thirds of the CPU time of a short command goes to importing these.
LIBRARIES = (
    *("aiohttp", "cryptography.x509", "importlib.metadata", "kubernetes", "msgspec", "numpy"),
    *("prometheus_client", "rich.console", "rich.progress", "rich.table", "typer", "yaml"),
)


def become(arguments, environment, directory, outputs, timeout):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate([os.devnull, *outputs]):
        opened = os.open(path, os.O_RDWR)
        os.dup2(opened, descriptor)
        os.close(opened)
    signal.alarm(timeout)
    sys.argv[1:] = arguments
    runpy.run_module("webhook", run_name="__main__", alter_sys=True)


def serve():
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()  # Or each run would copy every page as it collects garbage.
    while line := sys.stdin.readline():
        if not (child := os.fork()):
            return become(**json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    return None


if __name__ == "__main__":
    serve()
