"""The background work of CapacityPolicies: placeholders, statuses, gauges, and pods to wake."""

from collections.abc import Callable
from functools import partial

from prometheus_client.registry import Collector

from webhook.api.settings import Mode, Settings
from webhook.capacity.controllers.gauges import CapacityGauges
from webhook.capacity.controllers.held_events import HeldPodEvents
from webhook.capacity.controllers.status import PolicyStatuses
from webhook.capacity.controllers.waker import Waker
from webhook.capacity.placeholders.controller import Placeholders
from webhook.cluster.kinds import FOR_CAPACITY
from webhook.cluster.live import LiveView
from webhook.kube.client import Client
from webhook.runtime.supervisor import Supervisor

_PERIOD = 1.0


def start(
    supervisor: Supervisor,
    client: Client,
    live: LiveView,
    settings: Settings,
    leads: Callable[[], bool],
) -> None:
    run = partial(supervisor.every_while, lambda: leads() and live.is_current(FOR_CAPACITY))
    placeholders = Placeholders(client, live, settings)
    run("placeholders", _PERIOD / 2, placeholders.step, placeholders.pause)
    run("policy-status", _PERIOD, PolicyStatuses(client, live, placeholders).step)
    if settings.mode is Mode.ENFORCE:
        run("wake", _PERIOD, Waker(client, live).step)
        run("held-events", _PERIOD, HeldPodEvents(client, live).step)


def collector(live: LiveView) -> Collector:
    return CapacityGauges(live)
