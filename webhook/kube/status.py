"""The status of one of Ballast's own resources."""

from contextlib import suppress

from webhook.api.timestamps import format_timestamp
from webhook.kube.client import Client, Json, NotFound
from webhook.kube.resources import Resource


def validity(generation: int, error: str, now: float) -> Json:
    """The part of a status that says whether the spec could be read."""
    condition = {
        "type": "Valid",
        "status": "False" if error else "True",
        "reason": "InvalidSpec" if error else "Accepted",
        "message": error,
        "lastTransitionTime": format_timestamp(now),
    }
    return {"observedGeneration": generation, "conditions": [condition]}


def write_status(client: Client, resource: Resource, name: str, status: Json) -> None:
    """Replace the whole status. A merge would keep the keys that are gone from its maps."""
    with suppress(NotFound):
        patch = [{"op": "add", "path": "/status", "value": status}]
        client.patch(resource, name, patch, subresource="status")
