"""Warns of each object in the files whose effect Ballast cannot foresee."""

from collections.abc import Iterator, Mapping, Sequence

from webhook.api.settings import DEFAULTS
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.reports.check.applying import AppliedChange
from webhook.reports.check.operator_target import OperatorTarget
from webhook.reports.check.problems import Problem
from webhook.reports.check.targets import CheckTarget, Scale
from webhook.reports.check.verdict import CheckRule

_TRY_IT = "apply it to a test cluster, and check that cluster"


def unjudged(
    left_out: Mapping[ObjectName, str],
    targets: Sequence[CheckTarget],
    before: ClusterView,
    applied: AppliedChange,
) -> Iterator[Problem]:
    reasons_by_object = {name: [why] for name, why in left_out.items()}
    reasons_by_object |= {each.name: [*_reasons_in_template(each)] for each in targets}
    for each in applied.reconcilers:
        pods = (*each.old, *each.new)
        for kind in sorted(
            {k for pod in pods for k in _immediate_classes(before, applied.stage.view, pod)}
        ):
            reasons_by_object[each.goal.name].append(
                f"StorageClass {kind} makes a volume before its pod has a node, in a zone that "
                "only its driver knows"
            )
    for name, reasons in reasons_by_object.items():
        if reasons:
            yield Problem(CheckRule.NOT_JUDGED, name, ", and ".join(reasons), _TRY_IT, fails=False)


def _reasons_in_template(target: CheckTarget) -> Iterator[str]:
    placement = target.next.pod.placement
    if placement.gated:
        yield "its pods run only once something lifts their schedulingGates"
    if placement.scheduler not in DEFAULTS.schedulers:
        yield f"the scheduler {placement.scheduler} places its pods, by rules of its own"
    if (
        target.has_rollouts
        and target.omits_size
        and target.size(Scale.CURRENT, True) > 1
        and not target.scale_range
    ):
        yield "it has no replicas, so it drops to one pod if its last manifest had that field"
    if isinstance(target, OperatorTarget) and target.scale_range:
        yield "it scales itself, and was tried only at the size that is nearest to today's"


def _immediate_classes(before: ClusterView, after: ClusterView, pod: PodRecord) -> Iterator[str]:
    """The StorageClasses of the pod's new zonal volumes that do not wait for the pod's node."""
    storage = after.storage
    for _, claim in storage.claims_of(pod):
        if claim and claim.volume and claim.volume not in before.storage.volumes:
            kind = storage.classes.get(name := storage.class_name(claim.request))
            if kind and not kind.waits_for_pod and storage.volumes[claim.volume].reaches:
                yield name
