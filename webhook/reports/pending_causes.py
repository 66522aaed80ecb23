"""Why a pod has no node, in one sentence, and what to do about it."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from webhook.api.annotations import Pairs
from webhook.api.settings import DEFAULTS
from webhook.capacity.held import refusing_policies
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord, Wait
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import ClaimRecord
from webhook.reports.obstacles import NodeVerdict, Objection
from webhook.reports.pending_nodes import Candidates, NodeTest, candidates
from webhook.reports.pending_steps import next_steps, steps_on_nodes, unmet_need
from webhook.scheduling import Evaluation, evaluate
from webhook.scheduling.resources import POLICY_MARK, BoundKind
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_rescuable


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
    command: str = ""  # A read-only command that shows more.


class Diagnosis(NamedTuple):
    cause: PendingCause | None  # None once the pod has a node.
    nodes: list[NodeVerdict]  # The nodes that come closest to taking the pod are first.


# What the scheduler says of rules that Ballast does not evaluate, or may not be allowed to read.
_SCHEDULERS_OWN = {
    "unbound immediate PersistentVolumeClaims": "Read the Events of its claims",
    "did not have enough free storage": "Add storage for its StorageClass, or claim less",
    "no available disk": "Stop the pod that has its disk",
}


def diagnose(view: ClusterView, pod: PodRecord) -> Diagnosis:
    """Find out why a pod has no node. `view` should not hold the pod itself."""
    evaluation = evaluate(view, pod)
    found = candidates(evaluation)
    if pod.wait is None:
        return Diagnosis(None, found.closest_first)
    cause = (
        _gated(pod, pod.wait)
        or next(_unbound_claims(view, pod), None)
        or next(_missing_device_claims(view, pod), None)
        or _not_refused(pod, pod.wait)
        or _preempting(pod.wait)
        or _held_by_policy(evaluation, pod.wait, found)
        or _beyond_the_model(evaluation, pod.wait)
        or _pinned(pod, evaluation, found)
        or _no_node(pod, evaluation, found)
    )
    nodes = found.closest_first
    if pod.is_unschedulable and cause.kind is not CauseKind.PREEMPTING:
        refused = [Objection("refused by the scheduler", "")]
        nodes = [each if each.objections else replace(each, objections=refused) for each in nodes]
    return Diagnosis(cause, nodes)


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
    """What is wrong with a claim, and the next step. Waiting for its pod's node is not wrong."""
    if claim is None:
        return "does not exist", "Create the claim, or correct its name in the pod."
    if claim.is_gone:
        step = "Create the claim again once it is gone, from a backup if its data matters."
        return "has lost its volume, or is being deleted", step
    if (
        claim.volume
        and claim.volume not in view.storage.volumes
        and Kind.VOLUMES not in view.unseen
    ):
        step = "Create that PersistentVolume, or make the claim again without it."
        return f"names the PersistentVolume {claim.volume}, which does not exist", step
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
    """The pod's missing resource claims. The scheduler never queues such a pod, so says nothing."""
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


def _held_by_policy(evaluation: Evaluation, wait: Wait, found: Candidates) -> PendingCause | None:
    """The cause, if a CapacityPolicy holds the pod back.

    Only the scheduler's message shows whether the scheduler calls the extender at all.
    """
    nodes = found.closest_first
    held = {f"{resource} {BoundKind.HEADROOM}" for resource in evaluation.view.nodes.usage.held}
    by_extender = POLICY_MARK in wait.message
    by_placeholder = any(n.objections and {o.reason for o in n.objections} <= held for n in nodes)
    if not (by_extender or by_placeholder):
        return None
    unseen = " An autoscaler does not see the policy, and will add no node." * by_extender
    names = refusing_policies(evaluation)
    subject = f"CapacityPolicy {', '.join(names)}" if names else "A CapacityPolicy"
    steps = [*steps_on_nodes(evaluation, found)] if nodes and not found.failed else []
    more = next((each for each in steps if each.startswith("Add")), "Add a larger node")
    return PendingCause(
        CauseKind.POLICY,
        f"{subject} keeps it off the nodes that have room for it.",
        f"{more}, or relax the policy.{unseen}",
        f"kubectl get capacitypolicy {' '.join(names)}".strip() + " -o yaml",
    )


def _beyond_the_model(evaluation: Evaluation, wait: Wait) -> PendingCause | None:
    """The scheduler's own message, if it refused the pod for something that Ballast cannot see."""
    step = next((v for k, v in _SCHEDULERS_OWN.items() if k in wait.message), None)
    if not (step or evaluation.passing().any()):
        return None
    unknown = "".join(f" Ballast does not model {each}." for each in evaluation.not_modelled())
    return PendingCause(
        CauseKind.UNKNOWN,
        f"The scheduler last said: {wait.message or 'Unschedulable'}{unknown}",
        f"{step}." if step else "If the scheduler's next attempt fails too, read the pod's Events.",
        _describe(evaluation.pod),
    )


def _pinned(pod: PodRecord, evaluation: Evaluation, found: Candidates) -> PendingCause | None:
    """The cause, if the pin holds the pod back: some node outside the domain would take it."""
    view = evaluation.view
    if not pod.pin:
        return None
    unpinned = evaluate(view, replace(pod, pin=()))
    if not (unpinned.passing_but_for_skew() & ~evaluation.eligible()).any():
        return None
    policies = sorted({rule.policy.title for rule in rules_for(view, pod) if rule.policy})
    under = f" under {', '.join(policies)}" if policies else ""
    text = f"Ballast pinned it to {_labels(pod.pin)}{under}"
    if found.failed is NodeTest.SELECTED:
        text += ", and no node that it may use has that label."
        steps = ["Correct the policy's domains, if that one is a mistake"] * bool(policies)
    else:
        text += f", where no node can take it. {_closest(evaluation, found)}"
        steps = steps_on_nodes(evaluation, found)
    if is_rescuable(pod, DEFAULTS):
        steps.append("Let it fall back to another domain, with fallbackAfter in a SpreadPolicy")
    elif unpinned.passing().any():
        steps.append("Create the pod again, so that its domain is chosen again")
    return PendingCause(CauseKind.PINNED, text, _either(steps))


def _no_node(pod: PodRecord, evaluation: Evaluation, found: Candidates) -> PendingCause:
    if not found.closest_first:
        return PendingCause(CauseKind.NO_NODE, "The cluster has no nodes.", "Add a node.")
    text, steps = unmet_need(evaluation, found) or ("No node can take it.", [])
    steps = [*next_steps(evaluation, found, pod), *steps]
    return PendingCause(CauseKind.NO_NODE, f"{text} {_closest(evaluation, found)}", _either(steps))


def _closest(evaluation: Evaluation, found: Candidates) -> str:
    verdict, nodes = found.closest_first[0], evaluation.view.nodes
    reasons = (f"{o.reason} ({o.detail})" if o.detail else o.reason for o in verdict.objections)
    text = f"The closest is {verdict.node}: {'; '.join(reasons)}."
    if found.failed:
        return text
    row = nodes.row_of[verdict.node]
    for check in evaluation.skew_checks():
        if (allowed := check.allows())[row] and (found.meant & ~allowed).any():
            text += f" Its {check.reason} rules out the nodes of the fuller domains."
    if closed := int((found.meant & ~evaluation.eligible()).sum()):
        text += (
            f" Cordoned or in trouble: {closed} of the {found.meant.sum()} nodes that it may use."
        )
    return text


def _either(steps: list[str]) -> str:
    """Join steps with "Or", since each is enough by itself."""
    first, *others = steps or ["No single step is enough: clear each objection of that node"]
    return " ".join([f"{first}.", *(f"Or {each[0].lower()}{each[1:]}." for each in others)])


def _labels(pairs: Pairs) -> str:
    return ",".join(f"{key}={value}" for key, value in pairs)


def _describe(pod: PodRecord) -> str:
    return f"kubectl -n {pod.namespace} describe pod {pod.name}"
