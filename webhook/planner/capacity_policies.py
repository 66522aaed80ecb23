"""Turns enforced CapacityPolicies into extra resources, which nodes offer and pods request.

Each offer becomes an empty node in a view, and `scheduling` works out what each policy leaves on
that node. The plan holds if the pods that a rule applies to are scheduled before the pods that are
exempt from the rule.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from webhook.api.capacity_policy import Exemption, PolicyMode
from webhook.api.requests import Demand
from webhook.cluster.columns import Counts
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.view import ClusterView
from webhook.planner.fleet import Offer
from webhook.planner.workload import Replicas
from webhook.scheduling.limits import limits_of
from webhook.scheduling.resources import policy_bounds


def with_capacity_policies(
    groups: Sequence[Replicas],
    daemons: Sequence[Replicas],
    offers: Sequence[Offer],
    view: ClusterView,
) -> tuple[Sequence[Replicas], Sequence[Offer]]:
    if not view.capacity_policies.by_name:
        return groups, offers
    bounds = _OfferBounds(offers, view)
    claims = {group: view.capacity_policies.exemptions(group.record) for group in groups}
    classes = list(dict.fromkeys(claims.values()))
    ruled = []
    for group in groups:
        needs: dict[str, int] = {}
        for exempt in classes:
            # A pod with more exemptions is scheduled after the pods with fewer, so it takes none of
            # the room that the policy leaves to them.
            if not claims[group] > exempt:
                needs |= bounds.needs_of(group, exempt)
        ruled.append(replace(group, policy_needs=needs))
    for daemon in daemons:
        runs = np.array([offer.runs(daemon) for offer in offers])
        for exempt in classes:
            for name, need in bounds.needs_of(daemon, exempt).items():
                bounds.room[name] = bounds.room[name] - need * runs
    left = {name: np.maximum(amounts, 0).tolist() for name, amounts in bounds.room.items()}
    return ruled, [
        replace(offer, policy_room={name: amounts[at] for name, amounts in left.items()})
        for at, offer in enumerate(offers)
    ]


def keys_selected_by_policies(view: ClusterView) -> set[str]:
    """The node labels that policies select by."""
    policies = view.capacity_policies.by_name.values()
    return {each.key for policy in policies for each in policy.nodes.requirements}


def without_effect(offers: Iterable[Offer], view: ClusterView) -> dict[str, str]:
    """For each policy that has no effect on these nodes, the reason why."""
    policies, labels = view.capacity_policies, [offer.every_label for offer in set(offers)]
    reasons = {}
    for name, policy in policies.by_name.items():
        if policy.error:
            reasons[name] = f"is invalid: {policy.error}"
        elif policy.mode is not PolicyMode.ENFORCE:
            reasons[name] = f"is in {policy.mode} mode"
        elif not any(map(policy.nodes.matches, labels)):
            reasons[name] = "selects no planned node"
    return reasons


class _OfferBounds:
    """Gives each distinct bound of a policy a resource name, and records its room on each offer."""

    def __init__(self, offers: Sequence[Offer], view: ClusterView) -> None:
        self.room: dict[str, Counts] = {}
        self._names: dict[tuple[object, ...], str] = {}
        self._view = ClusterView()
        self._view.capacity_policies = view.capacity_policies.fork()
        for at, offer in enumerate(offers):
            self._view.add_node(NodeRecord(str(at), offer.every_label, offer.allocatable))
        self._rows = np.array([self._view.nodes.row_of[str(at)] for at in range(len(offers))])

    def needs_of(self, group: Replicas, exempt: frozenset[Exemption]) -> dict[str, int]:
        written, limits = group.record.demand, limits_of(self._view, exemptions=exempt)
        demand, needs = Demand(group.requests, written.limits, written.ceilings), {}
        for bound in policy_bounds(self._view.nodes.usage, limits, demand):
            left = bound.left[self._rows]
            key = exempt, bound.label, left.tobytes()
            name = self._names.setdefault(key, f"{bound.label} #{len(self._names)}")
            self.room.setdefault(name, left)
            needs[name] = bound.need
        return needs
