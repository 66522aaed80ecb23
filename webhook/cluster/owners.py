"""What pods belong to: their controllers and their namespaces."""

import sys
from typing import NamedTuple

from webhook.api.annotations import is_ignored
from webhook.api.objects import Condition, Fields, Object, find_condition
from webhook.api.selectors import Labels


class _Spec(Fields):
    replicas: int = 1


class _Status(Fields):
    conditions: tuple[Condition, ...] | None = None


class Controller(Object):
    """A ReplicaSet or a StatefulSet."""

    spec: _Spec = _Spec()
    status: _Status = _Status()


class ControllerRecord(NamedTuple):
    uid: str
    replicas: int
    refused: bool  # Its last attempt to create pods failed.


class NamespaceRecord(NamedTuple):
    labels: Labels
    ignored: bool = False


def controller_record_of(controller: Controller) -> ControllerRecord:
    failure = find_condition(controller.status.conditions, "ReplicaFailure")
    deleted = controller.metadata.deletion_timestamp is not None
    return ControllerRecord(
        uid=sys.intern(controller.metadata.uid),
        replicas=0 if deleted else controller.spec.replicas,
        refused=failure is not None and failure.reason == "FailedCreate",
    )


def namespace_record_of(namespace: Object) -> NamespaceRecord:
    metadata = namespace.metadata
    return NamespaceRecord(metadata.labels or {}, is_ignored(metadata.labels, metadata.annotations))
