"""Keeps a pin from crowding a node while other nodes are drained or down.

Under `nodeTaintsPolicy: Honor` the scheduler leaves such nodes out of a constraint's minimum. Those
nodes come back empty, and the skew is then measured from 0. Pins to a zone that has one node left
would then have put that node past `maxSkew`, whereas stock Kubernetes would have used the other
zones' nodes.
"""

from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord
from webhook.scheduling import Evaluation, skew, taints
from webhook.scheduling.skew import SkewCheck
from webhook.spread.domain_stats import DomainStats, add_arrivals


def uncrowded(evaluation: Evaluation, stats: DomainStats, cells: list[int]) -> list[int]:
    """The cells in which the pod does not worsen the skew that shows once the nodes are back.

    If there is no such cell, all the given cells are returned.
    """
    others = [each for each in stats.rule_set.unpinned if each.honor_taints]
    if len(cells) < 2 or not others:
        return cells
    view, pod = evaluation.view, evaluation.pod
    checks = (skew.check_of(view, pod, each) for each in others)
    if not (lacking := [each for each in checks if _lacks_a_domain(view.nodes, pod, each)]):
        return cells
    harmless = usable = stats.layout.usable & (evaluation.slots() > 0)
    for check in lacking:
        add_arrivals(evaluation, check, usable)
        later_excess = max(0, int(check.counts.max(initial=0)) - check.constraint.max_skew)
        harmless = harmless & check.allows(later_excess) & check.allows()
    has_a_node = stats.layout.any_node(harmless)
    return [cell for cell in cells if has_a_node[cell]] or cells


def _lacks_a_domain(nodes: NodeTable, pod: PodRecord, check: SkewCheck) -> bool:
    def compute() -> bool:
        constraint = check.constraint._replace(honor_taints=False)
        is_counted = (every := skew.domains_of(nodes, pod, constraint)).of_row < len(every.names)
        later = is_counted & taints.tolerated_but_for_trouble(
            nodes, pod.placement.rules.tolerations
        )
        return len(skew.domain_names(nodes, constraint.key, later)) > len(check.domains.names)

    return nodes.derived((_lacks_a_domain, check.domains), compute)
