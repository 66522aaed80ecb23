"""Decides which pods Ballast handles, and which of them it could rescue from a wrong pin."""

from webhook.api.names import KUBE_SYSTEM
from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.decisions import Reason

_RESTORED_BY_VELERO = "velero.io/restore-name"


def out_of_scope(view: ClusterView, pod: PodRecord, settings: Settings) -> Reason | None:
    """Why Ballast leaves a pod alone, whatever spread the pod asks for."""
    if pod.node or pod.identity.belongs_to_node:
        return Reason.HAS_NODE
    if pod.placement.gated:
        return Reason.GATED
    if pod.placement.scheduler not in settings.schedulers:
        return Reason.OTHER_SCHEDULER
    if is_exempt(view, pod):
        return Reason.OPTED_OUT
    return None


def is_served(view: ClusterView, pod: PodRecord, settings: Settings) -> bool:
    """Whether the API server would send a pod like this one to Ballast."""
    if settings.namespaces.matches(view.namespaces[pod.namespace].labels):
        return True
    if pod.namespace != KUBE_SYSTEM or pod.identity.belongs_to_node:
        return False
    return any(each.matches(pod.identity.labels) for each in settings.kube_system_pods)


def why_owner_gets_no_pin(view: ClusterView, pod: PodRecord) -> Reason | None:
    """Why a pin might get the pod replaced by its owner, refused or stranded."""
    if pod.identity.needs_opt_in and not view.namespaces[pod.namespace].allows_pins:
        return Reason.NOT_OPTED_IN
    cause = view.paused.cause_for(pod)
    return Reason(cause) if cause else None


def is_exempt(view: ClusterView, pod: PodRecord) -> bool:
    """Whether the pod or its namespace has opted out."""
    namespace = view.namespaces.by_name.get(pod.namespace)
    return pod.identity.ignored or (namespace is not None and namespace.ignored)


def is_rescuable(pod: PodRecord, settings: Settings) -> bool:
    """Whether the pod could be deleted, at no cost, if its pin strands it."""
    owner = pod.identity.owner
    restored = _RESTORED_BY_VELERO in pod.identity.labels
    is_known = not (restored or pod.placement.unmodelled)
    return settings.rescue and owner is not None and owner.replaces_freely and is_known
