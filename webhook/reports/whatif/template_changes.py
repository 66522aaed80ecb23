"""Changes to a pod template that could let a Pending replacement run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import Constraint, Placement
from webhook.cluster.pod_record import PodRecord
from webhook.reports.whatif.displacement import Hold
from webhook.reports.whatif.disruptions import Disruption
from webhook.reports.whatif.outage import UNREACHABLE
from webhook.scheduling import Evaluation, node_selection, pod_affinity, skew, volumes
from webhook.scheduling.verdicts import UNLIMITED

_OUT_OF_SERVICE = "in the outage, taint the lost nodes node.kubernetes.io/out-of-service"
RELEASES = {
    Hold.BARE: "run it under a Deployment",
    Hold.TOLERATES: f"tolerate {UNREACHABLE} only as NoExecute, with tolerationSeconds",
    Hold.JOB_FAILS: "add a podFailurePolicy that ignores DisruptionTarget",
    Hold.OLD_POD: _OUT_OF_SERVICE,
    Hold.FROZEN: _OUT_OF_SERVICE,
}


class PodEdit(NamedTuple):
    action: str
    edit: Callable[[PodRecord], PodRecord]


def needed(
    evaluation: Evaluation, pods: int, steered: Collection[str], lost: Disruption
) -> Iterator[PodEdit]:
    """Those that cost nothing, or that no new node could stand in for.

    Ballast gets past a lost domain by itself on the `steered` keys.
    """
    nodes = evaluation.view.nodes
    if not lost.can_be_made_good:
        yield from _untie(evaluation)
    for check in evaluation.skew_checks():
        homes = check.domains.of_row[nodes.present & ~nodes.not_ready & ~nodes.cordoned]
        endless = np.isin(np.arange(len(check.counts)), homes) * UNLIMITED
        if check.constraint.key not in steered and check.most_in_each(endless).sum() < pods:
            yield from _past_lost_domains(nodes, evaluation.pod, check.constraint)


def last_resorts(evaluation: Evaluation, reasons: Sequence[str]) -> Iterator[PodEdit]:
    """Those that give up a rule."""
    placement = evaluation.pod.placement
    if untied := list(_untie(evaluation)):
        yield from untied
    elif placement.anti_affinity and pod_affinity.ANTI_AFFINITY in " ".join(reasons):
        action = "make its pod anti-affinity preferred"
        yield _placement(action, lambda old: replace(old, anti_affinity=()))
    elif placement.affinity:
        yield _placement("make its pod affinity preferred", lambda old: replace(old, affinity=()))
    else:
        for key in dict.fromkeys(each.key for each in placement.constraints if each.hard):
            yield _constraint(key, "set whenUnsatisfiable: ScheduleAnyway", hard=False)


def _untie(evaluation: Evaluation) -> Iterator[PodEdit]:
    """For a pod that can run only on the nodes that go."""
    nodes, storage = evaluation.view.nodes, evaluation.storage
    left = nodes.present & ~nodes.not_ready & ~nodes.cordoned
    if not left.any():
        return
    if storage and not (volumes.within(nodes, storage.bound + storage.future) & left).any():
        yield PodEdit("keep its data on storage that the other nodes reach", _without_volumes)
    if not (node_selection.selected(nodes, evaluation.pod.placement.rules) & left).any():
        yield _placement("widen its nodeSelector or node affinity", _anywhere)


def _past_lost_domains(
    nodes: NodeTable, pod: PodRecord, constraint: Constraint
) -> Iterator[PodEdit]:
    counted = skew.domains_of(nodes, pod, constraint).names
    alive = skew.domains_of(nodes, pod, constraint._replace(honor_taints=True)).names
    if len(alive) < len(counted):
        yield _constraint(constraint.key, "set nodeTaintsPolicy: Honor", honor_taints=True)
    if 0 < len(alive) < constraint.min_domains:
        yield _constraint(constraint.key, f"set minDomains: {len(alive)}", min_domains=len(alive))


def _constraint(key: str, action: str, **fields: Any) -> PodEdit:
    def edit(old: Placement) -> Placement:
        changed = (c._replace(**fields) if c.hard and c.key == key else c for c in old.constraints)
        return replace(old, constraints=tuple(changed))

    return _placement(f"{action} on its {key} constraint", edit)


def _placement(action: str, edit: Callable[[Placement], Placement]) -> PodEdit:
    shared = cache(edit)  # Placements are compared by identity, so siblings must get the same one.
    return PodEdit(action, lambda pod: replace(pod, placement=shared(pod.placement)))


def _anywhere(old: Placement) -> Placement:
    return replace(old, rules=old.rules._replace(selector=(), terms=None))


def _without_volumes(pod: PodRecord) -> PodRecord:
    placement = replace(pod.placement, ephemeral=()) if pod.placement.ephemeral else pod.placement
    return replace(pod, claims=(), placement=placement)
