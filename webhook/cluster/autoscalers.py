"""What the cluster's objects say about its node autoscalers. Every one of them is optional."""

from collections.abc import Callable, Hashable, Iterable
from math import inf
from typing import Any, NamedTuple

from webhook.api.memo import Memo
from webhook.cluster.autoscaler_namespaces import SYSTEM_NAMESPACES
from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.kinds import Kinds
from webhook.cluster.node_groups import AutoscalerStatus, ScalingGroup
from webhook.cluster.node_pools import NodePool, ZonalShift
from webhook.kube.isolation import Failure

_DERIVED = 5000
_PUBLISHED = {"NodePool", "EC2NodeClass", "NodeClass", "ConfigMap", "ClusterRoleBinding", "Event"}


def could_hide_a_failure(skipped: Iterable[Failure]) -> bool:
    """Whether the skipped objects could make an answer look better than it is.

    An autoscaler's objects cannot, since leaving one out only means that fewer nodes can be added.
    """
    return any(each.kind not in _PUBLISHED for each in skipped)


class GroupState(NamedTuple):
    """The part of a node group's status that decides where pods can go. It seldom changes."""

    name: str
    can_grow: bool  # This is also false while Cluster Autoscaler is halted.
    has_nodes: bool


class AutoscalerTable:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.pools: dict[str, NodePool] = {}
        self.class_zones: dict[tuple[str, str], dict[str, str]] = {}  # By kind and name.
        # Both are keyed by namespace, and include stale statuses. Anyone may have written a status
        # in `published`, whereas `statuses` has only the trusted ones.
        self.published: dict[str, AutoscalerStatus] = {}
        self.statuses: dict[str, AutoscalerStatus] = {}
        # The namespaces that each of Cluster Autoscaler's ClusterRoleBindings names.
        self.bound_namespaces: dict[str, frozenset[str]] = {}
        self.shifts: dict[str, ZonalShift] = {}  # By the name of the Event.
        self.shifted: frozenset[str] = frozenset()  # The zones under a zonal shift.
        self.refused: Kinds = frozenset()  # The cluster may have these, and would not list them.
        # Two caches. `derived` is for values that do not depend on the pools' usage, and `answers`
        # is for values that do.
        self.derived: Memo[Hashable, Any] = Memo(_DERIVED)
        self.answers: Memo[Hashable, Any] = Memo(_DERIVED)
        self._pools_at_work = 0
        self._current: tuple[AutoscalerStatus, ...] = ()
        self._states: tuple[GroupState, ...] = ()
        self._review_at = inf

    def fork(self) -> "AutoscalerTable":
        fork = shallow_fork(self, "pools", "class_zones", "published", "bound_namespaces", "shifts")
        fork.derived, fork.answers = Memo(_DERIVED), Memo(_DERIVED)
        return fork

    @property
    def is_present(self) -> bool:
        """Whether an autoscaler is at work, though it may be unable to add a node just now."""
        return bool(self.current_statuses) or self._pools_at_work > 0

    @property
    def current_statuses(self) -> tuple[AutoscalerStatus, ...]:
        """The statuses that a Cluster Autoscaler still updates, and that have a node group."""
        if self._current and self._clock() >= self._review_at:
            self._review_statuses()
        return self._current

    @property
    def groups(self) -> list[ScalingGroup]:
        return [group for status in self.current_statuses for group in status.groups]

    @property
    def group_states(self) -> tuple[GroupState, ...]:
        return self._states if self.current_statuses else ()

    @property
    def untrusted(self) -> list[str]:
        """The namespaces whose status is ignored, since no Cluster Autoscaler is known there."""
        return sorted(self.published.keys() - self.statuses.keys())

    def set_pool(self, name: str, pool: NodePool | None) -> None:
        old = self.pools.pop(name, None)
        if pool:
            self.pools[name] = pool
        self._pools_at_work += bool(pool and pool.is_at_work) - bool(old and old.is_at_work)
        if not (old and pool) or old._replace(usage=pool.usage) != pool:
            self._forget()
        elif any(old.usage.get(each) != pool.usage.get(each) for each in pool.limits):
            self.answers.clear()

    def set_class(self, kind: str, name: str, zones: dict[str, str] | None) -> None:
        if zones != self.class_zones.pop((kind, name), None):
            self._forget()
        if zones is not None:
            self.class_zones[kind, name] = zones

    def set_status(self, namespace: str, status: AutoscalerStatus | None) -> None:
        self.published.pop(namespace, None)
        if status:
            self.published[namespace] = status
        self._review_statuses()

    def set_bound_namespaces(self, binding: str, namespaces: frozenset[str] | None) -> None:
        if self.bound_namespaces.pop(binding, None) or namespaces:
            self.bound_namespaces |= {binding: namespaces} if namespaces else {}
            self._review_statuses()

    def set_shift(self, event: str, shift: ZonalShift | None) -> None:
        if shift is None and event not in self.shifts:
            return
        self.shifts.pop(event, None)
        if shift:
            self.shifts[event] = shift
        is_active = {each.zone: each.is_active for each in sorted(self.shifts.values())}
        shifted = frozenset(zone for zone, active in is_active.items() if active)
        if shifted != self.shifted:
            self.shifted = shifted
            self._forget()

    def _review_statuses(self) -> None:
        now, trusted = self._clock(), SYSTEM_NAMESPACES.union(*self.bound_namespaces.values())
        self.statuses = {name: each for name, each in self.published.items() if name in trusted}
        self._current = tuple(s for s in self.statuses.values() if s.groups and now < s.stale_at)
        self._review_at = min((each.stale_at for each in self._current), default=inf)
        states = tuple(
            sorted(
                GroupState(group.name, group.can_grow and not status.is_halted, group.target > 0)
                for status in self._current
                for group in status.groups
            )
        )
        if states != self._states:  # Most updates are heartbeats, or change only a size.
            self._states = states
            self._forget()

    def _forget(self) -> None:
        self.derived.clear()
        self.answers.clear()
