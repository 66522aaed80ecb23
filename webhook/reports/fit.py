"""How many more of a pod fit, where, and what runs out first.

The answer is what the scheduler would bind if such pods were created without end, and nothing
else changed: no preemption, no new nodes, and no other pod that is waiting.
"""

from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np

from webhook.api.settings import DEFAULTS
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate
from webhook.scheduling.filling import MAX_ONE_BY_ONE, fill


class NodeFit(msgspec.Struct, rename="camel"):
    name: str
    fits: int
    limited_by: str


class Fit(msgspec.Struct, rename="camel"):
    fits: int
    runs_out_first: str | None  # What stops the most nodes that the pod could otherwise use.
    nodes: list[NodeFit]  # Those that take at least one, the most first.
    limited_by: dict[str, int]  # Nodes open to the pod, by what stops the next one.
    ruled_out: dict[str, int]  # The other nodes, by the first reason.
    not_modelled: list[str]  # With any of these, the real number may differ.


def fit(view: ClusterView, pod: PodRecord) -> Fit:
    nodes, evaluation = view.nodes, evaluate(view, pod)
    eligible, ruled_out = nodes.present.copy(), Counter[str]()
    for obstacle in evaluation.closing_obstacles():
        ruled_out[obstacle.reason] += int((eligible & obstacle.rows).sum())
        eligible &= ~obstacle.rows

    # The bound that allows the fewest pods on each node; on a tie, the scheduler's own.
    bounds = list(evaluation.bounds())
    tightest = np.argmin([np.maximum(each.left // each.need, 0) for each in bounds], axis=0)
    causes = np.array([each.label for each in bounds], object)[tightest]
    placed, stopped_by, order_matters, is_cut_short = fill(evaluation)
    for reason, rows in stopped_by:
        causes[rows] = reason

    not_modelled = [*evaluation.not_modelled(), *_not_modelled(view, pod)]
    if order_matters:
        not_modelled.append(
            "the scheduler's order of placement, which matters under several topology rules"
        )
    if is_cut_short:
        not_modelled.append(f"pods past the first {MAX_ONE_BY_ONE:,}")
    limited_by = dict(Counter(causes[eligible].tolist()).most_common())
    landings = [
        NodeFit(nodes.names[row], int(placed[row]), causes[row]) for row in np.flatnonzero(placed)
    ]
    return Fit(
        fits=sum(landing.fits for landing in landings),
        runs_out_first=next(iter(limited_by), None),
        nodes=sorted(landings, key=lambda landing: (-landing.fits, landing.name)),
        limited_by=limited_by,
        ruled_out=dict(+ruled_out),
        not_modelled=not_modelled,
    )


def _not_modelled(view: ClusterView, pod: PodRecord) -> Iterator[str]:
    if pod.placement.gated:
        yield "scheduling gates"
    if pod.placement.scheduler not in DEFAULTS.schedulers:
        yield f"the rules of the scheduler {pod.placement.scheduler}"
    for name, quota in view.quotas.get(pod.namespace, {}).items():
        if (room := quota.room_for(pod)) is not None:
            yield f"ResourceQuota {name}, which lets in {room} more"
    namespace = view.namespaces[pod.namespace].labels
    for policy in view.spread_policies.matching(namespace, pod.identity.labels):
        if not policy.audit:
            yield f"SpreadPolicy {policy.name}"
    for policy_name, error in view.capacity_policies.errors():
        yield f"CapacityPolicy {policy_name}, which is invalid: {error}"
    for resource in view.unseen:
        if resource in (Kind.CAPACITY_POLICIES, Kind.SPREAD_POLICIES, Kind.QUOTAS):
            yield f"{resource}, for want of the right to list them"
