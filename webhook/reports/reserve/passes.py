"""One pass of sizing, for every ReservePolicy on one fork of the view."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from webhook.api.reserve_policy import ReservePolicy
from webhook.api.settings import Mode, Settings
from webhook.capacity.reserve.changes import Holding
from webhook.cluster.autoscalers import could_hide_a_failure
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.reserve_pods import can_preempt_reserve
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName, failure_of
from webhook.kube.resources import RESERVE_POLICIES
from webhook.reports.faults import despite_faults
from webhook.reports.installation import FoundInstallation, nodes_of_replicas
from webhook.reports.reserve.answer import ReserveAnswer, answer_of
from webhook.reports.reserve.rooms import Rooms, joined, most_nodes, nodes_for_itself, rooms_of
from webhook.reports.reserve.sizing import UnusableKey, size_reserve
from webhook.reports.reserve.status import Hindrance


@dataclass
class Sized:
    """The result of sizing one policy. It has no reference to the fork, which is large."""

    answer: ReserveAnswer | None = None
    fault: Hindrance | None = None  # Why it has no answer, or may not hold its reserve.
    rooms: Rooms = field(default_factory=lambda: Rooms({}, []))
    most_nodes: int = 0
    in_use: frozenset[str] = frozenset()  # The domains that have pods to protect, or room.
    all_preempt: bool = True  # Every pod that needs room could preempt a pause pod.

    @property
    def is_done(self) -> bool:
        return bool(self.answer or self.fault)


def enforces(policy: ReservePolicy, settings: Settings) -> bool:
    return settings.mode is Mode.ENFORCE and not (policy.audit or policy.error)


def size_policy(view: ClusterView, policy: ReservePolicy, settings: Settings) -> Sized:
    if policy.error:
        return Sized(fault=Hindrance("InvalidSpec", policy.error))
    name = ObjectName(RESERVE_POLICIES.kind, "", policy.name)
    try:
        sized = despite_faults(view, name, lambda view: _sized(view, policy, settings))
    except UnusableKey as error:
        return Sized(fault=Hindrance(error.reason, str(error)))
    except Exception as error:  # The other policies go on.
        view.skipped.note(failure := failure_of(name, error))
        return Sized(fault=Hindrance("Failed", failure.message))
    if sized.answer:
        sized.answer.skipped = [f for f in view.skipped.failures if could_hide_a_failure([f])]
    return sized


def holding_of(view: ClusterView, held: Mapping[ReservePolicy, Sized]) -> Holding:
    """What to hold for `held`, which are the policies that enforce.

    A policy with a fault wants no room. But a fault may be brief, as when a rollout takes a reserve
    over its cap, so the room that such a policy has is let go as slowly as any other room.
    """
    sound = [sized for sized in held.values() if not sized.fault]
    rooms = joined(each.rooms for each in sound)
    return Holding(
        rooms=rooms.on_nodes,
        new_nodes=rooms.new_nodes,
        most_nodes=max((each.most_nodes for each in sound), default=0),
        guards_new_nodes=not all(each.all_preempt for each in sound),
        bound=frozenset(pod.uid for pod in view.reserve_pods.values() if pod.is_bound),
        policies=frozenset((policy.uid, policy.generation) for policy in held),
    )


def _sized(view: ClusterView, policy: ReservePolicy, settings: Settings) -> Sized:
    def selects(pod: PodIdentity) -> bool:
        namespace = view.namespaces[pod.namespace]
        return policy.namespaces.matches(namespace.labels) and policy.pods.matches(pod.labels)

    own_nodes = nodes_of_replicas(view, settings.namespace, settings.name)
    ballast = FoundInstallation(settings if settings.mode is Mode.ENFORCE else None, "", own_nodes)
    reserve = size_reserve(view, policy.key, selects, ballast)
    in_use = {*map(reserve.domain_of, reserve.kept), *(e.domain for e in reserve.losses if e.needs)}
    most, needed = most_nodes(reserve, settings.reserve_cap), nodes_for_itself(reserve)
    sized = Sized(answer_of(reserve), None, rooms_of(reserve), most, frozenset(in_use))
    needs = (need for each in reserve.losses for need in each.needs)
    sized.all_preempt = all(can_preempt_reserve(need.pod.placement) for need in needs)
    if needed > most:
        message = f"it would take {needed:,} nodes of its own, and --reserve-cap allows {most:,}"
        sized.fault = Hindrance("OverCap", message)
    return sized
