"""Has the API server call the binding guard only while some CapacityPolicy needs it.

The call adds about a fifth to the cost of scheduling a pod. The switch is a match condition that no
manifest has, so Helm and GitOps tools leave it alone, as they do the caBundle.
"""

import json
import logging
from contextlib import suppress
from math import inf

from webhook.api.settings import Settings
from webhook.api.webhook_entries import replacing, route_of, with_condition
from webhook.cluster.live import LiveView
from webhook.kube.client import TIMEOUT, ApiError, Client, Json, NotFound
from webhook.kube.resources import VALIDATING_WEBHOOKS

log = logging.getLogger(__name__)

PERIOD = 0.1  # A new policy is not exact in a burst until the guard is on.
_OFF = {"name": "a-capacity-policy-needs-it", "expression": "false"}
# How often the configuration is read again. The guard is switched off only then.
_RESYNC = 10.0


class GuardSwitch:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._client, self._live, self._settings = client, live, settings
        self._is_on: bool | None = None
        self._due = -inf

    def step(self) -> None:
        with self._live as view:
            is_needed = view.capacity_policies.needs_extender()
        now = self._live.clock()
        if now >= self._due or (is_needed and not self._is_on):
            self._is_on, self._due = is_needed, now + _RESYNC
            try:
                self._switch(is_needed)
            except ApiError:
                self._due = now + 1
                raise

    def pause(self) -> None:
        """Read the configuration again on the next step, since another replica may change it."""
        self._due = -inf

    def restore(self) -> None:
        """Switch the guard on at shutdown.

        After a rollback, the next leader may be a release that does not know of the switch.
        """
        if self._is_on is False:
            with suppress(ApiError):
                self._switch(True, timeout=1)

    def _switch(self, on: bool, timeout: float = TIMEOUT) -> None:
        name = self._settings.name
        with suppress(NotFound):
            found = json.loads(
                self._client.request("GET", VALIDATING_WEBHOOKS.path(name=name), timeout=timeout)
            )
            entries = found.get("webhooks", [])
            wanted = [
                with_condition(entry, _OFF, not on) if self._is_the_guard(entry) else entry
                for entry in entries
            ]
            if wanted != entries:
                self._client.patch(VALIDATING_WEBHOOKS, name, replacing(found, wanted))
                log.info("switched the binding guard %s", "on" if on else "off")

    def _is_the_guard(self, entry: Json) -> bool:
        namespace = entry["clientConfig"].get("service", {}).get("namespace")
        return (namespace, route_of(entry)) == (self._settings.namespace, "/validate-binding")
