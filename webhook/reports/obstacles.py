"""Everything that keeps one pod off each node, with the numbers behind it.

The scheduler's Event can only count nodes by reason. This is the long form, for `ballast explain`
and `ballast fit`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from webhook.api.quantity import describe_amount
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap
from webhook.cluster.usage import Usage
from webhook.cluster.view import ClusterView
from webhook.reports.anti_affinity import rivals
from webhook.scheduling import masks, skew, taints, volumes
from webhook.scheduling.limits import limits_on
from webhook.scheduling.room import Bound, BoundKind, bounds, slots_within

ANTI_AFFINITY = "pod anti-affinity"


class Obstacle(NamedTuple):
    reason: str  # The same for every node.
    rows: Mask
    detail: Callable[[int], str]  # For one row.


class Objection(msgspec.Struct):
    reason: str
    detail: str


class NodeVerdict(msgspec.Struct):
    """The pod could go to the node if there is no objection."""

    node: str
    room: int  # How many such pods its resources would take, under enforced policies.
    objections: list[Objection]


class Spread(NamedTuple):
    """A hard constraint, the pods that count in each domain, and 1 if this pod would count too."""

    constraint: Constraint
    domains: DomainMap
    counts: Counts
    adds: int

    @property
    def reason(self) -> str:
        return f"topology spread on {self.constraint.key}"

    def allows(self) -> Mask:
        return skew.within_skew(self.constraint, self.domains, self.counts, self.adds)


def node_verdicts(view: ClusterView, pod: PodRecord) -> list[NodeVerdict]:
    """Every node by name, for the pod as the scheduler sees it: with its pin, and not yet bound."""
    nodes, pod = view.nodes, _with_pin(pod)
    usage = nodes.usage.without([(nodes.row_of[pod.node], pod.demand)] if pod.node else ())
    found = [
        *fixed_obstacles(view, pod),
        *(_lack(usage, bound) for bound in _telling(view, usage, pod)),
        *map(_imbalance, hard_spreads(view, pod)),
    ]
    room = slots_within(usage, limits_on(view, pod), pod.demand).tolist()
    verdicts = (
        NodeVerdict(
            node.name,
            room[row],
            [Objection(each.reason, each.detail(row)) for each in found if each.rows[row]],
        )
        for row, node in nodes
    )
    return sorted(verdicts, key=lambda verdict: verdict.node)


def fixed_obstacles(view: ClusterView, pod: PodRecord) -> Iterator[Obstacle]:
    """Those that close a node outright, in the order that the scheduler checks them."""
    nodes, rules = view.nodes, pod.placement.rules

    def untolerated(row: int) -> str:
        return ", ".join(
            f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
            for taint in nodes.taints.values[nodes.taints.codes[row]]
            if not taints.admits([taint], rules.tolerations)
        )

    def unmatched(row: int) -> str:
        labels = node.labels if (node := nodes.records[row]) else {}
        lacking = (f"{key}={value}" for key, value in rules.selector if labels.get(key) != value)
        return f"lacks {listed}" if (listed := ", ".join(lacking)) else "matches no affinity term"

    if not taints.tolerates(rules.tolerations, taints.CORDON):
        yield Obstacle("cordoned", nodes.cordoned, lambda _: "")
    yield Obstacle("untolerated taint", ~masks.tolerated(nodes, rules.tolerations), untolerated)
    yield Obstacle("node selector or affinity", ~masks.selected(nodes, rules), unmatched)
    if storage := volumes.storage_of(view, pod):
        reached = volumes.within(nodes, storage.bound + storage.future)
        yield Obstacle("volume out of reach", ~reached, lambda _: ", ".join(pod.claims))
    if closed := rivals(view, pod):
        details = {
            row: f"{rival.namespace}/{rival.name} is in {key}={node.labels[key]}"
            for key in sorted({key for key, _ in closed})
            for row, node in nodes
            if key in node.labels and (rival := closed.get((key, node.labels[key])))
        }
        rows = np.isin(np.arange(nodes.size), list(details))
        yield Obstacle(ANTI_AFFINITY, rows, details.__getitem__)


def hard_spreads(view: ClusterView, pod: PodRecord) -> Iterator[Spread]:
    """The counts are copies, and leave the pod itself out."""
    for constraint in pod.placement.constraints:
        if constraint.hard:
            domains = skew.domains_of(view.nodes, pod, constraint)
            tally, adds = skew.tally_of(view, pod, constraint)
            counts = np.append(tally.bound(domains), 0)
            if pod.node and not pod.terminating:
                counts[domains.of_row[view.nodes.row_of[pod.node]]] -= adds
            yield Spread(constraint, domains, counts[:-1], adds)


def _with_pin(pod: PodRecord) -> PodRecord:
    """A pin leaves one domain, and takes out of its constraint whatever would object to that."""
    placement, pinned = pod.placement, dict(pod.pin)
    constraints = tuple(
        each._replace(min_domains=1, honor_affinity=True) if each.key in pinned else each
        for each in placement.constraints
    )
    rules = placement.rules._replace(selector=pod.node_selector)
    return replace(pod, placement=replace(placement, rules=rules, constraints=constraints), pin=())


def _telling(view: ClusterView, usage: Usage, pod: PodRecord) -> Iterator[Bound]:
    """Where a request does not fit at all, what a policy keeps of it is beside the point."""
    for bound in bounds(usage, limits_on(view, pod), pod.demand):
        if bound.rule in (BoundKind.HEADROOM, BoundKind.KEEP_PER_FREE):
            fits = usage.free(bound.resource) >= bound.need
            yield bound._replace(left=np.where(fits, bound.left, bound.need))
        else:
            yield bound


def _lack(usage: Usage, bound: Bound) -> Obstacle:
    resource = bound.resource
    reason = f"not enough {resource}" if bound.rule is BoundKind.REQUESTS else bound.label
    free = usage.free(resource)

    def show(amount: int) -> str:
        return describe_amount(resource, int(amount))

    def detail(row: int) -> str:
        need, left = show(bound.need), bound.left[row]
        if bound.rule is BoundKind.LIMIT_RATIO:
            taken = usage.ceilings[resource][row]
            return f"adds {need} to limits of {show(taken)}; the cap is {show(taken + left)}"
        allocatable = usage.allocatable[resource][row]
        text = f"needs {need}; {show(free[row])} of {show(allocatable)} free"
        return (
            text if bound.rule is BoundKind.REQUESTS else f"{text}, {show(free[row] - left)} kept"
        )

    return Obstacle(reason, bound.left < bound.need, detail)


def _imbalance(spread: Spread) -> Obstacle:
    constraint, domains, counts, _ = spread
    enough = len(counts) >= constraint.min_domains
    floor = f"the emptiest has {counts.min()}" if enough else "there are fewer than minDomains"

    def detail(row: int) -> str:
        if (index := domains.of_row[row]) == len(counts):
            return "the node is in no domain that counts"
        held = f"{domains.names[index]} has {counts[index]}"
        return f"{held}, {floor}, and maxSkew is {constraint.max_skew}"

    return Obstacle(spread.reason, ~spread.allows(), detail)
