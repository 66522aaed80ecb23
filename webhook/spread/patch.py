"""The JSON patch that takes a pod from the pin it came with, if any, to the one decided.

`failurePolicy: Ignore` does not cover a patch that fails to apply. So each operation names a single
field, and is made only if the pod as received has what that operation needs.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from webhook.api import annotations
from webhook.api.annotations import Original, Pairs, PinNote
from webhook.api.objects import Pod, TopologySpreadConstraint
from webhook.spread.submission import Submission

_Operations = list[dict[str, Any]]

_encode = msgspec.json.Encoder().encode


def patch_for(
    submission: Submission,
    pin: Pairs = (),
    token: str = "",
    reason: str | None = None,
    audit: str | None = None,
    cost: int | None = None,
) -> bytes:
    """With only the pod given, it takes away the pod's pin and all of Ballast's annotations."""
    pod = submission.pod
    patch, originals = _edit_spec(pod, submission.note, pin)
    present = pod.metadata.annotations
    wanted = {
        annotations.PIN: _encode(PinNote(token, dict(pin), originals)).decode() if pin else None,
        annotations.REASON: reason,
        annotations.AUDIT: audit,
        annotations.OWN_DELETION_COST: None if cost is None else str(cost),
    }
    if cost is not None or _has_our_cost(present or {}):
        wanted[annotations.DELETION_COST] = wanted[annotations.OWN_DELETION_COST]
    patch += _edit_map("/metadata/annotations", present, wanted)
    return _encode(patch) if patch else b""


def _has_our_cost(notes: Mapping[str, str]) -> bool:
    return notes.get(annotations.OWN_DELETION_COST, False) == notes.get(annotations.DELETION_COST)


def _edit_spec(
    pod: Pod, old: PinNote | None, pin: Pairs
) -> tuple[_Operations, tuple[Original, ...]]:
    """The changes to the spec, and what they take out of its constraints."""
    selector: dict[str, str | None] = {}
    if old:
        selector = dict.fromkeys(key for key, _ in annotations.pinned_pairs(pod, old))
    selector.update(pin)
    patch = _edit_map("/spec/nodeSelector", pod.spec.node_selector, selector)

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
            patch += _edit_map(path, _rewritable(received), _rewritable(wanted))
    return patch, tuple(originals)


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
    path: str, present: Mapping[str, object] | None, changes: Mapping[str, object]
) -> _Operations:
    """Set members of an object, or remove those whose new value is None."""
    if present is None:
        added = {key: value for key, value in changes.items() if value is not None}
        return [{"op": "add", "path": path, "value": added}] if added else []
    patch: _Operations = []
    for key, value in changes.items():
        if value == present.get(key):
            continue
        if value is None:
            patch.append({"op": "remove", "path": _pointer(path, key)})
        else:
            patch.append({"op": "add", "path": _pointer(path, key), "value": value})
    return patch


@lru_cache(maxsize=64)
def _pointer(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
