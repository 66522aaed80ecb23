"""Requests: how many more pods of one shape each node has room for.

The scheduler's own check and every CapacityPolicy rule have one form: a pod needs so much of
something, and each node has so much of it left. Filter, guard, report and `ballast fit` all read
these same bounds, and so cannot disagree.
"""

from collections.abc import Iterator
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from webhook.api.memo import Memo
from webhook.api.quantity import describe_amount
from webhook.api.requests import Demand
from webhook.cluster.columns import Counts
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.usage import Usage
from webhook.cluster.view import ClusterView
from webhook.scheduling.limits import PolicyLimits, beyond, limits_on
from webhook.scheduling.verdicts import Obstacle

# This many devices, times the most that a policy may keep for each, still fit in 62 bits.
_MAX_FREE_DEVICES = 1 << 19
# The size of the cache in node rows, which comes to 4 MB.
_REMEMBERED = 500_000


class BoundKind(StrEnum):
    """The rules by their names in a CapacityPolicy. REQUESTS is the scheduler's own rule."""

    REQUESTS = "requests"
    HEADROOM = "headroom"
    LIMIT_RATIO = "maxLimitRatio"
    KEEP_PER_FREE = "keepPerFree"


POLICY_MARK = "(CapacityPolicy "  # It marks every reason that comes from a policy.

# In a pod's Event the scheduler counts the nodes that have exactly the same reason, so no reason
# may hold a number.
_REASONS = {
    BoundKind.REQUESTS: "Insufficient {}",
    BoundKind.HEADROOM: "node(s) must keep {} free " + POLICY_MARK + "headroom)",
    BoundKind.LIMIT_RATIO: "node(s) would overcommit {} limits " + POLICY_MARK + "maxLimitRatio)",
    BoundKind.KEEP_PER_FREE: "node(s) must keep {} for idle devices "
    + POLICY_MARK
    + "keepPerFree)",
}


class Bound(NamedTuple):
    """A node takes `left // need` more pods.

    `left` is negative on a node that is over the bound.
    """

    rule: BoundKind
    resource: str
    need: int
    left: Counts

    @property
    def label(self) -> str:
        return self.resource if self.rule is BoundKind.REQUESTS else f"{self.resource} {self.rule}"

    @property
    def reason(self) -> str:
        if (self.rule, self.resource) == (BoundKind.REQUESTS, "pods"):
            return "Too many pods"
        return _REASONS[self.rule].format(self.resource)


def bounds(usage: Usage, limits: PolicyLimits, demand: Demand) -> Iterator[Bound]:
    """The scheduler's own bounds, then the policies'. No pod is exempt from a placeholder."""
    for resource, need in demand.requests.items():
        yield Bound(BoundKind.REQUESTS, resource, need, usage.free(resource))
    held = {
        resource: Bound(BoundKind.HEADROOM, resource, need, usage.open(resource))
        for resource, need in demand.requests.items()
        if resource in usage.held
    }
    for bound in policy_bounds(usage, limits, demand):
        same = held.pop(bound.resource, None) if bound.rule is BoundKind.HEADROOM else None
        yield bound._replace(left=np.minimum(bound.left, same.left)) if same else bound
    yield from held.values()


def policy_bounds(usage: Usage, limits: PolicyLimits, demand: Demand) -> Iterator[Bound]:
    """The policies' bounds. As in the scheduler, they skip resources that the pod does not use."""
    requests = demand.requests
    for resource, usable in limits.usable.items():
        if need := requests.get(resource):
            yield Bound(BoundKind.HEADROOM, resource, need, usable - usage.requested[resource])
    for resource, ceiling in limits.ceiling.items():
        if need := demand.ceilings.get(resource):
            left = ceiling - usage.ceilings[resource]
            yield Bound(BoundKind.LIMIT_RATIO, resource, need, left)
    for (device, resource), each in limits.kept.items():
        if device not in requests and (need := requests.get(resource)):
            kept = each * np.clip(usage.free(device), 0, _MAX_FREE_DEVICES)
            kept *= usage.allocatable[resource] > 0
            yield Bound(BoundKind.KEEP_PER_FREE, resource, need, beyond(usage.free(resource), kept))


def slots(view: ClusterView, pod: PodRecord) -> Counts:
    """How many such pods each node takes under the enforced policies. A row with no node has 0.

    The same array is returned as long as nothing changes, so never write to it.
    """
    nodes, derived = view.nodes, view.capacity_policies.derived
    answers: Memo[tuple[Demand, PolicyLimits], tuple[int, Counts]] | None = derived.get(slots)
    if answers is None:
        answers = derived.keep(slots, Memo(_REMEMBERED))
    key = pod.demand, limits_on(view, pod)
    known = answers.get(key)
    if known and known[0] == nodes.version:
        return known[1]
    room = slots_within(nodes.usage, key[1], pod.demand)
    answers.keep(key, (nodes.version, room), 0 if known else max(nodes.size, 1000))
    return room


def slots_within(usage: Usage, limits: PolicyLimits, demand: Demand) -> Counts:
    # Every demand includes a pod slot, and a row with no node has none of those.
    room, *others = (bound.left // bound.need for bound in bounds(usage, limits, demand))
    for other in others:
        np.minimum(room, other, out=room)
    return np.maximum(room, 0, out=room)


def obstacles(view: ClusterView, pod: PodRecord) -> Iterator[Obstacle]:
    usage = view.nodes.usage
    for bound in bounds(usage, limits_on(view, pod), pod.demand):
        short = bound.left < bound.need
        if bound.rule in (BoundKind.HEADROOM, BoundKind.KEEP_PER_FREE):
            # If the request does not fit at all, report that, and not the policy.
            short &= usage.free(bound.resource) >= bound.need
        is_plain = bound.rule is BoundKind.REQUESTS
        reason = f"not enough {bound.resource}" if is_plain else bound.label
        yield Obstacle(reason, short, partial(_describe, usage, bound))


def _describe(usage: Usage, bound: Bound, row: int) -> str:
    resource, left = bound.resource, bound.left[row]

    def show(amount: int) -> str:
        return describe_amount(resource, int(amount))

    if bound.rule is BoundKind.LIMIT_RATIO:
        taken = usage.ceilings[resource][row]
        return (
            f"adds {show(bound.need)} to limits of {show(taken)}; the cap is {show(taken + left)}"
        )
    allocatable = usage.allocatable[resource][row]
    free = allocatable - usage.requested[resource][row]
    text = f"needs {show(bound.need)}; {show(free)} of {show(allocatable)} free"
    return text if bound.rule is BoundKind.REQUESTS else f"{text}, {show(free - left)} kept"
