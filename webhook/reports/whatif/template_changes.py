"""Changes to a pod template that could let a Pending replacement run."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import Constraint, Placement
from webhook.cluster.pod_record import PodRecord
from webhook.reports.whatif.displacement import Hold
from webhook.reports.whatif.outage import UNREACHABLE
from webhook.scheduling import Evaluation, node_selection, pod_affinity, skew, volumes

_OUT_OF_SERVICE = "delete the lost nodes, or taint them node.kubernetes.io/out-of-service"
RELEASES = {
    Hold.BARE: "run it under a Deployment",
    Hold.TOLERATES: f"tolerate {UNREACHABLE} only as NoExecute, with tolerationSeconds",
    Hold.JOB_FAILS: "add a podFailurePolicy that ignores DisruptionTarget",
    Hold.OLD_POD: _OUT_OF_SERVICE,
    Hold.FROZEN: _OUT_OF_SERVICE,
}


class Change(NamedTuple):
    action: str
    edit: Callable[[PodRecord], PodRecord]


def needed(evaluation: Evaluation, is_skewed: bool) -> Iterator[Change]:
    """Those without which no number of nodes like the ones that are left would help."""
    nodes, pod, storage = evaluation.view.nodes, evaluation.pod, evaluation.storage
    left = nodes.present & ~nodes.not_ready & ~nodes.cordoned
    if not left.any():
        return
    if storage and not (volumes.within(nodes, storage.bound + storage.future) & left).any():
        action = "keep its data on storage that the other nodes reach"
        yield Change(action, _without_volumes)
    if not (node_selection.selected(nodes, pod.placement.rules) & left).any():
        yield _placement("widen its nodeSelector or node affinity", _anywhere)
    for constraint in pod.placement.constraints:
        if constraint.hard and is_skewed:
            yield from _past_lost_domains(nodes, pod, constraint)


def last_resorts(pod: PodRecord, reasons: Sequence[str]) -> Iterator[Change]:
    """Those that give up a rule."""
    placement, said = pod.placement, " ".join(reasons)
    if placement.anti_affinity and pod_affinity.ANTI_AFFINITY in said:
        action = "make its pod anti-affinity preferred"
        yield _placement(action, lambda old: replace(old, anti_affinity=()))
    elif placement.affinity:
        yield _placement("make its pod affinity preferred", lambda old: replace(old, affinity=()))
    else:
        for key in dict.fromkeys(each.key for each in placement.constraints if each.hard):
            yield _constraint(key, "set whenUnsatisfiable: ScheduleAnyway", hard=False)


def _past_lost_domains(
    nodes: NodeTable, pod: PodRecord, constraint: Constraint
) -> Iterator[Change]:
    counted = skew.domains_of(nodes, pod, constraint).names
    alive = skew.domains_of(nodes, pod, constraint._replace(honor_taints=True)).names
    if len(alive) < len(counted):
        yield _constraint(constraint.key, "set nodeTaintsPolicy: Honor", honor_taints=True)
    if 0 < len(alive) < constraint.min_domains:
        yield _constraint(constraint.key, f"set minDomains: {len(alive)}", min_domains=len(alive))


def _constraint(key: str, action: str, **fields: Any) -> Change:
    def edit(old: Placement) -> Placement:
        changed = (c._replace(**fields) if c.hard and c.key == key else c for c in old.constraints)
        return replace(old, constraints=tuple(changed))

    return _placement(f"{action} on its {key} constraint", edit)


def _placement(action: str, edit: Callable[[Placement], Placement]) -> Change:
    shared = cache(edit)  # Placements are compared by identity, so siblings must get the same one.
    return Change(action, lambda pod: replace(pod, placement=shared(pod.placement)))


def _anywhere(old: Placement) -> Placement:
    return replace(old, rules=old.rules._replace(selector=(), terms=None))


def _without_volumes(pod: PodRecord) -> PodRecord:
    placement = replace(pod.placement, ephemeral=()) if pod.placement.ephemeral else pod.placement
    return replace(pod, claims=(), placement=placement)
