"""Asks what-if about one loss at a time, and keeps what it says of the protected workloads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from webhook.cluster.autoscalers import AutoscalerTable
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.installation import FoundInstallation
from webhook.reports.whatif.displacement import Displacement, WorkloadKey
from webhook.reports.whatif.disruptions import Disruption, losses
from webhook.reports.whatif.headcounts import Headcounts
from webhook.reports.whatif.outcomes import Outcome
from webhook.reports.whatif.requirements import Requirements

Selects = Callable[[PodIdentity], bool]

# In a larger cluster, only what-if's bound on all orders of scheduling is used. To simulate one
# order as well would take ten times as long.
_PLAYED_UP_TO = 600


class Trials:
    def __init__(self, view: ClusterView, selects: Selects, ballast: FoundInstallation) -> None:
        """Pending pods are left out. They ask for nodes themselves, and count once they run."""
        self.view, self._ballast = view.fork(), ballast
        self.view.autoscalers = AutoscalerTable(view.clock)
        for pod in list(view.pods.unbound.values()):
            self.view.remove_pod(pod.namespace, pod.name)
        self._plays = len(self.view.pods) <= _PLAYED_UP_TO
        self._census = Headcounts(self.view)
        self.losses_simulated = 0
        self.protected = dict(self._protected(selects))  # With one pod of each.

    @contextmanager
    def play(
        self, view: ClusterView, loss: Disruption, *, explains: bool = False
    ) -> Iterator[Outcome]:
        """Simulate a loss. `view` is a fork of `self.view` with other nodes, or other room."""
        self.losses_simulated += 1
        [loss] = losses(view.nodes, loss.name, loss.is_deleted)  # With the domain's new nodes.
        ballast, displacement = self._ballast, Displacement(view, loss)
        is_lost_too = ballast.nodes and ballast.nodes <= set(loss.nodes)
        settings = None if is_lost_too else ballast.settings
        yield Outcome(displacement, self._census, settings, explains=explains, plays=self._plays)
        displacement.view.pods.dismantle()

    def pending(self, view: ClusterView, loss: Disruption) -> dict[WorkloadKey, int]:
        """The pods of each protected workload that find no node, in the worst order."""
        with self.play(view, loss) as outcome:
            rows = outcome.workloads.items()
            return {key: row.pending for key, row in rows if row.pending and key in self.protected}

    def _protected(self, selects: Selects) -> Iterator[tuple[WorkloadKey, PodRecord]]:
        requirements = Requirements(self._census)
        for namespace in self.view.pods.namespaces:
            for key, count in self._census.in_namespace(namespace).items():
                pod = count.sample
                is_selected = pod and not pod.identity.belongs_to_node and selects(pod.identity)
                if pod and is_selected and not requirements.of(key).is_waived:
                    yield key, pod
