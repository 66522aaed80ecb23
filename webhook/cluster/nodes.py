"""The node table: one row for each node, with what is requested of that node."""

from collections.abc import Callable, Hashable, Iterator, KeysView
from typing import Any, TypeVar

import numpy as np

from webhook.api.memo import Memo
from webhook.api.objects import Taint
from webhook.api.requests import Amounts, Demand
from webhook.cluster.columns import Categories, Counts, Mask, Sums, bump
from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.usage import MAX_CHARGE, Usage

T = TypeVar("T")

# Most derived values are a few arrays with one entry for each row. A full cache takes about 50 MB.
_DERIVED_ROWS = 3_000_000


class NodeTable:
    """The nodes, in columns. A row is `present` while its node exists.

    A row stays in use as long as anything is charged to it, because a pod's event can arrive before
    its node's, and a pod can outlive its node.
    """

    def __init__(self) -> None:
        self.size = 0
        self.row_of: dict[str, int] = {}
        self.names: list[str] = []
        self.records: list[NodeRecord | None] = []
        self.pods: list[tuple[PodRecord, ...]] = []
        self.present: Mask = np.zeros(0, np.bool_)
        self.not_ready: Mask = np.zeros(0, np.bool_)
        self.cordoned: Mask = np.zeros(0, np.bool_)
        self.starting_since: Counts = np.zeros(0, np.int64)  # 0 for a node that is not starting.
        self.taints: Categories[tuple[Taint, ...]] = Categories(0, ())
        self.usage = Usage(*(Sums(0) for _ in Usage._fields))
        self.by_priority: Sums[tuple[int, str]] = Sums(0)  # Requests, by priority and resource.
        # The part of `allocatable` that DeviceClasses serve.
        self.from_devices: Sums[str] = Sums(0)
        self.epoch = 0  # Changes when any node does.
        self.version = 0  # Changes with the epoch, and with every charge.
        self.volumes_changed: set[int] = set()  # Rows whose attached volumes need a recount.
        self._labels: dict[str, Categories[str | None]] = {}
        self._label_keys: dict[str, int] = {}  # How many nodes have each label key.
        self._spare_rows: list[int] = []
        self._derived: Memo[Hashable, Any] = Memo(_DERIVED_ROWS)
        self._grow()

    def __iter__(self) -> Iterator[tuple[int, NodeRecord]]:
        return ((row, node) for row, node in enumerate(self.records) if node)

    @property
    def allocatable(self) -> Sums[str]:
        return self.usage.allocatable

    @property
    def requested(self) -> Sums[str]:
        return self.usage.requested

    @property
    def label_keys(self) -> KeysView[str]:
        return self._label_keys.keys()

    def fork(self) -> "NodeTable":
        fork = shallow_fork(
            self,
            *("row_of", "names", "records", "pods", "present", "not_ready", "cordoned", "taints"),
            *(
                "starting_since",
                "by_priority",
                "from_devices",
                "volumes_changed",
                "_label_keys",
                "_spare_rows",
            ),
        )
        fork.usage = self.usage.without()
        fork._labels = {key: column.copy() for key, column in self._labels.items()}
        fork._derived = Memo(_DERIVED_ROWS)
        return fork

    def get(self, name: str) -> NodeRecord | None:
        row = self.row_of.get(name)
        return None if row is None else self.records[row]

    def label(self, key: str) -> Categories[str | None]:
        """A label's column. It is built on first use, and from then on kept up to date."""
        if column := self._labels.get(key):
            return column
        column = Categories[str | None](self.size, None)
        if key in self._label_keys:
            for row, node in self:
                column.set(row, node.labels.get(key))
            self._labels[key] = column
        return column

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Cache a value that depends only on the nodes, until a node changes."""
        value: T | None = self._derived.get(key)
        if value is None:
            value = compute()
            self._derived.keep(key, value, max(self.size, 1000))
        return value

    def put(self, node: NodeRecord) -> None:
        row = self._row(node.name)
        old = self.records[row]
        if old and old.starting_since is None:  # The node has run, so it is failing, not starting.
            node = node._replace(starting_since=None)
        if old and old.cordoned and node.cordoned and node.ready is False:
            node = node._replace(is_rebooting=bool(old.ready) or old.is_rebooting)
        if node != old:  # Most node events are heartbeats.
            self._write(row, node)

    def remove(self, name: str) -> None:
        row = self.row_of.get(name)
        if row is not None and self.records[row]:
            self._write(row, None)
            self._release(row)

    def bind(self, pod: PodRecord) -> int:
        row = self._count(pod, +1)
        self.pods[row] += (pod,)
        return row

    def unbind(self, pod: PodRecord) -> int:
        row = self._count(pod, -1)
        self.pods[row] = tuple([other for other in self.pods[row] if other is not pod])
        return row

    def swap(self, old: PodRecord, new: PodRecord) -> int:
        """Replace a bound pod's record with a newer one that has the same node and requests."""
        row = self.row_of[old.node]
        self.pods[row] = tuple([new if other is old else other for other in self.pods[row]])
        return row

    def charge(self, name: str, demand: Demand, sign: int) -> int:
        row = self._row(name)
        self.usage.charge(row, demand, sign)
        self.version += 1
        if sign < 0:
            self._release(row)
        return row

    def hold(self, name: str, amounts: Amounts, sign: int) -> None:
        row = self._row(name)
        for resource, amount in amounts.items():
            self.usage.held.add(resource, row, sign * min(amount, MAX_CHARGE))
        self.version += 1
        self._release(row)

    def count_as_allocatable(self, resource: str, devices: Counts) -> None:
        """Count these devices as allocatable, on each node that does not advertise the resource."""
        is_advertised = self.allocatable[resource] > self.from_devices[resource]
        changes = devices * (self.present & ~is_advertised) - self.from_devices[resource]
        for row in np.flatnonzero(changes).tolist():
            self.allocatable.add(resource, row, int(changes[row]))
            self.from_devices.add(resource, row, int(changes[row]))
        if changes.any():
            self.epoch, self.version = self.epoch + 1, self.version + 1

    def _count(self, pod: PodRecord, sign: int) -> int:
        row, priority = self.charge(pod.node, pod.demand, sign), pod.placement.priority
        for resource, amount in pod.demand.requests.items():
            self.by_priority.add((priority, resource), row, sign * min(amount, MAX_CHARGE))
        if pod.has_volumes:
            self.volumes_changed.add(row)
        return row

    def _write(self, row: int, node: NodeRecord | None) -> None:
        old, self.records[row] = self.records[row], node
        blank = NodeRecord("", {}, {})
        old, new = old or blank, node or blank
        self.present[row] = node is not None
        self.not_ready[row] = new.ready is False
        self.cordoned[row] = new.cordoned
        self.starting_since[row] = new.starting_since or 0
        self.taints.set(row, new.taints)
        for sign, record in ((-1, old), (+1, new)):
            for resource, amount in record.allocatable.items():
                self.allocatable.add(resource, row, sign * amount)
            for key in record.labels:
                bump(self._label_keys, key, sign)
        self.volumes_changed.add(row)
        for key, column in self._labels.items():
            column.set(row, new.labels.get(key))
        self._forget_old_values()
        self._changed()

    def _forget_old_values(self) -> None:
        """Drop the label values and taints that no node has any more.

        As nodes come and go, their names and time-stamped taints would otherwise pile up for ever.
        """
        limit = 2 * self.size
        self._labels = {
            key: column
            for key, column in self._labels.items()
            if key in self._label_keys and len(column.values) <= limit
        }
        if len(self.taints.values) > limit:
            self.taints = Categories(self.size, ())
            for row, node in self:
                self.taints.set(row, node.taints)

    def _row(self, name: str) -> int:
        row = self.row_of.get(name)
        if row is None:
            if not self._spare_rows:
                self._grow()
            row = self.row_of[name] = self._spare_rows.pop()
            self.names[row] = name
        return row

    def _release(self, row: int) -> None:
        if not (self.records[row] or self.requested["pods"][row] or self.usage.held["pods"][row]):
            del self.row_of[self.names[row]]
            self.names[row] = ""
            self._spare_rows.append(row)

    def _grow(self) -> None:
        # Spare rows cost every vector operation, so the table grows by little at a time.
        extra = max(16, self.size // 8)
        self._spare_rows += reversed(range(self.size, self.size + extra))
        self.size += extra
        self.names += [""] * extra
        self.records += [None] * extra
        self.pods += [()] * extra
        self.present, self.not_ready, self.cordoned = (
            np.pad(mask, (0, extra)) for mask in (self.present, self.not_ready, self.cordoned)
        )
        self.starting_since = np.pad(self.starting_since, (0, extra))
        self.taints.codes = np.pad(self.taints.codes, (0, extra))
        for column in self._labels.values():
            column.codes = np.pad(column.codes, (0, extra))
        for sums in (*self.usage, self.by_priority, self.from_devices):
            sums.grow(extra)
        self._changed()

    def _changed(self) -> None:
        self.epoch += 1
        self.version += 1
        self._derived.clear()
