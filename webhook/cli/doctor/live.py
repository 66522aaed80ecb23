"""Checks that send a pod down the real path, since correct objects do not prove a connection."""

import time
from contextlib import suppress

from webhook.api import annotations
from webhook.api.objects import Pod, find_condition
from webhook.api.probe import PROBE_ANSWER, Caller
from webhook.api.selectors import ZONE
from webhook.api.settings import Mode
from webhook.cli.doctor import probe
from webhook.cli.doctor.credentials import how_to_equip_a_scheduler, recent_refusal
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import SECOND_SCHEDULER, Installation
from webhook.cli.doctor.schedulers import how_to_serve
from webhook.kube.client import NotFound
from webhook.kube.resources import DEPLOYMENTS, NODES, PODS

_OS = "kubernetes.io/os"
# A scheduler tries a new pod within a second, unless it is working through a long queue.
_SCHEDULER_PATIENCE = 20.0
_EVENT_PATIENCE = 2.0  # Ballast reports a refusal within a second.


def check_pinning(ballast: Installation) -> str:
    key = _topology_key(ballast)
    return probe.in_some_namespace(ballast, lambda at: _check_pinning_in(ballast, at, key))


def _check_pinning_in(ballast: Installation, namespace: str, key: str) -> str:
    pod = probe.new_pod(namespace)
    pod["spec"]["topologySpreadConstraints"] = [
        {
            "topologyKey": key,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": pod["metadata"]["labels"]},
        }
    ]
    admitted = probe.create(ballast, pod, dry_run=True)
    notes = admitted.metadata.annotations or {}
    domain = (admitted.spec.node_selector or {}).get(key)
    subject = f"a dry-run pod in {namespace}"
    if domain and annotations.PIN in notes:
        return f"{subject} was pinned to {key}={domain}"
    if annotations.AUDIT in notes:
        raise Doubt(f"{subject} was only audited", "set the mode to Enforce when you are ready")
    answer = probe.ask(ballast, probe.new_pod(namespace, asking=True))
    scheduler = admitted.spec.scheduler_name or "default-scheduler"
    if answer and scheduler not in answer.schedulers:
        raise Fault(
            f"{subject} was given the scheduler {scheduler}, which Ballast does not serve",
            how_to_serve(answer.schedulers, [scheduler]),
        )
    if reason := notes.get(annotations.REASON):
        raise Doubt(
            f"Ballast answered, and left {subject} to the scheduler: {reason}",
            "docs/reference.md explains each reason",
        )
    unchanged = f"{subject} came back unchanged"
    if answer is None:
        raise Fault(f"{unchanged}, since the webhook did not answer", "see the `connection` check")
    if answer.mode is Mode.OFF:
        raise Fault(f"{unchanged}, since the mode is Off", "set it to Audit or Enforce")
    raise Fault(
        f"{unchanged}, although the webhook answers", f"its cache may be stale; {ballast.read_logs}"
    )


def check_extender(ballast: Installation, scheduler: str | None) -> str:
    if scheduler is None:
        has_second = ballast.find(DEPLOYMENTS, ballast.names.scheduler)
        scheduler = SECOND_SCHEDULER if has_second else "default-scheduler"
    pod = probe.new_pod(ballast.namespace, asking=True)
    pod["spec"]["schedulerName"] = scheduler
    try:
        name = probe.create(ballast, pod, dry_run=False).metadata.name
    except NotFound:
        raise Fault(f"there is no namespace {ballast.namespace}", "pass --namespace") from None
    try:
        return _await_scheduler(ballast, name, scheduler)
    finally:
        with suppress(NotFound):
            ballast.client.delete(PODS, name, ballast.namespace)


def _await_scheduler(ballast: Installation, name: str, scheduler: str) -> str:
    deadline = time.monotonic() + _SCHEDULER_PATIENCE
    while time.monotonic() < deadline:
        pod = ballast.client.get(PODS, name, ballast.namespace, into=Pod)
        if pod.spec.node_name:
            raise _why_unanswered(ballast, scheduler)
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


def _topology_key(ballast: Installation) -> str:
    """The zone, or on a cluster without zones a label that every node has."""
    zoned = next(ballast.client.pages(NODES, labels=ZONE)).items
    return ZONE if zoned else _OS


def _why_unanswered(ballast: Installation, scheduler: str) -> Fault:
    problem = f"{scheduler} placed a pod without an answer from Ballast"
    fix = (
        "give it the extender (docs/install.md); if it has that, give it the current CA "
        "and restart it. If no CapacityPolicy needs the extender, pass --skip-scheduler"
    )
    # Ballast knows only the address of a caller that it refused, so that caller may not have been
    # the scheduler.
    if refused := recent_refusal(ballast, Caller.SCHEDULER, _EVENT_PATIENCE):
        equip = how_to_equip_a_scheduler(ballast)
        return Fault(f"{problem}; {refused}", f"if that was {scheduler}, {equip}. Otherwise {fix}")
    return Fault(problem, fix)
