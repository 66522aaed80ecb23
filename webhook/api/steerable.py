"""Writes the CEL expression by which the API server picks the pods that Ballast could steer.

The expression may match too many pods, but must never match too few. An error in it would make the
API server skip the webhook, so it tests every optional field before reading that field.
"""

import json
import re
from collections.abc import Collection, Iterable

from webhook.api import annotations
from webhook.api.probe import PROBE_ANNOTATION
from webhook.api.selectors import EVERYTHING, Requirement, Selector

# The API server evaluates the expression for every pod. With selectors longer than this, calling
# Ballast for every pod is about as cheap.
MAX_SELECTOR_CHARACTERS = 20_000

_LABELS, _ANNOTATIONS = "object.metadata.labels", "object.metadata.annotations"
_NAMESPACES = re.compile(r"request\.namespace in (\[[^\]]*\])$")


def _literal(value: str | list[str]) -> str:
    """Write a CEL literal.

    CEL reads all of JSON's escapes but the surrogate pairs, so text outside ASCII is not escaped.
    """
    return json.dumps(value, ensure_ascii=False)


def _has(field: str, key: str) -> str:
    return f"has({field}) && {_literal(key)} in {field}"


def _is_one_of(field: str, key: str, values: Iterable[str]) -> str:
    return f"{_has(field, key)} && {field}[{_literal(key)}] in {_literal(list(values))}"


def _any(terms: Iterable[str]) -> str:
    return "(" + " || ".join(terms) + ")"


# This matches a copy of a pinned pod, a pod that Ballast was asked about a moment ago, and the pod
# of `ballast doctor`.
_IS_MARKED = f"has({_ANNOTATIONS}) && " + _any(
    f"{_literal(key)} in {_ANNOTATIONS}"
    for key in (annotations.PIN, annotations.REASON, PROBE_ANNOTATION)
)
# This is the part of `spread.scope.out_of_scope` that needs only the pod itself. A mirror pod is
# covered, because it has a nodeName.
_IS_OUT_OF_SCOPE = _any(
    [
        "has(object.spec.nodeName)",
        "has(object.spec.schedulingGates)",
        "has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists("
        'o, o.kind == "DaemonSet" && has(o.controller) && o.controller)',
        _is_one_of(_LABELS, annotations.IGNORE, ["true"]),
        _is_one_of(_ANNOTATIONS, annotations.IGNORE, ["true"])
        + f" && !({_has(_LABELS, annotations.IGNORE)})",
    ]
)


def expression(
    selectors: Iterable[Selector], namespaces: Iterable[str], teams: Collection[str] = ()
) -> str:
    """The expression for SpreadPolicies that have these pod selectors.

    It also matches every pod of `namespaces`. `teams` are the namespaces that have policies of
    their own. The selectors of those policies stay out of the expression, so that no team decides
    what the API server evaluates for another team's pods.
    """
    selected = sorted(set(map(_selects, selectors)))
    if teams:
        selected.append(f"request.namespace in {_literal(sorted(teams))}")
    if _selects(EVERYTHING) in selected or sum(map(len, selected)) > MAX_SELECTOR_CHARACTERS:
        selected = [_selects(EVERYTHING)]
    has_rules = _any(["has(object.spec.topologySpreadConstraints)", *selected])
    is_in_namespaces = f"request.namespace in {_literal(sorted(namespaces))}"
    return f"{has_rules} && !{_IS_OUT_OF_SCOPE} || {_IS_MARKED} || {is_in_namespaces}"


def namespaces_in(text: str) -> set[str]:
    """The `namespaces` that `expression` was given when it wrote this text."""
    found = _NAMESPACES.search(text)
    return set(re.findall(r'"([^"]+)"', found[1])) if found else set()


def _selects(selector: Selector) -> str:
    return " && ".join(map(_accepts, selector.requirements)) or "true"


def _accepts(requirement: Requirement) -> str:
    match requirement.operator:
        case "In":
            return _is_one_of(_LABELS, requirement.key, requirement.values)
        case "Exists":
            return _has(_LABELS, requirement.key)
    return f"!({_accepts(requirement.negated())})"
