"""Which workloads of a drain could start their replacements first, by the webhook's own rules."""

from functools import cached_property

from webhook.api.settings import Settings
from webhook.cluster.evictions import EvictionRequest
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif import outage
from webhook.reports.whatif.displacement import Displacement, WorkloadKey
from webhook.scheduling import taints
from webhook.spread.drains import deadlines, needs, surging
from webhook.spread.drains.competition import quota_short_of
from webhook.spread.drains.needs import DeploymentPod


class Surges:
    def __init__(self, before: ClusterView, drain: Displacement, settings: Settings) -> None:
        self._before, self._drain, self._settings = before, drain, settings
        self._possible: dict[WorkloadKey, bool] = {}

    def as_admission_sees(self, view: ClusterView) -> ClusterView:
        """A fork in which the evictions have been requested, so replacements may leave a zone."""
        fork = view.fork()
        for loss in self._drain.losses.values():
            for pod, replica_set, *_ in filter(None, map(self._subject, loss.pods)):
                fork.evictions.keep(EvictionRequest(pod, replica_set, fork.clock()))
        return fork

    def pods_kept(self, key: WorkloadKey) -> int:
        """How many Ready pods the webhook would try to leave the workload."""
        subject = self._subject(self._drain.lost_by(key)[0])
        return needs.pods_needed(self._before, subject) if subject else 0

    def is_possible(self, key: WorkloadKey) -> bool:
        """Whether a workload's replacements could start before its old pods go.

        Ask only about a workload whose replacements find nodes once the old pods are gone.
        """
        if key not in self._possible:
            alike = {pod.identity: pod for pod in self._drain.lost_by(key) if pod.ready}
            self._possible[key] = all(map(self._could_start_first, alike.values()))
        return self._possible[key]

    def _could_start_first(self, pod: PodRecord) -> bool:
        subject = self._subject(pod)
        if subject is None or surging.why_cannot_surge(self._before, subject):
            return False
        if not deadlines.longest_hold(self._before, pod, self._settings):
            return False
        # A budget makes the pod wait for its turn. Any other pod may find the spare quota taken.
        if pod.namespace in self._short_of_quota and not needs.blocking_budget(self._before, pod):
            return False
        if not _minds_the_old_pod(pod):
            return True
        obstacle = surging.why_no_place(self._cordoned, pod, self._settings)
        self._cordoned.add_pod(pod)
        return obstacle is None

    def _subject(self, pod: PodRecord) -> DeploymentPod | None:
        subject = needs.with_deployment(self._before, pod)
        is_left_out = subject and needs.opt_out_of(self._before, subject, self._settings)
        return None if is_left_out else subject

    @cached_property
    def _short_of_quota(self) -> set[str]:
        """The namespaces whose quota cannot spare a replacement for every held pod at once."""
        held: dict[str, list[PodRecord]] = {}
        for loss in self._drain.losses.values():
            pod = loss.pods[0]
            if self._before.quotas.get(pod.namespace) and (subject := self._subject(pod)):
                remaining = subject.deployment.replicas - len(loss.pods)
                count = needs.pods_needed(self._before, subject) - remaining
                if count > 0 and surging.why_cannot_surge(self._before, subject) is None:
                    held.setdefault(pod.namespace, []).extend(loss.pods[:count])
        return {name for name, pods in held.items() if quota_short_of(self._before, pods)}

    @cached_property
    def _cordoned(self) -> ClusterView:
        """The cluster as the first eviction finds it."""
        fork = self.as_admission_sees(self._before)
        for node in filter(None, map(fork.nodes.get, self._drain.disruption.nodes)):
            fork.nodes.put(outage.cordoned(node))
        return fork


def _minds_the_old_pod(pod: PodRecord) -> bool:
    """Whether the old pod, still running on its cordoned node, could affect its replacement."""
    placement = pod.placement
    return bool(
        placement.constraints
        or placement.anti_affinity
        or placement.device_claims
        or placement.unmodelled
        or pod.has_volumes
        or taints.tolerates(placement.rules.tolerations, taints.CORDON)
    )
