"""The extender's background work: statuses, charges that expire, and pods to wake."""

from collections.abc import Callable
from functools import partial

from prometheus_client.registry import Collector

from webhook.api.settings import Mode, Settings
from webhook.capacity.controllers.gauges import CapacityGauges
from webhook.capacity.controllers.status import PolicyStatuses
from webhook.capacity.controllers.waker import Waker
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client
from webhook.runtime.supervisor import Supervisor

_PERIOD = 1.0


def start(
    supervisor: Supervisor,
    client: Client,
    view: ClusterView,
    settings: Settings,
    may_write: Callable[[], bool],
) -> None:
    run = partial(supervisor.every_while, may_write)
    supervisor.every("charges", _PERIOD, lambda: _expire(view))
    run("policy-status", _PERIOD, PolicyStatuses(client, view).step)
    if settings.mode is Mode.ENFORCE:
        run("wake", _PERIOD, Waker(client, view).step)


def collector(view: ClusterView) -> Collector:
    return CapacityGauges(view)


def _expire(view: ClusterView) -> None:
    with view.lock:
        view.bindings.expire(view.clock())
