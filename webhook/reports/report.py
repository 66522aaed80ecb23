"""How much room is left: the one report behind the command, the API and ClusterInfo.

Amounts are millicores for CPU, and bytes or units otherwise.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import msgspec
import numpy as np

from webhook.api.devices import is_gpu
from webhook.api.requests import Demand
from webhook.api.selectors import EVERYTHING, Selector, parse_selector
from webhook.capacity.held import held_by_policy
from webhook.capacity.inventory import DeviceCount, Inventory
from webhook.capacity.oversized import oversized
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.kinds import FOR_DEVICES, Kind
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.reserve_pods import held_by_node, total
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Failure, ObjectName
from webhook.reports.devices import unusable
from webhook.reports.faults import ignored_policies
from webhook.reports.shared_storage import SharedStorage
from webhook.scheduling import devices, node_selection, taints
from webhook.scheduling.limits import limits_of

BASIC_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")
_MAX_HELD_LISTED = 100

Amounts = dict[str, int]


class Scope(NamedTuple):
    nodes: Selector = EVERYTHING
    group_by: str = ""  # A node label.
    excluded_pods: Selector | None = None

    @classmethod
    def parse(cls, nodes: str = "", group_by: str = "", excluded_pods: str = "") -> Self:
        """Parse a scope from selectors in kubectl's syntax."""
        excluded = parse_selector(excluded_pods) if excluded_pods.strip() else None
        return cls(parse_selector(nodes), group_by.strip(), excluded)


class _Part(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Figures(_Part):
    allocatable: Amounts
    requested: Amounts
    limits: Amounts
    free: Amounts  # Allocatable minus requested, before any policy.
    headroom: Amounts  # What enforced policies keep free.
    available: Amounts  # Free beyond the headroom, and never negative.
    unusable: Amounts  # Free GPUs that no pod shape in the cluster could take.


class NodeFigures(Figures, kw_only=True):
    name: str
    ready: bool
    cordoned: bool
    tainted: bool
    schedulable: bool
    group: str | None = None
    devices: list[DeviceCount] = []
    reserve: Amounts = {}  # The part of `free` that a ReservePolicy's pause pods hold.


class Slot(_Part):
    amount: int
    node: str


class Totals(Figures, kw_only=True):
    nodes: int
    largest_slot: dict[str, Slot]  # The most that is free on one node.
    devices: list[DeviceCount] = []
    reserve: Amounts = {}


class NodeCounts(_Part):
    all: int
    not_ready: int
    cordoned: int
    tainted: int
    schedulable: int


class Split(_Part):
    all: Totals
    healthy: Totals
    unhealthy: Totals
    schedulable: Totals


class GroupTotals(_Part):
    value: str | None  # None for the nodes without the label.
    counts: NodeCounts
    totals: Split


class Held(_Part):
    """Pods that only a CapacityPolicy keeps waiting. `pods` names the first hundred."""

    count: int
    pods: list[str]


class Report(_Part):
    nodes: list[NodeFigures]
    counts: NodeCounts
    totals: Split
    held_by_policy: Held
    warnings: list[str]
    group_by: str = ""
    groups: list[GroupTotals] | None = None
    shared_storage: SharedStorage | None = None
    skipped: list[Failure] = []


def build_report(view: ClusterView, scope: Scope = Scope(), *, each_node: bool = True) -> Report:  # noqa: B008 (immutable)
    devices.count_as_allocatable(view, devices.named_resources(view))
    held, warnings = held_by_policy(view), list(_warnings(view))
    sheet = _Sheet(view, scope)
    warnings += sheet.inventory.warnings
    if scope.group_by and not any(scope.group_by in node.labels for node in sheet.records):
        warnings.append(f"no node has the label {scope.group_by[:100]}")
    everything = np.arange(len(sheet.records))
    names = sorted(f"{pod.namespace}/{pod.name}" for pod in held)
    return Report(
        nodes=list(sheet.node_figures()) if each_node else [],
        counts=sheet.counts(everything),
        totals=sheet.split(everything),
        held_by_policy=Held(len(names), names[:_MAX_HELD_LISTED]),
        warnings=warnings,
        group_by=scope.group_by,
        groups=list(sheet.groups()) if scope.group_by else None,
        skipped=view.skipped.failures,
    )


def _warnings(view: ClusterView) -> Iterator[str]:
    if Kind.CAPACITY_POLICIES in view.unseen:
        yield "no right to list capacitypolicies, so no policy is taken into account"
    if refused := sorted(FOR_DEVICES.intersection(view.unseen) - {Kind.CLAIM_TEMPLATES}):
        yield f"no right to list {', '.join(refused)}, so DRA devices are not counted"
    yield from ignored_policies(view)
    for name, policy in sorted(view.capacity_policies.by_name.items()):
        with view.skipped.confine(ObjectName("CapacityPolicy", "", name)):
            yield from (f"CapacityPolicy {name}: {each}" for each in oversized(view.nodes, policy))


class _Sheet:
    """The figures of the chosen nodes, sorted by name, as `table[node, figure, resource]`."""

    def __init__(self, view: ClusterView, scope: Scope) -> None:
        nodes, self._group_by = view.nodes, scope.group_by
        usage, records, demands = nodes.usage, nodes.records, view.pods.demands
        chosen = np.flatnonzero(node_selection.labelled(nodes, scope.nodes)).tolist()
        headroom = limits_of(view).headroom
        if scope.excluded_pods:
            usage = usage.without(_matching(_pods_by_row(view), scope.excluded_pods))

        ordered = sorted((node.name, row, node) for row in chosen if (node := records[row]))
        rows = np.array([row for _, row, _ in ordered], np.int64)
        self._rows, self.inventory = rows, Inventory(view, usage)
        self.records: list[NodeRecord] = [node for _, _, node in ordered]
        self._reserve = held_by_node(view.reserve_pods.values())
        self.ready = self._mask([node.ready is not False for node in self.records])
        self.cordoned = self._mask([node.cordoned for node in self.records])
        self.tainted = self._mask([not taints.admits(node.taints, ()) for node in self.records])
        self.schedulable = self.ready & ~self.cordoned & ~self.tainted

        further = {*usage.allocatable, *usage.requested} - {*BASIC_RESOURCES}
        self.resources = [
            *BASIC_RESOURCES,
            *sorted(r for r in further if (usage.allocatable[r] | usage.requested[r])[rows].any()),
        ]
        free = {resource: usage.free(resource)[rows] for resource in self.resources}
        zeros = np.zeros(len(rows), np.int64)
        by_resource = []
        for resource in self.resources:
            allocatable = usage.allocatable[resource][rows]
            asked = headroom[resource][rows] if resource in headroom else zeros
            kept = np.minimum(np.maximum(asked, usage.held[resource][rows]), allocatable)
            by_resource.append(
                (  # In the order of Figures.
                    allocatable,
                    usage.requested[resource][rows],
                    usage.limits[resource][rows],
                    free[resource],
                    kept,
                    np.maximum(free[resource] - kept, 0),
                    unusable(resource, free, demands) if is_gpu(resource) else zeros,
                )
            )
        self.table: Counts = np.array(by_resource).transpose(2, 1, 0)
        self._free: Counts = np.array(list(free.values())).T

    def node_figures(self) -> Iterator[NodeFigures]:
        states = (self.ready, self.cordoned, self.tainted, self.schedulable)
        for node, row, table, ready, cordoned, tainted, schedulable in zip(
            self.records,
            self._rows.tolist(),
            self.table,
            *(mask.tolist() for mask in states),
            strict=True,
        ):
            yield NodeFigures(
                *self._figures(table.tolist()),
                name=node.name,
                ready=ready,
                cordoned=cordoned,
                tainted=tainted,
                schedulable=schedulable,
                group=node.labels.get(self._group_by),
                devices=self.inventory.by_row.get(row, []),
                reserve=dict(self._reserve.get(node.name, ())),
            )

    def groups(self) -> Iterator[GroupTotals]:
        members: dict[str | None, list[int]] = {}
        for index, node in enumerate(self.records):
            members.setdefault(node.labels.get(self._group_by), []).append(index)
        for value in sorted(members, key=lambda value: (value is None, value)):
            among = np.array(members[value])
            yield GroupTotals(value, self.counts(among), self.split(among))

    def counts(self, among: Counts) -> NodeCounts:
        kinds = (~self.ready, self.cordoned, self.tainted, self.schedulable)
        return NodeCounts(len(among), *(int(mask[among].sum()) for mask in kinds))

    def split(self, among: Counts) -> Split:
        ready = self.ready[among]
        parts = (among, among[ready], among[~ready], among[self.schedulable[among]])
        return Split(*map(self._totals, parts))

    def _totals(self, among: Counts) -> Totals:
        # Add the high and the low 32 bits apart, since nodes that advertise absurd amounts would
        # overflow 64 bits.
        table = self.table[among]
        high, low = (half.sum(axis=0).astype(object) for half in np.divmod(table, 1 << 32))
        largest = {}
        if len(among):
            for column, index in enumerate(among[self._free[among].argmax(axis=0)].tolist()):
                if (amount := int(self._free[index, column])) > 0:
                    largest[self.resources[column]] = Slot(amount, self.records[index].name)
        figures = self._figures(((high << 32) + low).tolist())
        devices = self.inventory.among(self._rows[among])
        names = (self.records[index].name for index in among.tolist()) if self._reserve else ()
        reserve = total(self._reserve[name] for name in names if name in self._reserve)
        return Totals(
            *figures, nodes=len(among), largest_slot=largest, devices=devices, reserve=reserve
        )

    def _figures(self, table: list[list[int]]) -> list[Amounts]:
        """The figures by name.

        An extended resource that is neither offered nor used is left out.
        """
        *figures, stranded = (dict(zip(self.resources, row, strict=True)) for row in table)
        allocatable, requested = figures[:2]
        gpus = {}
        for resource in self.resources[len(BASIC_RESOURCES) :]:
            if not (allocatable[resource] or requested[resource]):
                for figure in figures:
                    del figure[resource]
            elif is_gpu(resource):
                gpus[resource] = stranded[resource]
        return [*figures, gpus]

    @staticmethod
    def _mask(values: list[bool]) -> Mask:
        return np.array(values, np.bool_)


def _pods_by_row(view: ClusterView) -> list[list[PodRecord]]:
    pods = [list(on_node) for on_node in view.nodes.pods]
    for charge in view.bindings.charges.values():
        pods[view.nodes.row_of[charge.node]].append(charge.pod)
    return pods


def _matching(pods: list[list[PodRecord]], selector: Selector) -> Iterator[tuple[int, Demand]]:
    matches: dict[PodIdentity, bool] = {}
    for row, on_node in enumerate(pods):
        for pod in on_node:
            if pod.identity not in matches:
                matches[pod.identity] = selector.matches(pod.identity.labels)
            if matches[pod.identity]:
                yield row, pod.demand
