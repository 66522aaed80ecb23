"""Finds the workloads that a change affects, through their manifests or through other objects."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from webhook.api.errors import InvalidInput
from webhook.api.objects import LabelSelector
from webhook.api.selectors import selector_of
from webhook.api.spread_policy import Domain
from webhook.apiserver import Surroundings
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.spread_policies import governing
from webhook.cluster.view import ClusterView
from webhook.inputs import operators
from webhook.inputs.autoscalers import ScaleRange, scale_range_of
from webhook.inputs.workloads import Workload, is_built_in, workloads_in
from webhook.kube import resources
from webhook.kube.isolation import ObjectName
from webhook.reports.check.change import Change, name_of, name_of_workload
from webhook.reports.check.operator_target import OperatorTarget
from webhook.reports.check.targets import CheckTarget

_SCALED = (resources.REPLICA_SETS, resources.REPLICATION_CONTROLLERS, resources.ROLLOUTS)
WORKLOAD_KINDS = {e.kind: e for e in (*resources.ROLLED_OUT, *_SCALED, resources.CRON_JOBS)}
# It finds such a key at any depth.
_STORAGE = re.compile("'(storage|persistence|volumeClaimTemplate)':")


def targets_of(
    view: ClusterView,
    changed: ClusterView,
    change: Change,
    before: Surroundings,
    after: Surroundings,
) -> tuple[list[CheckTarget], dict[ObjectName, str]]:
    """The workloads to simulate, and the reason why each other object cannot be judged.

    `changed` is the view with the files' policies in it.
    """
    written = {name_of_workload(each): each for each in change.workloads}
    scalers = {_named(scale.target): each for each, scale in change.scale_ranges}
    limited = dict.fromkeys(_autoscaled_under_new_limits(change, before, after))
    redirected = dict.fromkeys(_sent_to_other_domains(view, changed))
    targets = []
    unjudged = dict.fromkeys(change.unknown, "Ballast cannot tell how it would affect pods")
    for name in dict.fromkeys(
        [*written, *scalers, *limited, *redirected, *_under_new_rules(view, change, before)]
    ):
        live = _live(name, before)
        if (workload := written.get(name, live)) is None:
            if name in scalers:
                unjudged[name_of(scalers[name])] = f"Ballast found no {name} to scale"
            continue
        ranges = _range_of(name, before), _range_of(name, after)
        if most := workload.pods.most:
            ranges = None, ScaleRange(str(name), workload.replicas, most)
        target = CheckTarget(view, workload, live, (before, after), ranges)
        if live is None and target.running and not is_built_in(workload.document):
            target = OperatorTarget(view, workload, live, (before, after), ranges)
        target.has_new_domains = name in redirected
        if name in written or name in scalers or name in limited or target.is_affected:
            targets.append(target)
    claimed = Counter(pod.uid for each in targets for pod in each.running)
    obstacles = {
        each.name: why for each in targets if (why := _why_not_judged(view, each, claimed))
    }
    return [each for each in targets if each.name not in obstacles], unjudged | obstacles


def _why_not_judged(view: ClusterView, target: CheckTarget, claimed: Counter[str]) -> str:
    """Why a change to the target cannot be simulated, or "" if it can be.

    `claimed` says, for each pod's uid, how many targets take that pod for their own.
    """
    name, document = target.name, target.workload.document
    if isinstance(target, OperatorTarget):
        kinds = [kind for kind, *_ in set(map(view.workload_of, target.running))]
        if len(kinds) > 1 or "Job" in kinds or any(claimed[e.uid] > 1 for e in target.running):
            return "it exists, and Ballast cannot tell which of its pods a change would replace"
    elif target.live is None and not target.is_transient:
        jobs = view.controllers.by_kind[Kind.JOBS]
        if target.running or (name.kind == "Job" and jobs.find(name.namespace, name.name)):
            return "it exists, and Ballast cannot tell what the file would change in it"
        is_a_guess = not (is_built_in(document) or operators.is_known(document))
        if (
            is_a_guess
            and not target.workload.claim_templates
            and _STORAGE.search(str(document.body))
        ):
            return "Ballast does not know what volumes its operator gives its pods"
    return ""


def _under_new_rules(
    view: ClusterView, change: Change, around: Surroundings
) -> Iterator[ObjectName]:
    """The workloads of each namespace whose labels, LimitRanges or classes are in the files."""
    namespaces = {each.name for each in change.positions if each.kind == "Namespace"}
    namespaces |= {each.namespace for each in change.positions if each.kind == "LimitRange"}
    classes = {e.name for e in change.positions if e.kind in ("PriorityClass", "RuntimeClass")}
    for kind in (Kind.DEPLOYMENTS, Kind.STATEFUL_SETS) if classes else ():
        for namespace, records in view.controllers.by_kind[kind].items():
            named = (each.named for each in records.values())
            if any(classes & {e.priority_class_name, e.runtime_class_name} for e in named):
                namespaces.add(namespace)
    for namespace in sorted(namespaces):
        for resource in resources.ROLLED_OUT:
            yield from (
                ObjectName(resource.kind, namespace, e) for e in around.live(resource, namespace)
            )


def _sent_to_other_domains(view: ClusterView, changed: ClusterView) -> Iterator[ObjectName]:
    """The workloads for which a spread policy in the files lists other domains than today."""
    if changed.spread_policies.by_name:
        for pod in {pod.identity: pod for pod in view.pods}.values():
            if _listed_domains(changed, pod).items() - _listed_domains(view, pod).items():
                yield view.workload_of(pod)


def _listed_domains(view: ClusterView, pod: PodRecord) -> dict[str, tuple[Domain, ...]]:
    """By topology key, the domains that an enforced policy lists for the pod."""
    labels = view.namespaces[pod.namespace].labels
    policies = governing(view.spread_policies.matching(pod.namespace, labels, pod.identity.labels))
    return {key: each.domains for key, each in policies.items() if each.domains and not each.audit}


def _autoscaled_under_new_limits(
    change: Change, before: Surroundings, after: Surroundings
) -> Iterator[ObjectName]:
    """The autoscaled workloads under a budget or a quota in the files.

    Such a limit may suit a workload's present size, and yet not its minimum or its maximum.
    """
    limits = resources.BUDGETS.kind, resources.QUOTAS.kind
    for namespace in sorted({each.namespace for each in change.positions if each.kind in limits}):
        has_quota = bool(after.written(resources.QUOTAS, namespace))
        selectors = [
            each.explaining(selector_of, each.read(LabelSelector, "spec", "selector"))
            for each in after.written(resources.BUDGETS, namespace).values()
        ]
        for scale in _ranges_in(namespace, before):
            if live := _live(name := _named(scale.target), before):
                labels = live.pod.metadata.labels or {}
                if has_quota or any(each.matches(labels) for each in selectors):
                    yield name


def _named(target: str) -> ObjectName:
    kind, _, rest = target.partition(" ")
    namespace, _, name = rest.partition("/")
    return ObjectName(kind, namespace, name)


def _live(name: ObjectName, around: Surroundings) -> Workload | None:
    if (resource := WORKLOAD_KINDS.get(name.kind)) is None:
        return None
    if (document := around.live(resource, name.namespace).get(name.name)) is None:
        return None
    deployments = (
        around.live(resources.DEPLOYMENTS, name.namespace) if name.kind == "Rollout" else {}
    )
    return next(iter(workloads_in(document, [*deployments.values()]) or ()), None)


def _range_of(name: ObjectName, around: Surroundings) -> ScaleRange | None:
    return next((e for e in _ranges_in(name.namespace, around) if e.target == str(name)), None)


def _ranges_in(namespace: str, around: Surroundings) -> Iterator[ScaleRange]:
    """The autoscalers' ranges in a namespace, in the order of their precedence.

    Those in the files come first. A ScaledObject comes before the HorizontalPodAutoscaler that KEDA
    makes of it.
    """
    for read in (around.written, around.all):
        for kind in (resources.SCALED_OBJECTS, resources.AUTOSCALERS):
            for document in read(kind, namespace).values():
                with suppress(InvalidInput):  # `Change` has already refused a bad one in a file.
                    yield from filter(None, [scale_range_of(document)])
