"""The JSON patch that takes a pod from the pin it came with, if any, to the one decided.

`failurePolicy: Ignore` does not cover a patch that fails to apply. So each operation names a single
field, and is made only if the pod as received has what that operation needs.
"""

from collections.abc import Mapping
from functools import lru_cache
from secrets import token_hex
from typing import Any

import msgspec

from webhook.api import annotations
from webhook.api.annotations import Original, Pairs, PinNote
from webhook.api.memo import Memo
from webhook.api.objects import Pod, TopologySpreadConstraint

_Operations = list[dict[str, Any]]

_OWN_ANNOTATIONS = (
    annotations.PIN,
    annotations.REASON,
    annotations.AUDIT,
    annotations.OWN_DELETION_COST,
)
_FORMS = 8  # A few zones. Pins by hostname seldom repeat.
# The blanks in a form. They are random, so that no text of a pod's own is taken for one.
_TOKEN, _COST = token_hex(8), token_hex(8)
_TOKEN_BYTES, _COST_BYTES = _TOKEN.encode(), _COST.encode()

_encode = msgspec.json.Encoder().encode


class Patches:
    """Those for one pod as it was received, as JSON. `old` is the note of the pin it came with."""

    __slots__ = ("_forms", "_old", "_outdated", "_pod")

    def __init__(self, pod: Pod, old: PinNote | None) -> None:
        self._pod, self._old = pod, old
        self._forms: Memo[tuple[Pairs, str, str | None, bool], bytes] = Memo(_FORMS)
        notes = pod.metadata.annotations or {}
        self._outdated: dict[str, str | None] = {k: None for k in _OWN_ANNOTATIONS if k in notes}
        if notes.get(annotations.OWN_DELETION_COST, False) == notes.get(annotations.DELETION_COST):
            self._outdated[annotations.DELETION_COST] = None

    def to(self, pin: Pairs, token: str, reason: str, audit: str | None, cost: int | None) -> bytes:
        """Siblings' patches differ only in token and cost, so each is filled in from a form."""
        if self._outdated:  # Some of the values may be there already.
            return self._write(pin, token, reason, audit, None if cost is None else str(cost))
        key = pin, reason, audit, cost is None
        if (form := self._forms.get(key)) is None:
            form = self._write(pin, _TOKEN, reason, audit, None if cost is None else _COST)
            self._forms.keep(key, form)
        filled = form.replace(_TOKEN_BYTES, token.encode())
        return filled if cost is None else filled.replace(_COST_BYTES, b"%d" % cost)

    def undo(self) -> bytes:
        """Take away the pin, and all of Ballast's annotations."""
        return self._write((), "", None, None, None)

    def _write(
        self, pin: Pairs, token: str, reason: str | None, audit: str | None, cost: str | None
    ) -> bytes:
        patch, originals = self._spec(pin)
        notes = {
            annotations.REASON: reason,
            annotations.AUDIT: audit,
            annotations.DELETION_COST: cost,
            annotations.OWN_DELETION_COST: cost,
        }
        changes = self._outdated | {key: value for key, value in notes.items() if value}
        if pin:
            changes[annotations.PIN] = _encode(PinNote(token, dict(pin), originals)).decode()
        patch += _edit_map("/metadata/annotations", self._pod.metadata.annotations, changes)
        return _encode(patch) if patch else b""

    def _spec(self, pin: Pairs) -> tuple[_Operations, tuple[Original, ...]]:
        """The changes to the spec, and what they take out of its constraints."""
        pod, old = self._pod, self._old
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
