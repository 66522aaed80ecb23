"""Constraints between pods, with their selectors resolved to the groups that they match.

Whatever else a pod asks of the scheduler is named in `not_modelled`, never dropped in silence.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.api.selectors import HOSTNAME, ZONE, Labels, Selector
from webhook.cluster.placement import AntiAffinityTerm, Constraint, HostPort
from webhook.planner.workload import Replicas, some_of
from webhook.scheduling import pod_affinity, ports

# Each takes some 250 bytes.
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
    apart: set[frozenset[Replicas]] = field(default_factory=set)  # Pairs that never share a node.
    zone_limits: dict[ZoneLimit, None] = field(default_factory=dict)
    zone_spreads: dict[ZoneSpread, None] = field(default_factory=dict)
    not_modelled: list[str] = field(default_factory=list)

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
    groups: Sequence[Replicas],
    daemons: Sequence[Replicas],
    zones: Sequence[str],
    namespaces: Mapping[str, Labels],
) -> Rules:
    reader = _Reader(groups, daemons, zones, namespaces)
    for group in groups:
        try:
            reader.read(group)
        except InvalidInput as error:
            raise InvalidInput(f"{group.name}: {error}") from None
    for daemon in daemons:
        reader.read_daemon(daemon)
    reader.rules.not_modelled = [
        f"{what}: {some_of(list(names))}" for what, names in reader.skipped.items()
    ]
    return reader.rules


class _Reader:
    def __init__(
        self,
        groups: Sequence[Replicas],
        daemons: Sequence[Replicas],
        zones: Sequence[str],
        namespaces: Mapping[str, Labels],
    ) -> None:
        self.rules = Rules()
        self.skipped: dict[str, dict[str, None]] = defaultdict(dict)
        self._zones, self._namespaces, self._daemons = zones, namespaces, set(daemons)
        self._by_namespace: dict[str, list[Replicas]] = defaultdict(list)
        self._by_label: dict[tuple[str, str, str], list[Replicas]] = defaultdict(list)
        self._by_port: dict[HostPort, list[Replicas]] = defaultdict(list)
        for group in (*groups, *daemons):
            namespace = group.pod.metadata.namespace
            self._by_namespace[namespace].append(group)
            for key, value in group.labels.items():
                self._by_label[namespace, key, value].append(group)
            for port in group.placement.host_ports:
                self._by_port[port].append(group)
        # Thousands of bare pods may all have one rule, which is then resolved once.
        self._matching = cache(self._matching_in)
        self._mutual = cache(self._all_avoid)
        self._sets: dict[frozenset[Replicas], frozenset[Replicas]] = {}

    def read(self, group: Replicas) -> None:
        for written in group.pod.spec.topology_spread_constraints or ():
            if written.max_skew < 1:
                raise InvalidInput(f"maxSkew is {written.max_skew}, and must be at least 1")
        for constraint in group.placement.constraints:
            self._spread(group, constraint)
        for term in group.placement.anti_affinity:
            self._avoid(group, term)
        for port in group.placement.host_ports:
            self._keep_port(group, port)
        for what in _beyond_the_model(group):
            self._skip(group, what)

    def read_daemon(self, daemon: Replicas) -> None:
        if daemon.placement.anti_affinity:
            self._skip(daemon, "the anti-affinity of a DaemonSet")

    def _keep_port(self, group: Replicas, port: HostPort) -> None:
        """Those that ask for the very same port take turns. Any other that clashes keeps apart."""
        alike = self._by_port[port]
        if group is alike[0]:
            self.rules.node_limits[NodeLimit(frozenset(alike) - self._daemons, 1)] = None
        for other, users in self._by_port.items():
            if other.number == port.number and ports.conflict(port, other):
                if users[-1] in self._daemons:
                    self._skip(group, "a host port that a DaemonSet uses too")
                rivals = set() if other == port else set(users) - self._daemons - {group}
                self.rules.apart.update(frozenset([group, rival]) for rival in rivals)

    def _spread(self, group: Replicas, constraint: Constraint) -> None:
        key, skew = constraint.key, constraint.max_skew
        if not constraint.hard:
            return self._skip(group, "spread that is only preferred (ScheduleAnyway)")
        if key not in (HOSTNAME, ZONE):
            return self._skip(group, f"spread over {key}")
        if (selector := constraint.selector_for(group.labels)) is None:
            return self._skip(group, "spread with no labelSelector, which counts no pods")
        if not selector.matches(group.labels):
            return self._skip(group, "spread whose labelSelector does not match its own pods")
        matched, _ = self._matching(selector, (group.pod.metadata.namespace,))
        zones = tuple(
            zone for zone in self._zones if not constraint.honor_affinity or may_use(group, zone)
        )
        if key == HOSTNAME:
            self.rules.node_limits[NodeLimit(matched, skew)] = None
        elif constraint.min_domains > len(zones):
            # With too few domains the scheduler measures the skew from zero.
            self.rules.zone_limits[ZoneLimit(matched, skew)] = None
        else:
            self.rules.zone_spreads[ZoneSpread(matched, zones, skew)] = None
        return None

    def _avoid(self, group: Replicas, term: AntiAffinityTerm) -> None:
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
        """Whether each of these groups has a term that keeps it from exactly these."""
        return all(
            any(
                term.key == key and self._avoided(term)[0] is groups
                for term in group.placement.anti_affinity
            )
            for group in groups
        )

    def _avoided(self, term: AntiAffinityTerm) -> tuple[frozenset[Replicas], bool]:
        names = term.namespaces
        if term.namespace_selector is not None:
            names = tuple(
                name
                for name in self._by_namespace
                for labels in [
                    {**self._namespaces.get(name, {}), "kubernetes.io/metadata.name": name}
                ]
                if pod_affinity.covers(term, name, labels)
            )
        return self._matching(term.selector, names)

    def _matching_in(
        self, selector: Selector, namespaces: tuple[str, ...]
    ) -> tuple[frozenset[Replicas], bool]:
        """The groups that match, DaemonSets aside, and whether any of those does."""
        matched = set()
        for name in namespaces:
            shortlists = (
                [
                    g
                    for value in each.values
                    for g in self._by_label.get((name, each.key, value), ())
                ]
                for each in selector.requirements
                if each.operator == "In"
            )
            shortlist = min(shortlists, key=len, default=self._by_namespace.get(name, []))
            matched |= {group for group in shortlist if selector.matches(group.labels)}
        groups = frozenset(matched - self._daemons)
        # Equal sets are one object, so that comparing them takes no time.
        return self._sets.setdefault(groups, groups), len(groups) < len(matched)

    def _skip(self, group: Replicas, what: str) -> None:
        self.skipped[what][group.name] = None


def may_use(group: Replicas, zone: str) -> bool:
    return any(
        all(each.accepts(zone) for each in term.requirements if each.key == ZONE)
        for term in group.wants
    )


def _beyond_the_model(group: Replicas) -> list[str]:
    placement, affinity = group.placement, group.pod.spec.affinity
    by_name = HOSTNAME in dict(placement.rules.selector) or any(
        term.fields.requirements or any(each.key == HOSTNAME for each in term.labels.requirements)
        for term in placement.rules.terms or ()
    )
    has_volumes = any(each.persistent_volume_claim for each in group.pod.spec.volumes or ())
    found = {
        "pod affinity": affinity and affinity.pod_affinity,
        "anti-affinity that is only preferred": (
            affinity and affinity.pod_anti_affinity and not placement.anti_affinity
        ),
        "node affinity that is only preferred": placement.preferences,
        "resource claims": placement.device_claims,
        "a choice of node by name": by_name or group.pod.spec.node_name,
        "the zones and attachment limits of volumes": has_volumes or placement.ephemeral,
    }
    return [*(what for what, present in found.items() if present), *placement.unmodelled]
