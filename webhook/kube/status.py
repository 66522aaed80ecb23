"""The status of one of Ballast's own resources."""

from contextlib import suppress

from webhook.api.timestamps import format_timestamp
from webhook.kube.client import Client, Json, NotFound
from webhook.kube.resources import Resource


def condition(kind: str, holds: bool, reason: str, message: str, now: float) -> Json:
    return {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": message,
        "lastTransitionTime": format_timestamp(now),
    }


def validity(generation: int, error: str, now: float) -> Json:
    """The part of a status that says whether the spec could be read."""
    valid = condition("Valid", not error, "InvalidSpec" if error else "Accepted", error, now)
    return {"observedGeneration": generation, "conditions": [valid]}


def write_status(
    client: Client, resource: Resource, name: str, status: Json, namespace: str | None = None
) -> None:
    """Replace the whole status. A merge would keep the keys that are gone from its maps."""
    with suppress(NotFound):
        patch = [{"op": "add", "path": "/status", "value": status}]
        client.patch(resource, name, patch, namespace, subresource="status")


def keep_times(status: Json, written: Json) -> None:
    """Give each unchanged condition its time from the status that was last written."""
    before = {(each["type"], each["status"]): each for each in written.get("conditions", ())}
    for condition in status["conditions"]:
        if same := before.get((condition["type"], condition["status"])):
            condition["lastTransitionTime"] = same["lastTransitionTime"]
