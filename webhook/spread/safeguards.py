"""What Ballast could do later to correct a pin. That decides which risks the pin may take."""

from functools import cached_property

from webhook.api.settings import Mode, Settings
from webhook.cluster.budgets import budgets_covering
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import volumes
from webhook.spread.rebalancing import eligibility
from webhook.spread.rebalancing.workloads import SpreadWorkload
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_rescuable
from webhook.spread.workloads import WorkloadName


class Safeguards:
    def __init__(
        self, view: ClusterView, pod: PodRecord, settings: Settings, can_wait: bool = False
    ) -> None:
        self._view, self._pod, self._settings = view, pod, settings
        self.can_rescue = is_rescuable(pod, settings)
        self.can_wait = can_wait  # The pod replaces one that is being moved and still serves.

    @cached_property
    def can_move(self) -> bool:
        """Whether the pod could be moved once it runs.

        A new volume ties it to its domain for good.
        """
        view, pod, settings = self._view, self._pod, self._settings
        owner = pod.identity.owner
        if owner is None or pod.placement.ephemeral:
            return False
        if pod.claims and (storage := volumes.storage_of(view, pod)) and storage.provisions:
            return False
        name = WorkloadName(pod.namespace, *view.controllers.workload_of(pod.namespace, owner))
        workload = SpreadWorkload(name, owner, [pod], rules_for(view, pod))
        mode, _, evict_first = workload.terms(settings)
        if mode is Mode.OFF or eligibility.why_never(view, workload, settings):
            return False
        is_covered_twice = len(budgets_covering(view.budgets, pod.identity)) > 1
        if is_covered_twice or eligibility.why_pod_is_skipped(view, pod):
            return False
        may_leave_a_gap = evict_first and mode is Mode.ENFORCE and not pod.claims
        if eligibility.why_no_surge(view, workload):
            return may_leave_a_gap
        return self._has_quota_for_a_move(owner)

    def _has_quota_for_a_move(self, owner: Owner) -> bool:
        """Whether the quotas admit one more pod, once the controller has all that it wants."""
        view, pod = self._view, self._pod
        quotas = view.quotas.get(pod.namespace, {}).values()
        if not (limiting := [each for each in quotas if each.room_for(pod) is not None]):
            return True
        controller = view.controllers.get(pod.namespace, owner)
        wanted = controller.replicas if controller else 0
        to_come = max(1, wanted - view.pods.size_of(pod.namespace, owner))
        pods = [*view.pods.samples(pod.namespace), (pod, to_come + 1)]
        return all(quota.holds(pods) for quota in limiting)
