"""The pins that Ballast would give a batch of new pods."""

from msgspec.structs import replace

from webhook.api.annotations import Pairs
from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread import decide
from webhook.spread.decisions import Decision, Pin, Reason
from webhook.spread.rules import unpinned_constraints

# A pod that may preempt gets no pin to a domain that is nearly full.
_MARGIN = 2


def first_decision(view: ClusterView, pod: PodRecord, settings: Settings | None) -> Decision | None:
    """None if Ballast would not be asked."""
    if settings and settings.namespaces.matches(view.namespaces[pod.namespace].labels):
        return decide(view, pod, settings)
    return None


def at_once(
    pods: list[PodRecord], first: Decision | None, taken: int = 0
) -> list[PodRecord] | None:
    """The pods as admitted, where that follows from the first decision. `taken` is room that the
    view does not show as used yet.

    While every domain has room for them all, pins on one key go to the emptiest.
    """
    if first is None or not first.rules or first.reason is Reason.UNKNOWN_VOLUME:
        return pods
    if first.reason is Reason.VOLUME:  # A batch's volumes are all in one place.
        return [_pinned(pod, first.labels) for pod in pods]
    if not (isinstance(first, Pin) and (stats := first.stats) and len(stats.rules) == 1):
        return None
    is_even = not stats.rules[0].declared and stats.layout.size == sum(stats.minimums[0].domains)
    is_ample = min(stats.room) > len(pods) + taken + _MARGIN
    if not (is_even and is_ample) or unpinned_constraints(pods[0], stats.layout.keys):
        return None
    if stats.minimums[0].is_zero or stats.rules[0].fallback_after is not None:
        return None
    pins = [stats.layout.labels(cell) for cell in range(stats.layout.size)]
    loads, rooms, admitted = list(stats.load), stats.room, []
    # Among equals the first decision's own domain goes first, and then the roomiest.
    cells = sorted(range(len(pins)), key=lambda cell: (pins[cell] != first.labels, -rooms[cell]))
    for pod in pods:
        emptiest = min(cells, key=loads.__getitem__)
        loads[emptiest] += 1
        admitted.append(_pinned(pod, pins[emptiest]))
    return admitted


def one_by_one(
    view: ClusterView, pods: list[PodRecord], first: Decision, settings: Settings
) -> list[PodRecord]:
    """A controller creates its pods at once, so each is decided before any is bound."""
    admitted = [_admitted(pods[0], first)]
    for pod in pods[1:]:
        view.add_pod(admitted[-1])
        admitted.append(_admitted(pod, decide(view, pod, settings)))
    return admitted


def _admitted(pod: PodRecord, decision: Decision) -> PodRecord:
    return replace(_pinned(pod, decision.labels), preferred=decision.preferred)


def _pinned(pod: PodRecord, pin: Pairs) -> PodRecord:
    return replace(pod, uid=f"new/{pod.namespace}/{pod.name}", pin=pin)
