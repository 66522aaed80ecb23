"""The pods that the doctor sends down the real path."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from webhook.api import annotations
from webhook.api.objects import LabelSelector, Object, Pod
from webhook.api.probe import PROBE_ANNOTATION, ProbeAnswer
from webhook.api.selectors import selector_of
from webhook.api.webhook_entries import without_tokens
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import Installation
from webhook.kube.client import ApiError, Json, NotFound, Unreachable
from webhook.kube.resources import MUTATING_WEBHOOKS, NAMESPACES, PODS

T = TypeVar("T")

_NAMESPACES_TRIED = 10


class PodRefused(Fault):
    """The cluster's own admission rules kept the test pod out."""


def new_pod(namespace: str, *, asking: bool = False) -> Json:
    """A pod that is as small as quotas allow, meets any Pod Security level and runs on any node."""
    amounts = {"cpu": "10m", "memory": "16Mi"}
    container = {
        "name": "pause",
        "image": "registry.k8s.io/pause:3.10",  # This image names a user that is not root.
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return {
        "metadata": {
            "generateName": "ballast-doctor-",
            "namespace": namespace,
            "labels": {PROBE_ANNOTATION: secrets.token_hex(4)},
            "annotations": {PROBE_ANNOTATION: "true"} if asking else {},
        },
        "spec": {
            "containers": [container],
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 0,
            "tolerations": [{"operator": "Exists"}],
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        },
    }


def create(ballast: Installation, pod: Json, *, dry_run: bool) -> Pod:
    try:
        return msgspec.convert(ballast.client.create(PODS, pod, dry_run=dry_run), Pod)
    except ApiError as error:
        if isinstance(error, Unreachable | NotFound) or "cannot create resource" in str(error):
            raise
        raise PodRefused(
            f"the cluster refused the test pod: {without_tokens(str(error))}",
            f"exempt pods labelled {PROBE_ANNOTATION} from that rule, or make room in that quota",
        ) from None


def ask(ballast: Installation, pod: Json) -> ProbeAnswer | None:
    """What the webhook says of itself, or None if the pod came back unanswered."""
    notes = create(ballast, pod, dry_run=True).metadata.annotations or {}
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(notes.get(PROBE_ANNOTATION, ""), type=ProbeAnswer)
    return None


def running_settings(ballast: Installation) -> ProbeAnswer:
    """Ballast's settings, from the webhook if it answers, and otherwise from its Deployment."""
    with suppress(Fault):
        if answer := in_some_namespace(ballast, lambda at: ask(ballast, new_pod(at, asking=True))):
            return answer
    return ballast.declared_settings()


def in_some_namespace(ballast: Installation, attempt: Callable[[str], T]) -> T:
    *others, last = admitted_namespaces(ballast)[:_NAMESPACES_TRIED]
    for namespace in others:
        with suppress(PodRefused):  # Many clusters have a policy against pods in `default`.
            return attempt(namespace)
    return attempt(last)


def admitted_namespaces(ballast: Installation) -> list[str]:
    """The namespaces whose pods the webhook configuration sends to Ballast, `default` first."""
    given = ballast.webhook(MUTATING_WEBHOOKS).get("namespaceSelector", {})
    selector = selector_of(msgspec.convert(given, LabelSelector))
    names = [
        metadata.name
        for namespace in ballast.client.list(NAMESPACES, into=Object)
        if selector.matches((metadata := namespace.metadata).labels or {})
        and not metadata.deletion_timestamp
        and not annotations.is_set(annotations.IGNORE, metadata)
    ]
    if wanted := ballast.pod_namespace:
        if wanted not in names:
            raise Fault(
                f"the webhook is not sent the pods of a namespace {wanted}",
                f"give --pod-namespace, or the chart's test.namespace, one with {selector}",
            )
        return [wanted]
    if not names:
        raise Doubt("the webhook selects no namespace", f"label one to match {selector}")
    return sorted(names, key=lambda name: name != "default")
