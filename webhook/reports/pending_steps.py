"""The steps that would get a Pending pod a node. A new node or rule is tried on a fork first."""

from collections.abc import Iterator, Sequence

import numpy as np

from webhook.api.objects import Taint
from webhook.api.quantity import describe_amount
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.taint_keys import UNREACHABLE
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.pod_record import PodRecord
from webhook.reports.advice import rollouts, taint_kinds, template_changes
from webhook.reports.advice.node_copies import add_copy
from webhook.reports.advice.template_changes import TemplateChange, listed
from webhook.reports.obstacles import NodeVerdict, Objection
from webhook.reports.pending_nodes import Candidates, NodeTest, room_when_empty
from webhook.scheduling import Evaluation, evaluate, pod_affinity, taints, volumes
from webhook.scheduling.attach_limits import ATTACH_LIMIT
from webhook.scheduling.devices.claims import NO_DEVICES, SHARED_CLAIM
from webhook.scheduling.ports import HOST_PORT

_NEW = "<new>"  # No node or domain can have this name.
_MEBIBYTE = 1 << 20
_IN_EVERY_NODE = ("cpu", "memory", "pods", "ephemeral-storage")

# The step that clears an objection, by how the objection's reason begins.
_CLEARING = {
    "not enough pods": "Move a pod off {node}",
    "no volume to bind": "Create a PersistentVolume of that class that {node} can reach",
    "ReadWriteOncePod": "Stop the pod that has the volume",
    HOST_PORT: "Move the pod that has the port off {node}",
    ATTACH_LIMIT: "Move a pod that has a volume off {node}",
    pod_affinity.AFFINITY: "Start a pod that it must run beside on {node}",
    NO_DEVICES: "Free such a device on {node}",
    SHARED_CLAIM: "Stop a pod that uses the claim",
}


def unmet_need(evaluation: Evaluation, found: Candidates) -> tuple[str, list[str]] | None:
    """If the pod is meant for no node at all: why not, and the node that it would need."""
    pod, nodes = evaluation.pod, evaluation.view.nodes
    match found.failed:
        case NodeTest.SELECTED:
            step = "Correct its nodeSelector or node affinity, or add a node that matches"
            return "No node matches its nodeSelector or node affinity.", [step]
        case NodeTest.REACHED:
            return _out_of_reach(evaluation)
        case NodeTest.EQUIPPED:
            return _unequipped(evaluation, found)
        case NodeTest.OPEN:
            step = "Add a node that it may use and that has no such taint"
            return "Every node that would suit it is kept for other pods.", [step]
        case NodeTest.LARGE:
            size = listed(
                f"{name} {describe_amount(name, need)}"
                for name, need in pod.demand.requests.items()
                if (room_when_empty(nodes, name)[found.meant] < need).any()
            )
            text = "It is too large for every node that it may use, even an empty one."
            return text, [f"Add a larger node, with {size} to spare beside its DaemonSets"]
    return None


def next_steps(evaluation: Evaluation, found: Candidates, pod: PodRecord) -> Iterator[str]:
    """Steps that are each enough alone. `pod` still has its pin, unlike the evaluation's pod."""
    closest = found.closest_first[0]
    node = evaluation.view.nodes.get(closest.node)
    assert node
    if step := _finish_rollout(evaluation, pod):
        yield step
    if found.failed is None:
        yield from _clear(evaluation, node, closest)
        yield from new_node(evaluation, node)
    yield from _change(evaluation, found, node, pod)


def steps_on_nodes(evaluation: Evaluation, found: Candidates) -> list[str]:
    """The steps that change nodes, and leave the pod as it is."""
    if unmet := unmet_need(evaluation, found):
        return unmet[1]
    node = evaluation.view.nodes.get(found.closest_first[0].node)
    assert node
    return [*_clear(evaluation, node, found.closest_first[0]), *new_node(evaluation, node)]


def new_node(evaluation: Evaluation, like: NodeRecord) -> Iterator[str]:
    """The step of adding a node, beside `like` or in the domain that a constraint waits for."""
    emptiest = [
        {check.constraint.key: check.domains.names[int(check.counts.argmin())]}
        for check in evaluation.skew_checks()
        if len(check.counts) and check.constraint.key != HOSTNAME
    ]
    for labels in ({}, *emptiest):
        fork = evaluation.view.fork()
        add_copy(fork, like.name, _NEW, labels)
        if evaluate(fork, evaluation.pod).passing().any():
            zone = {**like.labels, **labels}.get(ZONE, "")
            words = [f"Add a node like {like.name}", *([f"in {zone}"] if zone else ())]
            words += (f"with {key}={value}" for key, value in labels.items() if key != ZONE)
            yield " ".join(words) + " once that zone works" * _is_down(evaluation, zone)
            return


def _is_down(evaluation: Evaluation, zone: str) -> bool:
    nodes = evaluation.view.nodes
    lost = nodes.not_ready | nodes.taints.where(lambda on: UNREACHABLE in {t.key for t in on})
    return bool(zone) and not (nodes.label(ZONE).among((zone,)) & nodes.present & ~lost).any()


def _out_of_reach(evaluation: Evaluation) -> tuple[str, list[str]]:
    nodes, storage = evaluation.view.nodes, evaluation.storage or volumes.NO_STORAGE
    reaches = storage.bound + storage.future
    places = (" or ".join(str(t.labels) or str(t.fields) for t in reach) for reach in reaches)
    place = listed(dict.fromkeys(places))
    if (volumes.within(nodes, reaches) & nodes.present).any():
        text = f"Its volumes need {place}, and no such node matches its nodeSelector or affinity."
        return text, ["Make its nodeSelector and node affinity accept the nodes of its volumes"]
    if len(reaches) > 1 and all(
        (volumes.within(nodes, (r,)) & nodes.present).any() for r in reaches
    ):
        text = f"Its volumes are in different places, and no node has {place}."
        return text, ["Move its data to volumes that one node can reach"]
    is_local = HOSTNAME in place or "metadata.name" in place
    step = "Bring that node back, with its disk" if is_local else f"Add a node with {place}"
    return f"Its volumes need a node with {place}, and there is none.", [step]


def _unequipped(evaluation: Evaluation, found: Candidates) -> tuple[str, list[str]]:
    nodes = evaluation.view.nodes
    for objection in found.closest_first[0].objections:
        if objection.reason.startswith("no DeviceClass"):
            step = "Install the driver that provides that class, or correct the claim"
            return f"There is {objection.reason}.", [step]
    asked = [name for name in evaluation.pod.demand.requests if name not in _IN_EVERY_NODE]
    absent = [name for name in asked if not nodes.allocatable[name][found.meant].any()]
    what = listed(absent or asked or ["the devices that it claims"])
    step = f"Add a node that offers {what}, or check the driver on a node that should"
    return f"No node that it may use offers {what}.", [step]


def _finish_rollout(evaluation: Evaluation, pod: PodRecord) -> str | None:
    siblings = rollouts.pods_of_workload(evaluation.view, pod)
    step = rollouts.unstalling(evaluation.view, siblings, pod)
    return step and _sentence([step])


def _clear(evaluation: Evaluation, node: NodeRecord, verdict: NodeVerdict) -> Iterator[str]:
    """The step that clears every objection of a node, if they can all be cleared."""
    steps = [_clearing(evaluation, node, each) for each in verdict.objections]
    if steps and all(steps):
        parts = dict.fromkeys(part[0].lower() + part[1:] for each in steps for part in each)
        yield _sentence(list(parts))


def _clearing(evaluation: Evaluation, node: NodeRecord, objection: Objection) -> list[str]:
    nodes, pod, reason = evaluation.view.nodes, evaluation.pod, objection.reason
    if reason in ("cordoned", "untolerated taint"):
        closing = [taints.CORDON] if reason == "cordoned" else _untolerated(pod, node)
        steps = [taint_kinds.cure_for(each, node.name) for each in closing]
        return steps if all(steps) else []
    row = nodes.row_of[node.name]
    if reason == HOST_PORT and any(
        other.identity.belongs_to_node or other.identity.owner == pod.identity.owner is not None
        for other in nodes.pods[row]
        if objection.detail.startswith(f"{other.namespace}/{other.name} ")
    ):
        return []  # The pod that has the port has nowhere else to go either.
    if step := next((v for k, v in _CLEARING.items() if reason.startswith(k)), None):
        return [step.format(node=node.name)]
    if (resource := reason.removeprefix("not enough ")) in pod.demand.requests:
        lacking = pod.demand.requests[resource] - int(nodes.usage.free(resource)[row])
        return [f"Free {resource} {describe_amount(resource, lacking)} on {node.name}"]
    if any(each.label == reason for each in evaluation.bounds()):
        return [f"Relax the CapacityPolicy's {reason}"]
    return []


def _untolerated(pod: PodRecord, node: NodeRecord) -> list[Taint]:
    return [t for t in node.taints if not taints.admits([t], pod.placement.rules.tolerations)]


def _change(
    evaluation: Evaluation, found: Candidates, node: NodeRecord, pod: PodRecord
) -> Iterator[str]:
    """The mildest change to the pod whose rollout ends with every pod running."""
    for changes in _changes(evaluation, found, node, pod):
        fork = evaluation.view.fork()
        fork.add_pod(pod)
        pods = [pod] if pod.identity.belongs_to_node else rollouts.pods_of_workload(fork, pod)
        if changes and pods and (steps := rollouts.roll_out(fork, pods, changes)):
            yield _sentence(steps)
            return


def _changes(
    evaluation: Evaluation, found: Candidates, node: NodeRecord, pod: PodRecord
) -> Iterator[list[TemplateChange]]:
    nodes = evaluation.view.nodes
    if found.failed is NodeTest.OPEN and _belongs_on(evaluation, node):
        yield [template_changes.tolerate(_untolerated(pod, taint_kinds.healthy(node)))]
    if found.failed not in (None, NodeTest.LARGE):
        return
    hard = [each for each in pod.placement.constraints if each.hard]
    yield [each for c in hard for each in template_changes.past_unusable_domains(nodes, pod, c)]
    relaxing = [
        *(template_changes.soften_spread(pod, each.key) for each in hard),
        *template_changes.prefer_apart(pod),
        *([template_changes.prefer_together()] if pod.placement.affinity else ()),
    ]
    yield from ([each] for each in relaxing)
    if len(relaxing) > 1:
        yield relaxing
    if amounts := _smaller_requests(evaluation, node, found.failed is NodeTest.LARGE):
        yield [template_changes.set_requests(amounts)]


def _belongs_on(evaluation: Evaluation, node: NodeRecord) -> bool:
    """Whether to advise the pod onto a tainted node.

    It does not belong on a node that is kept for the system, or beside devices that it has no use
    for.
    """
    pod = evaluation.pod
    if any(map(taint_kinds.is_for_the_system, _untolerated(pod, node))):
        return False
    offered = {name for name, amount in node.allocatable.items() if amount and "/" in name}
    has_gpus = any("gpu" in name for name in offered | {each.key for each in node.taints})
    is_asked_for = pod.placement.device_claims or offered & pod.demand.requests.keys()
    terms = pod.placement.rules.terms or ()
    keys = {key for key, _ in pod.placement.rules.selector}
    keys |= {each.key for term in terms for each in term.labels.requirements}
    is_chosen = any(not key.endswith(("/os", "/arch")) for key in keys)
    return bool(is_asked_for or is_chosen or not has_gpus)


def _smaller_requests(
    evaluation: Evaluation, node: NodeRecord, is_too_large: bool
) -> dict[str, int]:
    """Requests that fit what the node has free.

    They are not offered if they are under half of what the pod asks for, unless no node could ever
    hold the pod.
    """
    nodes, amounts = evaluation.view.nodes, {}
    for name, step in (("cpu", 1), ("memory", _MEBIBYTE)):
        need = evaluation.pod.demand.requests.get(name, 0)
        free = int(np.maximum(nodes.usage.open(name)[nodes.row_of[node.name]], 0)) // step * step
        if free < need and free and (is_too_large or 2 * free >= need):
            amounts[name] = free
    return amounts


def _sentence(steps: Sequence[str]) -> str:
    text = ", and ".join(steps)
    return text[0].upper() + text[1:]
