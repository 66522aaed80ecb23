"""The controllers whose pods run today, but whose next pod the API server would refuse."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from webhook.cluster.pod_record import PodRecord


class PodRefusal(NamedTuple):
    cause: str
    remedy: str


class Inadmissible(NamedTuple):
    """The refusals of replacement pods. No watch keeps them, so a command works them out once."""

    by_owner: Mapping[str, PodRefusal] = MappingProxyType({})  # By the controller's uid.
    unlisted: tuple[str, ...] = ()  # Kinds that could refuse some pod, and could not be listed.

    def of(self, pod: PodRecord) -> PodRefusal | None:
        owner = pod.identity.owner
        return self.by_owner.get(owner.uid) if owner else None

    def without(self, pods: Iterable[PodRecord]) -> "Inadmissible":
        """A copy in which the controllers of these pods have been fixed."""
        owners = {each.identity.owner.uid for each in pods if each.identity.owner}
        return self._replace(by_owner={k: v for k, v in self.by_owner.items() if k not in owners})
