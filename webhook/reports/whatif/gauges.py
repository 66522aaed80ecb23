"""The verdict for each zone as metrics. It is worked out on a fork, one zone at a time."""

import logging
from collections import Counter
from collections.abc import Collection

from prometheus_client import Gauge

from webhook.api.selectors import ZONE
from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import OPTIONAL
from webhook.cluster.live import LiveView
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Isolation
from webhook.reports.faults import despite_faults
from webhook.reports.whatif.answer import WorkloadOutcome
from webhook.reports.whatif.assessment import at_rest, kinds_read, name_of
from webhook.reports.whatif.displacement import Displacement
from webhook.reports.whatif.disruptions import Disruption, losses
from webhook.reports.whatif.outcomes import Headcounts, Outcome
from webhook.runtime.pace import Pace

log = logging.getLogger(__name__)

PERIOD = 5.0
# A loss is played in this process, at about 1 KiB for each pod of the cluster.
MAX_PODS = 50_000
_BURST, _LONGEST_BURST = 100, 120.0  # Pods that the scheduler has yet to try, and seconds.
NEEDS = kinds_read(is_drain=False, is_stock=False) - OPTIONAL

SURVIVES = Gauge(
    "ballast_zone_loss_survives", "1 if every workload would recover from a zone's loss.", ["zone"]
)
PENDING = Gauge(
    "ballast_zone_loss_pending_pods", "Pods that the loss would leave Pending, at worst.", ["zone"]
)
WORKLOADS = Gauge(
    "ballast_zone_loss_workloads",
    "Workloads that would stay down, run short of nodes, or have pods held back.",
    ["zone", "outcome"],
)
_OUTCOMES = ("down", "short", "held")


class ZoneLossGauges:
    def __init__(self, live: LiveView, settings: Settings) -> None:
        self._live = live
        self._settings = settings if settings.mode is Mode.ENFORCE else None
        self._pace, self._isolation = Pace(50), Isolation("whatif")
        self._shown: list[str] = []  # The one that has waited longest comes first.
        self._was_too_large = False
        self._calm_at = live.clock()

    def pause(self) -> None:
        self._keep_only(set())

    def step(self) -> None:
        if self._pace.is_resting or self._is_too_large() or self._is_mid_burst():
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
        """Then the answer is dear and soon out of date, and the scheduler needs this process."""
        with self._live as view:
            now, queued = view.clock(), sum(pod.is_queued for pod in view.pods.unbound.values())
        if queued < _BURST:
            self._calm_at = now
        return queued >= _BURST and now < self._calm_at + _LONGEST_BURST

    def _is_too_large(self) -> bool:
        with self._live as view:
            is_too_large = len(view.pods) > MAX_PODS
        if is_too_large and not self._was_too_large:
            log.warning("no zone-loss gauges past %d pods: run `ballast whatif lose`", MAX_PODS)
            self.pause()
        self._was_too_large = is_too_large
        return is_too_large

    def _show(self, zone: str, view: ClusterView, loss: Disruption) -> None:
        def play(view: ClusterView) -> Collection[WorkloadOutcome]:
            displacement, census = Displacement(view, loss, {}), Headcounts(view)
            return Outcome(displacement, census, self._settings, explains=False).workloads.values()

        self._shown = [*(each for each in self._shown if each != zone), zone]
        rows: Collection[WorkloadOutcome] = ()
        with view.skipped.confine(name_of([loss])):
            rows = despite_faults(view, name_of([loss]), play)
        failing = Counter(_outcome(row) for row in rows if not row.recovers)
        SURVIVES.labels(zone).set(not (failing or view.skipped.failures))
        PENDING.labels(zone).set(sum(max(0, row.pending - row.already_pending) for row in rows))
        for outcome in _OUTCOMES:
            WORKLOADS.labels(zone, outcome).set(failing[outcome])

    def _keep_only(self, zones: set[str]) -> None:
        for zone in set(self._shown) - zones:
            self._shown.remove(zone)
            SURVIVES.remove(zone)
            PENDING.remove(zone)
            for outcome in _OUTCOMES:
                WORKLOADS.remove(zone, outcome)


def _outcome(row: WorkloadOutcome) -> str:
    """A StatefulSet that keeps serving is only held: every zone's loss does that to it."""
    if row.goes_down and not row.replaced:
        return "down"
    return "held" if row.pending - row.already_pending <= row.unreplaced else "short"
