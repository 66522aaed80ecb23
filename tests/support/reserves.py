"""A reserve's pods and status."""

from webhook.api.annotations import RESERVE
from webhook.api.quantity import parse_amount
from webhook.api.selectors import EVERYTHING
from webhook.api.settings import DEFAULTS
from webhook.capacity.pause_pods import reference
from webhook.capacity.reserve import manifests
from webhook.capacity.reserve.manifests import Room
from webhook.kube.resources import PODS, PRIORITY_CLASSES, RESERVE_POLICIES


def reserve_pods(client):
    return client.list(PODS, labels=RESERVE)


def held_cpu(client):
    bound = (pod["spec"] for pod in reserve_pods(client) if pod["spec"].get("nodeName"))
    requests = (spec["containers"][0]["resources"].get("requests", {}) for spec in bound)
    return sum(parse_amount("cpu", each.get("cpu", "0")) for each in requests) / 1000


def status_of(client, name="policy"):
    return client.get(RESERVE_POLICIES, name).get("status", {})


def conditions(client, name="policy"):
    """The reason of each."""
    return {each["type"]: each["reason"] for each in status_of(client, name).get("conditions", ())}


def pause_pod(node, **requests):
    """As the API server stores the one that holds room on a node."""
    room = Room({r: parse_amount(r, n) for r, n in requests.items()}, EVERYTHING, ())
    owner = reference(PRIORITY_CLASSES, "ballast-reserve", "uid")
    pod = manifests.pod(room, node, owner, DEFAULTS)
    return pod | {"spec": pod["spec"] | {"priority": -10}}
