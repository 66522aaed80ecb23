"""What each command that only reads costs, beside a process that only loads the same cluster.

    python -m tests.bench.commands [NODES]...

Each command is a process of its own, and has a terminal for its standard error. Times are CPU
seconds, with Python's start. "Silent" is the most CPU that a command took while it showed nothing
new. Exits 1 if a command but `plan` passes a bound below.
"""

import json
import os
import pty
import re
import select
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.bench.company import POOL, Company
from webhook.sandbox.launcher import COMMAND
from webhook.sandbox.objects import HOSTNAME, ZONE

MOST_TIMES, MOST_SILENT_SECONDS = 3, 2
_LOAD = """
import pathlib, sys
from webhook.cli.app import build
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import snapshot
from webhook.snapshots.reading import open_snapshot
build()
snapshot(open_snapshot(pathlib.Path(sys.argv[1])), Kind)
"""


class Cost(NamedTuple):
    cpu: float
    silent: float


def commands(company, folder):
    """By the name in the table. The change makes ten Deployments larger."""
    changed = json.loads(json.dumps(company.objects["Deployment"][:10]))
    for each in changed:
        each["spec"]["replicas"] += 1
        each["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "300m"
    (change := folder / "change.json").write_text(json.dumps(changed))
    first = changed[0]["metadata"]
    workload = f"deployment/{first['name']}", "-n", first["namespace"]
    return {
        "capacity": ("capacity",),
        "workloads -A": ("workloads", "-A"),
        "fit": ("fit", *workload),
        "explain": ("explain", *workload),
        "notebooks -A": ("notebooks", "-A"),
        "whatif lose, each zone": ("whatif", "lose", ZONE),
        "whatif lose, each node": ("whatif", "lose", HOSTNAME),
        "whatif drain, one node": ("whatif", "drain", "-l", f"{HOSTNAME}=node-0"),
        "whatif drain, a pool": ("whatif", "drain", "-l", f"{POOL}=data"),
        "whatif drain, an upgrade": ("whatif", "drain", "-l", f"{POOL}=data", "--max-surge", "1"),
        "whatif rebalance": ("whatif", "rebalance"),
        "whatif reserve": ("whatif", "reserve"),
        "check, ten workloads": ("check", change),
        "check, the cluster": ("check",),
        "snapshot": ("snapshot", folder / "copy.json.gz"),
        "snapshot --anonymise": ("snapshot", folder / "copy.json.gz", "--anonymise"),
        "plan --cluster": ("plan", "--cluster"),
    }


def cost_of(*arguments):
    ours, terminal = pty.openpty()
    child = subprocess.Popen(
        arguments, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    shown, last, silent = b"", 0.0, 0.0
    while True:
        select.select([ours], [], [])
        now = _cpu_so_far(child.pid)
        last, silent = now, max(silent, now - last)
        try:
            shown = shown[-2000:] + os.read(ours, 1 << 16)
        except OSError:  # The command has closed its terminal.
            break
    os.close(ours)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in (0, 1), shown
    assert not re.search(b"Traceback|error: ", shown), shown
    return Cost(usage.ru_utime + usage.ru_stime, silent)


def _cpu_so_far(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(nodes, folder):
    """Prints a table, and returns whether each command kept within the bounds."""
    company, path = Company(nodes), folder / "company.json.gz"
    company.save(path)
    loading = min(cost_of(sys.executable, "-c", _LOAD, path).cpu for _ in range(3))
    print(f"\n{nodes:,} nodes and {len(company.objects['Pod']):,} pods load in {loading:.2f} s")
    print(f"{'COMMAND':26}{'CPU':>8}{'TIMES':>8}{'SILENT':>8}")
    holds = True
    for name, arguments in commands(company, folder).items():
        cpu, silent = cost_of(*COMMAND, *arguments, "--snapshot", path)
        is_quick = cpu <= MOST_TIMES * loading or arguments[0] == "plan"
        holds &= is_quick and silent <= MOST_SILENT_SECONDS
        print(f"{name:26}{cpu:8.2f}{cpu / loading:8.1f}{silent:8.1f}", flush=True)
    return holds


def main(argv):
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(int(nodes), Path(folder)) for nodes in argv or (30, 1000)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
