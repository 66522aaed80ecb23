"""Finds pods that have preempted, and that the scheduler has since failed to try again.

A pause pod is gone the moment that it is preempted. The scheduler can miss that, and then leaves
the pod that preempted it Pending for five minutes, beside the free room.
"""

from webhook.cluster.live import LiveView

_FIRST_WAIT, _NEXT_WAIT = 5.0, 60.0


class Overlooked:
    def __init__(self, live: LiveView) -> None:
        self._live = live
        self._due_at: dict[str, float] = {}  # By uid.
        self._rests_until = 0.0

    def due(self) -> str:
        """The node that one such pod is nominated to, if it is time to wake the scheduler."""
        with self._live as view:
            now, unbound = view.clock(), list(view.pods.unbound.values())
        nominated = {pod.uid: pod.wait.nominated for pod in unbound if pod.wait}
        nodes = {node for node in set(nominated.values()) if node and self._is_vacated(node)}
        waiting = {uid: node for uid, node in nominated.items() if node in nodes}
        self._due_at = {uid: self._due_at.get(uid, now + _FIRST_WAIT) for uid in waiting}
        due = [uid for uid, at in self._due_at.items() if now >= at]
        if not due or now < self._rests_until:
            return ""
        self._due_at |= dict.fromkeys(due, now + _NEXT_WAIT)
        self._rests_until = now + _FIRST_WAIT
        return waiting[due[0]]

    def _is_vacated(self, name: str) -> bool:
        """Whether the node's victims are gone. Until they are, the pod is right to wait."""
        with self._live as view:
            if (node := view.nodes.get(name)) is None or node.ready is False:
                return False
            return not any(pod.terminating for pod in view.nodes.pods[view.nodes.row_of[name]])
