"""Keeps one bad object from spoiling an answer, and makes the answer name what it left out."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import TypeVar

from webhook.api.errors import BallastError
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName, Unanswered, failure_of

T = TypeVar("T")


def ignored_policies(view: ClusterView, namespace: str | None = None) -> list[str]:
    """A sentence for each invalid policy. `ballast serve` ignores it too, so the answer holds.

    An answer about one `namespace` says nothing of other teams' policies.
    """
    invalid = (each for _, each in sorted(view.spread_policies.by_name.items()) if each.error)
    spread = (each for each in invalid if namespace is None or each.namespace in ("", namespace))
    return [
        *(
            f"CapacityPolicy {name} is ignored: {why}"
            for name, why in view.capacity_policies.errors()
        ),
        *(f"{each.title} is ignored: {each.error}" for each in spread),
    ]


def despite_faults(view: ClusterView, subject: ObjectName, answer: Callable[[ClusterView], T]) -> T:
    """If `answer` raises, find the workloads that make it raise, and answer without them.

    Those workloads are named in `view.skipped`, and their pods keep the room that they have on
    their nodes. If no workload is at fault, the error names `subject`. `answer` must not change its
    view.
    """
    try:
        return answer(view)
    except BallastError:
        raise
    except Exception:
        workloads = _pods_by_workload(view)

    def answer_for(kept: Collection[ObjectName]) -> T:
        fork = view.fork()
        for pod in (pod for name in workloads.keys() - kept for pod in workloads[name]):
            if pod.node:
                fork.nodes.charge(pod.node, pod.demand, +1)
            fork.remove_pod(pod.namespace, pod.name)
        return answer(fork)

    try:
        best = answer_for(())
    except Exception as error:
        raise Unanswered(failure_of(subject, error)) from error
    sound, untried = list[ObjectName](), [sorted(workloads)]
    while untried:
        names = untried.pop()
        try:
            best = answer_for(sound + names)
            sound += names
        except Exception as error:
            if half := len(names) // 2:
                untried += names[half:], names[:half]
            else:
                view.skipped.note(failure_of(names[0], error))
    return best


def _pods_by_workload(view: ClusterView) -> dict[ObjectName, list[PodRecord]]:
    workloads = defaultdict(list)
    for pod in view.pods:
        workloads[view.workload_of(pod)].append(pod)
    return workloads
