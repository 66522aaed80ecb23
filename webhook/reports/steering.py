"""Each workload's spread, with whether Ballast steers it and what to change if not."""

from collections import Counter, defaultdict

import msgspec

from webhook.api.names import some_of
from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.reports.workloads import RunningWorkload, survey_workloads
from webhook.spread.rules import rules_for
from webhook.spread.steering import steering_of

FOREIGN_COSTS_FIX = (
    "turn off what writes controller.kubernetes.io/pod-deletion-cost, "
    "or set --rebalance Enforce so that Ballast evens them out afterwards"
)
_SHOWN = 5


class SteeredWorkload(RunningWorkload, kw_only=True):
    pinned: int  # Of its present pods.
    steered: bool  # Its next pod would be pinned.
    reason: str
    meaning: str
    advice: str | None
    foreign_costs: bool  # Something else sets its deletion costs, and so orders its scale-downs.


def steered_workloads(
    view: ClusterView, settings: Settings, namespace: str | None = None
) -> list[SteeredWorkload]:
    """Worst first."""
    pods = view.pods.in_namespace(namespace) if namespace else view.pods
    pinned = Counter(pod.identity for pod in pods if pod.pin and not pod.terminating)
    fork, found, foreign = view.fork(), [], set(with_foreign_costs(view, namespace))
    for each in survey_workloads(view, namespace):
        with view.skipped.confine(each.workload.object_name):
            steering = steering_of(fork, each.samples[0], settings)
            found.append(
                SteeredWorkload(
                    **msgspec.structs.asdict(each.workload),
                    pinned=sum(pinned[pod.identity] for pod in each.samples),
                    steered=steering.steered,
                    reason=steering.reason.value,
                    meaning=steering.reason.meaning,
                    advice=steering.advice,
                    foreign_costs=each.workload.object_name in foreign,
                )
            )
    return found


def with_foreign_costs(view: ClusterView, namespace: str | None = None) -> list[ObjectName]:
    """The spread workloads whose scale-downs follow deletion costs that are not Ballast's.

    One such pod among several is how a user protects a pod, and Ballast steers around it.
    """
    marked: dict[ObjectName, list[PodRecord]] = defaultdict(list)
    for pod in view.pods.in_namespace(namespace) if namespace else view.pods:
        owner = pod.identity.owner
        is_foreign = pod.foreign_cost is not None or pod.has_lost_cost
        if is_foreign and owner and owner.reads_deletion_cost and not pod.terminating:
            marked[view.workload_of(pod)].append(pod)
    return sorted(
        name for name, pods in marked.items() if len(pods) > 1 and rules_for(view, pods[0])
    )


def foreign_costs_note(view: ClusterView, namespace: str | None = None) -> str | None:
    if not (names := with_foreign_costs(view, namespace)):
        return None
    listed = some_of([str(name) for name in names], _SHOWN)
    return (
        f"something else sets the pod deletion costs of {listed}, "
        "so their scale-downs are no longer steered"
    )
