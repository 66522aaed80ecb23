"""What admission reads from the pod in a request, without the view."""

import msgspec
from msgspec.structs import replace

from webhook.api import annotations
from webhook.api.annotations import PinNote
from webhook.api.objects import Pod
from webhook.api.pod_fields import decode_pod
from webhook.cluster.pod_record import PodRecord, record_of
from webhook.cluster.reservations import Creator, creator_of, has_fixed_name
from webhook.spread.decisions import Reason

MAX_POD_BYTES = 3 << 20  # The API server's own limit on a request.
# These limits are far beyond any real pod. They bound the work of one decision and the size of one
# reservation.
MAX_LABELS = 256
MAX_CONSTRAINTS = 16
# The API server refuses more than 256 KiB of annotations, and Ballast's take under 16 KiB.
MAX_ANNOTATION_BYTES = 240 << 10


class Submission(msgspec.Struct, frozen=True, gc=False):
    pod: Pod
    record: PodRecord
    creator: Creator
    has_fixed_name: bool
    # The pin annotation that an earlier call left on this pod, or on the pod that it is a copy of.
    note: PinNote | None
    noted_reason: str | None
    wants_no_selector: bool  # A bare pod whose manifest sets an empty node selector.


def submission_of(raw: msgspec.Raw, namespace: str | None) -> Submission | Reason:
    """The pod in a request, or the reason why Ballast cannot decide about it."""
    if len(raw) > MAX_POD_BYTES:
        return Reason.TOO_LARGE
    pod = decode_pod(raw)
    metadata = pod.metadata
    if not pod.spec.containers or not (metadata.name or metadata.generate_name):
        return Reason.UNREADABLE
    if _is_too_large(pod):
        return Reason.TOO_LARGE
    if namespace and namespace != metadata.namespace:
        pod = replace(pod, metadata=replace(metadata, namespace=namespace))
    note = annotations.read_pin(pod)
    record = record_of(pod, note)
    is_plain = metadata.controller is None and not pod.spec.node_selector
    return Submission(
        pod,
        record,
        creator_of(record, metadata.generate_name),
        has_fixed_name(record, metadata.generate_name),
        note,
        (metadata.annotations or {}).get(annotations.REASON),
        # Server-side apply drops `nodeSelector: {}` from the pod, and keeps it in managedFields.
        wants_no_selector=is_plain and b'"f:nodeSelector"' in bytes(raw),
    )


def _is_too_large(pod: Pod) -> bool:
    notes = (pod.metadata.annotations or {}).items()
    return (
        len(pod.metadata.labels or ()) > MAX_LABELS
        or len(pod.spec.topology_spread_constraints or ()) > MAX_CONSTRAINTS
        or sum([len(key) + len(value.encode()) for key, value in notes]) > MAX_ANNOTATION_BYTES
    )
