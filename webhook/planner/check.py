"""A second opinion on every fleet, before anyone sees it.

It shares no code with the solver or the formulation: plain integers and loops, from the question
as it was asked. A fault here is a bug in Ballast, and is never printed as a plan.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from webhook.api.errors import BallastError
from webhook.planner.fleet import Batch, Fleet, Offer, Question
from webhook.planner.terms import Loss
from webhook.planner.workload import Replicas

# Ten times the solver's tolerance.
_ROUNDING = 1.00001


class Unsound(BallastError):
    """The solver's fleet does not answer the question."""


def check(question: Question, fleet: Fleet, bound: float = 0.0) -> None:
    for fault in _faults(question, fleet, bound):
        raise Unsound(f"the plan failed its own check, which is a bug in Ballast: {fault}")


def _faults(question: Question, fleet: Fleet, bound: float) -> Iterator[str]:
    if bound > fleet.cost * _ROUNDING:
        yield f"it costs {fleet.cost}, which is below the bound of {bound}"
    yield from _placement_faults(question, fleet.batches)
    yield from _zone_faults(question, fleet.batches)
    if fleet.size < question.min_nodes:
        yield f"it has {fleet.size} nodes, not {question.min_nodes}"
    if question.single_type and len(fleet.types) > 1:
        yield "it mixes instance types"
    if question.survive is Loss.NODE:
        yield from _node_loss_faults(question, fleet.batches)
    if question.survive is Loss.ZONE:
        yield from _zone_loss_faults(question, fleet)


def _placement_faults(question: Question, batches: Sequence[Batch]) -> Iterator[str]:
    offers = set(question.offers)
    placed: Counter[Replicas] = Counter()
    for batch in batches:
        if batch.offer not in offers or batch.count < 1:
            yield f"{batch.count} of {batch.offer.instance.name} are not on offer"
        yield from _node_faults(question, batch.offer, batch.pods)
        for group, count in batch.pods.items():
            placed[group] += count * batch.count
    for group in question.groups:
        if placed[group] != group.count:
            yield f"{group.name} has {placed[group]} of its {group.count} pods placed"


def _node_faults(question: Question, offer: Offer, pods: Mapping[Replicas, int]) -> Iterator[str]:
    node = offer.instance.name
    daemons = {daemon: 1 for daemon in question.daemons if offer.runs(daemon)}
    used: Counter[str] = Counter()
    for group, count in {**pods, **daemons}.items():
        if count < 1 or not (group in daemons or group.accepts(offer.labels)):
            yield f"{count} of {group.name} may not run on {node}"
        for resource, amount in group.requests.items():
            used[resource] += amount * count
    for resource, amount in used.items():
        usable = 1 - question.headroom if resource in ("cpu", "memory") else 1
        if amount > offer.allocatable.get(resource, 0) * usable:
            yield f"a {node} has too little {resource}"
    for rule, room in offer.policy_room.items():
        if sum(group.policy_needs.get(rule, 0) * count for group, count in pods.items()) > room:
            yield f"a {node} breaks a CapacityPolicy's {rule}"
    for limit in {limit for group in pods for limit in question.rules.limits_on.get(group, ())}:
        if sum(count for group, count in pods.items() if group in limit.groups) > limit.most:
            yield f"a {node} has more than {limit.most} pods that must spread"
    for one in pods if question.rules.apart else ():
        for other in pods:
            if frozenset((one, other)) in question.rules.apart:
                yield f"{one.name} and {other.name} share a {node}"


def _zone_faults(question: Question, batches: Sequence[Batch]) -> Iterator[str]:
    placed: Counter[tuple[Replicas, str]] = Counter()
    for batch in batches:
        for group, count in batch.pods.items():
            placed[group, batch.offer.zone] += count * batch.count
    for limit in question.rules.zone_limits:
        for zone in ("", *question.zones):
            if sum(placed[group, zone] for group in limit.groups) > (limit.most if zone else 0):
                yield f"zone {zone} has too many pods that must keep apart"
    for groups, zones, skew in question.rules.zone_spreads:
        counts = [sum(placed[group, zone] for group in groups) for zone in zones]
        if max(counts) - min(counts) > skew or any(placed[group, ""] for group in groups):
            yield f"pods are spread {counts} over zones, at maxSkew {skew}"


def _node_loss_faults(question: Question, batches: Sequence[Batch]) -> Iterator[str]:
    spares = {batch.offer for batch in batches if not batch.pods}
    zonal = {group for rule in question.rules.zone_rules for group in rule.groups}
    for batch in batches:
        if batch.pods and not any(
            (spare.zone == batch.offer.zone or zonal.isdisjoint(batch.pods))
            and not any(_node_faults(question, spare, batch.pods))
            for spare in spares
        ):
            yield f"no spare node can replace a {batch.offer.instance.name}"


def _zone_loss_faults(question: Question, fleet: Fleet) -> Iterator[str]:
    for zone in question.zones:
        after = fleet.without_zone.get(zone, ())
        left: Counter[Offer] = Counter()
        for batch in fleet.batches:
            left[batch.offer] += batch.count if batch.offer.zone not in (zone, "") else 0
        for batch in after:
            left[batch.offer] -= batch.count
        if min(left.values()) < 0:
            yield f"without {zone}, pods need nodes that are not there"
        for fault in _placement_faults(question, after):
            yield f"without {zone}, {fault}"
