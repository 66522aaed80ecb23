"""Requests to the Eviction API."""

from collections.abc import Mapping

from webhook.api.probe import PROBE_ANNOTATION, PROBE_ANSWER
from webhook.kube.client import Client, Forbidden, Json, NotFound
from webhook.kube.resources import PODS


def evict(
    client: Client,
    namespace: str,
    name: str,
    options: Json | None = None,
    annotations: Mapping[str, str] | None = None,
) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
        "deleteOptions": options,
    }
    client.request("POST", PODS.path(namespace, name, "eviction"), eviction)


def answers_eviction_probe(client: Client, namespace: str) -> bool:
    """Whether evictions in this namespace reach a Ballast that would hold them.

    The probe is a dry run, and webhooks are asked before the API server looks for its pod.
    """
    try:
        evict(client, namespace, "ballast-probe", {"dryRun": ["All"]}, {PROBE_ANNOTATION: "true"})
    except NotFound:
        pass
    except Forbidden as error:
        if PROBE_ANSWER not in str(error):
            raise
        return True
    return False
