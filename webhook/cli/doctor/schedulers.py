"""Checks that pods use a scheduler that Ballast serves, since it silently skips the others."""

from collections import defaultdict
from contextlib import suppress

from webhook.api.capacity_policy import CapacityPolicyObject, Enforcement, capacity_policy_of
from webhook.api.objects import Fields, Object
from webhook.cli.doctor import probe
from webhook.cli.doctor.findings import Doubt
from webhook.cli.doctor.installation import SECOND_SCHEDULER, Installation
from webhook.kube.client import NotFound
from webhook.kube.resources import CAPACITY_POLICIES, DEPLOYMENTS, PODS

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class _SchedulerChoice(Fields):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""


class _ScheduledPod(Object):
    spec: _SchedulerChoice = _SchedulerChoice()


def check_schedulers(ballast: Installation) -> str:
    served = probe.running_settings(ballast).schedulers
    pods = _pods_by_scheduler(ballast)
    has_second = ballast.find(DEPLOYMENTS, ballast.names.scheduler) is not None
    if not has_second and (waiting := [p for p in pods[SECOND_SCHEDULER] if not p.spec.node_name]):
        raise Doubt(
            f"{SECOND_SCHEDULER} is not installed, and is awaited by {_some(waiting)}",
            "set scheduler.enabled in the chart, or take schedulerName off those pods",
        )
    used = sorted(name for name in pods if pods[name])
    if others := [name for name in used if name not in served]:
        listed = "; ".join(f"{name}, used by {_some(pods[name])}" for name in others)
        raise Doubt(f"Ballast does not serve {listed}", how_to_serve(served, others))
    bypassing = [name for name in used if name != SECOND_SCHEDULER]
    if has_second and bypassing and _needs_extender(ballast):
        raise Doubt(
            f"CapacityPolicies hold for {SECOND_SCHEDULER}, and {bypassing[0]} places "
            f"{_some(pods[bypassing[0]])}",
            f"give them `schedulerName: {SECOND_SCHEDULER}`, unless that one has the extender too",
        )
    return f"Ballast serves every scheduler in use: {', '.join(used) or 'there is no pod yet'}"


def how_to_serve(served: list[str], others: list[str]) -> str:
    return (
        "if it places pods by kube-scheduler's rules, set the chart's schedulerNames or "
        f"--scheduler-name to {','.join([*served, *others])}"
    )


def _pods_by_scheduler(ballast: Installation) -> dict[str, list[_ScheduledPod]]:
    """The pods that are sent to Ballast. A DaemonSet's are left out, since they have their node."""
    namespaces = set(probe.admitted_namespaces(ballast))
    pods = defaultdict(list)
    for pod in ballast.client.list(PODS, into=_ScheduledPod, fields=_UNFINISHED):
        owner = pod.metadata.controller
        if pod.metadata.namespace in namespaces and not (owner and owner.kind == "DaemonSet"):
            pods[pod.spec.scheduler_name].append(pod)
    return pods


def _needs_extender(ballast: Installation) -> bool:
    with suppress(NotFound):
        listed = ballast.client.list(CAPACITY_POLICIES, into=CapacityPolicyObject)
        return any(capacity_policy_of(each).enforcement is Enforcement.EXTENDER for each in listed)
    return False


def _some(pods: list[_ScheduledPod]) -> str:
    first = f"{pods[0].metadata.namespace}/{pods[0].metadata.name}"
    return first if len(pods) == 1 else f"{first} and {len(pods) - 1} more"
