"""Why a pod has no node, in one sentence, and what to do about it."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from webhook.api.annotations import Pairs
from webhook.api.capacity_policy import PolicyMode
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord, Wait
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import ClaimRecord
from webhook.reports.obstacles import NodeVerdict, Objection, node_verdicts
from webhook.scheduling import Evaluation, evaluate, node_selection, volumes
from webhook.scheduling.devices.claims import NO_DEVICES
from webhook.scheduling.resources import POLICY_MARK, BoundKind
from webhook.spread.rules import rules_for


class CauseKind(StrEnum):
    GATED = "SchedulingGated"
    CLAIM = "UnboundClaim"
    SCHEDULER_ERROR = "SchedulerError"
    NO_SCHEDULER = "NoScheduler"
    PREEMPTING = "Preempting"
    POLICY = "CapacityPolicy"
    PINNED = "Pinned"
    NO_NODE = "NoNodePasses"
    UNKNOWN = "Unknown"


class PendingCause(msgspec.Struct, rename="camel"):
    kind: CauseKind
    text: str
    next_step: str
    command: str = ""  # It only reads.


class Diagnosis(NamedTuple):
    cause: PendingCause | None  # None once the pod has a node.
    nodes: list[NodeVerdict]  # Those that come closest to taking it first.


# By how the reason of an obstacle begins.
_NEXT_STEPS = {
    "not enough": "Lower the pod's requests, free that much on a node, or add a node.",
    "cordoned": "Uncordon the node once its maintenance is over.",
    "untolerated taint": "Give the pod a toleration, or remove the taint.",
    "node selector": "Correct the pod's nodeSelector or node affinity, or add a node that matches.",
    "volume out of reach": "Add a node where the pod's volume is.",
    "no volume to bind": "Create a PersistentVolume of that class.",
    "ReadWriteOncePod": "Stop the pod that has the volume.",
    "pod anti-affinity": "Add a node or a domain, or make the anti-affinity a preference.",
    "pod affinity": "Start the pods that it must run beside.",
    "host port": "Add a node, or use another host port.",
    "no DeviceClass": "Install the driver that provides that class, or correct the claim.",
    NO_DEVICES: "Free such a device, or add a node that has one.",
    "topology spread": "Add room in the emptiest domain, or use whenUnsatisfiable: ScheduleAnyway.",
}


def diagnose(view: ClusterView, pod: PodRecord) -> Diagnosis:
    """`view` should not hold the pod itself."""
    evaluation = evaluate(view, pod)
    nodes = _closest_first(evaluation)
    if pod.wait is None:
        return Diagnosis(None, nodes)
    cause = (
        _gated(pod, pod.wait)
        or next(_unbound_claims(view, pod), None)
        or next(_missing_device_claims(view, pod), None)
        or _not_refused(pod, pod.wait)
        or _preempting(pod.wait)
        or _held_by_policy(evaluation, pod.wait, nodes)
        or _pinned(view, pod, evaluation, nodes)
        or _no_node(pod, pod.wait, nodes)
    )
    return Diagnosis(cause, nodes)


def _closest_first(evaluation: Evaluation) -> list[NodeVerdict]:
    """A node that the pod is meant for comes first, even if more rules object to it just now."""
    view, pod = evaluation.view, evaluation.pod
    nodes, storage = view.nodes, evaluation.storage or volumes.NO_STORAGE
    unsuited = (
        ~node_selection.selected(nodes, pod.placement.rules),
        ~volumes.within(nodes, storage.bound + storage.future),
        *(nodes.allocatable[name] == 0 for name in pod.demand.requests),
    )
    too_small = [nodes.allocatable[name] < need for name, need in pod.demand.requests.items()]
    free_share = [nodes.usage.free(name) / need for name, need in pod.demand.requests.items()]
    misfit, small, free = np.sum(unsuited, 0), np.sum(too_small, 0), np.min(free_share, 0)

    def distance(verdict: NodeVerdict) -> tuple[int, int, int, float]:
        row = nodes.row_of[verdict.node]
        lacks_devices = any(each.reason == NO_DEVICES for each in verdict.objections)
        return misfit[row], small[row] + lacks_devices, len(verdict.objections), -free[row]

    return sorted(node_verdicts(evaluation), key=distance)


def _gated(pod: PodRecord, wait: Wait) -> PendingCause | None:
    if not pod.placement.gated:
        return None
    return PendingCause(
        CauseKind.GATED,
        f"A scheduling gate holds it: {', '.join(wait.gates)}.",
        "No scheduler tries it until the gate is removed. Check the controller that owns the gate.",
    )


def _unbound_claims(view: ClusterView, pod: PodRecord) -> Iterator[PendingCause]:
    if Kind.CLAIMS in view.unseen:
        return
    for name, claim in view.storage.claims_of(pod):
        if trouble := _trouble_with(view, claim):
            look = f"kubectl -n {pod.namespace} " + (f"describe pvc {name}" if claim else "get pvc")
            text = f"Its PersistentVolumeClaim {name} {trouble[0]}."
            yield PendingCause(CauseKind.CLAIM, text, trouble[1], look)


def _trouble_with(view: ClusterView, claim: ClaimRecord | None) -> tuple[str, str] | None:
    """What is wrong, and the next step. A claim that only waits for its pod's node is sound."""
    if claim is None:
        return "does not exist", "Create the claim, or correct its name in the pod."
    if claim.volume or Kind.STORAGE_CLASSES in view.unseen:
        return None
    if not (name := view.storage.class_name(claim.request)):
        step = "Create a PersistentVolume for it, or a default StorageClass."
        return "is not bound, and has no StorageClass", step
    if (known := view.storage.classes.get(name)) is None:
        step = "Create that StorageClass, or make the claim again with another."
        return f"is not bound, and its StorageClass {name} does not exist", step
    if known.waits_for_pod and not claim.provisioning:
        return None
    if known.driver:
        return "is not bound", f"Check the provisioner {known.driver}, and the claim's Events."
    return "is not bound", f"Create a PersistentVolume of class {name}."


def _missing_device_claims(view: ClusterView, pod: PodRecord) -> Iterator[PendingCause]:
    """The scheduler does not even queue such a pod, and so says nothing of it."""
    table = view.devices
    for entry in () if table.refused else pod.placement.device_claims:
        if name := table.claim_name(pod, entry):
            kind, exists = "ResourceClaim", bool(table.claims.find(pod.namespace, name))
        else:
            kind, name = "ResourceClaimTemplate", entry.resource_claim_template_name or ""
            exists = table.templates.find(pod.namespace, name) is not None
        if not exists:
            text = f"Its {kind} {name} does not exist."
            yield PendingCause(CauseKind.CLAIM, text, "Create it, or correct its name in the pod.")


def _not_refused(pod: PodRecord, wait: Wait) -> PendingCause | None:
    if wait.error:
        text = f"The scheduler's last attempt failed: {wait.error}"
        step = "It tries again by itself. If the error stays, read the scheduler's log."
        return PendingCause(CauseKind.SCHEDULER_ERROR, text, step)
    if wait.unschedulable_since is not None:
        return None
    name = pod.placement.scheduler
    return PendingCause(
        CauseKind.NO_SCHEDULER,
        f"Its scheduler, {name}, has not reported on it.",
        f"If that lasts, check that {name} is installed and running, or correct schedulerName.",
        _describe(pod),
    )


def _preempting(wait: Wait) -> PendingCause | None:
    if not wait.nominated:
        return None
    text = f"It waits for the pods that it has preempted to leave {wait.nominated}."
    return PendingCause(CauseKind.PREEMPTING, text, "Wait for their grace period to end.")


def _held_by_policy(
    evaluation: Evaluation, wait: Wait, nodes: list[NodeVerdict]
) -> PendingCause | None:
    """Only the scheduler's message tells whether it asks the extender at all."""
    held = {f"{resource} {BoundKind.HEADROOM}" for resource in evaluation.view.nodes.usage.held}
    by_extender = POLICY_MARK in wait.message
    by_placeholder = any(n.objections and {o.reason for o in n.objections} <= held for n in nodes)
    if not (by_extender or by_placeholder):
        return None
    unseen = " An autoscaler does not see the policy, and will add no node." * by_extender
    names = sorted(set(_refusing_policies(evaluation)))
    subject = f"CapacityPolicy {', '.join(names)}" if names else "A CapacityPolicy"
    return PendingCause(
        CauseKind.POLICY,
        f"{subject} keeps it off the nodes that have room for it.",
        f"Add a node, or relax the policy.{unseen}",
        f"kubectl get capacitypolicy {' '.join(names)}".strip() + " -o yaml",
    )


def _refusing_policies(evaluation: Evaluation) -> Iterator[str]:
    view, pod = evaluation.view, evaluation.pod
    policies, exempt = view.capacity_policies, view.capacity_policies.exemptions(pod)
    bounds = [each for each in evaluation.bounds() if each.rule is not BoundKind.REQUESTS]
    open_rows = evaluation.eligible()
    for row, node in view.nodes:
        broken = {(b.rule, b.resource) for b in bounds if open_rows[row] and b.left[row] < b.need}
        for policy in policies.selecting(node.labels) if broken else ():
            rules = {
                *((BoundKind.HEADROOM, resource) for resource in policy.headroom),
                *((BoundKind.LIMIT_RATIO, resource) for resource in policy.max_limit_ratio),
                *((BoundKind.KEEP_PER_FREE, resource) for _, resource in policy.keep_per_free),
            }
            applies = policies.mode_of(policy) is PolicyMode.ENFORCE and policy.exempt not in exempt
            if applies and rules & broken:
                yield policy.name


def _pinned(
    view: ClusterView, pod: PodRecord, evaluation: Evaluation, nodes: list[NodeVerdict]
) -> PendingCause | None:
    """Only if the pin is what holds it: some node outside the domain would take it."""
    if not pod.pin or evaluation.passing().any():
        return None
    unpinned = evaluate(view, replace(pod, pin=()))
    if not (unpinned.eligible() & (unpinned.slots() > 0) & ~evaluation.eligible()).any():
        return None
    policies = sorted({rule.policy.name for rule in rules_for(view, pod) if rule.policy})
    under = f" under SpreadPolicy {', '.join(policies)}" if policies else ""
    has_node = node_selection.selected(view.nodes, evaluation.pod.placement.rules).any()
    closest = f" {_closest(nodes[0])}" if has_node else ""
    return PendingCause(
        CauseKind.PINNED,
        f"Ballast pinned it to {_labels(pod.pin)}{under}, where no node can take it.{closest}",
        "Add room in that domain, or let it fall back with fallbackAfter in a SpreadPolicy.",
    )


def _no_node(pod: PodRecord, wait: Wait, nodes: list[NodeVerdict]) -> PendingCause:
    if not nodes:
        return PendingCause(CauseKind.NO_NODE, "The cluster has no nodes.", "Add a node.")
    if any(not each.objections for each in nodes):
        return PendingCause(
            CauseKind.UNKNOWN,
            f"Ballast finds no rule against it. The scheduler last said: {wait.message}",
            "If the scheduler's next attempt fails too, read the pod's Events.",
            _describe(pod),
        )
    steps = dict.fromkeys(filter(None, map(_next_step, nodes[0].objections)))
    text = f"No node can take it. {_closest(nodes[0])}"
    return PendingCause(CauseKind.NO_NODE, text, " ".join(steps) or "Add a node.")


def _closest(verdict: NodeVerdict) -> str:
    reasons = (f"{o.reason} ({o.detail})" if o.detail else o.reason for o in verdict.objections)
    return f"The closest is {verdict.node}: {'; '.join(reasons)}."


def _next_step(objection: Objection) -> str | None:
    return next((v for k, v in _NEXT_STEPS.items() if objection.reason.startswith(k)), None)


def _labels(pairs: Pairs) -> str:
    return ",".join(f"{key}={value}" for key, value in pairs)


def _describe(pod: PodRecord) -> str:
    return f"kubectl -n {pod.namespace} describe pod {pod.name}"
