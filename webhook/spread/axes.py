"""An axis holds the domains of one rule: which can take a pod, and which set the minimum count."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webhook.api.selectors import HOSTNAME
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.tally import DomainMap
from webhook.scheduling import Evaluation, node_selection, skew, taints, volumes
from webhook.spread.rules import SpreadRule
from webhook.spread.scale_up_options import ScaleUpOptions, starting_nodes

Loads = NDArray[np.float64]

_LAST_RESORT = 1e9


class Minimum(NamedTuple):
    """What a rule's skew is measured from."""

    domains: list[bool]  # The minimum is the count of the emptiest of these domains.
    is_zero: bool  # The minimum is 0, because there are fewer domains than minDomains.


@dataclass(frozen=True)
class Axis:
    domains: DomainMap
    live: Mask  # The domains that can take the pod, or could on a new node.
    empty: list[str]  # The live domains that have no node for this pod yet.
    discovered: list[str]  # The empty domains that only an autoscaler names.
    minimum: Minimum  # The scheduler's minimum, unless a policy or a volume changes it.
    minimum_in_an_outage: Minimum  # The minimum without lost domains. A drained one is not lost.
    # Under stock Kubernetes, a domain that cannot take the pod would keep it Pending.
    has_outage: bool
    weights: Loads | None
    minimums: Counts

    @cached_property
    def is_live(self) -> list[bool]:
        return list(self.live.tolist())

    @cached_property
    def declared_empty(self) -> list[str]:
        return [name for name in self.empty if name not in self.discovered]

    def load(self, pods: list[int]) -> Sequence[float]:
        """How far ahead each domain would be with one more pod. The lowest is next in line."""
        if self.weights is None:
            return pods
        # This is Webster's method, which gives each domain exactly its share whenever that share is
        # a whole number.
        weights = np.maximum(self.weights / self.weights.mean(), 1 / _LAST_RESORT)
        counts = np.array(pods)
        short = counts < self.minimums
        loads = np.where(short, (counts - self.minimums) * _LAST_RESORT, (counts + 0.5) / weights)
        return list(loads.tolist())


def axis_of(evaluation: Evaluation, rule: SpreadRule, options: ScaleUpOptions) -> Axis:
    nodes, placement = evaluation.view.nodes, evaluation.pod.placement
    constraint, key, wants = rule.constraint, rule.key, placement.rules
    storage, up = evaluation.storage or volumes.NO_STORAGE, options.nodes_up(nodes)
    is_tied = bool(storage.bound)  # A pod with a bound volume asks for no other domain.
    healthy = taints.open_to(nodes, wants.tolerations) & up & volumes.within(nodes, storage.bound)
    if rule.fallback_after is not None:
        # Ballast never pins the pod to a domain in which its volume cannot be made, so
        # fallbackAfter would never give that domain up. The domain is therefore left out of the
        # minimum from the start.
        healthy &= volumes.within(nodes, storage.future)

    hard_keys = {each.key for each in placement.constraints if each.hard}
    counted = skew.counted_nodes(nodes, wants, constraint, hard_keys)
    any_taint = skew.counted_nodes(nodes, wants, constraint._replace(honor_taints=False), hard_keys)
    existing = skew.domain_names(nodes, key, any_taint)
    live = set(skew.domain_names(nodes, key, counted & healthy))
    opening = _could_open(evaluation, rule, options) - live
    names = [domain.name for domain in rule.declared] or sorted({*existing, *opening})
    if rule.declared and rule.insists and key != HOSTNAME and not is_tied:
        opening |= set(names) - set(existing)
    empty = [n for n in names if n in opening and node_selection.could_select(wants, key, n)]
    discovered = [] if rule.declared else empty
    live.update(empty)

    def minimum(of: Collection[str], existing: int) -> Minimum:
        return Minimum([name in of for name in names], existing < constraint.min_domains)

    # No pod waits for a domain that only an autoscaler names, unless the scheduler counts it.
    known = constraint.min_domains if is_tied else len(rule.declared or existing)
    usual = in_an_outage = minimum(live.difference(discovered), known)
    has_outage = False
    if rule.kept_by_scheduler:
        seen = set(skew.domain_names(nodes, key, counted))
        # Pods wait for a drained domain to come back, unless the domain is one node. A node may be
        # drained for good, and Ballast pins pods to nodes only when a policy asks for that.
        returning, awaits_drains = healthy, key != HOSTNAME and not options.is_evicted
        if awaits_drains:
            returning = taints.open_but_for_a_drain(nodes, wants.tolerations) & up
        lost = set(existing) - {*skew.domain_names(nodes, key, any_taint & returning), *empty}
        if lost and awaits_drains:
            lost &= set(skew.domain_names(nodes, key, any_taint & ~_rebooting(nodes)))
        as_stock = minimum(seen, len(seen))
        if not is_tied:
            usual, in_an_outage = as_stock, minimum(seen - lost, len(seen | lost))
        has_outage = in_an_outage != as_stock
    weights = np.array([domain.weight for domain in rule.declared], np.float64)
    return Axis(
        domains=skew.map_domains(nodes, key, counted, names),
        live=np.array([name in live for name in names], np.bool_),
        empty=empty,
        discovered=discovered,
        minimum=usual,
        minimum_in_an_outage=in_an_outage,
        has_outage=has_outage,
        weights=weights if rule.declared else None,
        minimums=np.array([domain.min for domain in rule.declared], np.int64),
    )


def _could_open(evaluation: Evaluation, rule: SpreadRule, options: ScaleUpOptions) -> set[str]:
    """The domains that have no node for the pod now, but in which a new node would take it.

    A domain with a node that is down or being drained is left out, since it comes back by itself.
    """
    if options.growth is None:
        return set()
    nodes, key = evaluation.view.nodes, rule.key
    selected = node_selection.selected(nodes, evaluation.pod.placement.rules)
    starting = starting_nodes(evaluation.view)
    troubled = (nodes.not_ready | nodes.cordoned | taints.of_trouble(nodes)) & ~starting
    names = {*options.domains(key), *skew.domain_names(nodes, key, selected & starting)}
    if options.steers(key) and not (evaluation.storage and evaluation.storage.future):
        names |= {domain.name for domain in rule.declared}
    names -= set(skew.domain_names(nodes, key, selected & troubled))
    return {name for name in names if not options.is_ruled_out(((key, name),))}


def _rebooting(nodes: NodeTable) -> Mask:
    """The nodes that are rebooting.

    A domain with only such nodes is in maintenance, and not lost.
    """
    mask = nodes.cordoned & nodes.not_ready
    for row in np.flatnonzero(mask):
        node = nodes.records[row]
        mask[row] = node is not None and node.is_rebooting
    return mask
