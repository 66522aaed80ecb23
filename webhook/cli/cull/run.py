"""Runs the culler, either once or for ever.

With `--once` the culler is a command, which fails with one line and an exit status. Otherwise it
may be a sidecar, where exiting or failing a probe would take the webhook down with it. So it then
stays up and ready, and reports what is wrong in its log and its metrics.
"""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import NamedTuple

from webhook.api.errors import BallastError
from webhook.cli.cull.report import print_results
from webhook.cli.cull.targets import CullOptions, targets_for
from webhook.cli.output import Format
from webhook.culling import metrics
from webhook.culling.culler import Culler
from webhook.culling.mesh import MeshAccess
from webhook.culling.variables import describe_settings, read_settings
from webhook.kube.client import PATIENCE, NotFound, connect
from webhook.kube.lease import Lease
from webhook.runtime.leader import DURATION, LOOK_EVERY, Election
from webhook.runtime.supervisor import Supervisor
from webhook.server import logs
from webhook.server.address import Address
from webhook.server.ops import OpsServer

log = logging.getLogger(__name__)

# Time enough to revoke tokens and post the last notifications, within a pod's grace period.
_SHUTDOWN = 25.0
# A new profile's notebooks are unknown for at most this long.
_MESH_PERIOD = 15.0


class _CullSetup(NamedTuple):
    culler: Culler
    # With no election, the culler acts alone.
    election: Election | None


def once(options: CullOptions, output: Format) -> None:
    _log_plainly()
    supervisor = Supervisor()
    if (setup := _set_up(options, supervisor, PATIENCE)) is None:
        return
    culler, election = setup
    # Treat termination like Ctrl-C, so that the pass is cancelled and a hub's tokens are revoked.
    # A background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _on_termination(lambda: signal.raise_signal(signal.SIGINT))
    with _campaign(election, supervisor, wait=True):
        if election and not election.leading:
            log.info("another culler holds the Lease, so this one does nothing")
            return
        results = culler.once()
    if not (results or culler.failure or options.jupyterhub_url):
        log.info("this cluster has no Notebook or Workspace, so there is nothing to cull")
    print_results(results, options.dry_run, output)
    if culler.failure:
        raise culler.failure


def forever(options: CullOptions, ops_listen: str, istio_rule: str | None) -> None:
    logs.configure()
    # Two supervisors, so that shutdown waits for the culler's last messages but not for any watch.
    stop, supervisor, culling = Event(), Supervisor(), Supervisor()
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    _on_termination(stop.set)

    def health() -> str | None:
        return None if supervisor.healthy and culling.healthy else "a background loop has died"

    ops = OpsServer(Address.parse(ops_listen), health=health, readiness=lambda: None)
    try:
        # Even if culling is off, since a first dry run would otherwise reach no notebook.
        if istio_rule:
            client = connect(options.kubeconfig, options.context, patience=0)
            mesh = MeshAccess(client, options.names.culler, istio_rule)
            supervisor.every("mesh", _MESH_PERIOD, mesh.reconcile)
        setup = _set_up(options, supervisor, patience=0)
    except BallastError as error:
        log.error("nothing will be culled: %s", error)
        metrics.MISCONFIGURED.set(1)
        setup = None
    with ops, ExitStack() as stack:
        if setup:
            metrics.ENABLED.set(not options.dry_run)
            stack.enter_context(_campaign(setup.election, supervisor, wait=False))
            culling.spawn("cull", setup.culler.run)
        stop.wait()
        culling.stop(wait=_SHUTDOWN)
    supervisor.stop()


def _on_termination(end: Callable[[], None]) -> None:
    """Call `end` on the first signal only, since a terminal that closes sends two."""
    # Under nohup, SIGHUP stays ignored.
    heeded = [n for n in (signal.SIGHUP, signal.SIGQUIT) if signal.getsignal(n) != signal.SIG_IGN]
    calls = [end]
    for number in (signal.SIGTERM, *heeded):
        signal.signal(number, lambda *_: calls.pop()() if calls else None)


def _set_up(options: CullOptions, supervisor: Supervisor, patience: float) -> _CullSetup | None:
    """Build the culler, or return None if culling is off."""
    settings, remarks = read_settings(os.environ)
    log.info("settings: %s", describe_settings(settings))
    for remark in remarks:
        log.warning("%s", remark)
    if options.dry_run:
        log.info("dry run: no notebook will be changed")
    elif not settings.enabled:
        log.info("culling is disabled; set ENABLE_CULLING=true, or try it first with --dry-run")
        return None

    client, election = None, None
    if options.uses_cluster:
        client = connect(options.kubeconfig, options.context, patience=patience)
    if client and options.leader_elect:
        lease = Lease(client, options.namespace, options.names.culler)
        election = Election(lease, socket.gethostname())

    def leading() -> bool:
        return election is None or election.leading

    targets = targets_for(
        options, client, settings, supervisor, lambda: not options.dry_run and leading()
    )
    return _CullSetup(Culler(targets, client, settings, options.dry_run, leading), election)


@contextmanager
def _campaign(election: Election | None, supervisor: Supervisor, wait: bool) -> Iterator[None]:
    """Take part in the election. With `wait`, give a dead holder's Lease the time to lapse."""
    if election is None:
        yield
        return
    give_up = time.monotonic() + DURATION + 2 * LOOK_EVERY
    while wait and time.monotonic() < give_up:
        try:
            election.step()
        except NotFound as error:
            raise BallastError(f"cannot hold the Lease: {error}; pass --namespace") from None
        if election.leading:
            break
        time.sleep(LOOK_EVERY)
    supervisor.spawn("leader", election.run)
    try:
        yield
    finally:
        election.resign()


def _log_plainly() -> None:
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    logging.getLogger("webhook").setLevel(logging.INFO)
    # The table and the exit status already say what these would log.
    logging.getLogger("webhook.culling.check").setLevel(logging.CRITICAL)
    logging.getLogger("webhook.culling.culler").addFilter(lambda r: r.levelno == logging.WARNING)
