"""Enforced CapacityPolicies as further resources, of which a node has so much and a pod needs some.

Each offer becomes an empty node in a view, and `scheduling` gives the bounds on it. The plan holds
if pods that a rule binds are placed before those that it does not.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from webhook.api.capacity_policy import Exemption
from webhook.api.requests import Demand
from webhook.cluster.columns import Counts
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.view import ClusterView
from webhook.planner.fleet import Offer
from webhook.planner.workload import Replicas
from webhook.scheduling.limits import limits_of
from webhook.scheduling.resources import policy_bounds


def under_policies(
    groups: Sequence[Replicas],
    daemons: Sequence[Replicas],
    offers: Sequence[Offer],
    view: ClusterView,
) -> tuple[Sequence[Replicas], Sequence[Offer]]:
    if not view.capacity_policies.by_name:
        return groups, offers
    shop = ClusterView()
    shop.capacity_policies = view.capacity_policies.fork()
    for at, offer in enumerate(offers):
        shop.add_node(NodeRecord(str(at), {**offer.inherited, **offer.labels}, offer.allocatable))
    rows = np.array([shop.nodes.row_of[str(at)] for at in range(len(offers))])
    names: dict[tuple[object, ...], str] = {}
    room: dict[str, Counts] = {}

    def needs_of(group: Replicas, exempt: frozenset[Exemption]) -> dict[str, int]:
        demand, needs = group.record.demand, {}
        demand = Demand(group.requests, demand.limits, demand.ceilings)
        for bound in policy_bounds(shop.nodes.usage, limits_of(shop, exemptions=exempt), demand):
            left = bound.left[rows]
            name = names.setdefault(
                (exempt, bound.label, left.tobytes()), f"{bound.label} #{len(names)}"
            )
            room.setdefault(name, left)
            needs[name] = bound.need
        return needs

    claims = {group: shop.capacity_policies.exemptions(group.record) for group in groups}
    classes = list(dict.fromkeys(claims.values()))
    ruled = [
        # A pod that is exempt from more than another comes after it, and takes nothing from it.
        replace(
            g,
            policy_needs={
                k: n
                for each in classes
                if not claims[g] > each
                for k, n in needs_of(g, each).items()
            },
        )
        for g in groups
    ]
    for daemon in daemons:
        runs = np.array([offer.runs(daemon) for offer in offers])
        for exempt in classes:
            for name, need in needs_of(daemon, exempt).items():
                room[name] = room[name] - need * runs
    left = {name: np.maximum(amounts, 0).tolist() for name, amounts in room.items()}
    return ruled, [
        replace(offer, policy_room={name: amounts[at] for name, amounts in left.items()})
        for at, offer in enumerate(offers)
    ]
