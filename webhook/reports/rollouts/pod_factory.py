"""The pod template of one revision of a workload, from which its controller makes pods."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import astuple, replace

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.volume_records import VolumeRequest


class PodFactory(NamedTuple):
    pod: PodRecord
    claims: tuple[tuple[str, VolumeRequest], ...] = ()  # The volumeClaimTemplates, by name.
    refusals: Sequence[str] = ()
    unknowns: Sequence[str] = ()

    @property
    def shape(self) -> tuple[object, ...]:
        """All that decides where its pods run, and how they may be moved."""
        pod = self.pod
        return (
            *(astuple(pod.placement), astuple(pod.demand), pod.claims, pod.eviction),
            *(pod.identity.as_created.labels, pod.identity.ignored, pod.identity.survive),
        )

    def make(self, name: str) -> PodRecord:
        claims = (*(f"{template}-{name}" for template, _ in self.claims), *self.pod.claims)
        return replace(self.pod, name=name, claims=claims, ready=True)

    def placed_like(self, running: PodRecord) -> "PodFactory":
        """Take a running pod's placement and demand, by which what-if sees that pods are alike.

        Only a running pod shows all that admission adds to them.
        """
        is_same = astuple(running.demand) == astuple(self.pod.demand)
        demand = running.demand if is_same else self.pod.demand
        return self._replace(pod=replace(self.pod, placement=running.placement, demand=demand))
