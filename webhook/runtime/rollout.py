"""Whether Ballast's own Deployment is in the middle of a rollout."""

from datetime import UTC, datetime

from webhook.api.annotations import TEMPLATE_HASH
from webhook.api.objects import Pod, find_condition
from webhook.kube.client import Client
from webhook.kube.resources import PODS

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


def is_rolling_out(client: Client, namespace: str, deployment: str) -> bool:
    """True while the Deployment has pods of two revisions, and any of its pods is Ready."""
    pods = [
        pod
        for pod in client.list(PODS, namespace, into=Pod, labels=TEMPLATE_HASH, fields=_UNFINISHED)
        if _belongs_to(pod, deployment) and not _is_past_its_grace(pod)
    ]
    return len(set(map(_revision, pods))) > 1 and any(map(_is_ready, pods))


def _revision(pod: Pod) -> str:
    return (pod.metadata.labels or {})[TEMPLATE_HASH]


def _belongs_to(pod: Pod, deployment: str) -> bool:
    owner = pod.metadata.controller
    return owner is not None and owner.name == f"{deployment}-{_revision(pod)}"


def _is_past_its_grace(pod: Pod) -> bool:
    """Whether a pod's grace period is over. On a lost node it stays Terminating, but is dead."""
    end = pod.metadata.deletion_timestamp
    return end is not None and datetime.fromisoformat(end) < datetime.now(UTC)


def _is_ready(pod: Pod) -> bool:
    ready = find_condition(pod.status.conditions, "Ready")
    return ready is not None and ready.status == "True"
