"""Packs today's pods more tightly and changes nothing else, for the like-for-like saving.

Each pod keeps its zone, its architecture, its capacity type and its node's taints. So its volumes
and its zone rules hold as they do now. Only the instance types that the cluster already has are
used, with the allocatable that their nodes report.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from webhook.api.errors import InvalidInput
from webhook.api.objects import Taint
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.node_record import NodeRecord
from webhook.planner.allocatable import instance_type_of
from webhook.planner.attachments import with_volume_limits
from webhook.planner.capacity_policies import keys_selected_by_policies, with_capacity_policies
from webhook.planner.catalog import InstanceType
from webhook.planner.fleet import FleetSpec, Offer
from webhook.planner.offers import ARCH
from webhook.planner.planning import plan
from webhook.planner.rules import rules_of
from webhook.planner.solver.budget import Budget
from webhook.planner.spot import spot_label
from webhook.planner.workload import Inputs, Replicas
from webhook.scheduling import taints


def current_offers(
    inputs: Inputs, types: Mapping[str, InstanceType], volume_price: float
) -> dict[str, Offer]:
    """An offer for each of today's nodes that the catalogue has a price for, by the node's name."""
    offers = {}
    for node in inputs.nodes:
        if instance := types.get(instance_type_of(node).lower()):
            is_spot = spot_label(node.labels) is not None
            price = instance.price_of(is_spot) + volume_price
            offers[node.name] = Offer(instance, node.labels, {}, price, node.allocatable, is_spot)
    return offers


def repacked(today: Inputs, offers: Mapping[str, Offer], budget: Budget) -> Counter[Offer]:
    """The nodes that are left after repacking. `today` must hold only the pods on `offers`."""
    pools: defaultdict[object, list[NodeRecord]] = defaultdict(list)
    for node in today.nodes:
        if offer := offers.get(node.name):
            pools[
                offer.zone, node.labels.get(ARCH), offer.is_spot, _dedicating_taints(node)
            ].append(node)
    fleet, waiting = Counter[Offer](), len(offers)
    for nodes in sorted(pools.values(), key=len):
        fleet += _repacked_pool(today, nodes, offers, budget.share(len(nodes) / waiting))
        waiting -= len(nodes)
    return fleet


def _dedicating_taints(node: NodeRecord) -> frozenset[Taint]:
    """The taints that dedicate a node to certain pods.

    Kubernetes' own taints are left out, because they only say that the node has a problem.
    """
    blocking = filter(taints.is_blocking, node.taints)
    return frozenset(each for each in blocking if not each.key.startswith("node.kubernetes.io/"))


def _repacked_pool(
    today: Inputs, nodes: Sequence[NodeRecord], offers: Mapping[str, Offer], budget: Budget
) -> Counter[Offer]:
    names = {node.name for node in nodes}
    counted = (
        (each, sum(each.hosts[name] for name in each.hosts.keys() & names)) for each in today.groups
    )
    groups = [replace(each, count=count) for each, count in counted if count]
    if not groups:
        return Counter()
    daemons = [each for each in today.daemons if _reaches(each, nodes[0], names)]
    tested = {
        r.key
        for each in (*groups, *daemons)
        for term in each.node_selectors
        for r in term.requirements
    }
    kinds = {}
    for offer in (offers[node.name] for node in nodes):
        labels = frozenset(
            (key, offer.labels.get(key))
            for key in (tested | keys_selected_by_policies(today.view)) - {HOSTNAME}
        )
        kinds[offer.instance.name, labels, frozenset(offer.allocatable.items())] = offer
    as_it_is = Counter(offers[name] for name in names)

    groups, daemons, shapes = with_volume_limits(groups, daemons, list(kinds.values()), today)
    ruled, limited = with_capacity_policies(groups, daemons, shapes, today.view)
    zones = [nodes[0].labels.get(ZONE, "")]
    try:
        rules = replace(
            rules_of(ruled, daemons, zones, today.view), zone_limits={}, zone_spreads={}
        )
        fleet = plan(
            FleetSpec(ruled, daemons, rules, limited, zones), budget.seconds, budget.gap
        ).fleet
    except InvalidInput:  # Some running pod would not be allowed onto its own node again.
        return as_it_is
    tighter = sum(
        (Counter({batch.offer: batch.count}) for batch in fleet.batches), Counter[Offer]()
    )
    return tighter if fleet.cost < sum(offer.price for offer in as_it_is.elements()) else as_it_is


def _reaches(daemon: Replicas, node: NodeRecord, names: set[str]) -> bool:
    tolerations = daemon.placement.rules.tolerations
    is_there = not names.isdisjoint(daemon.hosts)
    return is_there or all(taints.tolerates(tolerations, each) for each in _dedicating_taints(node))
