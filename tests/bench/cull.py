"""How long does a check of 5,000 servers take, 5% of them hanging, and in how much memory?

The culler is real, and so is the control plane, or with --hub the hub and its proxy. One small
aiohttp server plays every Jupyter.

    python -m tests.bench.cull [--hub] [--notebooks 5000]
"""

import argparse
import os
import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.culling import stand_in
from tests.culling.harness import UNSET, Daemon
from tests.culling.hub import Hub, token
from tests.support.waiting import eventually
from webhook.sandbox import launcher
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.notebooks import NOTEBOOKS, install_crd, notebook
from webhook.sandbox.processes import Processes

PERIOD = 60
MEMORY_MIB = 150
NAMESPACES = 50
ENDED = "ballast_culler_last_pass_timestamp_seconds"
PROBES = "ballast_notebook_probes_total"
SETTINGS = UNSET | {
    "ENABLE_CULLING": "true",
    "WARNING_TIME": "0",
    "CULL_UNMEASURED_TERMINALS": "true",
}
# Of every twenty notebooks.
MIX = ["hanging", "overdue", *["busy"] * 4, *["idle"] * 14]


@contextmanager
def on_kubeflow(names):
    def create(index):
        namespace = f"team-{index % NAMESPACES}"
        sandbox.client.create(NOTEBOOKS, notebook(namespace, names[index], gpus=1))

    with Sandbox() as sandbox:
        kubeconfig = launcher.install(sandbox).kubeconfig
        install_crd(sandbox)
        for index in range(NAMESPACES):
            sandbox.add_namespace(f"team-{index}")
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(create, range(len(names))))
        port = stand_in.start(sandbox.processes, "--terminals")
        url = f"http://127.0.0.1:{port}/{{namespace}}/{{name}}"
        argv = [*launcher.COMMAND, "cull", f"--kubeconfig={kubeconfig}", f"--notebook-url={url}"]
        yield Daemon(sandbox.processes, argv, SETTINGS)


@contextmanager
def on_a_hub(names):
    """The hub dates each start, so there a server is overdue only by a limit that is soon over."""
    with Processes() as processes:
        hub, port = Hub(processes, activity_interval=300), stand_in.start(processes, "--terminals")
        hub.spawn(*(name for name in names if "overdue" not in name), port=port)
        hub.spawn(*(name for name in names if "overdue" in name), port=port, profile="brief")
        env = {
            "JUPYTERHUB_API_TOKEN": token("culler"),
            "PROFILE_IDLE_TIME": "brief=1ms",
        }
        flags = (f"--jupyterhub-url={hub.url}", f"--state-file={processes.directory}/clocks")
        culler = Daemon(processes, [*launcher.COMMAND, "cull", *flags], SETTINGS | env)
        yield culler
        began = time.monotonic()
        os.kill(culler.process.pid, signal.SIGTERM)
        eventually(lambda: not culler.process.running)
        print(f"exit, with its tokens revoked: {time.monotonic() - began:.1f} s")
        assert not hub.minted()


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(culler, count):
    """The slower of two passes: the first writes every notebook, and the second need write none."""
    totals = {
        "probes": lambda: culler.metric(PROBES) - culler.metric(PROBES, result="NotAskedYet"),
        "writes": lambda: culler.metric("ballast_culler_writes_total"),
        "s of the culler's CPU": lambda: cpu_seconds(culler.process.pid),
    }
    before, ended, times = dict.fromkeys(totals, 0), 0, []
    for name in ("first", "second"):
        eventually(lambda ended=ended: culler.metric(ENDED) > ended, timeout=600, interval=1)
        ended = culler.metric(ENDED)
        times.append(culler.metric("ballast_culler_pass_seconds"))
        after = {what: read() for what, read in totals.items()}
        work = ", ".join(f"{after[what] - before[what]:.0f} {what}" for what in totals)
        print(f"{name} pass: {times[-1]:.1f} s, {times[-1] / PERIOD:.2f} of the period; {work}")
        before = after
    assert culler.metric("ballast_notebooks") == count
    assert culler.metric("ballast_notebook_stops_by_kind_total") == len(
        range(count)[MIX.index("overdue") :: len(MIX)]
    )
    return max(times)


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notebooks", type=int, default=5000)
    parser.add_argument("--hub", action="store_true")
    options = parser.parse_args(argv)
    count = options.notebooks
    names = [f"{MIX[index % len(MIX)]}-{index}" for index in range(count)]
    with (on_a_hub if options.hub else on_kubeflow)(names) as culler:
        worst = measure(culler, count)
        memory = peak_mib(culler.process.pid)
        states = ("active", "idle", "unknown", "stopped")
        print(*(f"{culler.metric('ballast_notebooks', state=s):.0f} {s}" for s in states), sep=", ")
    print(f"peak memory: {memory:.0f} MiB, {memory / MEMORY_MIB:.2f} of the target")
    met = worst <= PERIOD and memory <= MEMORY_MIB
    print("target met" if met else "target MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
