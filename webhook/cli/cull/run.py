"""The two lives of the culler.

With `--once` it is a command: it fails with one line and a status. Otherwise it may be a sidecar,
where exiting or failing a probe would take the webhook down with it. So it stays up and ready,
and reports what is wrong in its log and its metrics.
"""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event
from typing import NamedTuple

from webhook.api.errors import BallastError
from webhook.cli.cull.report import print_outcomes
from webhook.cli.output import Format
from webhook.culling import metrics
from webhook.culling.culler import Culler
from webhook.culling.inventory import Inventory
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.settings import CullSettings, describe_settings, read_settings
from webhook.kube.client import Client, NotFound, connect
from webhook.kube.lease import Lease
from webhook.runtime.leader import DURATION, LOOK_EVERY, Election
from webhook.runtime.supervisor import Supervisor
from webhook.server import logs
from webhook.server.address import Address
from webhook.server.ops import OpsServer

log = logging.getLogger(__name__)


class Options(NamedTuple):
    kubeconfig: Path | None
    context: str | None
    notebook_url: str | None
    dry_run: bool
    # None: act alone.
    lease_namespace: str | None
    lease_name: str


class _Setup(NamedTuple):
    client: Client
    settings: CullSettings
    urls: UrlTemplate


def once(options: Options, output: Format) -> None:
    _log_plainly()
    setup = _set_up(options)
    if setup is None:
        return
    inventory = Inventory(setup.client)
    inventory.load()
    if not inventory.has_crd:
        log.info("this cluster has no Notebook CRD (kubeflow.org/v1), so there is nothing to cull")
        return
    supervisor = Supervisor()
    inventory.start(supervisor)
    with _leadership(setup.client, options, supervisor, wait=True) as leading:
        if not leading():
            log.info("another culler holds the Lease, so this one does nothing")
            return
        culler = Culler(
            setup.client, inventory, setup.settings, setup.urls, options.dry_run, leading
        )
        outcomes = culler.once()
    print_outcomes(outcomes, options.dry_run, output)
    if culler.failure:
        raise culler.failure


def forever(options: Options, ops_listen: str) -> None:
    logs.configure()
    stop, supervisor = Event(), Supervisor()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())

    def health() -> str | None:
        return None if supervisor.healthy else "a background loop has died"

    ops = OpsServer(Address.parse(ops_listen), health=health, readiness=lambda: None)
    try:
        setup = _set_up(options)
    except BallastError as error:
        log.error("nothing will be culled: %s", error)
        metrics.MISCONFIGURED.set(1)
        setup = None
    with ops, ExitStack() as stack:
        if setup:
            client, settings, urls = setup
            metrics.ENABLED.set(not options.dry_run)
            inventory = Inventory(client)
            inventory.start(supervisor)
            leading = stack.enter_context(_leadership(client, options, supervisor, wait=False))
            culler = Culler(client, inventory, settings, urls, options.dry_run, leading)
            supervisor.spawn("cull", culler.run)
        stop.wait()
    supervisor.stop(wait=1.0)


def _set_up(options: Options) -> _Setup | None:
    """None if culling is off."""
    settings, remarks = read_settings(os.environ)
    urls = UrlTemplate.in_cluster(settings.cluster_domain)
    if options.notebook_url:
        urls = UrlTemplate(options.notebook_url)
    log.info("settings: %s", describe_settings(settings))
    for remark in remarks:
        log.warning("%s", remark)
    if options.dry_run:
        log.info("dry run: nothing will be written")
    elif not settings.enabled:
        log.info("culling is disabled; set ENABLE_CULLING=true, or try it first with --dry-run")
        return None
    return _Setup(connect(options.kubeconfig, options.context), settings, urls)


@contextmanager
def _leadership(
    client: Client, options: Options, supervisor: Supervisor, wait: bool
) -> Iterator[Callable[[], bool]]:
    """With `wait`, give a dead holder's Lease the time to lapse."""
    if options.lease_namespace is None:
        yield lambda: True
        return
    lease = Lease(client, options.lease_namespace, options.lease_name)
    election = Election(lease, socket.gethostname())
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
        yield lambda: election.leading
    finally:
        election.resign()


def _log_plainly() -> None:
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    logging.getLogger("webhook").setLevel(logging.INFO)
    # The table and the exit status tell the same.
    logging.getLogger("webhook.culling.check").setLevel(logging.CRITICAL)
