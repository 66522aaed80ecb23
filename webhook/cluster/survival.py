"""The annotation by which a workload says how many of its pods must keep serving."""

import re

from webhook.api.annotations import SURVIVE
from webhook.cluster.budgets import scaled
from webhook.cluster.controllers import ControllerRecord
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView

QUORUM, RECOVERS, IGNORE = "Quorum", "Recovers", "Ignore"
_AMOUNT = re.compile(r"[0-9]{1,9}|([0-9]{1,2}|100)%")


def nearest_annotation(
    view: ClusterView, pod: PodRecord, controller: ControllerRecord | None
) -> tuple[str | None, str]:
    """The annotation's value for a pod, and where that value is set.

    An Argo Rollout copies its own annotations to its ReplicaSets.
    """
    controller = controller or view.controllers.get(pod.namespace, pod.identity.owner)
    places = (
        (controller.survive if controller else None, "its annotation"),
        (pod.identity.survive, "its pods' annotation"),
        (view.namespaces[pod.namespace].survive, f"Namespace {pod.namespace}"),
    )
    return next((each for each in places if each[0] is not None), (None, ""))


def is_expendable(pod: PodRecord, text: str | None, source: str) -> bool:
    """Whether a pod only holds room.

    A pod of negative priority does, unless its own workload has the annotation.
    """
    return pod.placement.priority < 0 and (text is None or source.startswith("Namespace"))


def must_serve(text: str, replicas: int) -> int:
    """How many of the replicas must keep serving. `text` must be a valid value."""
    if text in (RECOVERS, IGNORE):
        return 0
    if text == QUORUM:
        return replicas // 2 + 1
    return scaled(text if "%" in text else int(text), replicas, round_up=True)


def error_in(text: str | None) -> str:
    if text is None or text in (QUORUM, RECOVERS, IGNORE) or _AMOUNT.fullmatch(text):
        return ""
    choices = f"{QUORUM}, {RECOVERS}, {IGNORE}, a number, or a percentage up to 100%"
    return f"{SURVIVE} is {text!r}, and must be {choices}"
