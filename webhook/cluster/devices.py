"""The devices that drivers publish, and which of them are allocated.

Use is counted from claims and not from pods, so a claim that pods share counts once.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from webhook.api import dra
from webhook.api.memo import Memo
from webhook.api.objects import PodClaim
from webhook.cluster.columns import bump
from webhook.cluster.copy_on_write import CopyOnWrite, GroupedRecords, shallow_fork
from webhook.cluster.device_records import (
    Device,
    DevicePool,
    PoolKey,
    ResourceClaimRecord,
    SliceRecord,
)
from webhook.cluster.kinds import Kinds
from webhook.cluster.pod_record import PodRecord

NETWORK = ""  # Stands in for the node name of a network-attached device.

_DERIVED = 64  # Each derived value has one entry for each node.
_MAX_CHANGES = 10_000


class DeviceTable:
    def __init__(self) -> None:
        self.refused: Kinds = frozenset()  # The kinds that a command had no right to list.
        self.slices: dict[str, SliceRecord] = {}
        self.pools: dict[PoolKey, DevicePool] = {}
        self.faulty: dict[PoolKey, DevicePool] = {}
        self.classes: dict[str, dra.DeviceClassSpec] = {}
        self.served: dict[str, list[str]] = {}  # The classes that serve each extended resource.
        self.taint_rules: dict[str, dra.TaintRuleSpec] = {}
        self.claims: GroupedRecords[ResourceClaimRecord] = GroupedRecords()
        self.templates: GroupedRecords[dra.DeviceClaim] = GroupedRecords()
        self.pools_on: CopyOnWrite[str, dict[PoolKey, DevicePool]] = CopyOnWrite(dict)  # By node.
        # A cache for values that are worked out node by node. `changes` lists the nodes whose
        # devices have changed, so that a value can catch up. The two are emptied together.
        self.derived: Memo[Hashable, Any] = Memo(_DERIVED)
        self.changes: list[str] = []
        self._slices_of: CopyOnWrite[PoolKey, dict[str, SliceRecord]] = CopyOnWrite(dict)
        self._taken: CopyOnWrite[PoolKey, dict[str, int]] = CopyOnWrite(dict)
        self._requested: CopyOnWrite[PoolKey, dict[str, int]] = CopyOnWrite(dict)
        self._made: dict[tuple[str, str], str] = {}  # The name of the claim for a pod's entry.
        # Only in a fork: the claims of each pod that was removed, as they were.
        self._released: dict[tuple[str, str], dict[str, ResourceClaimRecord]] = {}

    def fork(self) -> "DeviceTable":
        fork = shallow_fork(self, "slices", "pools", "faulty", "classes", "_made", "_released")
        fork.taint_rules, fork._requested = self.taint_rules.copy(), self._requested.fork()
        fork.claims, fork.templates = self.claims.fork(), self.templates.fork()
        fork.pools_on, fork._slices_of = self.pools_on.fork(), self._slices_of.fork()
        fork._taken, fork.derived, fork.changes = self._taken.fork(), Memo(_DERIVED), []
        return fork

    def taken(self, pool: PoolKey) -> Mapping[str, int]:
        """The pool's allocated devices, by name."""
        return self._taken.get(pool, {})

    def requested(self, pool: PoolKey) -> Mapping[str, int]:
        """The pool's devices that were allocated for extended resources."""
        return self._requested.get(pool, {})

    def claim_name(self, pod: PodRecord, entry: PodClaim) -> str | None:
        """The name of one of the pod's claims, or None until it has been made from its template."""
        return entry.resource_claim_name or self._made.get((pod.uid, entry.name))

    def set_slice(self, name: str, record: SliceRecord | None) -> None:
        old = self.slices.pop(name, None)
        if old:
            del self._slices_of.edit(old.pool)[name]
        if record:
            self.slices[name] = self._slices_of.edit(record.pool)[name] = record
        for key in {each.pool for each in (old, record) if each}:
            self._rebuild(key)

    def set_class(self, name: str, spec: dra.DeviceClassSpec | None) -> None:
        self.classes.pop(name, None)
        if spec is not None:
            self.classes[name] = spec
        self.served = {dra.CLASS_RESOURCE + each: [each] for each in self.classes}
        for each, known in sorted(self.classes.items()):
            if known.extended_resource_name:
                self.served.setdefault(known.extended_resource_name, []).append(each)
        self._start_again()

    def set_taint_rule(self, name: str, rule: dra.TaintRuleSpec | None) -> None:
        old = self.taint_rules.pop(name, None)
        if rule:
            self.taint_rules[name] = rule
        for key in list(self.pools) if rule != old else ():
            self._rebuild(key)

    def set_claim(self, namespace: str, name: str, claim: ResourceClaimRecord | None) -> None:
        old = self.claims.find(namespace, name)
        self.claims.store(namespace, name, claim)
        if old and old.made_for:
            self._made.pop(old.made_for, None)
        if claim and claim.made_for:
            self._made[claim.made_for] = name
        if (old and old.devices) == (claim and claim.devices):
            return
        for record, sign in ((old, -1), (claim, +1)):
            for key, device in (record and record.devices) or ():
                bump(self._taken.edit(key), device, sign)
                self._taken.drop_if_empty(key)
                if record and record.is_extended:
                    bump(self._requested.edit(key), device, sign)
                    self._requested.drop_if_empty(key)
                self._changed(self.pools.get(key))

    def release(self, pod: PodRecord) -> None:
        """Take a pod off its claims, and free those that then have no user."""
        for name, claim in list(self._claims_of(pod)):
            if pod.uid in claim.users:
                self._released[pod.uid, pod.node] = self._released.get((pod.uid, pod.node), {}) | {
                    name: claim
                }
                users = tuple(uid for uid in claim.users if uid != pod.uid)
                left = claim if users else claim._replace(devices=None, reach=None)
                self.set_claim(pod.namespace, name, left._replace(users=users))

    def restore(self, pod: PodRecord) -> None:
        """Undo `release`, for a pod that is put back where it was."""
        for name, was in self._released.pop((pod.uid, pod.node), {}).items():
            now = self.claims.find(pod.namespace, name)
            users = (*now.users, pod.uid) if now else (pod.uid,)
            kept = now if now and now.devices is not None else was
            self.set_claim(pod.namespace, name, kept._replace(users=users))

    def copy_node(self, original: str, name: str) -> None:
        """Give a simulated new node the same devices as an existing node, all of them free."""
        for pool in list(self.pools_on.get(original, {}).values()):
            key = pool.key[0], f"{pool.key[1]}/{name}"
            own = (each for each in pool.devices.values() if each.node == original)
            devices = tuple(replace(each, pool=key, node=name) for each in own)
            self.set_slice("/".join(key), SliceRecord(key, 0, 1, devices, pool.counters))

    def _claims_of(self, pod: PodRecord) -> Iterator[tuple[str, ResourceClaimRecord]]:
        for entry in pod.placement.device_claims:
            name = self.claim_name(pod, entry)
            if name and (claim := self.claims.find(pod.namespace, name)):
                yield name, claim

    def _rebuild(self, key: PoolKey) -> None:
        old = self.pools.pop(key, None)
        self.faulty.pop(key, None)
        for node in old.nodes if old else ():
            del self.pools_on.edit(node)[key]
            self.pools_on.drop_if_empty(node)
        self._slices_of.drop_if_empty(key)
        if slices := self._slices_of.get(key):
            tainted = (self._with_rules(slices[name]) for name in sorted(slices))
            pool = self.pools[key] = DevicePool(key, tainted)
            if pool.fault:
                self.faulty[key] = pool
            for node in pool.nodes:
                self.pools_on.edit(node)[key] = pool
        self._changed(old)
        self._changed(self.pools.get(key))

    def _with_rules(self, record: SliceRecord) -> SliceRecord:
        """Add the taints of DeviceTaintRules to a slice, which does not show them itself."""

        def tainted(device: Device) -> Device:
            rules = (r for r in self.taint_rules.values() if r.covers(*device.pool, device.name))
            return replace(device, taints=(*device.taints, *(rule.taint for rule in rules)))

        if not self.taint_rules:
            return record
        return record._replace(devices=tuple(map(tainted, record.devices)))

    def _changed(self, pool: DevicePool | None) -> None:
        if pool is None or not self.derived:
            return
        self.changes += pool.nodes
        if NETWORK in pool.nodes or len(self.changes) > _MAX_CHANGES:
            self._start_again()

    def _start_again(self) -> None:
        self.derived.clear()
        self.changes = []
