"""Checks every fleet independently, before anyone sees it.

This module shares no code with the solver or the formulation. It checks the fleet against the
FleetSpec with plain integers and loops. A fleet that fails here shows a bug in Ballast, and is
never printed as a plan.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from webhook.api.errors import BallastError
from webhook.planner.fleet import Batch, Fleet, FleetSpec, Offer
from webhook.planner.option_values import Loss
from webhook.planner.workload import Replicas

# Ten times the solver's tolerance.
_ROUNDING = 1.00001


class InvalidPlan(BallastError):
    """The solver's fleet does not meet the FleetSpec."""


def check(spec: FleetSpec, fleet: Fleet, bound: float = 0.0) -> None:
    for fault in _faults(spec, fleet, bound):
        raise InvalidPlan(f"the plan failed its own check, which is a bug in Ballast: {fault}")


def _faults(spec: FleetSpec, fleet: Fleet, bound: float) -> Iterator[str]:
    if bound > fleet.cost * _ROUNDING:
        yield f"it costs {fleet.cost}, which is below the bound of {bound}"
    yield from _placement_faults(spec, fleet.batches)
    yield from _zone_faults(spec, fleet.batches)
    if fleet.size < spec.min_nodes:
        yield f"it has {fleet.size} nodes, not {spec.min_nodes}"
    if spec.single_type and len(fleet.types) > 1:
        yield "it mixes instance types"
    if spec.survive is Loss.NODE:
        yield from _node_loss_faults(spec, fleet.batches)
    if spec.survive is Loss.ZONE:
        yield from _zone_loss_faults(spec, fleet)


def _placement_faults(spec: FleetSpec, batches: Sequence[Batch]) -> Iterator[str]:
    offers = set(spec.offers)
    placed: Counter[Replicas] = Counter()
    for batch in batches:
        if batch.offer not in offers or batch.count < 1:
            yield f"{batch.count} of {batch.offer.instance.name} are not on offer"
        yield from _node_faults(spec, batch.offer, batch.pods)
        for group, count in batch.pods.items():
            placed[group] += count * batch.count
    for group in spec.groups:
        if placed[group] != group.count:
            yield f"{group.name} has {placed[group]} of its {group.count} pods placed"


def _node_faults(spec: FleetSpec, offer: Offer, pods: Mapping[Replicas, int]) -> Iterator[str]:
    node = offer.instance.name
    daemons = {daemon: 1 for daemon in spec.daemons if offer.runs(daemon)}
    used: Counter[str] = Counter()
    for group, count in {**pods, **daemons}.items():
        if count < 1 or not (group in daemons or group.accepts(offer.labels)):
            yield f"{count} of {group.name} may not run on {node}"
        for resource, amount in group.requests.items():
            used[resource] += amount * count
    for resource, amount in used.items():
        usable = 1 - spec.headroom if resource in ("cpu", "memory") else 1
        if amount > offer.allocatable.get(resource, 0) * usable:
            yield f"a {node} has too little {resource}"
    for rule, room in offer.policy_room.items():
        if sum(group.policy_needs.get(rule, 0) * count for group, count in pods.items()) > room:
            yield f"a {node} breaks a CapacityPolicy's {rule}"
    for limit in {limit for group in pods for limit in spec.rules.limits_on.get(group, ())}:
        if sum(count for group, count in pods.items() if group in limit.groups) > limit.most:
            yield f"a {node} has more than {limit.most} pods that must spread"
    for one in pods if spec.rules.apart else ():
        for other in pods:
            if frozenset((one, other)) in spec.rules.apart:
                yield f"{one.name} and {other.name} share a {node}"


def _zone_faults(spec: FleetSpec, batches: Sequence[Batch]) -> Iterator[str]:
    placed: Counter[tuple[Replicas, str]] = Counter()
    for batch in batches:
        for group, count in batch.pods.items():
            placed[group, batch.offer.zone] += count * batch.count
    for limit in spec.rules.zone_limits:
        for zone in ("", *spec.zones):
            if sum(placed[group, zone] for group in limit.groups) > (limit.most if zone else 0):
                yield f"zone {zone} has too many pods that must keep apart"
    for groups, zones, skew in spec.rules.zone_spreads:
        counts = [sum(placed[group, zone] for group in groups) for zone in zones]
        if max(counts) - min(counts) > skew or any(placed[group, ""] for group in groups):
            yield f"pods are spread {counts} over zones, at maxSkew {skew}"


def _node_loss_faults(spec: FleetSpec, batches: Sequence[Batch]) -> Iterator[str]:
    spares = {batch.offer for batch in batches if not batch.pods}
    zonal = {group for rule in spec.rules.zone_rules for group in rule.groups}
    for batch in batches:
        if batch.pods and not any(
            (spare.zone == batch.offer.zone or zonal.isdisjoint(batch.pods))
            and not any(_node_faults(spec, spare, batch.pods))
            for spare in spares
        ):
            yield f"no spare node can replace a {batch.offer.instance.name}"


def _zone_loss_faults(spec: FleetSpec, fleet: Fleet) -> Iterator[str]:
    for zone in spec.zones:
        after = fleet.without_zone.get(zone, ())
        left: Counter[Offer] = Counter()
        for batch in fleet.batches:
            left[batch.offer] += batch.count if batch.offer.zone not in (zone, "") else 0
        for batch in after:
            left[batch.offer] -= batch.count
        if min(left.values()) < 0:
            yield f"without {zone}, pods need nodes that are not there"
        for fault in _placement_faults(spec, after):
            yield f"without {zone}, {fault}"
