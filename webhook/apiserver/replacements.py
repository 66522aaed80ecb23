"""Finds the running pods that could not be created again.

A pod keeps running when its ServiceAccount or its classes are deleted, and when its namespace gets
a stricter rule. So nothing shows that its controller is broken until the pod is lost.
"""

from collections.abc import Iterator
from itertools import chain

from webhook.api.errors import InvalidInput
from webhook.api.objects import Object, Pod
from webhook.apiserver import classes, limit_ranges, pod_security
from webhook.apiserver.limit_ranges import LIMIT_RANGES, LimitRange
from webhook.apiserver.surroundings import Surroundings
from webhook.cluster.controllers import kind_of
from webhook.cluster.inadmissible import Inadmissible, PodRefusal
from webhook.cluster.installation import NamedObjects
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.sync import resources_of_view
from webhook.cluster.view import ClusterView
from webhook.inputs.fields import Field, Json
from webhook.inputs.manifests import Document
from webhook.kube.decoding import decoder_of
from webhook.kube.isolation import failure_of
from webhook.kube.resources import PODS, PRIORITY_CLASSES, SERVICE_ACCOUNTS
from webhook.kube.saved import SavedCluster

_KINDS = (SERVICE_ACCOUNTS, PRIORITY_CLASSES, classes.RUNTIME_CLASSES, LIMIT_RANGES)
_decode_object, _decode_json = decoder_of(Object), decoder_of(Json)


def inadmissible(view: ClusterView, around: Surroundings) -> Inadmissible:
    samples = {
        pod.identity.owner.uid: pod
        for pod, _ in view.pods.samples()
        if pod.identity.owner and not pod.identity.belongs_to_node
    }
    for resource in (SERVICE_ACCOUNTS, LIMIT_RANGES):
        around.list_at_once(resource)
    # The view holds too little of these pods to check them, so they are read again.
    closer_look = [
        pod
        for pod in samples.values()
        if _level(view, pod) in pod_security.STRICT_LEVELS
        or around.all(LIMIT_RANGES, pod.namespace)
        or view.controllers.get(pod.namespace, pod.identity.owner) is None
    ]
    found, names_an_account = {}, False
    for pod, whole in chain(
        ((e, None) for e in samples.values()), _read_again(around, closer_look)
    ):
        assert pod.identity.owner
        try:
            names_an_account |= _named(view, pod, whole).has_account
            if refusal := next(_refusals(view, around, pod, whole), None):
                found[pod.identity.owner.uid] = refusal
        except InvalidInput as error:  # One odd object must not cost the whole answer.
            view.skipped.note(failure_of(pod.object_name, error))
    kinds = (each for each in _KINDS if names_an_account or each is not SERVICE_ACCOUNTS)
    return Inadmissible(found, tuple(each.plural for each in kinds if each in around.unseen))


def _refusals(
    view: ClusterView, around: Surroundings, pod: PodRecord, whole: Document | None
) -> Iterator[PodRefusal]:
    named = _named(view, pod, whole)
    needed = [(SERVICE_ACCOUNTS, named.service_account_name)] * named.has_account
    if named.priority_class_name not in classes.SYSTEM_PRIORITIES:
        needed.append((PRIORITY_CLASSES, named.priority_class_name))
    needed.append((classes.RUNTIME_CLASSES, named.runtime_class_name))
    for resource, name in needed:
        if name and around.lacks(resource, name, pod.namespace):
            absent = f"{resource.kind} {name}"
            yield PodRefusal(f"{absent} was not found", f"create {absent}")
    if whole is None:
        return
    # The pod, unlike its template, has the containers that webhooks inject.
    level = _level(view, pod)
    if fault := pod_security.refusal(Field(whole.body).at("spec"), level):
        remedy = f"make its pods meet the level {level}, or lower that of Namespace {pod.namespace}"
        yield PodRefusal(fault, remedy)
    for name, document in around.all(LIMIT_RANGES, pod.namespace).items():
        bounds, running = document.read(LimitRange), whole.read(Pod)
        # The pod may have amounts from earlier defaults, which its replacement will not have.
        if _breach(running, bounds) and (
            fault := _breach(_template(around, pod) or running, bounds)
        ):
            yield PodRefusal(f"LimitRange {name}: {fault}", f"widen LimitRange {name}")


def _named(view: ClusterView, pod: PodRecord, whole: Document | None) -> NamedObjects:
    """The objects that a replacement would name.

    The template is used if it is known, since a pod may have its PriorityClass from an old default.
    """
    if controller := view.controllers.get(pod.namespace, pod.identity.owner):
        return controller.named
    return whole.read(NamedObjects, "spec") if whole else NamedObjects()


def _level(view: ClusterView, pod: PodRecord) -> str:
    return view.namespaces[pod.namespace].labels.get(pod_security.ENFORCE, "")


def _breach(pod: Pod, bounds: LimitRange) -> str:
    return next(limit_ranges.violations(limit_ranges.with_defaults(pod.spec, bounds), bounds), "")


def _template(around: Surroundings, pod: PodRecord) -> Pod | None:
    owner = pod.identity.owner
    if not (owner and (kind := kind_of(owner))):
        return None
    document = around.live(resources_of_view()[kind], pod.namespace).get(owner.name)
    return document and document.read(Pod, "spec", "template")


def _read_again(
    around: Surroundings, pods: list[PodRecord]
) -> Iterator[tuple[PodRecord, Document]]:
    """Read whole pods: from the API server one namespace at a time, or from a file in one pass."""
    if (client := around.client) is None or not pods:
        return
    wanted, namespaces = {pod.uid: pod for pod in pods}, sorted({pod.namespace for pod in pods})
    for namespace in [None] if isinstance(client, SavedCluster) else namespaces:
        for item in (item for page in client.pages(PODS, namespace) for item in page.items or ()):
            if pod := wanted.get(_decode_object(item).metadata.uid):
                yield pod, Document("the cluster", _decode_json(item))
