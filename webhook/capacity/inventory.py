"""Counts the devices of each kind: those of device plugins, and DRA devices by DeviceClass.

Two kinds are never added together, because a share is not a card, and one device can be in several
classes.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np

from webhook.api.devices import DeviceKind, is_gpu, unit_of
from webhook.cluster.columns import Counts
from webhook.cluster.device_records import Device, DevicePool
from webhook.cluster.devices import NETWORK
from webhook.cluster.kinds import Kind
from webhook.cluster.usage import Usage
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.scheduling.devices import supply
from webhook.scheduling.devices.allocator import DeviceStock
from webhook.scheduling.devices.selection import selected
from webhook.scheduling.devices.unknown import NotModelled


class DeviceCount(msgspec.Struct, omit_defaults=True, gc=False):
    name: str  # Of the resource or the class.
    kind: DeviceKind
    total: int
    allocated: int
    free: int
    cards: int = 0  # For shares: the cards behind them, where labels tell.


class Inventory:
    """The device counts of each node. `usage` is the view's usage, perhaps without some pods."""

    def __init__(self, view: ClusterView, usage: Usage) -> None:
        self._view = view
        table, nodes = view.devices, view.nodes
        self.by_row: dict[int, list[DeviceCount]] = defaultdict(list)
        self.warnings = [table.faulty[key].complaint for key in sorted(table.faulty)]
        # With no right to list claims, every device would look free.
        classes = () if table.refused - {Kind.CLAIM_TEMPLATES} else sorted(table.classes)
        self._classes = []
        for name in classes:
            with view.skipped.confine(ObjectName("DeviceClass", "", name)):
                if self._is_readable(name):
                    self._classes.append(name)
        for resource in sorted(filter(is_gpu, usage.allocatable)):
            for row in np.flatnonzero(usage.allocatable[resource]).tolist():
                if (node := nodes.records[row]) is None:
                    continue
                with view.skipped.confine(ObjectName("Node", "", node.name)):
                    kind, cards = unit_of(resource, node.labels, node.allocatable)
                    total, taken = node.allocatable[resource], int(usage.requested[resource][row])
                    count = DeviceCount(resource, kind, total, taken, max(total - taken, 0), cards)
                    self.by_row[row].append(count)
        for name, pools in table.pools_on.items():
            if name != NETWORK and nodes.get(name):
                is_here = partial(lambda node, device: device.node == node, name)
                with view.skipped.confine(ObjectName("Node", "", name)):
                    self.by_row[nodes.row_of[name]] += self._counted(list(pools.values()), is_here)

    def among(self, rows: Counts) -> list[DeviceCount]:
        """Add up the devices of these nodes. A device on the network is counted only once."""
        on_nodes = (each for row in rows.tolist() for each in self.by_row.get(row, ()))
        sums: dict[tuple[str, DeviceKind], list[DeviceCount]] = defaultdict(list)
        for each in (*(on_nodes if self.by_row else ()), *self.networked(rows)):
            sums[each.name, each.kind].append(each)
        order = list(DeviceKind)
        return [
            DeviceCount(
                name,
                kind,
                sum(each.total for each in alike),
                sum(each.allocated for each in alike),
                sum(each.free for each in alike),
                sum(each.cards for each in alike) if all(each.cards for each in alike) else 0,
            )
            for (name, kind), alike in sorted(
                sums.items(), key=lambda e: (order.index(e[0][1]), e[0])
            )
        ]

    def networked(self, rows: Counts) -> list[DeviceCount]:
        def is_reached(device: Device) -> bool:
            return not device.node and bool(
                supply.within(self._view.nodes, device.reach)[rows].any()
            )

        return self._counted(
            list(self._view.devices.pools_on.get(NETWORK, {}).values()), is_reached
        )

    def _counted(
        self, pools: list[DevicePool], is_near: Callable[[Device], bool]
    ) -> list[DeviceCount]:
        table, counts = self._view.devices, []
        for name in self._classes:
            if any(selected(table, pool, name) for pool in pools):
                total, allocated, free = DeviceStock(table, pools, is_near).count(name)
                if total:
                    counts.append(
                        DeviceCount(name, DeviceKind.DEVICE_CLASS, total, allocated, free)
                    )
        return counts

    def _is_readable(self, class_name: str) -> bool:
        table = self._view.devices
        try:
            for pool in table.pools.values():
                selected(table, pool, class_name)
        except NotModelled as error:
            self.warnings.append(
                f"DeviceClass {class_name} is not counted: cannot evaluate {error}"
            )
            return False
        return True
