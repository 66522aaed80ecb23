"""Turns zone rules into limits on how many of a group's pods each zone gets."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from math import inf
from typing import NamedTuple

import numpy as np

from webhook.api.errors import InvalidInput
from webhook.api.names import some_of
from webhook.api.requests import Amounts
from webhook.api.selectors import ZONE
from webhook.planner.rules import Rules
from webhook.planner.solver.problem import CountLimit, Mask
from webhook.planner.solver.program import Ints, Program
from webhook.planner.workload import Replicas, Unplaceable

# The integer program below has a few variables for each workload, and is easy to solve.
_SECONDS = 20


class Item(NamedTuple):
    """Pods that the solver need not tell apart.

    An item with a zone stands for those pods of one group that go to that zone.
    """

    groups: tuple[Replicas, ...]
    total: int
    zone: str = ""

    @property
    def needs(self) -> Amounts:
        return self.groups[0].needs if self.groups else {}


def zone_counts(
    items: Sequence[Item], rules: Rules, usable: Mask
) -> tuple[Ints, Ints, Ints, tuple[CountLimit, ...]]:
    """How many pods each item may have.

    Returns four things: counts that are as even as the rules allow, the smallest count of each
    item, its largest count, and the limits that tie the items' counts together.
    """
    total = np.array([item.total for item in items])
    fewest, most = np.where([bool(item.zone) for item in items], 0, total), total * usable
    places: dict[Replicas, dict[str, int]] = {}
    for at, item in enumerate(items):
        if item.zone:
            places.setdefault(item.groups[0], {})[item.zone] = at
    if not places:
        return total, total, total, ()

    def within(groups: frozenset[Replicas], zone: str) -> list[int]:
        return sorted(places[group][zone] for group in groups)

    count_limits = [
        CountLimit(dict.fromkeys(at.values(), 1), g.count, g.count) for g, at in places.items()
    ]
    for limit in rules.zone_limits:
        for zone in places[next(iter(limit.groups))]:
            members = within(limit.groups, zone)
            count_limits.append(CountLimit(dict.fromkeys(members, 1), -inf, limit.most))
            most[members] = np.minimum(most[members], min(limit.most, total.max()))
    for groups, zones, skew in rules.zone_spreads:
        for one, other in permutations(zones, 2):
            weights = dict.fromkeys(within(groups, one), 1)
            count_limits.append(
                CountLimit(weights | dict.fromkeys(within(groups, other), -1), -inf, skew)
            )
        pods = sum(group.count for group in groups)
        for zone in zones:
            members = within(groups, zone)
            fullest = min((pods + (len(zones) - 1) * skew) // len(zones), pods)
            most[members] = np.minimum(most[members], fullest)

    counts = _evenly(items, fewest, most, count_limits)
    if counts is None:
        raise _contradiction(places, most, _in_conflict(items, fewest, most, count_limits))
    for group, by_zone in places.items():
        members = list(by_zone.values())
        fewest[members] = np.maximum(group.count - (most[members].sum() - most[members]), 0)
    return counts, fewest, most, tuple(count_limits)


def _evenly(
    items: Sequence[Item], fewest: Ints, most: Ints, count_limits: list[CountLimit]
) -> Ints | None:
    """Counts that meet the limits, with as few pods as possible in each group's fullest zone."""
    program = Program(integer=True)
    counts = program.variables(0, most, fewest)
    for count_limit in count_limits:
        weights = list(count_limit.weights.values())
        program.row(counts[list(count_limit.weights)], weights, count_limit.least, count_limit.most)
    fullest: dict[Replicas, int] = {}
    for item, count in zip(items, counts, strict=True):
        if item.zone:
            if item.groups[0] not in fullest:
                fullest[item.groups[0]] = program.variables([1])[0]
            program.row([count, fullest[item.groups[0]]], [1, -1], most=0)
    solution = program.solve(_SECONDS)
    return None if solution.values is None else solution.whole(counts)


def _in_conflict(
    items: Sequence[Item], fewest: Ints, most: Ints, count_limits: list[CountLimit]
) -> Iterator[Replicas]:
    """The groups whose zone rules contradict each other.

    The limits tie items together into independent sets. This finds each set that has no solution.
    """
    tied: dict[int, frozenset[int]] = {}
    for count_limit in count_limits:
        members = frozenset(count_limit.weights).union(
            *(tied.get(at, ()) for at in count_limit.weights)
        )
        tied |= dict.fromkeys(members, members)
    suspects = [list(dict.fromkeys(tied.values()))]
    while suspects:
        sets = suspects.pop()
        members = frozenset[int]().union(*sets)
        own = [
            count_limit
            for count_limit in count_limits
            if not members.isdisjoint(count_limit.weights)
        ]
        if _evenly(items, fewest, most, own) is None:
            if half := len(sets) // 2:
                suspects += sets[half:], sets[:half]
            else:
                yield from (items[at].groups[0] for at in sorted(members))


def _contradiction(
    places: dict[Replicas, dict[str, int]], most: Ints, in_conflict: Iterator[Replicas]
) -> InvalidInput:
    for group, at in places.items():
        if _has_a_zone_rule(group) and (room := most[list(at.values())].sum()) < group.count:
            reason = (
                f"has {group.count} pods, but its zone rules allow only {room} in "
                f"{len(at)} zones; see --zones"
            )
            return Unplaceable(f"{group.name} {reason}", {group: reason})
    groups = list(in_conflict) or list(places)
    names = some_of(list(dict.fromkeys(group.name for group in groups)))
    reason = f"is bound by the zone rules of {names}, which cannot all hold; see --zones"
    message = f"the zone rules of {names} cannot all hold; see --zones"
    # Blame only the groups that have a zone rule. The other groups are in the conflict only because
    # those rules' selectors match their pods.
    authors = list(filter(_has_a_zone_rule, groups)) or groups
    return Unplaceable(message, dict.fromkeys(authors, reason))


def _has_a_zone_rule(group: Replicas) -> bool:
    spreads = any(each.key == ZONE and each.hard for each, _ in group.spreads)
    return spreads or any(term.key == ZONE for term in group.placement.anti_affinity)
