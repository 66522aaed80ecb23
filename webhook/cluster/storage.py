"""The cluster's claims and volumes, and which disks each node has attached."""

from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

from webhook.api.memo import Memo
from webhook.cluster.columns import Counts, Sums
from webhook.cluster.copy_on_write import GroupedRecords, shallow_fork
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.volume_records import (
    AttachmentRecord,
    ClaimRecord,
    ClassRecord,
    Disk,
    VolumeRecord,
    VolumeRequest,
)

T = TypeVar("T")

_DERIVED = 64  # Each derived value has one entry for each node.


class StorageTable:
    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.claims: GroupedRecords[ClaimRecord] = GroupedRecords()
        self.volumes: dict[str, VolumeRecord] = {}
        # Volumes that no claim has, by class.
        self.spares: GroupedRecords[VolumeRecord] = GroupedRecords()
        self.classes: dict[str, ClassRecord] = {}
        self.attach_limits: dict[str, dict[str, int | None]] = {}  # By node, then by driver.
        # The drivers whose volumes keep a pod off every node that lacks the driver.
        self.required_drivers: dict[str, bool] = {}
        self.attachments: dict[str, AttachmentRecord] = {}
        # A cache for values that depend on the available volumes and the attach limits. It is
        # emptied when one of those changes.
        self.derived: Memo[Hashable, Any] = Memo(_DERIVED)
        # The names of volumes, by node.
        self._attachments_on: GroupedRecords[str] = GroupedRecords()
        self._disks: dict[int, frozenset[Disk]] = {}  # The disks that each row's pods use.
        self._attached: dict[int, tuple[str, ...]] = {}  # The driver of each disk in each row.
        self._counts: Sums[str] = Sums(0)
        self._rows = 0
        self._provisional: set[int] = set()  # Rows where some claim has no known volume yet.

    def fork(self, nodes: NodeTable) -> "StorageTable":
        fork = shallow_fork(
            self,
            *("volumes", "classes", "attach_limits", "required_drivers", "attachments"),
            *("_disks", "_attached", "_counts", "_provisional"),
        )
        fork._nodes, fork.derived = nodes, Memo(_DERIVED)
        fork.claims, fork.spares = self.claims.fork(), self.spares.fork()
        fork._attachments_on = self._attachments_on.fork()
        return fork

    def set_claim(self, namespace: str, name: str, claim: ClaimRecord | None) -> None:
        self.claims.store(namespace, name, claim)
        self._nodes.volumes_changed |= self._provisional

    def set_volume(self, name: str, volume: VolumeRecord | None) -> None:
        for record, spare in ((_set(self.volumes, name, volume), None), (volume, volume)):
            if record and record.spare:
                self.spares.store(record.spare.offer.storage_class or "", name, spare)
                self.derived.clear()
        self._nodes.volumes_changed |= self._provisional

    def set_class(self, name: str, storage_class: ClassRecord | None) -> None:
        _set(self.classes, name, storage_class)
        self._nodes.volumes_changed |= self._provisional

    def set_attach_limits(self, node: str, limits: dict[str, int | None] | None) -> None:
        if _set(self.attach_limits, node, limits) != limits:
            self.derived.clear()

    def set_driver(self, name: str, is_required: bool | None) -> None:
        if _set(self.required_drivers, name, is_required or None) != (is_required or None):
            self.derived.clear()

    def set_attachment(self, name: str, attachment: AttachmentRecord | None) -> None:
        old = _set(self.attachments, name, attachment)
        for record, volume in ((old, None), (attachment, attachment and attachment.volume)):
            if record:
                self._attachments_on.store(record.node, name, volume)
                if record.node in self._nodes.row_of:
                    self._nodes.volumes_changed.add(self._nodes.row_of[record.node])

    def class_name(self, request: VolumeRequest) -> str:
        if request.storage_class is not None:
            return request.storage_class
        defaults = {
            n: c.default_since for n, c in self.classes.items() if c.default_since is not None
        }
        return max(sorted(defaults), key=defaults.__getitem__, default="")

    def claims_of(self, pod: PodRecord) -> Iterator[tuple[str, ClaimRecord | None]]:
        """Each of a pod's claims by name, or None for a claim that has not been seen.

        An ephemeral volume's claim may not exist yet, so its template stands in for it.
        """
        for name in pod.claims:
            yield name, self.claims.find(pod.namespace, name)
        for volume, request in pod.placement.ephemeral:
            name = f"{pod.name}-{volume}"
            made = self.claims.find(pod.namespace, name) if pod.uid else None
            yield name, made or ClaimRecord("", request)

    def disk_of(self, namespace: str, name: str, claim: ClaimRecord) -> Disk | None:
        """A claim's disk.

        Until the claim is bound, the scheduler counts one of its class's driver.
        """
        if volume := self.volumes.get(claim.volume):
            return volume.disk
        known = self.classes.get(self.class_name(claim.request))
        return Disk(known.driver, f"claim {namespace}/{name}") if known and known.driver else None

    def attached(self, driver: str) -> Counts:
        """How many of a driver's disks each node has: its pods', and those yet to be detached."""
        self.recount()
        return self._counts[driver]

    def rows_using(self, disk: Disk) -> list[int]:
        self.recount()
        return [row for row, disks in self._disks.items() if disk in disks]

    def recount(self) -> None:
        """Bring the disk counts up to date.

        Call this before forking to spare each fork the work.
        """
        nodes = self._nodes
        if self._rows < nodes.size:
            self._counts.grow(nodes.size - self._rows)
            self._rows = nodes.size
        while nodes.volumes_changed:
            self._recount_row(nodes.volumes_changed.pop())

    def _recount_row(self, row: int) -> None:
        self._provisional.discard(row)
        used, leaving = set(), set()
        for pod in self._nodes.pods[row]:
            for name, claim in self.claims_of(pod) if pod.has_volumes else ():
                if claim is None or claim.volume not in self.volumes:
                    self._provisional.add(row)
                if claim and (disk := self.disk_of(pod.namespace, name, claim)):
                    used.add(disk)
        for name in self._attachments_on.get(self._nodes.names[row], {}).values():
            if (volume := self.volumes.get(name)) is None:
                self._provisional.add(row)
            elif volume.disk:
                leaving.add(volume.disk)
        drivers = tuple(disk.driver for disk in used | leaving)
        _set(self._disks, row, frozenset(used) or None)
        for sign, counted in ((-1, _set(self._attached, row, drivers or None)), (+1, drivers)):
            for driver in counted or ():
                self._counts.add(driver, row, sign)


K = TypeVar("K")


def _set(records: dict[K, T], key: K, record: T | None) -> T | None:
    """Store a record, or remove it if `record` is None. Returns the previous record."""
    old = records.pop(key, None)
    if record is not None:
        records[key] = record
    return old
