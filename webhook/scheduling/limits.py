"""Folds CapacityPolicies into columns, so that a thousand policies cost no more than one."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np

from webhook.api.capacity_policy import MILLION, CapacityPolicy, Exemption, PolicyMode
from webhook.cluster.capacity_policies import CapacityPolicies
from webhook.cluster.columns import Counts
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import node_selection

K = TypeVar("K", bound=Hashable)

NO_CEILING = 1 << 62
# 1 PiB. At the largest ratio that a policy may have, this much stays below NO_CEILING.
_MAX_ALLOCATABLE = 1 << 50
# Matching one node against the policies costs about as much as one policy against all nodes.
_FEW_ROWS = 32


class PolicyLimits:
    """For each node, the strictest limits of the policies in one mode. Compared by identity."""

    def __init__(self, mode: PolicyMode | None, exemptions: frozenset[Exemption]) -> None:
        self.headroom: dict[str, Counts] = {}
        self.usable: dict[str, Counts] = {}  # Allocatable minus headroom, on nodes with headroom.
        self.ceiling: dict[str, Counts] = {}  # The most that limits may add up to.
        # By device and resource: the amount to keep for each free device.
        self.kept: dict[tuple[str, str], Counts] = {}
        self.packed: dict[str, Counts] = {}  # 1 where a device is packed.
        self._mode, self._exemptions = mode, exemptions
        self._records: list[NodeRecord | None] = []
        self.epoch = -1

    @property
    def has_rules(self) -> bool:
        return bool(self.headroom or self.ceiling or self.kept)

    def catch_up(self, nodes: NodeTable, policies: CapacityPolicies) -> None:
        """Update the columns for changed nodes. Nodes change often, but only a few at a time."""
        pairs = enumerate(zip(self._records, nodes.records, strict=False))
        changed = [row for row, (old, new) in pairs if old is not new]
        if len(self._records) == nodes.size and len(changed) <= _FEW_ROWS:
            for row in changed:
                self._redo(nodes, policies, row)
        else:
            self.headroom, self.ceiling, self.kept, self.packed = {}, {}, {}, {}
            for policy in policies.by_name.values():
                if self._includes(policies, policy):
                    self._add(
                        nodes, policy, np.flatnonzero(node_selection.labelled(nodes, policy.nodes))
                    )
        self.usable = {
            resource: beyond(nodes.allocatable[resource], kept)
            for resource, kept in self.headroom.items()
        }
        self._records, self.epoch = list(nodes.records), nodes.epoch

    def _redo(self, nodes: NodeTable, policies: CapacityPolicies, row: int) -> None:
        for column in (*self.headroom.values(), *self.kept.values(), *self.packed.values()):
            column[row] = 0
        for column in self.ceiling.values():
            column[row] = NO_CEILING
        if node := nodes.records[row]:
            for policy in policies.selecting(node.labels):
                if self._includes(policies, policy):
                    self._add(nodes, policy, np.array([row]))

    def _includes(self, policies: CapacityPolicies, policy: CapacityPolicy) -> bool:
        return policies.mode_of(policy) is self._mode and policy.exempt not in self._exemptions

    def _add(self, nodes: NodeTable, policy: CapacityPolicy, rows: Counts) -> None:
        def column(columns: dict[K, Counts], key: K, default: int = 0) -> Counts:
            if key not in columns:
                columns[key] = np.full(nodes.size, default, np.int64)
            return columns[key]

        def allocatable(resource: str) -> Counts:
            return np.minimum(nodes.allocatable[resource][rows], _MAX_ALLOCATABLE)

        for resource, (amount, share) in policy.headroom.items():
            # Round up, so that at least this share stays free.
            wanted = -_times(-allocatable(resource), share) if share else min(amount, NO_CEILING)
            # A node that lacks the resource has none to keep, and no placeholder is larger than its
            # node.
            wanted *= allocatable(resource) >= (wanted if policy.has_placeholders else 1)
            headroom = column(self.headroom, resource)
            headroom[rows] = np.maximum(headroom[rows], wanted)
        for resource, ratio in policy.max_limit_ratio.items():
            ceiling = column(self.ceiling, resource, NO_CEILING)
            most = _times(allocatable(resource), ratio)
            ceiling[rows] = np.minimum(
                ceiling[rows], np.where(allocatable(resource), most, NO_CEILING)
            )
        for key, amount in policy.keep_per_free.items():
            kept = column(self.kept, key)
            kept[rows] = np.maximum(kept[rows], amount)
        for device in policy.pack:
            column(self.packed, device)[rows] = 1


NO_LIMITS = PolicyLimits(None, frozenset())


def limits_on(
    view: ClusterView, pod: PodRecord, mode: PolicyMode = PolicyMode.ENFORCE
) -> PolicyLimits:
    """The limits that the policies in one mode set for a pod.

    A DaemonSet's pod gets none, because it has only one node to go to.
    """
    policies = view.capacity_policies
    if not policies.by_name or pod.identity.is_daemon:
        return NO_LIMITS
    return limits_of(view, mode, policies.exemptions(pod))


def limits_of(
    view: ClusterView,
    mode: PolicyMode = PolicyMode.ENFORCE,
    exemptions: frozenset[Exemption] = frozenset(),
) -> PolicyLimits:
    nodes, policies = view.nodes, view.capacity_policies
    limits: PolicyLimits | None = policies.derived.get((mode, exemptions))
    if limits is None:
        limits = PolicyLimits(mode, exemptions)
        policies.derived.keep((mode, exemptions), limits, 5 * nodes.size)
    if limits.epoch != nodes.epoch:
        limits.catch_up(nodes, policies)
    return limits


def beyond(amounts: Counts, kept: Counts) -> Counts:
    """The amounts minus the part that is kept. Where nothing is kept, there is no limit."""
    return np.where(kept > 0, amounts - kept, NO_CEILING)


def _times(amounts: Counts, millionths: int) -> Counts:
    """Multiply by millionths exactly, rounding down, without overflowing 64 bits."""
    whole, rest = np.divmod(amounts, MILLION)
    product: Counts = whole * millionths + rest * millionths // MILLION
    return product
