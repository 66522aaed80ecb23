"""Turns the rules between pods into limits on groups of pods.

`scheduling` says which pods each rule selects. A rule that cannot be turned into a limit is named
in `not_modelled`, and is never dropped silently.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.placement import AffinityTerm, Constraint, HostPort
from webhook.cluster.tally import PodGroup
from webhook.cluster.view import ClusterView
from webhook.planner.workload import Replicas
from webhook.scheduling import node_selection, pod_affinity, ports

# Each pair takes about 250 bytes.
_MAX_PAIRS = 500_000


class NodeLimit(NamedTuple):
    """No node holds more than `most` pods of these groups together."""

    groups: frozenset[Replicas]
    most: int


class ZoneLimit(NamedTuple):
    """No zone holds more than `most` pods of these groups together."""

    groups: frozenset[Replicas]
    most: int


class ZoneSpread(NamedTuple):
    """Among these zones, the counts of these groups' pods differ by at most `skew`."""

    groups: frozenset[Replicas]
    zones: tuple[str, ...]
    skew: int


@dataclass
class Rules:
    # Dicts serve as sets that keep their order, so that the same input gives the same plan.
    node_limits: dict[NodeLimit, None] = field(default_factory=dict)
    # Pairs of groups that may never share a node.
    apart: set[frozenset[Replicas]] = field(default_factory=set)
    zone_limits: dict[ZoneLimit, None] = field(default_factory=dict)
    zone_spreads: dict[ZoneSpread, None] = field(default_factory=dict)
    # Each kind of rule that is ignored, with the names of the groups that have it.
    not_modelled: dict[str, list[str]] = field(default_factory=dict)

    @property
    def zone_rules(self) -> list[ZoneLimit | ZoneSpread]:
        return [*self.zone_limits, *self.zone_spreads]

    @cached_property
    def limits_on(self) -> dict[Replicas, list[NodeLimit]]:
        """The node limits that count each group's pods."""
        limits: dict[Replicas, list[NodeLimit]] = {}
        for limit in self.node_limits:
            for group in limit.groups:
                limits.setdefault(group, []).append(limit)
        return limits


def rules_of(
    groups: Sequence[Replicas], daemons: Sequence[Replicas], zones: Sequence[str], view: ClusterView
) -> Rules:
    """The limits that these groups' rules impose. `view` supplies the labels of namespaces."""
    compiler = _Compiler(groups, daemons, zones, view)
    for group in groups:
        try:
            compiler.add(group)
        except InvalidInput as error:
            raise InvalidInput(f"{group.name}: {error}") from None
    for daemon in daemons:
        compiler.add_daemon(daemon)
    return compiler.rules


class _Compiler:
    def __init__(
        self,
        groups: Sequence[Replicas],
        daemons: Sequence[Replicas],
        zones: Sequence[str],
        view: ClusterView,
    ) -> None:
        self.rules = Rules()
        self._zones, self._view, self._daemons = zones, view, set(daemons)
        self._all = [*groups, *daemons]
        self._by_trait: dict[object, list[Replicas]] = defaultdict(list)
        self._by_port: dict[HostPort, list[Replicas]] = defaultdict(list)
        for group in self._all:
            for trait in (group.record.identity.owner, *group.labels.items()):
                self._by_trait[trait].append(group)
            for port in group.placement.host_ports:
                self._by_port[port].append(group)
        # Thousands of bare pods may all have the same rule, so each rule is resolved only once.
        self._members = cache(self._members_of)
        self._mutual = cache(self._all_avoid)
        self._sets: dict[frozenset[Replicas], frozenset[Replicas]] = {}

    def add(self, group: Replicas) -> None:
        for constraint, counted in group.spreads:
            self._spread(group, constraint, counted)
        for term in group.placement.anti_affinity:
            self._avoid(group, term)
        for port in group.placement.host_ports:
            self._keep_port(group, port)
        for what in _unmodelled_rules(group):
            self._skip(group, what)

    def add_daemon(self, daemon: Replicas) -> None:
        if daemon.placement.anti_affinity:
            self._skip(daemon, "the anti-affinity of a DaemonSet")

    def _keep_port(self, group: Replicas, port: HostPort) -> None:
        """Add the rules for one host port of a group.

        A node takes one pod of all the groups that ask for exactly this port. A group whose port
        only overlaps with it, as on a wildcard address, may not share a node with this group.
        """
        alike = self._by_port[port]
        if group is alike[0]:
            self.rules.node_limits[NodeLimit(frozenset(alike) - self._daemons, 1)] = None
        for other, users in self._by_port.items():
            if other.number == port.number and ports.conflict(port, other):
                if users[-1] in self._daemons:
                    self._skip(group, "a host port that a DaemonSet uses too")
                rivals = set() if other == port else set(users) - self._daemons - {group}
                self.rules.apart.update(frozenset([group, rival]) for rival in rivals)

    def _spread(self, group: Replicas, constraint: Constraint, counted: PodGroup | None) -> None:
        key, skew = constraint.key, constraint.max_skew
        if not constraint.hard:
            return self._skip(group, "spread that is only preferred (ScheduleAnyway)")
        if key not in (HOSTNAME, ZONE):
            return self._skip(group, f"spread over {key}")
        if counted is None:
            return self._skip(group, "spread with no labelSelector, which counts no pods")
        if not counted.includes(group.record.identity):
            return self._skip(group, "spread whose labelSelector does not match its own pods")
        matched, _ = self._members(counted)
        zones = tuple(
            zone
            for zone in self._zones
            if not constraint.honor_affinity or group.may_use(ZONE, zone)
        )
        if key == HOSTNAME:
            self.rules.node_limits[NodeLimit(matched, skew)] = None
        elif constraint.min_domains > len(zones):
            # With too few domains the scheduler measures the skew from zero.
            self.rules.zone_limits[ZoneLimit(matched, skew)] = None
        else:
            self.rules.zone_spreads[ZoneSpread(matched, zones, skew)] = None
        return None

    def _avoid(self, group: Replicas, term: AffinityTerm) -> None:
        key = term.key
        if key not in (HOSTNAME, ZONE):
            return self._skip(group, f"anti-affinity over {key}")
        matched, daemons = self._avoided(term)
        if daemons:
            self._skip(group, "anti-affinity to a DaemonSet")
        mutual = group in matched and self._mutual(matched, key)
        if group in matched:
            limited = matched if mutual else frozenset([group])
            if key == HOSTNAME:
                self.rules.node_limits[NodeLimit(limited, 1)] = None
            else:
                self.rules.zone_limits[ZoneLimit(limited, 1)] = None
        if mutual or not matched:
            return None
        if key == ZONE:
            return self._skip(group, "zone anti-affinity to other workloads")
        self.rules.apart.update(frozenset([group, other]) for other in matched - {group})
        if len(self.rules.apart) > _MAX_PAIRS:
            raise InvalidInput(
                f"anti-affinity keeps more than {_MAX_PAIRS:,} pairs of workloads apart; "
                "plan a part at a time"
            )
        return None

    def _all_avoid(self, groups: frozenset[Replicas], key: str) -> bool:
        """Whether every one of these groups has an anti-affinity term that selects exactly these
        groups.
        """
        return all(
            any(
                term.key == key and self._avoided(term)[0] is groups
                for term in group.placement.anti_affinity
            )
            for group in groups
        )

    def _avoided(self, term: AffinityTerm) -> tuple[frozenset[Replicas], bool]:
        return self._members(pod_affinity.group_of(self._view, term))

    def _members_of(self, pods: PodGroup) -> tuple[frozenset[Replicas], bool]:
        """The groups that `pods` selects, without DaemonSets, and whether it selects a DaemonSet
        too.
        """
        shortlists = [
            [group for value in each.values for group in self._by_trait[each.key, value]]
            for each in pods.selector.requirements
            if each.operator == "In"
        ]
        shortlist = (
            self._by_trait[pods.owner]
            if pods.owner
            else min(shortlists, key=len, default=self._all)
        )
        matched = {group for group in shortlist if pods.includes(group.record.identity)}
        groups = frozenset(matched - self._daemons)
        # Equal sets are stored as one object, so that they can be compared by identity.
        return self._sets.setdefault(groups, groups), len(groups) < len(matched)

    def _skip(self, group: Replicas, what: str) -> None:
        self.rules.not_modelled.setdefault(what, []).append(group.name)


def _unmodelled_rules(group: Replicas) -> list[str]:
    placement = group.placement
    found = {
        "pod affinity": placement.affinity,
        "pod affinity or anti-affinity that is only preferred": group.prefers_pods,
        "node affinity that is only preferred": placement.preferences,
        "a choice of node by name": any(
            term.fields.requirements
            or any(each.key == HOSTNAME for each in term.labels.requirements)
            for term in node_selection.alternatives(placement.rules)
        ),
        "the zones of volumes": group.record.has_volumes,
    }
    return [*(what for what, present in found.items() if present), *placement.unmodelled]
