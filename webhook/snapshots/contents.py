"""What a snapshot holds: the lists that commands ask for, and the typed fields that they read.

The lists of the view and of the notebooks come from their watches, so a new kind there needs no
line here.
"""

from typing import Any, NamedTuple

import msgspec

from webhook.api import annotations, dra
from webhook.api.objects import Claim, Fields, Object, OwnerReference, Pod, ResourceList
from webhook.api.reserve_policy import ReservePolicyObject
from webhook.apiserver import classes, extensions
from webhook.apiserver.limit_ranges import LIMIT_RANGES, LimitRange
from webhook.cluster import eviction_terms
from webhook.cluster.kinds import Kind
from webhook.cluster.live import LiveView
from webhook.cluster.pod_identity import MIRROR
from webhook.cluster.sync import watches
from webhook.culling.notebook import Key
from webhook.culling.roster import Roster
from webhook.culling.targets import notebooks, workspaces
from webhook.culling.targets.custom import CustomObject
from webhook.inputs import autoscalers
from webhook.inputs.rollouts import RolloutSpec
from webhook.kube import resources
from webhook.kube.client import Client
from webhook.kube.resources import PRIORITY_CLASSES, SERVICE_ACCOUNTS, Resource
from webhook.kube.saved import ListScope

# These annotations are saved, as well as those under kubeballast.io/. Any other annotation may hold
# a secret, and is left out.
FOREIGN_ANNOTATIONS = frozenset(
    {
        *(MIRROR, annotations.DELETION_COST, annotations.SCALE_UP_DELAY, dra.POD_CLAIM_NAME),
        dra.EXTENDED_CLAIM,
        *(eviction_terms.DO_NOT_DISRUPT, eviction_terms.SAFE_TO_EVICT, eviction_terms.EVICT),
        *(eviction_terms.DISPOSABLE_VOLUMES, eviction_terms.PREFER_NO_EVICTION),
        *(*extensions.INJECTORS, *extensions.NAMESPACE_PLUGINS, autoscalers.PAUSED_AT),
        *(Key.STOPPED.value, Key.LAST_ACTIVITY.value),
        "deployment.kubernetes.io/desired-replicas",
        "rollout.argoproj.io/desired-replicas",
        "storageclass.kubernetes.io/is-default-class",
        "storageclass.beta.kubernetes.io/is-default-class",
        "volume.kubernetes.io/selected-node",
    }
)
# Only these conditions keep their message. Another message may quote a container's output, or a
# field that the API server refused.
CONDITIONS_WITH_MESSAGES = frozenset({"PodScheduled", "DisruptionAllowed"})


class WantedList(NamedTuple):
    resource: Resource
    scope: ListScope
    read_as: type[Object]
    # Further types that are read from each object. A part that does not decode is left out.
    parts: tuple[Any, ...] = ()


class _Capabilities(Fields):
    add: tuple[str, ...] | None = None
    drop: tuple[str, ...] | None = None


class _Typed(Fields):
    type: str = ""


class _Named(Fields):
    name: str = ""


class _Security(Fields):
    privileged: bool | None = None
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    allow_privilege_escalation: bool | None = None
    seccomp_profile: _Typed | None = None
    capabilities: _Capabilities | None = None


class _SecuredContainer(Fields):
    security_context: _Security | None = None


class _AdmittedSpec(_SecuredContainer):
    """What admission reads of a pod beyond `PodSpec`. It reads only the kind of each volume."""

    containers: tuple[_SecuredContainer, ...] = ()
    init_containers: tuple[_SecuredContainer, ...] = ()
    volumes: tuple[dict[str, Fields | str | None], ...] = ()
    service_account_name: str = ""
    runtime_class_name: str = ""
    os: _Named | None = None
    host_pid: bool = msgspec.field(default=False, name="hostPID")
    host_ipc: bool = msgspec.field(default=False, name="hostIPC")


class _PodsWanted(Fields):
    replicas: int | None = None
    parallelism: int | None = None
    completions: int | None = None
    volume_claim_templates: tuple[Claim, ...] = ()
    workload_ref: OwnerReference | None = None


def _at(path: str, held: Any) -> Any:
    """The type of an object that has `held` at a path such as "spec.template"."""
    for key in reversed(path.split(".")):
        held = msgspec.defstruct("Part", [(key, held | None, None)], bases=(Fields,))
    return held


def _workload(spec: str = "spec") -> tuple[Any, ...]:
    template = f"{spec}.template"
    return _at(spec, _PodsWanted), _at(template, Pod), _at(f"{template}.spec", _AdmittedSpec)


_ROLLING = (*_workload(), _at("spec", RolloutSpec))
_PARTS: dict[Resource, tuple[Any, ...]] = {
    resources.PODS: (_at("spec", _AdmittedSpec),),
    resources.DEPLOYMENTS: _ROLLING,
    resources.STATEFUL_SETS: _ROLLING,
    resources.DAEMON_SETS: _ROLLING,
    resources.REPLICA_SETS: _workload(),
    resources.JOBS: _workload(),
    resources.CRON_JOBS: _workload("spec.jobTemplate.spec"),
    resources.REPLICATION_CONTROLLERS: _workload(),
    resources.ROLLOUTS: _workload(),
    resources.AUTOSCALERS: (_at("spec", autoscalers.AutoscalerSpec),),
    resources.SCALED_OBJECTS: (_at("spec", autoscalers.ScaledObjectSpec),),
    resources.NAMESPACES: (_at("status.phase", str),),
    resources.QUOTAS: (_at("spec.hard", ResourceList),),
    resources.MUTATING_WEBHOOKS: (extensions.HookConfiguration,),
    resources.VALIDATING_WEBHOOKS: (extensions.HookConfiguration,),
    extensions.ADMISSION_POLICIES: (_at("spec.matchConstraints", extensions.Hook),),
    PRIORITY_CLASSES: (classes.PriorityClass,),
    classes.RUNTIME_CLASSES: (classes.RuntimeClass,),
    LIMIT_RANGES: (LimitRange,),
    SERVICE_ACCOUNTS: (),
    notebooks.NOTEBOOKS: (
        _at("spec", notebooks.NotebookSpec),
        _at("status", notebooks.NotebookStatus),
    ),
    workspaces.WORKSPACES: (
        _at("spec", workspaces.WorkspaceSpec),
        _at("status", workspaces.WorkspaceStatus),
    ),
    workspaces.WORKSPACE_KINDS: (_at("spec.podTemplate.options.podConfig", workspaces.PodConfigs),),
}


def wanted_lists(client: Client) -> list[WantedList]:
    of_view = watches(client, LiveView(), frozenset(Kind))
    of_notebooks = Roster(client).watches
    del of_notebooks[resources.NAMESPACES]  # The view lists them too.
    watched = [*of_view.values(), *of_notebooks.values()]
    lists = [
        WantedList(
            watch.resource,
            ListScope(*(each or "" for each in watch.scope)),
            Object if watch.decoded_as is CustomObject else watch.decoded_as,
        )
        for watch in watched
    ]
    lists.append(WantedList(resources.RESERVE_POLICIES, ListScope(), ReservePolicyObject))
    known = {each.resource for each in lists}
    lists += (WantedList(each, ListScope(), Object) for each in _PARTS if each not in known)
    return [each._replace(parts=_PARTS.get(each.resource, ())) for each in lists]
