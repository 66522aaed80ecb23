"""Writes the JSON patch that gives a pod its pin, in place of any pin that it came with.

`failurePolicy: Ignore` does not cover a patch that fails to apply. So each operation names a single
field, and is made only if the pod as received has what that operation needs.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from webhook.api import annotations
from webhook.api.annotations import CheckedConstraint, Original, Pairs, PinNote
from webhook.api.objects import (
    Affinity,
    LabelSelector,
    NodeAffinity,
    Pod,
    PodSpec,
    TopologySpreadConstraint,
)
from webhook.spread.decisions import Decision, Pin
from webhook.spread.submission import Submission

_Operations = list[dict[str, Any]]

_AFFINITY = "/spec/affinity"
_PREFERRED = f"{_AFFINITY}/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution"

_encode = msgspec.json.Encoder().encode


def patch_for(
    submission: Submission,
    decision: Decision | None = None,
    token: str = "",
    audit: str | None = None,
    cost: int | None = None,
    scale_up_delay: str | None = None,
) -> bytes:
    """The patch for a decision. With no decision, it removes all that Ballast has added."""
    pod, pin = submission.pod, decision if isinstance(decision, Pin) else None
    patch, originals = _edit_spec(pod, submission.note, pin)
    preferred = decision.preferred if decision else ()
    patch += _edit_preference(pod.spec, submission.record.preferred, preferred)
    present = pod.metadata.annotations
    had_delay = annotations.has_own_delay(pod, submission.note)
    if not had_delay and annotations.SCALE_UP_DELAY in (present or ()):
        scale_up_delay = None  # The pod's author has set a delay.
    note = pin and PinNote(token, dict(pin.labels), originals, pin.bends, bool(scale_up_delay))
    wanted = {
        annotations.PIN: _encode(note).decode() if note else None,
        annotations.PREFERENCE: annotations.format_pairs(preferred) if preferred else None,
        annotations.REASON: decision.reason if decision else None,
        annotations.AUDIT: audit,
        annotations.OWN_DELETION_COST: None if cost is None else str(cost),
    }
    if cost is not None or _has_our_cost(present or {}):
        wanted[annotations.DELETION_COST] = wanted[annotations.OWN_DELETION_COST]
    if scale_up_delay or had_delay:
        wanted[annotations.SCALE_UP_DELAY] = scale_up_delay
    patch += _edit_map("/metadata/annotations", present, wanted)
    return _encode(patch) if patch else b""


def _has_our_cost(notes: Mapping[str, str]) -> bool:
    return notes.get(annotations.OWN_DELETION_COST, False) == notes.get(annotations.DELETION_COST)


def _edit_spec(
    pod: Pod, old: PinNote | None, pin: Pin | None
) -> tuple[_Operations, tuple[Original, ...]]:
    """The changes to the spec, and the original values of each constraint that they change."""
    selector: dict[str, str | None] = {}
    if old:
        selector = dict.fromkeys(key for key, _ in annotations.pinned_pairs(pod, old))
    selector.update(pin.labels if pin else ())
    patch = _edit_map("/spec/nodeSelector", pod.spec.node_selector, selector)

    checks = {check.key: check for check in pin.checks} if pin else {}
    originals = []
    for index, received in enumerate(pod.spec.topology_spread_constraints or ()):
        wanted = annotations.restored(received, old) if old else received
        original, key = None, wanted.topology_key
        if wanted.when_unsatisfiable == "DoNotSchedule":
            if key in checks:
                wanted, original = _checked(wanted, checks[key])
            elif selector.get(key) is not None:
                wanted, original = _unchecked(wanted)
        if original:
            originals.append(original)
        if wanted != received:
            path = f"/spec/topologySpreadConstraints/{index}"
            patch += _edit_map(path, _rewritable(received), _rewritable(wanted))
            patch += _edit_terms(
                f"{path}/labelSelector", received.label_selector, wanted.label_selector
            )
    return patch, tuple(originals)


def _edit_preference(spec: PodSpec, old: Pairs, new: Pairs) -> _Operations:
    """Take Ballast's old term out of the preferred node affinity, and put its new one last."""
    if old == new:
        return []
    patch: _Operations = []
    if old:
        index = annotations.preferred_terms(spec).index(annotations.preferred_term(old))
        patch.append({"op": "remove", "path": f"{_PREFERRED}/{index}"})
    if not new:
        return patch
    term = annotations.preferred_term(new)
    value: object
    if spec.affinity is None:
        path, value = _AFFINITY, Affinity(NodeAffinity(preferred=(term,)))
    elif spec.affinity.node_affinity is None:
        path, value = f"{_AFFINITY}/nodeAffinity", NodeAffinity(preferred=(term,))
    elif spec.affinity.node_affinity.preferred is None:
        path, value = _PREFERRED, (term,)
    else:
        path, value = f"{_PREFERRED}/-", term
    return [*patch, {"op": "add", "path": path, "value": value}]


def _checked(
    written: TopologySpreadConstraint, check: CheckedConstraint
) -> tuple[TopologySpreadConstraint, Original]:
    """Rewrite a constraint so that the scheduler compares the pinned domain with all the others."""
    selector = written.label_selector
    if selector and check.leaving_out:
        terms = (selector.match_expressions or ()) + check.leaving_out
        selector = replace(selector, match_expressions=terms)
    original = Original(
        written.topology_key,
        written.when_unsatisfiable,
        node_affinity_policy=written.node_affinity_policy,
        checked=True,
        added_terms=check.leaving_out,
    )
    return replace(written, node_affinity_policy="Ignore", label_selector=selector), original


def _unchecked(
    written: TopologySpreadConstraint,
) -> tuple[TopologySpreadConstraint, Original | None]:
    """The constraint without the fields that would make the scheduler refuse a pin on its key."""
    min_domains = written.min_domains if (written.min_domains or 1) > 1 else None
    policy = "Ignore" if written.node_affinity_policy == "Ignore" else None
    if not (min_domains or policy):
        return written, None
    wanted = replace(
        written,
        min_domains=None if min_domains else written.min_domains,
        node_affinity_policy="Honor" if policy else written.node_affinity_policy,
    )
    return wanted, Original(written.topology_key, written.when_unsatisfiable, min_domains, policy)


def _edit_terms(
    path: str, present: LabelSelector | None, wanted: LabelSelector | None
) -> _Operations:
    """Take Ballast's old terms out of a label selector, and put its new ones at the end."""
    if present is None or wanted is None or present == wanted:
        return []
    path, old, new = f"{path}/matchExpressions", present.match_expressions, wanted.match_expressions
    if not (old and new):
        return [
            {"op": "add", "path": path, "value": new} if new else {"op": "remove", "path": path}
        ]
    gone = [index for index, term in enumerate(old) if term not in new]
    return [{"op": "remove", "path": f"{path}/{index}"} for index in reversed(gone)] + [
        {"op": "add", "path": f"{path}/-", "value": term} for term in new if term not in old
    ]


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
