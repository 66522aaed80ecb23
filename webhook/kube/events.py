"""Kubernetes Events: what `kubectl describe` shows a user about a decision."""

import logging
import time

from webhook.api.objects import Metadata
from webhook.api.timestamps import format_timestamp
from webhook.kube.client import ApiError, Client
from webhook.kube.resources import EVENTS, Resource

log = logging.getLogger(__name__)


class EventRecorder:
    """Writes one Event for each call, so the caller decides what is worth repeating."""

    def __init__(self, client: Client, component: str = "ballast") -> None:
        self._client = client
        self._component = component

    def record(
        self, resource: Resource, about: Metadata, reason: str, message: str, warning: bool = False
    ) -> None:
        """Write an Event. An Event only explains, so a failure is logged and stops nothing."""
        now = format_timestamp(time.time())
        event = {
            "metadata": {
                "generateName": f"{about.name[:200].rstrip('.-')}-",
                "namespace": about.namespace or "default",
            },
            "involvedObject": {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": about.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:1024],
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._client.create(EVENTS, event)
        except ApiError as error:
            log.warning("cannot record the Event %s on %s: %s", reason, about.name, error)
