"""The order of the demo's scenes, and what is left running after them."""

import shlex
import signal
import sys
import time
from importlib.util import find_spec

from webhook.api.errors import BallastError
from webhook.cli.demo import culling, draining, headroom, healing, spread
from webhook.cli.output import progress
from webhook.sandbox import launcher, loopback
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.notebooks import Gateway
from webhook.sandbox.processes import free_port
from webhook.sandbox.programs import MISSING_EXTRA


def run(keep: bool) -> None:
    if not all(map(find_spec, ("rattler", "jupyter_server", "ipykernel"))):
        raise BallastError(MISSING_EXTRA)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Sandbox(progress) as sandbox, Gateway() as gateway:
        progress("Starting two Jupyter servers")
        notebooks = culling.Scene(sandbox, gateway)
        progress("Scaling a Deployment down on stock Kubernetes")
        spread.add_zones(sandbox)
        stock = spread.scale_down(sandbox, "stock", with_ballast=False)

        progress("Installing the manifests and starting Ballast")
        ballast = launcher.install(sandbox)
        ballast.start(*healing.FLAGS, *draining.FLAGS)
        launcher.connect(ballast)

        spread.show(stock, spread.scale_down(sandbox, "shop", with_ballast=True))
        healing.show(sandbox)
        draining.show(sandbox, ballast)
        headroom.show(sandbox, ballast)
        notebooks.show()
        if keep:
            _stay(sandbox, ballast)
        progress("\nStopping the sandbox. `ballast demo --keep` leaves it up, with a dashboard.")


def _stay(sandbox: Sandbox, ballast: launcher.Replica) -> None:
    spread.start_during_an_outage(sandbox)
    port = free_port()
    flags = [f"--kubeconfig={sandbox.kubeconfig}", f"--listen=127.0.0.1:{port}"]
    dashboard = sandbox.processes.start("dashboard", [*launcher.COMMAND, "dashboard", *flags])
    dashboard.wait_until(lambda: loopback.answers(port, "/"))
    print(
        "\nThe sandbox stays up until you press Ctrl-C.\n"
        f"  Dashboard:  http://127.0.0.1:{port}/\n"
        f"  Metrics:    http://127.0.0.1:{ballast.ops_port}/metrics\n"
        f"  Logs:       {sandbox.directory}\n"
        "In another terminal:\n"
        f"  export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}\n"
        f'  export PATH={shlex.quote(str(sandbox.bin))}:"$PATH"\n'
        "  kubectl -n shop scale deployment/web --replicas=12\n"
        f"  {shlex.quote(sys.executable)} -m webhook capacity",
        flush=True,
    )
    try:
        while sandbox.api_server.running:
            time.sleep(0.5)
    except KeyboardInterrupt:
        raise SystemExit(0) from None  # Ctrl-C is the way to leave, so it is no failure.
    raise BallastError("the sandbox's API server has stopped; run `ballast demo --keep` again")
