"""Keeps the placeholders' DaemonSets equal to what the policies and the nodes call for."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import NamedTuple

from webhook.api.annotations import PLACEHOLDER
from webhook.api.capacity_policy import CapacityPolicy
from webhook.api.names import Names
from webhook.api.objects import Metadata, Object
from webhook.api.selectors import NodeTerm
from webhook.api.settings import Mode, Settings
from webhook.capacity import pause_pods
from webhook.capacity.placeholders import manifests
from webhook.capacity.placeholders.groups import Group, GroupKey, NodeNames, groups_for
from webhook.capacity.placeholders.handover import Handover, handover
from webhook.cluster.live import LiveView
from webhook.cluster.placeholders import Placeholder
from webhook.kube.client import ApiError, Client, Forbidden, Invalid, Json, NotFound
from webhook.kube.isolation import Isolation, ObjectName
from webhook.kube.resources import (
    CAPACITY_POLICIES,
    DAEMON_SETS,
    PODS,
)
from webhook.runtime.pace import Pace

log = logging.getLogger(__name__)

# DaemonSets are not watched, so one that is edited or deleted by hand is put right after this long.
_RESYNC = 10.0
_REST = 20  # A pass goes over every node, and takes at most a twentieth of a core.


class Progress(NamedTuple):
    """Of one policy, in nodes."""

    holding: int = 0
    waiting: tuple[str, ...] = ()  # Their placeholder exists, and has no room yet.
    missing: tuple[str, ...] = ()  # It does not exist.
    refusal: str = ""  # What the API server has against one of its DaemonSets.


class Placeholders:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._client, self._live, self._settings = client, live, settings
        self.progress: dict[tuple[str, int], Progress] = {}  # By a policy's uid and generation.
        self.problem = ""  # Why the last pass failed as a whole.
        self._seen: object = None
        self._due = -inf
        self._is_lingering = False
        self._pace, self._isolation = Pace(_REST), Isolation("placeholders")
        self._written: dict[str, tuple[Json, int]] = {}  # By name, with the generation it got.

    def pause(self) -> None:
        """Another replica may write meanwhile."""
        self._seen = None

    def step(self) -> None:
        with self._live as view:
            every = sorted(view.capacity_policies.by_name.values(), key=lambda each: each.name)
            policies = [each for each in every if each.has_placeholders]
            if self._settings.mode is not Mode.ENFORCE:
                policies = []
            # While an old placeholder lingers, any pod that leaves may make room for the new one.
            nodes = view.nodes.version if self._is_lingering else view.nodes.epoch
            seen = policies, view.placeholders.version, policies and nodes
        now = self._live.clock()
        if (seen == self._seen and now < self._due) or self._pace.is_resting:
            return
        self._seen, self._due = seen, now + _RESYNC
        try:
            with self._pace.working():
                if not self._reconcile(policies):
                    self._due = inf
            self.problem = ""
        except ApiError as error:
            self.problem = str(error)
            if not isinstance(error, Forbidden | Invalid):
                self._seen = None
            if policies or not isinstance(error, Forbidden):  # The rights may be withheld.
                raise

    def _reconcile(self, policies: list[CapacityPolicy]) -> bool:
        """Returns whether there is anything to look after."""
        namespace = self._settings.namespace
        listed = self._client.list(DAEMON_SETS, namespace, into=Object, labels=PLACEHOLDER)
        own = Names(self._settings.name).placeholder
        existing = {
            each.name: each for each in (e.metadata for e in listed) if each.name.startswith(own)
        }
        with self._live as view:
            nodes = [node for _, node in view.nodes]
            pods = {n: pod for (ns, n), pod in view.placeholders.by_name.items() if ns == namespace}
        planned = groups_for(policies, nodes, manifests.shapes_in(existing.values()))
        groups = {manifests.name_of(key, self._settings): (key, g) for key, g in planned.items()}
        wanted = {node: name for name, (_, group) in groups.items() for node in group.nodes}
        step = handover(wanted, pods, self._fits_alone)
        self._is_lingering = bool(step.lingering)

        writes: dict[ObjectName, Callable[[], None]] = {}
        names, owner = NodeNames(nodes), self._owner(policies) if groups else {}
        daemon_set = partial(ObjectName, DAEMON_SETS.kind, namespace)
        for name, (key, group) in groups.items():
            # Karpenter judges most instance types by the last term alone.
            terms = [*names.only(group.named + step.lingering.get(name, [])), *group.terms]
            manifest = manifests.daemon_set(key, group, terms, owner, self._settings)
            writes[daemon_set(name)] = partial(self._write, manifest, existing.get(name))
        for name in existing.keys() - groups.keys():
            lingering = list(names.only(step.lingering.get(name, ())))
            writes[daemon_set(name)] = partial(self._retire, existing[name], lingering)
        for pod, node in step.to_nominate.items():
            writes[ObjectName(PODS.kind, namespace, pod)] = partial(self._nominate, pod, node)
        # Passes are rare, so each one tries again the writes that failed, after the others.
        for about in sorted(writes, key=self._isolation.has_failed):
            with self._isolation.confine(about):
                writes[about]()

        refusals = {
            policy: failure.message
            for failure in self._isolation.failures
            if failure.name in groups
            for policy in groups[failure.name][0].policies
        }
        self.progress = {
            (policy.uid, policy.generation): _progress(policy, planned, step, refusals)
            for policy in policies
        }
        self._written = {n: e for n, e in self._written.items() if n in groups or n in existing}
        return bool(policies or existing)

    def _fits_alone(self, placeholder: Placeholder) -> bool:
        with self._live as view:
            row, usage = view.nodes.row_of.get(placeholder.node), view.nodes.usage
            return row is not None and all(
                usage.free(resource)[row] >= need for resource, need in placeholder.requests.items()
            )

    def _owner(self, policies: list[CapacityPolicy]) -> Json:
        owners = [pause_pods.reference(CAPACITY_POLICIES, each.name, each.uid) for each in policies]
        own = manifests.priority_class(self._settings, owners)
        return pause_pods.owning_class(self._client, own)

    def _write(self, manifest: Json, found: Metadata | None) -> None:
        name, namespace = manifest["metadata"]["name"], self._settings.namespace
        if found is None:
            written = pause_pods.create(self._client, DAEMON_SETS, manifest)
            log.info("created placeholders", extra={"daemonSet": name})
        elif self._written.get(name) == (manifest, found.generation):
            return
        else:
            written = self._client.patch(DAEMON_SETS, name, manifest, namespace)
        self._written[name] = manifest, written["metadata"]["generation"]

    def _nominate(self, pod: str, node: str) -> None:
        with suppress(NotFound, Invalid):  # From Kubernetes 1.35, once the pod has been bound.
            patch = {"status": {"nominatedNodeName": node}}
            self._client.patch(PODS, pod, patch, self._settings.namespace, subresource="status")

    def _retire(self, found: Metadata, lingering: list[NodeTerm]) -> None:
        if lingering:
            spec = {"template": {"spec": {"affinity": pause_pods.affinity(lingering)}}}
            self._write({"metadata": {"name": found.name}, "spec": spec}, found)
        else:
            with suppress(NotFound):
                self._client.delete(DAEMON_SETS, found.name, found.namespace, uid=found.uid)
                log.info("deleted placeholders", extra={"daemonSet": found.name})


def _progress(
    policy: CapacityPolicy, groups: dict[GroupKey, Group], step: Handover, refusals: dict[str, str]
) -> Progress:
    nodes = {n for key, group in groups.items() if policy.name in key.policies for n in group.nodes}
    return Progress(
        holding=len(nodes & step.holding),
        waiting=tuple(sorted(nodes - step.holding - step.missing)),
        missing=tuple(sorted(nodes & step.missing)),
        refusal=refusals.get(policy.name, ""),
    )
