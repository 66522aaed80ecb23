"""What Ballast could do for a pod later, which decides what it may risk for that pod now."""

from functools import cached_property

from webhook.api.settings import Mode, Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.rebalancing import eligibility
from webhook.spread.rebalancing.workloads import SpreadWorkload
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_rescuable
from webhook.spread.workloads import WorkloadName


class Leeway:
    def __init__(self, view: ClusterView, pod: PodRecord, settings: Settings) -> None:
        self._view, self._pod, self._settings = view, pod, settings
        self.can_rescue = is_rescuable(pod, settings)

    @cached_property
    def can_move(self) -> bool:
        """Whether the pod could be moved once it runs. A new volume is for ever."""
        view, pod, settings = self._view, self._pod, self._settings
        owner = pod.identity.owner
        if owner is None or pod.placement.ephemeral:
            return False
        name = WorkloadName(pod.namespace, *view.controllers.workload_of(pod.namespace, owner))
        workload = SpreadWorkload(name, owner, [pod], rules_for(view, pod))
        mode, _, evict_first = workload.terms(settings)
        if mode is Mode.OFF or eligibility.why_never(view, workload, settings):
            return False
        if eligibility.why_pod_stays(view, pod):
            return False
        may_leave_a_gap = evict_first and mode is Mode.ENFORCE and not pod.claims
        return may_leave_a_gap or not eligibility.why_no_surge(view, workload)
