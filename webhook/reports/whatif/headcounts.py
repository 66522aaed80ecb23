"""How many pods each workload has before a disruption."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from webhook.cluster.budgets import BudgetRecord, budgets_covering
from webhook.cluster.pod_identity import Owner, PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.displacement import WorkloadKey, workload_of


@dataclass(slots=True)
class Headcount:
    pods: int = 0
    ready: int = 0
    unbound: int = 0
    sample: PodRecord | None = None
    owners: tuple[Owner, ...] = ()


class Headcounts:
    """Each workload's pods before the disruption, counted a namespace at a time."""

    def __init__(self, view: ClusterView) -> None:
        self.view = view
        self._namespaces: dict[str, dict[WorkloadKey, Headcount]] = {}
        self._budgets: dict[PodIdentity, list[BudgetRecord]] = {}

    def __getitem__(self, key: WorkloadKey) -> Headcount:
        return self.in_namespace(key[0])[key]

    def in_namespace(self, namespace: str) -> dict[WorkloadKey, Headcount]:
        if (counts := self._namespaces.get(namespace)) is None:
            counts = self._count(self.view.pods.in_namespace(namespace))
            self._namespaces[namespace] = counts
        return counts

    def budgets_of(self, pod: PodIdentity) -> list[BudgetRecord]:
        if (found := self._budgets.get(pod)) is None:
            found = self._budgets[pod] = budgets_covering(self.view.budgets, pod)
        return found

    def after(self, view: ClusterView, changed: Iterable[WorkloadKey]) -> "Headcounts":
        """The counts for a later view, in which only the `changed` workloads differ."""
        later = Headcounts(view)
        later._namespaces = {name: counts.copy() for name, counts in self._namespaces.items()}
        later._budgets = self._budgets
        for key in changed:
            (namespace, _, name), owners = key, self[key].owners
            pods = [pod for owner in owners for pod in view.pods.owned_by(namespace, owner)]
            bare = None if owners else view.pods.get(namespace, name)
            later.in_namespace(namespace)[key] = later._count([bare] if bare else pods)[key]
        return later

    def _count(self, pods: Iterable[PodRecord]) -> dict[WorkloadKey, Headcount]:
        counts: dict[WorkloadKey, Headcount] = defaultdict(Headcount)
        by_identity: dict[PodIdentity, Headcount] = {}
        for pod in pods:
            if pod.terminating or pod.identity.released:
                continue
            if (count := by_identity.get(pod.identity)) is None:
                count = counts[workload_of(self.view, pod)]
                count.sample = count.sample or pod
                if (owner := pod.identity.owner) and not pod.identity.mirror:
                    by_identity[pod.identity] = count
                    count.owners += () if owner in count.owners else (owner,)
            count.pods += 1
            # A pod still reads as Ready for a while after its node has been deleted.
            count.ready += pod.ready and self.view.nodes.get(pod.node) is not None
            count.unbound += not pod.node
        return counts
