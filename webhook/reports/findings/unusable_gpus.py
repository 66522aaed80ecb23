"""The free GPUs that no pod can take, because their nodes have run out of CPU or memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.api.capacity_policy import CapacityPolicy, PolicyMode
from webhook.api.devices import DeviceKind
from webhook.api.names import some_of
from webhook.api.quantity import describe_amount
from webhook.api.requests import Amounts
from webhook.cluster.view import ClusterView
from webhook.reports.findings import manifests
from webhook.reports.findings.finding import MAX_CASES, Case, Opportunity, OpportunityKind, counted
from webhook.reports.report import NodeFigures

_PARTS_OF_CARDS = (DeviceKind.MIG_SLICE, DeviceKind.SHARE)
_HOW_IT_WORKS = (
    "Such a policy needs the scheduler extender. It evicts nothing, so GPUs come back as pods end."
)


def unusable_gpus(view: ClusterView, nodes: Sequence[NodeFigures]) -> Opportunity | None:
    with_cards = (n for n in nodes if not any(d.kind in _PARTS_OF_CARDS for d in n.devices))
    working = [node for node in with_cards if node.ready and not node.cordoned]
    affected = [node for node in working if any(node.unusable.values())]
    if not affected:
        return None
    affected.sort(key=lambda node: -sum(node.unusable.values()))
    devices = sorted({name for node in affected for name, idle in node.unusable.items() if idle})
    count = sum(sum(node.unusable.values()) for node in affected)
    free = sum(max(0, node.free.get(device, 0)) for node in working for device in devices)
    shapes = [(demand.requests, pods) for demand, pods in view.pods.demands.items()]
    kept = {device: _needed_beside(device, shapes, working) for device in devices}
    steps = {
        device: _step_for_existing_policy(view, device, kept[device], affected) for device in kept
    }
    new = {device: amounts for device, amounts in kept.items() if not steps[device]}
    return Opportunity(
        OpportunityKind.UNUSABLE_GPUS,
        count,
        counted(count, "unusable GPU"),
        f"Of {counted(free, 'free GPU')}, {count:,} cannot be used: "
        "too little is free beside them.",
        [Case("Node", node.name, _shortage(node)) for node in affected[:MAX_CASES]],
        manifests.capacity_policy(view, new) if new else "",
        " ".join([*filter(None, steps.values()), _HOW_IT_WORKS]),
    )


def _step_for_existing_policy(
    view: ClusterView, device: str, needed: Amounts, nodes: Sequence[NodeFigures]
) -> str:
    """What to do with the CapacityPolicy that already names this device. Empty if none does."""

    def keeps_room(policy: CapacityPolicy) -> bool:
        return any(each == device for each, _ in policy.keep_per_free)

    policies = sorted(view.capacity_policies.by_name.values(), key=lambda each: each.name)
    keeping = [each for each in policies if keeps_room(each)]
    if not keeping:
        packing = next((each for each in policies if device in each.pack), None)
        return (
            f"CapacityPolicy {packing.name} packs {device}, but keeps no room beside it. "
            f"Add {manifests.keep_per_free(device, needed)} to that policy."
            if packing
            else ""
        )
    steps: dict[str, None] = {}
    unselected = []
    for node in nodes:
        if not (node.unusable.get(device) and (record := view.nodes.get(node.name))):
            continue
        selecting = [each for each in keeping if each.nodes.matches(record.labels)]
        enforced = [each for each in selecting if each.mode is PolicyMode.ENFORCE]
        if enforced:
            steps[f"CapacityPolicy {enforced[0].name} already keeps room beside {device}."] = None
        elif selecting:
            name, mode = selecting[0].name, selecting[0].mode
            steps[f"CapacityPolicy {name} is in {mode} mode, so it keeps no pod out."] = None
        else:
            unselected.append(node.name)
    if unselected:
        name = keeping[0].name
        steps[f"Widen the nodeSelector of CapacityPolicy {name} to {some_of(unselected)}."] = None
    return " ".join(steps)


def _shortage(node: NodeFigures) -> str:
    cpu, memory = (describe_amount(name, node.free[name]) for name in ("cpu", "memory"))
    return f"{counted(sum(node.unusable.values()), 'GPU')} beside {cpu} CPU and {memory} free"


class _Share(NamedTuple):
    amount: int
    devices: int


def _needed_beside(
    device: str, shapes: list[tuple[Amounts, int]], nodes: Sequence[NodeFigures]
) -> Amounts:
    """The CPU and memory that pods request for each device, at the median.

    If no pod uses the device, it is half of what a node has for each device.
    """

    def shares(resource: str) -> Iterator[_Share]:
        for requests, pods in shapes:
            if devices := requests.get(device):
                yield _Share(requests.get(resource, 0) // devices, devices * pods)

    def half_share(resource: str) -> int:
        sizes = [node.allocatable for node in nodes if node.allocatable.get(device)]
        return min(size[resource] // size[device] for size in sizes) // 2

    return {r: _median(sorted(shares(r))) or half_share(r) for r in ("cpu", "memory")}


def _median(shares: list[_Share]) -> int:
    left = sum(share.devices for share in shares) / 2
    for share in shares:
        if (left := left - share.devices) <= 0:
            return share.amount
    return 0
