"""What each workload must keep through a disruption, and which workloads a verdict covers."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.api.selectors import EVERYTHING, Selector
from webhook.cluster.controllers import ControllerRecord
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.survival import (
    IGNORE,
    QUORUM,
    RECOVERS,
    error_in,
    is_expendable,
    must_serve,
    nearest_annotation,
)
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.answer import InvalidRequirement, Waiver
from webhook.reports.whatif.displacement import WorkloadKey
from webhook.reports.whatif.headcounts import Headcounts

SERVES_AND_RECOVERS = "ServesAndRecovers"  # The default for several replicas.
_SMALLEST_QUORUM = 3
_WATCHED = {
    "Deployment": Kind.DEPLOYMENTS,
    "StatefulSet": Kind.STATEFUL_SETS,
    "ReplicaSet": Kind.REPLICA_SETS,
    "Job": Kind.JOBS,
}


class SurvivalRequirement(NamedTuple):
    name: str  # As the annotation spells it.
    must_serve: int = 0
    must_recover: bool = False
    source: str = ""  # Where it was set, unless it is the default.
    error: str = ""  # Why the annotation is invalid. The other fields are then the default.

    @property
    def is_waived(self) -> bool:
        return not (self.must_serve or self.must_recover or self.error)


class VerdictScope(NamedTuple):
    """The workloads that the verdict is about. All the others still take their room."""

    namespaces: frozenset[str] = frozenset()  # Empty for every namespace.
    pods: Selector = EVERYTHING

    def covers(self, pod: PodIdentity) -> bool:
        return self.has_namespace(pod.namespace) and self.pods.matches(pod.labels)

    def has_namespace(self, name: str) -> bool:
        return not self.namespaces or name in self.namespaces

    def check(self, view: ClusterView) -> None:
        """Raise an error if the scope covers nothing, since that must never be an all-clear."""
        if unknown := sorted(self.namespaces - {*view.pods.namespaces, *view.namespaces.by_name}):
            raise InvalidInput(f"there is no namespace {unknown[0][:70]!r}")
        if self.pods != EVERYTHING and not any(self.covers(pod.identity) for pod in view.pods):
            where = f" in {', '.join(sorted(self.namespaces))}" if self.namespaces else ""
            raise InvalidInput(f"no pod{where} matches {self.pods}")


EVERY_WORKLOAD = VerdictScope()


class Requirements:
    def __init__(self, before: Headcounts, scope: VerdictScope = EVERY_WORKLOAD) -> None:
        self._before, self._view, self._scope = before, before.view, scope

    def of(self, key: WorkloadKey) -> SurvivalRequirement:
        if (pod := self._before[key].sample) is None:
            return SurvivalRequirement(RECOVERS, must_recover=True)
        controller = self._controller(key)
        replicas = controller.replicas if controller else self._before[key].pods
        default = _default(pod, replicas)
        text, source = nearest_annotation(self._view, pod, controller)
        if error := error_in(text):
            return default._replace(source=source, error=error)
        is_inherited = source.startswith("Namespace")
        if is_expendable(pod, text, source):
            return SurvivalRequirement(IGNORE, source="negative priority")
        if text is None or (is_inherited and not _serves(pod) and text != IGNORE):
            return default
        return _parsed(text, replicas)._replace(source=source)

    def covers(self, key: WorkloadKey) -> bool:
        pod = self._before[key].sample
        return self._scope.covers(pod.identity) if pod else self._scope.has_namespace(key[0])

    def waived(self) -> list[Waiver]:
        return [
            Waiver(namespace=namespace, kind=kind, name=name, source=each.source)
            for (namespace, kind, name), each in self._every()
            if each.is_waived
        ]

    def invalid(self) -> list[InvalidRequirement]:
        """Every invalid annotation, even of a workload that has no pod or is not disrupted."""
        found = {
            ("", "Namespace", name): error_in(each.survive)
            for name, each in self._view.namespaces.by_name.items()
            if self._scope.has_namespace(name)
        }
        for kind, listed in _WATCHED.items() if self._scope.pods == EVERYTHING else ():
            found |= {
                (namespace, kind, name): error_in(each.survive)
                for namespace, records in self._view.controllers.by_kind[listed].items()
                for name, each in records.items()
                if self._scope.has_namespace(namespace) and not each.parent
            }
        own = (each for each in self._every() if not each[1].source.startswith("Namespace"))
        found |= {key: requirement.error for key, requirement in own if requirement.error}
        return [
            InvalidRequirement(namespace=namespace, kind=kind, name=name, message=error)
            for (namespace, kind, name), error in sorted(e for e in found.items() if e[1])
        ]

    def _every(self) -> Iterator[tuple[WorkloadKey, SurvivalRequirement]]:
        for namespace in sorted(filter(self._scope.has_namespace, self._view.pods.namespaces)):
            keys = sorted(self._before.in_namespace(namespace))
            yield from ((key, self.of(key)) for key in keys if self.covers(key))

    def _controller(self, key: WorkloadKey) -> ControllerRecord | None:
        namespace, kind, name = key
        watched = _WATCHED.get(kind)
        return self._view.controllers.by_kind[watched].find(namespace, name) if watched else None


def _serves(pod: PodRecord) -> bool:
    """Whether a pod serves. A Job's only has to finish, and a DaemonSet's serves only its node."""
    owner = pod.identity.owner
    return not (pod.identity.belongs_to_node or (owner and owner.kind == "Job"))


def _default(pod: PodRecord, replicas: int) -> SurvivalRequirement:
    owner = pod.identity.owner
    if owner is None or replicas < 2 or not _serves(pod):
        return _parsed(RECOVERS, replicas)
    keeps_data = owner.kind == "StatefulSet" or (pod.claims and not owner.tolerates_pins)
    if keeps_data and replicas >= _SMALLEST_QUORUM:
        return _parsed(QUORUM, replicas)
    return SurvivalRequirement(SERVES_AND_RECOVERS, must_serve=1, must_recover=True)


def _parsed(text: str, replicas: int) -> SurvivalRequirement:
    return SurvivalRequirement(text, must_serve(text, replicas), must_recover=text == RECOVERS)
