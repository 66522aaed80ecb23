"""A fork on which controllers start and stop pods, as quotas, volumes and the scheduler allow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import ClaimRecord, VolumeRequest
from webhook.reports.rollouts.provisioning import attached_elsewhere, provision, unobtainable
from webhook.reports.whatif.recovery import uid_for
from webhook.scheduling import devices, evaluate
from webhook.scheduling.scoring import likeliest_row
from webhook.spread.decisions import Decision

_ONE_NODE = "run one pod that stops before the next starts, or give each pod its own volume"


class Setback(NamedTuple):
    """Why a pod does not run."""

    pod: PodRecord
    cause: str = ""  # Empty if the scheduler finds it no node.
    remedy: str = ""
    is_created: bool = True


class Stage:
    """The basic simulation, which counts only on today's free room."""

    def __init__(self, view: ClusterView) -> None:
        self.view = view.fork()

    def decision(self, pod: PodRecord) -> Decision | None:
        """Ballast's decision for a pod, or None if Ballast is not asked."""
        return None

    def force(self, pod: PodRecord) -> PodRecord | Setback:
        """Handle a pod that no node has room for."""
        return Setback(pod)

    def start(self, pod: PodRecord, siblings: Sequence[PodRecord] = ()) -> PodRecord | Setback:
        """Start a pod, and return it bound. A pod that cannot run is not added to the view."""
        view = self.view
        if setback := self.refusal(pod):
            return setback
        if decision := self.decision(pod):
            pod = replace(pod, pin=decision.labels, preferred=decision.preferred)
        if not (passing := evaluate(view, pod).passing()).any():
            return self.force(pod)
        if cause := attached_elsewhere(view, pod, passing):
            return Setback(pod, cause, _ONE_NODE)
        rows = [view.nodes.row_of[e.node] for e in siblings if e.node in view.nodes.row_of]
        return self.bind(pod, likeliest_row(view.nodes, pod, passing, rows))

    def refusal(self, pod: PodRecord) -> Setback | None:
        for name, quota in self.view.quotas.get(pod.namespace, {}).items():
            if quota.room_for(pod) == 0:
                return _over_quota(pod, name)
        if cause := unobtainable(self.view, pod):
            return Setback(pod, cause, "create the claim, its class or its volume")
        return None

    def add_claim(self, pod: PodRecord, name: str, request: VolumeRequest) -> Setback | None:
        """Create a claim, as a controller does before it creates the pod."""
        storage, quotas = self.view.storage, self.view.quotas
        claims = [(storage.class_name(request), request.size)]
        before = {**quotas.get(pod.namespace, {})}
        after = {key: quota.charged_for_claims(claims) for key, quota in before.items()}
        for key, quota in after.items():
            pairs = zip(quota.left, before[key].left, strict=True)
            if any(left < min(0, was) for (*_, left), (*_, was) in pairs):
                return _over_quota(pod, key)
        for key, quota in after.items():
            quotas.store(pod.namespace, key, quota)
        storage.set_claim(pod.namespace, name, ClaimRecord("", request))
        return None

    def bind(self, pod: PodRecord, row: int | np.intp) -> PodRecord:
        bound = replace(pod, uid=uid_for(pod), node=self.view.nodes.names[row])
        self.view.add_pod(bound)
        devices.allocate(self.view, bound)
        return self._settle(bound)

    def stop(self, pod: PodRecord) -> None:
        if self.view.pods.get(pod.namespace, pod.name):
            self.view.remove_pod(pod.namespace, pod.name)
            self._charge(pod, -1)

    def _settle(self, pod: PodRecord) -> PodRecord:
        provision(self.view, pod)
        self._charge(pod, +1)
        return pod

    def _charge(self, pod: PodRecord, sign: int) -> None:
        quotas = self.view.quotas
        for name, quota in [*quotas.get(pod.namespace, {}).items()]:
            quotas.store(pod.namespace, name, quota.charged([pod], sign))


def _over_quota(pod: PodRecord, name: str) -> Setback:
    cause, remedy = f"ResourceQuota {name} is used up", f"raise ResourceQuota {name}"
    return Setback(pod, cause, remedy, is_created=False)
