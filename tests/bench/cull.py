"""Does the culler check 5,000 notebooks, 5% of them hanging, within 60 s and 200 MiB?

The culler and the control plane are real; one small aiohttp server plays every Jupyter.

    python -m tests.bench.cull [--notebooks 5000]
"""

import argparse
import asyncio
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiohttp import web

from tests.culling.harness import UNSET, Daemon
from tests.culling.servers import DAY, HOUR, stamp
from tests.support.waiting import eventually
from webhook.sandbox import launcher, loopback
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.notebooks import NOTEBOOKS, install_crd, notebook
from webhook.sandbox.processes import free_port

PERIOD = 60
MEMORY_MIB = 200
NAMESPACES = 50
ENDED = "ballast_culler_last_pass_timestamp_seconds"
# Of every twenty notebooks.
MIX = ["hanging", "overdue", *["busy"] * 4, *["idle"] * 14]


def play_jupyter(port):
    started, worked = stamp(9 * DAY), {"overdue": stamp(3 * DAY), "idle": stamp(HOUR)}

    async def answer(request):
        kind = request.match_info["name"].partition("-")[0]
        if kind == "hanging":
            await asyncio.Event().wait()
        last = worked.get(kind) or stamp()
        state = "busy" if kind == "busy" else "idle"
        bodies = {
            "api/status": {"started": started, "last_activity": last},
            "api/kernels": [{"id": "k", "execution_state": state, "last_activity": last}] * 3,
            "api/terminals": [{"name": "1", "last_activity": last}],
        }
        if (body := bodies.get(request.match_info["path"])) is None:
            raise web.HTTPNotFound
        return web.json_response(body)

    app = web.Application()
    app.router.add_get("/notebook/{namespace}/{name}/{path:.*}", answer)
    web.run_app(app, host="127.0.0.1", port=port, backlog=1024, handler_cancellation=True)


def create_notebooks(sandbox, count):
    for index in range(NAMESPACES):
        sandbox.add_namespace(f"team-{index}")

    def create(index):
        name = f"{MIX[index % len(MIX)]}-{index}"
        sandbox.client.create(NOTEBOOKS, notebook(f"team-{index % NAMESPACES}", name, gpus=1))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(create, range(count)))


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(culler, count):
    """The slower of two passes: the first writes every notebook, and the second need write none."""
    totals = {
        "probes": lambda: culler.metric("ballast_notebook_probes_total"),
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
    assert culler.metric("notebook_culling_total") == len(
        range(count)[MIX.index("overdue") :: len(MIX)]
    )
    return max(times)


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notebooks", type=int, default=5000)
    count = parser.parse_args(argv).notebooks
    with Sandbox() as sandbox:
        kubeconfig = launcher.install(sandbox).kubeconfig
        install_crd(sandbox)
        create_notebooks(sandbox, count)
        port = free_port()
        code = f"from tests.bench.cull import play_jupyter; play_jupyter({port})"
        servers = sandbox.processes.start("servers", [sys.executable, "-c", code])
        servers.wait_until(lambda: loopback.answers(port, "/notebook/a/idle/api/status"))

        template = f"http://127.0.0.1:{port}/notebook/{{namespace}}/{{name}}"
        argv = [*launcher.COMMAND, "cull", f"--kubeconfig={kubeconfig}", "--notebook-url", template]
        culler = Daemon(
            sandbox.processes, argv, UNSET | {"ENABLE_CULLING": "true", "WARNING_TIME": "0"}
        )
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
