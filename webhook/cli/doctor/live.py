"""Checks that send a pod down the real path, since correct objects do not prove a connection."""

import secrets
import time
from contextlib import suppress

import msgspec

from webhook.api import annotations
from webhook.api.objects import LabelSelector, Object, Pod, find_condition
from webhook.api.probe import PROBE_ANNOTATION, PROBE_ANSWER
from webhook.api.selectors import selector_of
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import Installation
from webhook.kube.client import ApiError, Json, NotFound, Unreachable
from webhook.kube.resources import DEPLOYMENTS, MUTATING_WEBHOOKS, NAMESPACES, NODES, PODS

SCHEDULER = "ballast-scheduler"

_ZONE = "topology.kubernetes.io/zone"
_OS = "kubernetes.io/os"
# A scheduler tries a new pod within a second, unless it is working through a long queue.
_SCHEDULER_PATIENCE = 20.0
_NAMESPACES_TRIED = 10


class _Refused(Fault):
    """The cluster's own admission rules kept the test pod out."""


def check_pinning(ballast: Installation) -> str:
    *others, last = _admitted_namespaces(ballast)
    key = _topology_key(ballast)
    for namespace in others:
        with suppress(_Refused):  # Many clusters have a policy against pods in `default`.
            return _check_pinning_in(ballast, namespace, key)
    return _check_pinning_in(ballast, last, key)


def _check_pinning_in(ballast: Installation, namespace: str, key: str) -> str:
    pod = _probe(namespace)
    pod["spec"]["topologySpreadConstraints"] = [
        {
            "topologyKey": key,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": pod["metadata"]["labels"]},
        }
    ]
    admitted = _create(ballast, pod, dry_run=True)
    notes = admitted.metadata.annotations or {}
    domain = (admitted.spec.node_selector or {}).get(key)
    subject = f"a dry-run pod in {namespace}"
    if domain and annotations.PIN in notes:
        return f"{subject} was pinned to {key}={domain}"
    if annotations.AUDIT in notes:
        raise Doubt(f"{subject} was only audited", "set --mode=Enforce when you are ready")
    if reason := notes.get(annotations.REASON):
        raise Doubt(
            f"Ballast answered, and left {subject} to the scheduler: {reason}",
            "docs/spread.md explains each reason",
        )
    raise Fault(
        f"{subject} came back unchanged",
        "check that --mode is not Off, that the API server can reach the pods' port 8443, and "
        f"that the cache is not stale: {ballast.read_logs}",
    )


def check_extender(ballast: Installation, scheduler: str | None) -> str:
    if scheduler is None:
        scheduler = SCHEDULER if ballast.find(DEPLOYMENTS, SCHEDULER) else "default-scheduler"
    pod = _probe(ballast.namespace)
    pod["metadata"]["annotations"] = {PROBE_ANNOTATION: "true"}
    pod["spec"]["schedulerName"] = scheduler
    try:
        name = _create(ballast, pod, dry_run=False).metadata.name
    except NotFound:
        raise Fault(f"there is no namespace {ballast.namespace}", "pass --namespace") from None
    try:
        return _await_scheduler(ballast, name, scheduler)
    finally:
        with suppress(NotFound):
            ballast.client.delete(PODS, name, ballast.namespace)


def _create(ballast: Installation, pod: Json, *, dry_run: bool) -> Pod:
    try:
        return msgspec.convert(ballast.client.create(PODS, pod, dry_run=dry_run), Pod)
    except ApiError as error:
        if isinstance(error, Unreachable | NotFound) or "cannot create resource" in str(error):
            raise
        raise _Refused(
            f"the cluster refused the test pod: {error}",
            f"exempt pods labelled {PROBE_ANNOTATION} from that rule, or make room in that quota",
        ) from None


def _await_scheduler(ballast: Installation, name: str, scheduler: str) -> str:
    deadline = time.monotonic() + _SCHEDULER_PATIENCE
    while time.monotonic() < deadline:
        pod = ballast.client.get(PODS, name, ballast.namespace, into=Pod)
        if pod.spec.node_name:
            raise Fault(
                f"{scheduler} placed a pod without an answer from Ballast",
                "give it the extender (docs/install.md); if it has that, give it the current CA "
                "and restart it. With no CapacityPolicy you can pass --skip-scheduler",
            )
        if refusal := find_condition(pod.status.conditions, "PodScheduled"):
            if PROBE_ANSWER in refusal.message:
                return f"{scheduler} asked Ballast about a pod, and followed its answer"
            raise Doubt(
                f"{scheduler} had no node to ask about: {refusal.message}",
                "run this again when a node can take a pod",
            )
        time.sleep(0.1)
    raise Fault(
        f"{scheduler} did not look at a pod in {_SCHEDULER_PATIENCE:.0f} s",
        "check that it is running, or name another with --scheduler",
    )


def _admitted_namespaces(ballast: Installation) -> list[str]:
    """Some whose pods the webhook configuration sends to Ballast, with `default` first."""
    given = ballast.webhook(MUTATING_WEBHOOKS).get("namespaceSelector", {})
    selector = selector_of(msgspec.convert(given, LabelSelector))
    names = [
        metadata.name
        for namespace in ballast.client.list(NAMESPACES, into=Object)
        if selector.matches((metadata := namespace.metadata).labels or {})
        and not metadata.deletion_timestamp
        and not annotations.is_ignored(metadata.labels, metadata.annotations)
    ]
    if not names:
        raise Doubt("the webhook selects no namespace", f"label one to match {selector}")
    return sorted(names, key=lambda name: name != "default")[:_NAMESPACES_TRIED]


def _topology_key(ballast: Installation) -> str:
    """The zone, or on a cluster without zones a label that every node has."""
    zoned = next(ballast.client.pages(NODES, labels=_ZONE)).items
    return _ZONE if zoned else _OS


def _probe(namespace: str) -> Json:
    """As small as quotas allow, fit for any Pod Security level, and at home on any node."""
    amounts = {"cpu": "10m", "memory": "16Mi"}
    container = {
        "name": "pause",
        "image": "registry.k8s.io/pause:3.10",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return {
        "metadata": {
            "generateName": "ballast-doctor-",
            "namespace": namespace,
            "labels": {PROBE_ANNOTATION: secrets.token_hex(4)},
        },
        "spec": {
            "containers": [container],
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 0,
            "tolerations": [{"operator": "Exists"}],
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 65535,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        },
    }
