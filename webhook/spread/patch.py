"""The JSON patch that takes a pod from the pin it came with, if any, to the one decided.

`failurePolicy: Ignore` does not cover a patch that fails to apply. So each operation names a single
field, and is made only if the pod as received has what that operation needs.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from webhook.api import annotations
from webhook.api.annotations import Original, Pairs, PinNote
from webhook.api.objects import Pod, TopologySpreadConstraint

Patch = list[dict[str, Any]]

_OWN_ANNOTATIONS = (
    annotations.PIN,
    annotations.REASON,
    annotations.AUDIT,
    annotations.OWN_DELETION_COST,
)


def patch_for(
    pod: Pod, old: PinNote | None, pin: Pairs, token: str, notes: Mapping[str, str]
) -> Patch:
    """`notes` are the annotations to leave besides the pin's. Ballast's others are removed."""
    patch: Patch = []
    selector: dict[str, str | None] = {}
    if old:
        selector = dict.fromkeys(key for key, _ in annotations.pinned_pairs(pod, old))
    selector.update(pin)
    _edit_map(patch, "/spec/nodeSelector", pod.spec.node_selector, selector)

    originals = []
    for index, received in enumerate(pod.spec.topology_spread_constraints or ()):
        wanted = annotations.restored(received, old) if old else received
        if selector.get(wanted.topology_key) is not None and (original := _obstacles(wanted)):
            originals.append(original)
            wanted = msgspec.structs.replace(
                wanted,
                min_domains=None if original.min_domains else wanted.min_domains,
                node_affinity_policy=(
                    "Honor" if original.node_affinity_policy else wanted.node_affinity_policy
                ),
            )
        if wanted is not received:
            path = f"/spec/topologySpreadConstraints/{index}"
            _edit_map(patch, path, _rewritable(received), _rewritable(wanted))

    present = pod.metadata.annotations or {}
    changes: dict[str, str | None] = {key: None for key in _OWN_ANNOTATIONS if key in present}
    if present.get(annotations.OWN_DELETION_COST, False) == present.get(annotations.DELETION_COST):
        changes[annotations.DELETION_COST] = None
    changes.update(notes)
    if pin:
        note = PinNote(token, dict(pin), tuple(originals))
        changes[annotations.PIN] = msgspec.json.encode(note).decode()
    _edit_map(patch, "/metadata/annotations", pod.metadata.annotations, changes)
    return patch


def _obstacles(constraint: TopologySpreadConstraint) -> Original | None:
    """The fields of a constraint that would make the scheduler refuse a pin on its key."""
    min_domains = constraint.min_domains if (constraint.min_domains or 1) > 1 else None
    policy = "Ignore" if constraint.node_affinity_policy == "Ignore" else None
    if constraint.when_unsatisfiable != "DoNotSchedule" or not (min_domains or policy):
        return None
    return Original(constraint.topology_key, constraint.when_unsatisfiable, min_domains, policy)


def _rewritable(constraint: TopologySpreadConstraint) -> dict[str, object]:
    return {
        "minDomains": constraint.min_domains,
        "nodeAffinityPolicy": constraint.node_affinity_policy,
    }


def _edit_map(
    patch: Patch, path: str, present: Mapping[str, object] | None, changes: Mapping[str, object]
) -> None:
    """Set members of an object, or remove those whose new value is None."""
    if present is None:
        if added := {key: value for key, value in changes.items() if value is not None}:
            patch.append({"op": "add", "path": path, "value": added})
        return
    for key, value in changes.items():
        if value != present.get(key):
            member = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if value is None:
                patch.append({"op": "remove", "path": member})
            else:
                patch.append({"op": "add", "path": member, "value": value})
