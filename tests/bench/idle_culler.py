"""Ballast and jupyterhub-idle-culler on the same cases: the table in docs/jupyterhub.md.

Each gets a fresh hub with real servers, and runs for four idle limits. The hub and its servers
report activity every second, where by default they do every five minutes.

    python -m tests.bench.idle_culler
"""

import sys
import time
from contextlib import suppress

from tests.culling import stand_in
from tests.culling.harness import UNSET
from tests.culling.hub import Hub, token
from webhook.api.errors import BallastError
from webhook.sandbox.launcher import COMMAND
from webhook.sandbox.processes import Processes, free_port

LIMIT = 15
CROWD = 450
CASES = ("idle", "silent-cell", "printing-cell", "terminal-output", "open-tab", "hanging")


def ballast(hub):
    flags = (f"--jupyterhub-url={hub.url}", f"--ops-listen=127.0.0.1:{free_port()}")
    env = UNSET | {
        "ENABLE_CULLING": "true",
        "CULL_IDLE_TIME": f"{LIMIT}s",
        "IDLENESS_CHECK_PERIOD": "3s",
    }
    return [*COMMAND, "cull", *flags, f"--state-file={hub.processes.directory}/clocks"], env


def idle_culler(hub):
    flags = (f"--url={hub.url}/hub/api", f"--timeout={LIMIT}", "--cull-every=3")
    return [sys.executable, "-m", "jupyterhub_idle_culler", *flags], {}


def stage(hub):
    """Returns the user whose tab is open."""
    played = stand_in.start(hub.processes)
    hub.spawn("hanging", *(f"idle-{number}" for number in range(CROWD)), port=played)
    idle, silent, printing, terminal, tab = (hub.spawn(name)[0] for name in CASES[:-1])
    silent.start_cell()
    printing.start_cell("import time\nwhile True: print(1); time.sleep(1)")
    terminal.start_terminal("while :; do date; sleep 1; done")
    for user in (idle, tab):
        user.run_cell(user.start_kernel())
    return tab


def survivors(culler):
    with Processes() as processes:
        hub = Hub(processes)
        tab = stage(hub)
        argv, env = culler(hub)
        process = processes.start("culler", argv, env | {"JUPYTERHUB_API_TOKEN": token("culler")})
        end = time.monotonic() + 4 * LIMIT
        while time.monotonic() < end:
            with suppress(BallastError):  # Its server has been stopped.
                tab.api("GET", "sessions")
            time.sleep(1)
        assert process.running, process.output()
        return set(hub.running())


def main(argv):
    for culler in (idle_culler, ballast):
        running = survivors(culler)
        print(culler.__name__)
        for case in CASES:
            print(f"  {case}: {'kept' if case in running else 'stopped'}")
        print(f"  of {CROWD} more idle servers, {CROWD - len(running - set(CASES))} stopped")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
