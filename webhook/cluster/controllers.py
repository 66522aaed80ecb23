"""The controllers that own pods: how many pods each wants, and what it is a revision of."""

import sys
from copy import copy
from functools import lru_cache
from typing import NamedTuple

from webhook.api.annotations import declines_rebalancing, declines_surge, read_survive
from webhook.api.objects import Condition, Fields, Object, find_condition
from webhook.cluster.copy_on_write import GroupedRecords
from webhook.cluster.installation import (
    BareTemplate,
    NamedObjects,
    PodTemplate,
    ServeFlags,
    serve_flags_of,
)
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_identity import Owner, owner_of

_KINDS = {
    ("apps/v1", "ReplicaSet"): Kind.REPLICA_SETS,
    ("apps/v1", "StatefulSet"): Kind.STATEFUL_SETS,
    ("apps/v1", "Deployment"): Kind.DEPLOYMENTS,
    ("batch/v1", "Job"): Kind.JOBS,
}
# On a ReplicaSet, these annotations give the size of the whole workload. In a rollout the
# ReplicaSet reaches that size one step at a time.
_DESIRED = ("deployment.kubernetes.io/desired-replicas", "rollout.argoproj.io/desired-replicas")


class _Ordinals(Fields):
    start: int = 0


class _RollingUpdate(Fields):
    max_surge: int | str = 1
    max_unavailable: int | str = 1
    partition: int = 0


class _DeploymentStrategy(Fields):
    type: str = ""
    rolling_update: _RollingUpdate = _RollingUpdate()


class _WantedPods(Fields):
    replicas: int = 1
    ordinals: _Ordinals = _Ordinals()
    parallelism: int | None = None  # Only a Job has this field.
    completions: int | None = None
    pod_management_policy: str = ""
    pod_replacement_policy: str = ""
    backoff_limit: int | None = None
    pod_failure_policy: Fields | None = None
    strategy: _DeploymentStrategy = _DeploymentStrategy()
    update_strategy: _DeploymentStrategy = _DeploymentStrategy()  # Only a StatefulSet has this.
    template: BareTemplate = BareTemplate()
    min_ready_seconds: int = 0
    progress_deadline_seconds: int = 600
    paused: bool = False


class _ControllerStatus(Fields):
    conditions: tuple[Condition, ...] | None = None
    succeeded: int = 0
    failed: int = 0
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int | None = None  # A ReplicaSet does not have this field.
    current_revision: str = ""  # Only a StatefulSet has these two fields.
    update_revision: str = ""


class Controller(Object):
    """A ReplicaSet, a StatefulSet, a Deployment or a Job."""

    spec: _WantedPods = _WantedPods()
    status: _ControllerStatus = _ControllerStatus()


class _DeploymentSpec(_WantedPods):
    template: PodTemplate = PodTemplate()


class Deployment(Controller):
    """A Deployment. More of its template is read, because it may be Ballast's own."""

    spec: _DeploymentSpec = _DeploymentSpec()


class UpdateStrategy(NamedTuple):
    """How a controller wants its pods replaced."""

    surges: bool = True
    min_ready: int = 0
    deadline: int = 600
    declines_rebalancing: bool = False
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"
    is_paused: bool = False
    awaits_deletion: bool = False  # A StatefulSet under OnDelete, or with a partition.
    declines_surge: bool = False


_shared_strategy = lru_cache(maxsize=64)(UpdateStrategy)
_shared_names = lru_cache(maxsize=256)(NamedObjects)


class ControllerRecord(NamedTuple):
    uid: str
    replicas: int  # The pods that it wants to run now.
    refused: bool = False  # Its last attempt to create pods failed.
    final_size: int = 0  # Its workload's size once a rollout ends, if that is more.
    parent: Owner | None = None
    generation: int = 0
    first_ordinal: int = 0
    in_order: bool = False  # A StatefulSet that creates no pod until the one before is Ready.
    awaits_exit: bool = False  # A Job that replaces a pod only once it has stopped.
    has_ending_pods: bool = False  # A Job that creates pods while others finish.
    retries: int | None = None  # How many more pods a Job may lose, if it counts each as a failure.
    strategy: UpdateStrategy = UpdateStrategy()
    is_rolling: bool = False  # It is paused, has an edit to act on, or has pods of two revisions.
    is_mixed: bool = False  # Its status shows pods of two revisions.
    survive: str | None = None
    serve_flags: ServeFlags | None = None  # Set only for a Deployment that runs `serve`.
    node_name: str = ""  # The nodeName in its template. Such pods bypass the scheduler.
    named: NamedObjects = NamedObjects()  # The objects that its template names.


def controller_record_of(controller: Controller) -> ControllerRecord:
    metadata, spec = controller.metadata, controller.spec
    replicas = spec.replicas if spec.parallelism is None else spec.parallelism
    if spec.completions is not None:
        replicas = min(replicas, spec.completions - controller.status.succeeded)
    failure = find_condition(controller.status.conditions, "ReplicaFailure")
    desired = ((metadata.annotations or {}).get(key, "")[:9] for key in _DESIRED)
    limit = spec.backoff_limit if spec.pod_failure_policy is None else None
    is_mixed, pod = _is_mixed(controller), spec.template.spec
    is_edited = 0 < controller.status.observed_generation < metadata.generation
    return ControllerRecord(
        uid=sys.intern(metadata.uid),
        replicas=0 if metadata.deletion_timestamp else replicas,
        refused=failure is not None and failure.reason == "FailedCreate",
        final_size=next((int(text) for text in desired if text.isdecimal()), 0),
        parent=owner_of(metadata),
        generation=metadata.generation,
        first_ordinal=spec.ordinals.start,
        in_order=spec.pod_management_policy == "OrderedReady",
        awaits_exit=spec.pod_replacement_policy == "Failed",
        has_ending_pods=(spec.completions or 0) > (spec.parallelism or 0)
        or bool(controller.status.succeeded or controller.status.failed),
        retries=None if limit is None else limit - controller.status.failed,
        strategy=_shared_strategy(
            spec.strategy.type != "Recreate"
            and spec.strategy.rolling_update.max_surge not in (0, "0%"),
            spec.min_ready_seconds,
            spec.progress_deadline_seconds,
            declines_rebalancing(metadata),
            *((0, "100%") if spec.strategy.type == "Recreate" else _pace(spec.strategy)),
            spec.paused,
            spec.update_strategy.type == "OnDelete"
            or spec.update_strategy.rolling_update.partition > 0,
            declines_surge(metadata),
        ),
        is_rolling=spec.paused or is_mixed or is_edited,
        is_mixed=is_mixed,
        survive=read_survive(metadata),
        serve_flags=serve_flags_of(spec.template) if isinstance(spec, _DeploymentSpec) else None,
        node_name=pod.node_name,
        named=_shared_names(
            pod.service_account_name, pod.priority_class_name, pod.runtime_class_name
        ),
    )


def _pace(strategy: _DeploymentStrategy) -> tuple[int | str, int | str]:
    return strategy.rolling_update.max_surge, strategy.rolling_update.max_unavailable


def _is_mixed(controller: Controller) -> bool:
    status = controller.status
    # A Deployment omits updatedReplicas until a new pod exists. Only Deployments have a strategy.
    updated = status.updated_replicas or (0 if controller.spec.strategy.type else None)
    is_updating = status.current_revision != status.update_revision
    return is_updating or updated not in (None, status.replicas)


def kind_of(owner: Owner) -> Kind | None:
    """The watched kind of a controller, or None if Ballast does not watch that kind."""
    return _KINDS.get((owner.api_version, owner.kind))


class ControllerTable:
    def __init__(self) -> None:
        self.by_kind: dict[Kind, GroupedRecords[ControllerRecord]] = {
            k: GroupedRecords() for k in _KINDS.values()
        }
        self.additions = 0  # How many controllers have ever been added.

    def fork(self) -> "ControllerTable":
        fork = copy(self)
        fork.by_kind = {kind: records.fork() for kind, records in self.by_kind.items()}
        return fork

    def get(self, namespace: str, owner: Owner | None) -> ControllerRecord | None:
        if owner is None:
            return None
        api_version, kind, name, uid, _ = owner
        watched = _KINDS.get((api_version, kind))
        known = self.by_kind[watched].find(namespace, name) if watched else None
        return known if known and known.uid == uid else None

    def set(self, kind: Kind, namespace: str, name: str, record: ControllerRecord | None) -> bool:
        """Store a controller.

        Returns whether that may change which ReplicaSets share a workload.
        """
        old = self.by_kind[kind].find(namespace, name)
        self.by_kind[kind].store(namespace, name, record)
        self.additions += old is None
        is_revision = kind in (Kind.REPLICA_SETS, Kind.DEPLOYMENTS)
        return is_revision and (old and old.parent) != (record and record.parent)

    def workload_of(self, namespace: str, owner: Owner) -> tuple[str, str]:
        """The kind and name that the user knows a pod's owner by."""
        known = self.get(namespace, owner) if owner.kind == "ReplicaSet" else None
        return (known.parent.kind, known.parent.name) if known and known.parent else owner.workload

    def deployment_of(self, namespace: str, owner: Owner | None) -> ControllerRecord | None:
        """A ReplicaSet's Deployment.

        It is found by name, so the ReplicaSet need not be known yet.
        """
        if owner is None or owner.revision_of is None or owner.revision_of[0] != "Deployment":
            return None
        return self.by_kind[Kind.DEPLOYMENTS].find(namespace, owner.revision_of[1])

    def replica_sets_of(self, namespace: str, deployment: Owner) -> list[Owner]:
        """A Deployment's ReplicaSets, each as the Owner that its pods have."""
        return [
            Owner("apps/v1", "ReplicaSet", name, each.uid, deployment.workload)
            for name, each in self.by_kind[Kind.REPLICA_SETS].get(namespace, {}).items()
            if each.parent and each.parent.uid == deployment.uid
        ]

    def other_revisions(self, namespace: str, owner: Owner) -> frozenset[str]:
        """The uids of the other ReplicaSets of a ReplicaSet's Deployment, Rollout or the like."""
        known = self.get(namespace, owner) if owner.kind == "ReplicaSet" else None
        if known is None or known.parent is None:
            return frozenset()
        parents = {known.parent.uid} | self._revisions_beside(namespace, known.parent)
        return frozenset(
            each.uid
            for each in self.by_kind[Kind.REPLICA_SETS][namespace].values()
            if each.parent and each.parent.uid in parents and each is not known
        )

    def _revisions_beside(self, namespace: str, deployment: Owner) -> frozenset[str]:
        """The uids of the namespace's Knative Deployments, if this Deployment is one of them.

        Knative runs each revision as a Deployment of its own, owned by a Revision.
        """
        known = self.get(namespace, deployment)
        if known is None or known.parent is None or known.parent.kind != "Revision":
            return frozenset()
        deployments = self.by_kind[Kind.DEPLOYMENTS][namespace].values()
        return frozenset(
            each.uid for each in deployments if each.parent and each.parent.kind == "Revision"
        )
