"""A plan as plain data: what `-o json` prints, and what the table is drawn from."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import ceil

import msgspec

from webhook.api.names import some_of
from webhook.api.requests import Amounts
from webhook.planner.allocatable import instance_type_of
from webhook.planner.capacity_policies import without_effect
from webhook.planner.catalog import SPOT_PRICE
from webhook.planner.fleet import HOURS_A_MONTH, Batch, Fleet, FleetSpec, Offer, Plan
from webhook.planner.option_values import Loss
from webhook.planner.spot import CAPACITY_TYPES, means_spot
from webhook.planner.workload import Inputs

# Prices have at most eight decimals. Any further digits are rounding errors from adding floats.
_DECIMALS = 8


class Record(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class Count(Record):
    instance_type: str
    count: int


class NodeGroup(Count):
    hourly_cost: float
    allocatable: Amounts  # The allocatable of one node.
    requested: Amounts  # The requests on all these nodes together, including DaemonSets.
    zones: Mapping[str, int] = {}
    spot: int = 0  # How many of these nodes are spot nodes.


class Use(Record):
    requested: int
    daemon_sets: int
    allocatable: int

    @property
    def share(self) -> float:
        return (self.requested + self.daemon_sets) / self.allocatable


class Choice(Record):
    hourly_cost: float
    nodes: list[Count]


class CurrentFleet(Choice):
    unpriced_nodes: int
    # The instance type of each node with no price, by the node's name.
    unpriced: Mapping[str, str] = {}


class Assumption(Record):
    assumption: str
    hourly_cost: float  # The cost under this assumption and all those before it.
    # If this is far below the cost, a longer search may find that this assumption is worth more,
    # and the later ones less.
    lower_bound: float
    monthly_saving: float  # What this assumption alone saves. It is negative if it costs money.


class Saving(Record):
    """What the pods on today's priced nodes could cost, with the fewest assumptions.

    The fleet obeys the options that were given.
    """

    pods: int
    nodes: list[Count]
    hourly_cost: float
    monthly_saving: float
    share: float
    assumptions: list[Assumption]  # The further assumptions that lead from this fleet to the plan.
    assuming: str = ""  # Empty if the pods are only packed more tightly, with nothing else changed.


class LeftOut(Record):
    name: str
    reason: str


class NodeLoad(Count):
    pods: Mapping[str, int]  # The pods on each of these nodes.
    zone: str = ""
    labels: Mapping[str, str] = {}


class Verification(Record):
    placed: int  # The pods that the scheduler placed before any node was added.
    pending: int
    extra_nodes: list[Count]
    hourly_cost: float  # The cost including the extra nodes.
    never_placed: int


class PlanReport(Record):
    hourly_cost: float
    monthly_cost: float
    lower_bound: float
    gap: float
    optimal: bool
    partial: bool
    pods: int
    nodes: list[NodeGroup]
    resources: dict[str, Use]
    limited_by: str
    alternatives: list[Choice]
    warnings: list[str]
    left_out: list[LeftOut]
    refused: list[str]
    not_modelled: list[str]
    placement: list[NodeLoad]
    current: CurrentFleet | None = None
    saving: Saving | None = None
    verification: Verification | None = None


def report_on(
    spec: FleetSpec, plan: Plan, inputs: Inputs, today: Mapping[str, Offer]
) -> PlanReport:
    """Describe a plan. `today` holds today's nodes that have a price, by the node's name."""
    fleet = plan.fleet
    optimal = fleet.cost <= plan.bound * (1 + 2e-6)
    cost = dollars(fleet.cost)
    bound = cost if optimal else dollars(plan.bound)
    resources = _use(spec, fleet.batches)
    idle_policies = without_effect((batch.offer for batch in fleet.batches), inputs.view)
    return PlanReport(
        hourly_cost=cost,
        monthly_cost=round(cost * HOURS_A_MONTH, 2),
        lower_bound=bound,
        gap=round(cost / bound - 1, 6),
        optimal=optimal,
        partial=bool(inputs.left_out),
        pods=sum(group.count for group in spec.groups),
        nodes=[_node_group(spec, fleet, name) for name in fleet.types],
        resources=resources,
        limited_by=_limit(spec, fleet, resources),
        alternatives=[Choice(dollars(each.cost), counts(each.types)) for each in plan.alternatives],
        warnings=list(dict.fromkeys([*inputs.warnings, *_cautions(spec, fleet)])),
        left_out=[LeftOut(*each) for each in dict.fromkeys(inputs.left_out)],
        refused=inputs.refused,
        not_modelled=[
            *(f"{what}: {some_of(list(names))}" for what, names in inputs.not_modelled.items()),
            *_without_spot_price([*(batch.offer for batch in fleet.batches), *today.values()]),
            *_no_price_at_all(inputs, today),
            *(f"CapacityPolicy {name}, which {why}" for name, why in idle_policies.items()),
        ],
        placement=[_placement(batch) for batch in fleet.batches],
        current=_today(inputs, today),
    )


def dollars(amount: float) -> float:
    return round(amount, _DECIMALS)


def counts(types: Mapping[str, int]) -> list[Count]:
    return [Count(name, count) for name, count in sorted(types.items())]


def _node_group(spec: FleetSpec, fleet: Fleet, name: str) -> NodeGroup:
    batches = [batch for batch in fleet.batches if batch.offer.instance.name == name]
    zones: Counter[str] = Counter()
    for batch in batches:
        zones[batch.offer.zone] += batch.count
    offer, use = batches[0].offer, _use(spec, batches)
    return NodeGroup(
        name,
        zones.total(),
        dollars(sum(batch.offer.price * batch.count for batch in batches)),
        offer.allocatable,
        {resource: each.requested + each.daemon_sets for resource, each in use.items()},
        {zone: count for zone, count in sorted(zones.items()) if zone},
        sum(batch.count for batch in batches if batch.offer.is_spot),
    )


def _use(spec: FleetSpec, batches: Iterable[Batch]) -> dict[str, Use]:
    use: dict[str, Use] = {}
    for batch in batches:
        daemons = [daemon for daemon in spec.daemons if batch.offer.runs(daemon)]
        for name, amount in batch.offer.allocatable.items():
            if amount:
                total = use.setdefault(name, Use(0, 0, 0))
                pods = sum(group.requests.get(name, 0) * n for group, n in batch.pods.items())
                total.requested += pods * batch.count
                total.daemon_sets += sum(d.requests.get(name, 0) for d in daemons) * batch.count
                total.allocatable += amount * batch.count
    return use


def _limit(spec: FleetSpec, fleet: Fleet, resources: Mapping[str, Use]) -> str:
    """What sets the fleet's size: a rule that needs that many nodes, or the fullest resource."""
    working = sum(batch.count for batch in fleet.batches if batch.pods)
    if 1 < spec.min_nodes == fleet.size:
        return "--min-nodes"
    for limit in spec.rules.node_limits:
        if 1 < working <= ceil(sum(group.count for group in limit.groups) / limit.most):
            names = some_of(sorted(group.name for group in limit.groups))
            return f"at most {limit.most} to a node of {names}"
    used, room = Counter[str](), Counter[str]()
    for batch in fleet.batches:
        room.update({rule: n * batch.count for rule, n in batch.offer.policy_room.items()})
        for group, pods in batch.pods.items():
            used.update({rule: n * pods * batch.count for rule, n in group.policy_needs.items()})
    shares = {name: use.share for name, use in resources.items()}
    for rule in used:
        shares[f"a CapacityPolicy's {rule.partition(' #')[0]}"] = used[rule] / room[rule]
    return max(shares, key=shares.__getitem__)


def _placement(batch: Batch) -> NodeLoad:
    pods: Counter[str] = Counter()
    for group, count in batch.pods.items():
        pods[group.name] += count
    offer = batch.offer
    return NodeLoad(offer.instance.name, batch.count, pods, offer.zone, offer.pool)


def _cautions(spec: FleetSpec, fleet: Fleet) -> list[str]:
    """Warnings about whatever makes the plan look cheaper than it may really be."""
    cautions = []
    if any(
        batch.offer.instance.arch == "arm64" and not group.selects_by("kubernetes.io/arch")
        for batch in fleet.batches
        for group in batch.pods
    ):
        cautions.append("pods are planned on arm64; if their images lack it, pass --arch amd64")
    if any(batch.offer.instance.burstable for batch in fleet.batches):
        cautions.append("burstable types sustain only part of their CPU; see --no-burstable")
    labels = {label for batch in fleet.batches for label in batch.offer.pool.items()}
    if keys := sorted(
        {key for key, value in labels if not means_spot(key, value)} - {*CAPACITY_TYPES}
    ):
        cautions.append(
            f"the catalogue knows nothing of {some_of(keys)}; any type may be so labelled, "
            "and pods that select different labels get different nodes"
        )
    if spec.survive is Loss.ZONE and (rules := spec.rules.zone_rules):
        names = some_of(sorted({group.name for rule in rules for group in rule.groups}))
        cautions.append(f"without a zone there is room, but zone rules may keep {names} Pending")
    for daemon in spec.daemons:
        if not any(batch.offer.runs(daemon) for batch in fleet.batches):
            cautions.append(f"{daemon.name} matches no planned node, so it is not charged")
    return cautions


def _without_spot_price(offers: Iterable[Offer]) -> list[str]:
    names = sorted(
        {each.instance.name for each in offers if each.is_spot and not each.instance.spot_price}
    )
    what = f"spot prices, so spot nodes are priced on demand; the catalogue has no {SPOT_PRICE} for"
    return [f"{what} {some_of(names)}"] if names else []


def _no_price_at_all(inputs: Inputs, today: Mapping[str, Offer]) -> list[str]:
    names = [] if today else [node.name for node in inputs.nodes]
    return [f"today's cost, since the catalogue has no price for {some_of(names)}"] if names else []


def _today(inputs: Inputs, today: Mapping[str, Offer]) -> CurrentFleet | None:
    if not today:
        return None
    unpriced = {
        node.name: instance_type_of(node) for node in inputs.nodes if node.name not in today
    }
    types = counts(Counter(offer.instance.name for offer in today.values()))
    return CurrentFleet(
        dollars(sum(offer.price for offer in today.values())), types, len(unpriced), unpriced
    )
