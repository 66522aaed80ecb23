"""Gives a new pod's claims the volumes that they would get, which then tie it to its zone."""

from webhook.api.selectors import EVERYTHING, ZONE, NodeTerm
from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import ClaimRecord, VolumeRecord, VolumeRequest


def unobtainable(view: ClusterView, pod: PodRecord) -> str:
    """Why one of the pod's claims would never be bound, if so."""
    storage = view.storage
    for name, claim in storage.claims_of(pod):
        if claim is None:
            return f"there is no PersistentVolumeClaim {name}"
        kind = storage.classes.get(wanted := storage.class_name(claim.request))
        if not (claim.volume or (kind and kind.driver) or _spares(view, claim.request)):
            if kind:
                return f"no free PersistentVolume of class {wanted} suits the claim {name}"
            return f"there is no {f'StorageClass {wanted}' if wanted else 'default StorageClass'}"
    return ""


def attached_elsewhere(view: ClusterView, pod: PodRecord, passing: Mask) -> str:
    """Why the pod may not start: the scheduler may pick a node that its disk is not attached to."""
    for name in pod.claims:
        claim = view.storage.claims.find(pod.namespace, name)
        volume = claim and view.storage.volumes.get(claim.volume)
        if claim and volume and (volume.disk or volume.reaches) and not claim.request.is_shared:
            pods = view.pods.in_namespace(pod.namespace)
            homes = {each.node for each in pods if name in each.claims and not each.terminating}
            homes.intersection_update(view.nodes.row_of)
            # A volume that is in use on several nodes can be shared, whatever its mode says.
            if len(homes) == 1 and passing.sum() > passing[view.nodes.row_of[home := homes.pop()]]:
                return (
                    f"the claim {name} is ReadWriteOnce and attached to {home}, "
                    "so a pod that lands on another node cannot start"
                )
    return ""


def provision(fork: ClusterView, pod: PodRecord) -> None:
    """Bind the claims of a pod that has just been given a node."""
    storage, node = fork.storage, fork.nodes.get(pod.node)
    assert node
    for name, claim in storage.claims_of(pod):
        if claim is None or claim.volume or name not in pod.claims:
            continue
        volume = f"new/{pod.namespace}/{name}"
        here = {key: node.labels[key] for key in _ties(fork, claim) if key in node.labels}
        reaches = ((NodeTerm(EVERYTHING.requiring(here)),),) if here else ()
        record = VolumeRecord(reaches, storage.disk_of(pod.namespace, name, claim))
        for spare, found in _spares(fork, claim.request).items():
            if all(any(t.matches(node.name, node.labels) for t in each) for each in found.reaches):
                volume, record = spare, found._replace(spare=None)
                break
        storage.set_volume(volume, record)
        storage.set_claim(pod.namespace, name, ClaimRecord(volume, claim.request))


def _spares(view: ClusterView, request: VolumeRequest) -> dict[str, VolumeRecord]:
    of_class = view.storage.spares.get(view.storage.class_name(request), {})
    return {name: v for name, v in of_class.items() if v.spare and v.spare.serves(request)}


def _ties(view: ClusterView, claim: ClaimRecord) -> set[str]:
    """The node labels that tie the volumes of a claim's class. With no example, a disk is zonal."""
    storage = view.storage
    wanted = storage.class_name(claim.request)
    for other in (each for claims in storage.claims.values() for each in claims.values()):
        volume = storage.volumes.get(other.volume)
        if volume and storage.class_name(other.request) == wanted:
            terms = (term for reach in volume.reaches for term in reach)
            return {each.key for term in terms for each in term.labels.requirements}
    return set() if claim.request.is_shared else {ZONE}
