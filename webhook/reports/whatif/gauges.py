"""Exports the verdict for each zone as metrics. It is worked out on a fork, one zone at a time."""

from collections import Counter
from collections.abc import Collection

from prometheus_client import Gauge

from webhook.api.selectors import ZONE
from webhook.api.settings import Mode, Settings
from webhook.cluster.autoscalers import could_hide_a_failure
from webhook.cluster.kinds import FOR_INSTALLATION, OPTIONAL
from webhook.cluster.live import LiveView
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Isolation
from webhook.reports.faults import despite_faults
from webhook.reports.installation import nodes_of_replicas
from webhook.reports.whatif.answer import RecoveryKind, WorkloadOutcome
from webhook.reports.whatif.assessment import at_rest, kinds_read, name_of
from webhook.reports.whatif.displacement import Displacement
from webhook.reports.whatif.disruptions import Disruption, losses
from webhook.reports.whatif.headcounts import Headcounts
from webhook.reports.whatif.outcomes import Outcome
from webhook.reports.whatif.requirements import Requirements
from webhook.runtime.pace import Pace

PERIOD = 5.0
# A burst is this many pods that the scheduler has yet to try. The gauges wait for at most this many
# seconds of one.
_BURST, _LONGEST_BURST = 100, 120.0
NEEDS = kinds_read(is_drain=False, is_stock=False) - OPTIONAL - FOR_INSTALLATION

SURVIVES = Gauge(
    "ballast_zone_loss_survives",
    "1 if every workload would meet its requirement after a zone's loss.",
    ["zone"],
)
PENDING = Gauge(
    "ballast_zone_loss_pending_pods", "Pods that the loss would leave Pending, at worst.", ["zone"]
)
WORKLOADS = Gauge(
    "ballast_zone_loss_workloads",
    "Workloads that a zone's loss would hurt. Those that fail their requirement "
    "are down or short. Those that pass are held if they cannot recover, and "
    "needs_nodes if they recover only on new nodes.",
    ["zone", "outcome"],
)
_OUTCOMES = ("down", "short", "held", "needs_nodes")


class ZoneLossGauges:
    def __init__(self, live: LiveView, settings: Settings) -> None:
        self._live = live
        self._settings = settings if settings.mode is Mode.ENFORCE else None
        self._home = settings.namespace, settings.name
        self._pace, self._isolation = Pace(50), Isolation("whatif")
        self._shown: list[str] = []  # The zone whose gauges are oldest comes first.
        self._calm_at = live.clock()

    def pause(self) -> None:
        self._keep_only(set())

    def step(self) -> None:
        if self._pace.is_resting or self._is_mid_burst():
            return
        with self._pace.working():
            view = at_rest(self._live.fork(self._isolation))
            every = losses(view.nodes, ZONE) if ZONE in view.nodes.label_keys else []
            # With one zone the answer is known, and an alert about it would never end.
            zones = {each.name.partition("=")[2]: each for each in every if len(every) > 1}
            self._keep_only(set(zones))
            if queue := [*(zone for zone in zones if zone not in self._shown), *self._shown]:
                self._show(queue[0], view, zones[queue[0]])

    def _is_mid_burst(self) -> bool:
        """Whether the scheduler is working through a burst of pods.

        The answer then costs much and is soon out of date, and the scheduler needs this process.
        """
        with self._live as view:
            now, queued = view.clock(), sum(pod.is_queued for pod in view.pods.unbound.values())
        if queued < _BURST:
            self._calm_at = now
        return queued >= _BURST and now < self._calm_at + _LONGEST_BURST

    def _show(self, zone: str, view: ClusterView, loss: Disruption) -> None:
        def play(view: ClusterView) -> tuple[Collection[WorkloadOutcome], bool]:
            displacement, headcounts = Displacement(view, loss), Headcounts(view)
            settings = None if self._is_lost_with(view, loss) else self._settings
            outcome = Outcome(displacement, headcounts, settings, explains=False)
            displacement.view.pods.dismantle()
            return outcome.workloads.values(), not Requirements(headcounts).invalid()

        self._shown = [*(each for each in self._shown if each != zone), zone]
        rows: Collection[WorkloadOutcome] = ()
        is_valid = False
        with view.skipped.confine(name_of([loss])):
            rows, is_valid = despite_faults(view, name_of([loss]), play)
        failing = Counter(map(_outcome, rows))
        is_known = is_valid and not could_hide_a_failure(view.skipped.failures)
        SURVIVES.labels(zone).set(is_known and all(row.passes for row in rows))
        PENDING.labels(zone).set(sum(max(0, row.pending - row.already_pending) for row in rows))
        for outcome in _OUTCOMES:
            WORKLOADS.labels(zone, outcome).set(failing[outcome])

    def _is_lost_with(self, view: ClusterView, loss: Disruption) -> bool:
        own = nodes_of_replicas(view, *self._home)
        return bool(own) and own <= set(loss.nodes)

    def _keep_only(self, zones: set[str]) -> None:
        for zone in set(self._shown) - zones:
            self._shown.remove(zone)
            SURVIVES.remove(zone)
            PENDING.remove(zone)
            for outcome in _OUTCOMES:
                WORKLOADS.remove(zone, outcome)


def _outcome(row: WorkloadOutcome) -> str | None:
    """A workload's `outcome` label.

    A workload that passes without recovering, such as a StatefulSet that keeps its quorum, is
    "held".
    """
    if row.passes:
        return {RecoveryKind.NEW_NODES: "needs_nodes", RecoveryKind.NONE: "held"}.get(row.recovery)
    return "down" if row.goes_down else "short"
