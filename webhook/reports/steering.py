"""Each workload's spread, with whether Ballast steers it and what to change if not."""

from collections import Counter

import msgspec

from webhook.api.settings import Settings
from webhook.cluster.view import ClusterView
from webhook.reports.workloads import RunningWorkload, survey_workloads
from webhook.spread.steering import steering_of


class SteeredWorkload(RunningWorkload, kw_only=True):
    pinned: int  # Of its present pods.
    steered: bool  # Its next pod would be pinned.
    reason: str
    meaning: str
    advice: str | None


def steered_workloads(
    view: ClusterView, settings: Settings, namespace: str | None = None
) -> list[SteeredWorkload]:
    """Worst first."""
    pods = view.pods.in_namespace(namespace) if namespace else view.pods
    pinned = Counter(pod.identity for pod in pods if pod.pin and not pod.terminating)
    fork, found = view.fork(), []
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
                )
            )
    return found
