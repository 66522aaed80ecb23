"""Reports the workloads that are skewed, and those that Ballast has stopped steering."""

from collections.abc import Iterator

from prometheus_client import Gauge

from webhook.api.annotations import IGNORE
from webhook.api.names import KUBE_SYSTEM
from webhook.api.objects import Metadata
from webhook.api.settings import Settings
from webhook.cluster.live import LiveView
from webhook.cluster.paused_owners import PauseCause
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client
from webhook.kube.events import EventRecorder
from webhook.kube.isolation import Isolation
from webhook.kube.resources import Resource
from webhook.runtime.pace import Pace
from webhook.spread.balance import balance_of
from webhook.spread.decisions import Reason
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_exempt, is_served
from webhook.spread.steering import steering_of
from webhook.spread.workloads import WorkloadName, by_workload

_LABELS = ("workload_namespace", "kind", "workload")
SKEWED = Gauge("ballast_workload_skew", "A workload's skew, if above maxSkew.", (*_LABELS, "key"))
UNSTEERED = Gauge(
    "ballast_workload_unsteered",
    "1 if a workload's new pods have stopped getting pins.",
    (*_LABELS, "reason"),
)

PERIOD = 1.0
MAX_SERIES = 200  # The limit for each gauge. A lost zone can skew every workload at once.

# These reasons are someone's choice, so they are not reported.
_CHOSEN = frozenset(
    {
        Reason.OPTED_OUT,
        Reason.NOT_SELECTED,
        Reason.NOTHING_TO_SPREAD,
        Reason.NO_GAIN,
        Reason.AUDITED,
        Reason.OFF,
    }
)

_WHAT_HAPPENED = {
    PauseCause.REPLACED: "It kept replacing healthy pods that had a pin",
    PauseCause.REFUSED: "An admission rule refused its pods that had a pin",
    PauseCause.RESCUED: "Its pinned pods kept waiting for a node",
}

_Series = dict[tuple[str, ...], int]  # Keyed by the workload's name and one more label.


class Monitor:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._live, self._settings = live, settings
        self._events = EventRecorder(client)
        self._pace, self._isolation = Pace(50), Isolation("workloads")
        self._shown: dict[Gauge, set[tuple[str, ...]]] = {SKEWED: set(), UNSTEERED: set()}
        self._once_steered: set[WorkloadName] = set()
        self._told: set[Owner] = set()

    def pause(self) -> None:
        for gauge in self._shown:
            self._show(gauge, {})

    def step(self) -> None:
        self._tell_owners()
        if not self._pace.is_resting:
            with self._pace.working():
                self._survey(self._live.fork())

    def _survey(self, fork: ClusterView) -> None:
        skewed: _Series = {}
        unsteered: _Series = {}
        once_steered = set()
        for namespace in fork.namespaces.matching(self._settings.namespaces) | {KUBE_SYSTEM}:
            pods = [pod for pod in fork.pods.in_namespace(namespace) if not pod.terminating]
            pinned = {pod.identity for pod in pods if pod.steered_to}
            unpinned = {pod.identity: pod for pod in pods if not pod.steered_to}
            for name, samples in by_workload(fork, namespace).items():
                if not is_served(fork, samples[0][0], self._settings):
                    continue
                identities = {pod.identity for pod, _ in samples}
                if name in self._once_steered or identities & pinned:
                    once_steered.add(name)
                # A workload has lost nothing while all its pods have a pin.
                doubted = identities & unpinned.keys() if name in once_steered else ()
                with self._isolation.confine(name.object_name):
                    for key, skew in _excess_skews(fork, samples[0][0]):
                        skewed[*name, key] = skew
                    for identity in list(doubted)[:1]:
                        steered, reason = steering_of(fork, unpinned[identity], self._settings)
                        if not steered and reason not in _CHOSEN:
                            unsteered[*name, reason.value] = 1
            fork.pods.tallies.drop_idle()
        self._once_steered = once_steered
        self._show(SKEWED, skewed)
        self._show(UNSTEERED, unsteered)

    def _show(self, gauge: Gauge, series: _Series) -> None:
        worst = set(sorted(series, key=lambda labels: (-series[labels], labels))[:MAX_SERIES])
        for labels in self._shown[gauge] - worst:
            gauge.remove(*labels)
        for labels in worst:
            gauge.labels(*labels).set(series[labels])
        self._shown[gauge] = worst

    def _tell_owners(self) -> None:
        with self._live as view:
            paused = view.paused.by_owner.copy()
        for owner in paused.keys() - self._told:
            namespace, cause, _ = paused[owner]
            message = (
                f"{_WHAT_HAPPENED[cause]}, so its pods get no pin for {cause.seconds / 60:.0f} "
                f"minutes. To end pins for good, set {IGNORE}=true on the pods"
            )
            kind = Resource(owner.api_version, owner.kind, "", True)
            about = Metadata(name=owner.name, namespace=namespace, uid=owner.uid)
            self._events.record(kind, about, cause.value, message, warning=True)
        self._told = set(paused)


def _excess_skews(view: ClusterView, pod: PodRecord) -> Iterator[tuple[str, int]]:
    for rule in () if is_exempt(view, pod) else rules_for(view, pod):
        if rule.adds and (skew := balance_of(view, pod, rule).skew) > rule.constraint.max_skew:
            yield rule.key, skew
