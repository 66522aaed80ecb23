"""SpreadPolicies in a plan: each workload gets nodes wherever Ballast would send its pods."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.columns import Counts
from webhook.planner.option_values import MAX_ZONES
from webhook.planner.workload import MAX_PODS, Inputs, Replicas
from webhook.spread.axes import Axis
from webhook.spread.layout import axes_of
from webhook.spread.rules import SpreadRule, rules_for
from webhook.spread.scope import out_of_scope, why_owner_gets_no_pin


def follow_spread_policies(inputs: Inputs, every_zone: bool = False) -> None:
    """Split the groups as their policies would. With `every_zone`, none may be tied to a zone."""
    view, dealt = inputs.view, dict[object, Counts]()
    for policy in view.spread_policies.by_name.values():
        if policy.error:
            inputs.note("an invalid SpreadPolicy", [f"{policy.name} ({policy.error})"])
    if not view.spread_policies.by_name:
        return
    groups = []
    for group in inputs.groups:
        parts = [group]
        for rule in rules_for(view, group.record) if 0 < group.count <= MAX_PODS else ():
            if rule.policy is None or not rule.adds:
                continue
            if why := _why_not(inputs, group, rule, every_zone):
                inputs.note(f"{rule.policy.title}, {why}", [group.name])
            elif rule.key == HOSTNAME or (rule.key == ZONE and not rule.declared):
                parts = [_spread(part, rule, group.count) for part in parts]
            else:
                (axis,) = axes_of(view, group.record, (rule,))
                counts = dealt.setdefault(
                    (rule.policy.name, rule.group), np.zeros(len(axis.live), np.int64)
                )
                parts = [each for part in parts for each in _by_domain(part, axis, counts)]
        groups += parts
    inputs.groups = groups


def _why_not(inputs: Inputs, group: Replicas, rule: SpreadRule, every_zone: bool) -> str:
    view, pod = inputs.view, group.record
    if rule.audited:
        return "which is in Audit mode"
    if not DEFAULTS.namespaces.matches(view.namespaces[pod.namespace].labels):
        return "since Ballast leaves the namespace alone"
    if reason := out_of_scope(view, pod, DEFAULTS) or why_owner_gets_no_pin(view, pod):
        return f"since {reason.meaning}"
    if rule.key == HOSTNAME:
        return (
            ""
            if rule.constraint.hard and not rule.declared
            else "which spreads over nodes as they come"
        )
    if rule.key == ZONE:
        if not rule.declared:
            return ""
        if every_zone:
            return "whose shares cannot hold under --survive zone"
    names = axes_of(view, pod, (rule,))[0].domains.names
    if not any(group.may_use(rule.key, name) for name in names):
        return f"since no value of {rule.key} is known that the pods accept; list its domains"
    return f"since {rule.key} has more than {MAX_ZONES} domains" if len(names) > MAX_ZONES else ""


def _spread(group: Replicas, rule: SpreadRule, pods: int) -> Replicas:
    """Even a soft rule is planned as a hard one: Ballast keeps it wherever there is room."""
    if rule.own and rule.constraint.hard:
        return group
    others = tuple(each for each in group.spreads if each[0] != rule.constraint)
    is_moot = rule.group.owner is not None and pods <= rule.constraint.max_skew
    own = () if is_moot else ((rule.constraint._replace(hard=True), rule.group),)
    return replace(group, spreads=others + own)


def _by_domain(group: Replicas, axis: Axis, counts: Counts) -> Iterator[Replicas]:
    """Share the pods among the domains as admission would, after those already in `counts`."""
    key, names = axis.domains.key, axis.domains.names
    usable = np.array([group.may_use(key, name) for name in names])
    before = counts.copy()
    weights = usable * (1.0 if axis.weights is None else axis.weights)
    if weights.any() and (spare := int(counts.sum() + group.count - axis.minimums.sum())) > 0:
        # Start just below every domain's share, so that only a few pods are placed one by one.
        start = np.maximum(counts, (spare * weights / weights.sum()).astype(np.int64) - 1)
        if (start - counts).sum() <= group.count:
            counts[:] = start
    for _ in range(group.count - int((counts - before).sum())):
        counts[np.where(usable, axis.load(counts.tolist()), np.inf).argmin()] += 1
    group = replace(group, spreads=tuple(each for each in group.spreads if each[0].key != key))
    for name, pods in zip(names, (counts - before).tolist(), strict=True):
        if pods:
            yield group.restricted_to(pods, key, name)
