"""For each kind of object: where the API serves it, and how it gets into a view."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from webhook.api import dra
from webhook.api.capacity_policy import CapacityPolicyObject, capacity_policy_of
from webhook.api.cluster_info import ClusterInfoObject, cluster_info_of
from webhook.api.objects import Claim, Node, Object, Pod
from webhook.api.spread_policy import SpreadPolicyObject, spread_policy_of
from webhook.cluster import device_records as devices
from webhook.cluster import node_groups, node_pools
from webhook.cluster import volume_records as volumes
from webhook.cluster.autoscaler_namespaces import ClusterRoleBinding, autoscaler_namespaces_of
from webhook.cluster.autoscalers import AutoscalerTable
from webhook.cluster.budgets import PodDisruptionBudget, budget_record_of
from webhook.cluster.controllers import Controller, Deployment, controller_record_of
from webhook.cluster.devices import DeviceTable
from webhook.cluster.installation import WebhookConfiguration, sends_evictions, spread_webhook_of
from webhook.cluster.kinds import Kind
from webhook.cluster.namespaces import namespace_record_of
from webhook.cluster.node_record import node_record_of
from webhook.cluster.quota import ResourceQuota, quota_of
from webhook.cluster.services import Service, is_external, revision_selector_of
from webhook.cluster.spread_policies import SpreadPolicies
from webhook.cluster.view import ClusterView
from webhook.kube import resources
from webhook.kube.resources import Resource

T = TypeVar("T", bound=Object)
R = TypeVar("R")

Names = dict[str, set[str]]  # By namespace, which is "" for a cluster-scoped kind.


class Feed(NamedTuple, Generic[T]):
    """How one kind gets into a view. The functions are bound to that view."""

    resource: Resource
    decoded_as: type[T]
    put: Callable[[T], object]
    remove: Callable[[str, str], object]  # By namespace and name.
    names: Callable[[], Names]
    namespace: str | None = None  # `namespace` and `fields` narrow the watch.
    fields: str = ""
    # Does the slow part of `put` before the lock is taken.
    read_ahead: Callable[[T], object] | None = None


def feeds_of(view: ClusterView) -> dict[Kind, Feed[Any]]:
    storage, capacity = view.storage, view.capacity_policies

    def controllers(resource: Resource, decoded_as: type[Controller] = Controller) -> Feed[Any]:
        kind = Kind(resource.plural)
        store, known = partial(view.set_controller, kind), view.controllers.by_kind[kind]
        return _namespaced(resource, decoded_as, controller_record_of, store, known.names)

    feeds: list[Feed[Any]] = [
        Feed(
            resources.NODES,
            Node,
            lambda node: view.add_node(node_record_of(node)),
            lambda _, name: view.remove_node(name),
            lambda: {"": {node.name for _, node in view.nodes}},
        ),
        Feed(resources.PODS, Pod, view.see_pod, view.see_deletion, view.pod_names),
        _cluster_scoped(
            resources.NAMESPACES,
            Object,
            namespace_record_of,
            view.set_namespace,
            view.namespaces.by_name,
        ),
        controllers(resources.REPLICA_SETS),
        controllers(resources.STATEFUL_SETS),
        controllers(resources.DEPLOYMENTS, Deployment),
        controllers(resources.JOBS),
        _namespaced(
            resources.QUOTAS, ResourceQuota, quota_of, view.quotas.store, view.quotas.names
        ),
        _namespaced(
            resources.BUDGETS,
            PodDisruptionBudget,
            budget_record_of,
            view.budgets.store,
            view.budgets.names,
        ),
        _service_feed(view),
        _namespaced(
            resources.CLAIMS,
            Claim,
            volumes.claim_record_of,
            storage.set_claim,
            storage.claims.names,
        ),
        _cluster_scoped(
            resources.VOLUMES,
            volumes.PersistentVolume,
            volumes.volume_record_of,
            storage.set_volume,
            storage.volumes,
        ),
        _cluster_scoped(
            resources.STORAGE_CLASSES,
            volumes.StorageClass,
            volumes.class_record_of,
            storage.set_class,
            storage.classes,
        ),
        _cluster_scoped(
            resources.CSI_DRIVERS,
            volumes.CsiDriver,
            lambda driver: driver.spec.prevent_pod_scheduling_if_missing,
            storage.set_driver,
            storage.required_drivers,
        ),
        _cluster_scoped(
            resources.CSI_NODES,
            volumes.CsiNode,
            volumes.attach_limits_of,
            storage.set_attach_limits,
            storage.attach_limits,
        ),
        _cluster_scoped(
            resources.VOLUME_ATTACHMENTS,
            volumes.VolumeAttachment,
            volumes.attachment_record_of,
            storage.set_attachment,
            storage.attachments,
        ),
        *_device_feeds(view.devices),
        *_autoscaler_feeds(view.autoscalers),
        _spread_policy_feed(view.spread_policies, resources.SPREAD_POLICIES),
        _spread_policy_feed(view.spread_policies, resources.TEAM_POLICIES),
        _cluster_scoped(
            resources.CAPACITY_POLICIES,
            CapacityPolicyObject,
            capacity_policy_of,
            capacity.set,
            capacity.by_name,
        ),
        _cluster_scoped(
            resources.CLUSTER_INFOS,
            ClusterInfoObject,
            cluster_info_of,
            partial(_store_in, view.cluster_infos),
            view.cluster_infos,
        ),
        _cluster_scoped(
            resources.MUTATING_WEBHOOKS,
            WebhookConfiguration,
            spread_webhook_of,
            partial(_store_in, view.spread_webhooks),
            view.spread_webhooks,
        ),
        _cluster_scoped(
            resources.VALIDATING_WEBHOOKS,
            WebhookConfiguration,
            sends_evictions,
            partial(_store_in, view.eviction_webhooks),
            view.eviction_webhooks,
        ),
    ]
    return {Kind(feed.resource.plural): feed for feed in feeds}


def _store_in(records: dict[str, R], name: str, record: R | None) -> None:
    records.pop(name, None)
    if record:
        records[name] = record


def _spread_policy_feed(table: SpreadPolicies, resource: Resource) -> Feed[SpreadPolicyObject]:
    def put(item: SpreadPolicyObject) -> None:
        policy = spread_policy_of(item, item.metadata.namespace)
        table.set(policy.name, policy)

    def remove(namespace: str, name: str) -> None:
        table.set(f"{namespace}/{name}" if namespace else name, None)

    def names() -> Names:
        found: Names = {}
        for policy in table.by_name.values():
            if bool(policy.namespace) == resource.namespaced:
                found.setdefault(policy.namespace, set()).add(policy.own_name)
        return found

    return Feed(resource, SpreadPolicyObject, put, remove, names)


def _service_feed(view: ClusterView) -> Feed[Service]:
    revisions, external = view.revision_services, view.external_services

    def store(namespace: str, name: str, service: Service | None) -> None:
        revisions.store(namespace, name, revision_selector_of(service) if service else None)
        external.store(namespace, name, True if service and is_external(service) else None)

    def names() -> Names:
        return {
            space: {*revisions.get(space, ()), *external.get(space, ())}
            for space in revisions | external
        }

    return _namespaced(resources.SERVICES, Service, lambda service: service, store, names)


def _device_feeds(table: DeviceTable) -> list[Feed[Any]]:
    return [
        _cluster_scoped(
            resources.RESOURCE_SLICES,
            dra.ResourceSlice,
            devices.slice_record_of,
            table.set_slice,
            table.slices,
        ),
        _cluster_scoped(
            resources.DEVICE_CLASSES,
            dra.DeviceClass,
            lambda device_class: device_class.spec,
            table.set_class,
            table.classes,
        ),
        _cluster_scoped(
            resources.DEVICE_TAINT_RULES,
            dra.DeviceTaintRule,
            lambda rule: rule.spec,
            table.set_taint_rule,
            table.taint_rules,
        ),
        _namespaced(
            resources.RESOURCE_CLAIMS,
            dra.ResourceClaim,
            devices.resource_claim_record_of,
            table.set_claim,
            table.claims.names,
        ),
        _namespaced(
            resources.CLAIM_TEMPLATES,
            dra.ResourceClaimTemplate,
            lambda template: template.spec.spec.devices,
            table.templates.store,
            table.templates.names,
        ),
    ]


def _autoscaler_feeds(table: AutoscalerTable) -> list[Feed[Any]]:
    def classes(resource: Resource) -> Feed[node_pools.NodeClassObject]:
        return _namespaced(
            resource,
            node_pools.NodeClassObject,
            node_pools.zones_of,
            lambda _, name, zones: table.set_class(resource.kind, name, zones),
            lambda: {"": {name for kind, name in table.class_zones if kind == resource.kind}},
        )

    def status_of(config_map: node_groups.StatusConfigMap) -> node_groups.AutoscalerStatus:
        return node_groups.status_of(config_map.data.status)

    statuses = _namespaced(
        resources.CONFIG_MAPS,
        node_groups.StatusConfigMap,
        status_of,
        lambda namespace, _, status: table.set_status(namespace, status),
        lambda: {namespace: {node_groups.STATUS_NAME} for namespace in table.published},
    )
    shifts = _namespaced(
        resources.EVENTS,
        node_pools.PoolEvent,
        node_pools.zonal_shift_of,
        lambda _, name, shift: table.set_shift(name, shift),
        lambda: {"default": set(table.shifts)},
    )
    return [
        _cluster_scoped(
            resources.NODE_POOLS,
            node_pools.NodePoolObject,
            node_pools.node_pool_of,
            table.set_pool,
            table.pools,
        ),
        classes(resources.EC2_NODE_CLASSES),
        classes(resources.AUTO_MODE_NODE_CLASSES),
        statuses._replace(fields=f"metadata.name={node_groups.STATUS_NAME}", read_ahead=status_of),
        _cluster_scoped(
            resources.CLUSTER_ROLE_BINDINGS,
            ClusterRoleBinding,
            autoscaler_namespaces_of,
            table.set_bound_namespaces,
            table.bound_namespaces,
        ),
        # Events about a cluster-scoped object are kept in `default`. The API server has no cache
        # of Events, so a watch of every namespace would have it read them all from etcd.
        shifts._replace(namespace="default", fields="involvedObject.kind=NodePool"),
    ]


def _namespaced(
    resource: Resource,
    decoded_as: type[T],
    convert: Callable[[T], R],
    store: Callable[[str, str, R | None], object],
    names: Callable[[], Names],
) -> Feed[T]:
    def put(item: T) -> None:
        store(item.metadata.namespace, item.metadata.name, convert(item))

    return Feed(resource, decoded_as, put, lambda space, name: store(space, name, None), names)


def _cluster_scoped(
    resource: Resource,
    decoded_as: type[T],
    convert: Callable[[T], R],
    store: Callable[[str, R | None], object],
    names: Iterable[str],
) -> Feed[T]:
    def in_no_namespace(_: str, name: str, record: R | None) -> None:
        store(name, record)

    return _namespaced(resource, decoded_as, convert, in_no_namespace, lambda: {"": set(names)})
