"""A plan as plain data: what `-o json` prints, and what the table is drawn from."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import ceil

import msgspec

from webhook.api.objects import Node
from webhook.api.requests import Amounts
from webhook.planner.allocatable import instance_type_of
from webhook.planner.fleet import HOURS_A_MONTH, Batch, Fleet, Loss, Plan, Question
from webhook.planner.workload import Inputs, some_of

# Prices have at most eight decimals. What lies past them is the noise of adding floats.
_DECIMALS = 8


class Record(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class Count(Record):
    instance_type: str
    count: int


class NodeGroup(Count):
    hourly_cost: float
    allocatable: Amounts  # Of one node.
    requested: Amounts  # On all of them, with DaemonSets.
    zones: Mapping[str, int] = {}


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


class Today(Choice):
    unpriced_nodes: int


class NodeLoad(Count):
    pods: Mapping[str, int]  # On each of these nodes.
    zone: str = ""
    labels: Mapping[str, str] = {}


class Verification(Record):
    placed: int  # On the planned nodes alone.
    pending: int
    extra_nodes: list[Count]
    hourly_cost: float  # With the extra nodes.
    never_placed: int


class PlanReport(Record):
    hourly_cost: float
    monthly_cost: float
    lower_bound: float
    gap: float
    optimal: bool
    pods: int
    nodes: list[NodeGroup]
    resources: dict[str, Use]
    limited_by: str
    alternatives: list[Choice]
    warnings: list[str]
    not_modelled: list[str]
    placement: list[NodeLoad]
    current: Today | None = None
    verification: Verification | None = None


def report_on(
    question: Question, plan: Plan, inputs: Inputs, prices: Mapping[str, float]
) -> PlanReport:
    """`prices` has every type of the region, by lower-case name, to price today's nodes."""
    fleet = plan.fleet
    optimal = fleet.cost <= plan.bound * (1 + 2e-6)
    cost = dollars(fleet.cost)
    bound = cost if optimal else dollars(plan.bound)
    resources = _use(question, fleet.batches)
    return PlanReport(
        hourly_cost=cost,
        monthly_cost=round(cost * HOURS_A_MONTH, 2),
        lower_bound=bound,
        gap=round(cost / bound - 1, 6),
        optimal=optimal,
        pods=sum(group.count for group in question.groups),
        nodes=[_node_group(question, fleet, name) for name in fleet.types],
        resources=resources,
        limited_by=_limit(question, fleet, resources),
        alternatives=[Choice(dollars(each.cost), counts(each.types)) for each in plan.alternatives],
        warnings=[*inputs.warnings, *_cautions(question, fleet)],
        not_modelled=list(dict.fromkeys(inputs.not_modelled)),
        placement=[_placement(batch) for batch in fleet.batches],
        current=_today(inputs.nodes, prices),
    )


def dollars(amount: float) -> float:
    return round(amount, _DECIMALS)


def counts(types: Mapping[str, int]) -> list[Count]:
    return [Count(name, count) for name, count in sorted(types.items())]


def _node_group(question: Question, fleet: Fleet, name: str) -> NodeGroup:
    batches = [batch for batch in fleet.batches if batch.offer.instance.name == name]
    zones: Counter[str] = Counter()
    for batch in batches:
        zones[batch.offer.zone] += batch.count
    offer, use = batches[0].offer, _use(question, batches)
    return NodeGroup(
        name,
        zones.total(),
        dollars(offer.price * zones.total()),
        offer.allocatable,
        {resource: each.requested + each.daemon_sets for resource, each in use.items()},
        {zone: count for zone, count in sorted(zones.items()) if zone},
    )


def _use(question: Question, batches: Iterable[Batch]) -> dict[str, Use]:
    use: dict[str, Use] = {}
    for batch in batches:
        daemons = [daemon for daemon in question.daemons if daemon.accepts(batch.offer.labels)]
        for name, amount in batch.offer.allocatable.items():
            if amount:
                total = use.setdefault(name, Use(0, 0, 0))
                pods = sum(group.requests.get(name, 0) * n for group, n in batch.pods.items())
                total.requested += pods * batch.count
                total.daemon_sets += sum(d.requests.get(name, 0) for d in daemons) * batch.count
                total.allocatable += amount * batch.count
    return use


def _limit(question: Question, fleet: Fleet, resources: Mapping[str, Use]) -> str:
    """A rule that alone accounts for the number of nodes, or else the fullest resource."""
    working = sum(batch.count for batch in fleet.batches if batch.pods)
    if 1 < question.min_nodes == fleet.size:
        return "--min-nodes"
    for limit in question.rules.node_limits:
        if 1 < working <= ceil(sum(group.count for group in limit.groups) / limit.most):
            names = some_of(sorted(group.name for group in limit.groups))
            return f"at most {limit.most} to a node of {names}"
    return max(resources, key=lambda name: resources[name].share)


def _placement(batch: Batch) -> NodeLoad:
    pods: Counter[str] = Counter()
    for group, count in batch.pods.items():
        pods[group.name] += count
    offer = batch.offer
    return NodeLoad(offer.instance.name, batch.count, pods, offer.zone, offer.pool)


def _cautions(question: Question, fleet: Fleet) -> list[str]:
    """What makes a cheap plan cheaper than it is."""
    cautions = []
    if any(
        batch.offer.instance.arch == "arm64" and not group.tests("kubernetes.io/arch")
        for batch in fleet.batches
        for group in batch.pods
    ):
        cautions.append("pods are planned on arm64; if their images lack it, pass --arch amd64")
    if any(batch.offer.instance.burstable for batch in fleet.batches):
        cautions.append("burstable types sustain only part of their CPU; see --no-burstable")
    if keys := sorted({key for batch in fleet.batches for key in batch.offer.pool}):
        cautions.append(
            f"the catalogue knows nothing of {some_of(keys)}; any type may be so labelled, "
            "and pods that select different labels get different nodes"
        )
    if question.survive is Loss.ZONE and (rules := question.rules.zone_rules):
        names = some_of(sorted({group.name for rule in rules for group in rule.groups}))
        cautions.append(f"without a zone there is room, but zone rules may keep {names} Pending")
    for daemon in question.daemons:
        if not any(daemon.accepts(batch.offer.labels) for batch in fleet.batches):
            cautions.append(f"{daemon.name} matches no planned node, so it is not charged")
    return cautions


def _today(nodes: Sequence[Node], prices: Mapping[str, float]) -> Today | None:
    types = Counter(name for node in nodes if (name := instance_type_of(node)).lower() in prices)
    if not types:
        return None
    cost = sum(prices[name.lower()] * count for name, count in types.items())
    return Today(dollars(cost), counts(types), len(nodes) - types.total())
